//! The validator of the `jsonschema` crate.

use jsonschema::paths::LocationSegment;
use jsonschema::{Draft, ValidationError};
use serde_json::Value;

use crate::record::Failure;
use crate::schema::read::excerpt;

/// A message can quote a whole subschema, which is more than a model needs to correct itself.
const MAX_MESSAGE_BYTES: usize = 400;

/// Keywords that draft 4 would pass over in silence.
const NEWER_THAN_DRAFT_4: [&str; 9] = [
    "const",
    "contains",
    "dependentRequired",
    "dependentSchemas",
    "if",
    "prefixItems",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
];

pub(in crate::schema) struct Validator(jsonschema::Validator);

impl Validator {
    /// Compiles a schema under the draft that it names. One that names no known draft gets the
    /// newest in which it is well formed.
    pub fn new(schema: &Value) -> Result<Self, String> {
        let named = Draft::Unknown.detect(schema);
        if named != Draft::Unknown {
            return Self::in_draft(schema, named);
        }
        let mut schema = schema.clone();
        if let Value::Object(keywords) = &mut schema {
            keywords.shift_remove("$schema");
        }
        Self::in_draft(&schema, Draft::Draft202012).or_else(|reason| {
            let draft_4 = (!has_key(&schema, &NEWER_THAN_DRAFT_4)).then_some(Draft::Draft4);
            let mut older = [Draft::Draft201909].into_iter().chain(draft_4);
            older.find_map(|draft| Self::in_draft(&schema, draft).ok()).ok_or(reason)
        })
    }

    fn in_draft(schema: &Value, draft: Draft) -> Result<Self, String> {
        // Another crate in the build may turn on the features that fetch URLs and read files, so
        // leaving them off is not enough. The aligner checks formats, alike in every draft.
        let options = jsonschema::options().offline().should_validate_formats(false);
        options.with_draft(draft).build(schema).map(Self).map_err(|error| {
            format!("{} (at `#{}`)", shortened(&error.to_string()), error.instance_path())
        })
    }

    pub fn check(&self, json: &str) -> Result<(), Failure> {
        let value: Value = serde_json::from_str(json)
            .map_err(|error| Failure::new("a JSON value", format!("one that is not ({error})")))?;
        self.0.validate(&value).map_err(|error| failure(&error))
    }
}

fn failure(error: &ValidationError) -> Failure {
    let mut path = String::new();
    for segment in error.instance_path().iter() {
        match segment {
            LocationSegment::Index(index) => path += &format!("[{index}]"),
            LocationSegment::Property(name) if path.is_empty() => path += &name,
            LocationSegment::Property(name) => path += &format!(".{name}"),
        }
    }
    let expected = format!("a value that meets the schema's `{}`", error.kind().keyword());
    let reason = shortened(&error.masked_with("it").to_string());
    let found = format!("{} ({reason})", excerpt(&error.instance().to_string()));
    Failure { path, ..Failure::new(expected, found) }
}

fn shortened(message: &str) -> String {
    let end = message.floor_char_boundary(MAX_MESSAGE_BYTES);
    format!("{}{}", &message[..end], if end < message.len() { "…" } else { "" })
}

fn has_key(value: &Value, keys: &[&str]) -> bool {
    match value {
        Value::Object(entries) => {
            entries.iter().any(|(key, inner)| keys.contains(&key.as_str()) || has_key(inner, keys))
        }
        Value::Array(items) => items.iter().any(|item| has_key(item, keys)),
        _ => false,
    }
}
