//! Flattens a schema's `$ref` and `allOf` into one set of keywords.

use serde_json::Value;

use super::merge::{leave_to_validator, merge};
use super::{Keywords, MAX_DEPTH, SchemaFault};

/// A few definitions that each use the one before twice would otherwise take exponential time.
const MAX_REFERENCES: usize = 1000;

/// Keywords that the graph has no place for. Those in one row have a meaning only together.
const UNMODELLED: [&[&str]; 9] = [
    &["not"],
    &["if", "then", "else"],
    &["contains", "minContains", "maxContains"],
    &["dependencies"],
    &["dependentRequired"],
    &["dependentSchemas"],
    &["unevaluatedItems"],
    &["$dynamicRef"],
    &["$recursiveRef"],
];

pub(super) struct Resolver<'a> {
    document: &'a Value,
    /// Whether a part of the document has an `$id` that changes what its references point to.
    has_inner_base: bool,
}

impl<'a> Resolver<'a> {
    pub fn new(document: &'a Value) -> Self {
        Self { document, has_inner_base: children(document).any(|part| is_rebased(part, false)) }
    }

    pub fn resolve(&self, keywords: Keywords) -> Result<Keywords, SchemaFault> {
        let mut references_left = MAX_REFERENCES;
        self.flatten(keywords, 0, &mut references_left)
    }

    fn flatten(
        &self,
        mut keywords: Keywords,
        depth: usize,
        references_left: &mut usize,
    ) -> Result<Keywords, SchemaFault> {
        if depth > MAX_DEPTH || *references_left == 0 {
            let reason = "its references go round in a circle, or there are too many in one place";
            return Err(SchemaFault(reason.into()));
        }
        set_aside_unmodelled(&mut keywords);
        upgrade_exclusive_bounds(&mut keywords);
        let mut parts = Vec::new();
        if let Some(reference) = keywords.shift_remove("$ref") {
            *references_left -= 1;
            match self.target(&reference)? {
                Some(target) => parts.push(target.clone()),
                None => leave_to_validator(&mut keywords, [("$ref".into(), reference)]),
            }
        }
        match keywords.shift_remove("allOf") {
            Some(Value::Array(all)) => parts.extend(all),
            Some(_) => return Err(SchemaFault("`allOf` takes a list".into())),
            None => {}
        }
        let mut merged = Keywords::new();
        for part in parts {
            let part = match part {
                Value::Object(part) => self.flatten(part, depth + 1, references_left)?,
                Value::Bool(true) => continue,
                Value::Bool(false) => Keywords::from_iter([("enum".into(), Value::Array(vec![]))]),
                other => return Err(SchemaFault(format!("{other} is not a schema"))),
            };
            merge(&mut merged, part)?;
        }
        merge(&mut merged, keywords)?;
        Ok(merged)
    }

    /// What a JSON pointer refers to. Any other reference is left to the validator.
    fn target(&self, reference: &Value) -> Result<Option<&'a Value>, SchemaFault> {
        let pointer = reference.as_str().and_then(|text| text.strip_prefix('#'));
        let pointer = pointer.filter(|text| text.is_empty() || text.starts_with('/'));
        let Some(pointer) = pointer.filter(|_| !self.has_inner_base) else { return Ok(None) };
        let pointer = percent_encoding::percent_decode_str(pointer).decode_utf8_lossy();
        match self.document.pointer(&pointer) {
            Some(target) => Ok(Some(target)),
            None => Err(SchemaFault(format!("the reference {reference} points nowhere"))),
        }
    }
}

fn set_aside_unmodelled(keywords: &mut Keywords) {
    for group in UNMODELLED {
        if keywords.contains_key(group[0]) {
            let taken = group.iter().filter_map(|key| keywords.shift_remove_entry(*key));
            let taken: Vec<_> = taken.collect();
            leave_to_validator(keywords, taken);
        }
    }
}

/// Draft 4 and OpenAPI 3.0 write an exclusive bound as an inclusive one and a flag.
fn upgrade_exclusive_bounds(keywords: &mut Keywords) {
    for (inclusive, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")]
    {
        if let Some(&Value::Bool(is_exclusive)) = keywords.get(exclusive) {
            keywords.shift_remove(exclusive);
            if is_exclusive && let Some(bound) = keywords.shift_remove(inclusive) {
                keywords.insert(exclusive.into(), bound);
            }
        }
    }
}

/// Whether `schema` holds a JSON pointer that is relative to an `$id` of its own.
fn is_rebased(schema: &Value, is_under_id: bool) -> bool {
    let id = schema["$id"].as_str().or(schema["id"].as_str());
    let is_under_id = is_under_id || id.is_some_and(|id| !id.starts_with('#'));
    is_under_id && schema["$ref"].as_str().is_some_and(|target| target.starts_with('#'))
        || children(schema).any(|child| is_rebased(child, is_under_id))
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let values = value.as_object().into_iter().flat_map(Keywords::values);
    values.chain(value.as_array().into_iter().flatten())
}
