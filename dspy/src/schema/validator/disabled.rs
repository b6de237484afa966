//! Without the feature `jsonschema` there is no validator, so a schema that needs one is refused.

use serde_json::Value;

use crate::record::Failure;

pub(in crate::schema) enum Validator {}

impl Validator {
    pub fn new(_schema: &Value) -> Result<Self, String> {
        Err("turn on dspy's feature `jsonschema` to check it".into())
    }

    pub fn check(&self, _json: &str) -> Result<(), Failure> {
        match *self {}
    }
}
