//! The schema of one call, in which each `one_of` field has the labels that its input lists.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::{Arc, Mutex};

use indexmap::IndexSet;
use lru::LruCache;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::schema::compile::ONE_OF_KEYWORD;
use crate::schema::{Compiled, Schema};
use crate::util::sync::lock;

/// Enough for the lists of the tenants whose calls are in progress at one time.
const SCHEMAS_KEPT: NonZero<usize> = NonZero::new(32).unwrap();

/// The labels of each `one_of` field, by the field's name.
type Lists = Vec<(String, Vec<String>)>;

/// The schemas that were made for recent lists.
pub(in crate::schema) type CallSchemas = Mutex<LruCache<Lists, Schema>>;

/// The fields of an input, which are parsed only if they are asked for.
pub(super) struct InputFields<'a>(HashMap<String, &'a RawValue>);

impl<'a> InputFields<'a> {
    /// An input that is not an object has no fields.
    pub fn new(json: &'a str) -> Self {
        Self(serde_json::from_str(json).unwrap_or_default())
    }

    pub fn text(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }

    /// The distinct labels of a list, in order.
    pub fn labels(&self, name: &str) -> Option<IndexSet<String>> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }
}

impl Schema {
    /// The schema of the output for this input. A field whose list is empty stays a string, for
    /// [`Grounding`](super::Grounding) to refuse, as no provider takes an enum without values.
    pub(crate) fn for_input(&self, input: &str) -> Self {
        if !self.graph().refers_to_inputs {
            return self.clone();
        }
        let lists = self.lists_in(&InputFields::new(input));
        if lists.is_empty() {
            return self.clone();
        }
        let kept = self.compiled.call_schemas.get_or_init(|| LruCache::new(SCHEMAS_KEPT).into());
        let known = lock(kept).get(&lists).cloned();
        let schema = known.unwrap_or_else(|| {
            let schema = self.with_labels(&lists);
            lock(kept).put(lists, schema.clone());
            schema
        });
        Self { described: self.described, ..schema }
    }

    fn lists_in(&self, input: &InputFields) -> Lists {
        let fields = self.json_schema()["properties"].as_object().into_iter().flatten();
        let lists = fields.filter_map(|(name, field)| {
            let labels = input.labels(field[ONE_OF_KEYWORD].as_str()?)?;
            (!labels.is_empty()).then(|| (name.clone(), labels.into_iter().collect()))
        });
        lists.collect()
    }

    fn with_labels(&self, lists: &Lists) -> Self {
        let mut schema = self.edited(|json| {
            for (name, labels) in lists {
                list_labels(&mut json["properties"][name], labels);
            }
        });
        // The root's rules may have been given a view of its JSON, which compiling again loses.
        if let Some(Compiled { graph, .. }) = Arc::get_mut(&mut schema.compiled) {
            for (new, old) in graph.forms_of_root().into_iter().zip(self.graph().forms_of_root()) {
                graph.nodes[new].rules.clone_from(&self.graph()[old].rules);
            }
        }
        schema
    }
}

/// Turns the schema of a string, an optional string or a list of strings into one of labels.
fn list_labels(field: &mut Value, labels: &[String]) {
    let Value::Object(keywords) = field else { return };
    keywords.shift_remove(ONE_OF_KEYWORD);
    if let Some(item) = keywords.get_mut("items") {
        list_labels(item, labels);
    } else if keywords.get("type").is_some_and(Value::is_array) {
        keywords.shift_remove("type");
        let members = json!([{ "type": "string", "enum": labels }, { "type": "null" }]);
        keywords.insert("anyOf".into(), members);
    } else {
        keywords.insert("enum".into(), labels.into());
    }
}
