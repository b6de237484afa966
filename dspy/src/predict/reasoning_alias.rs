//! Asks for the added `reasoning` field under another name, where that name invites a refusal.
//!
//! Claude may refuse a request for its reasoning as an output field, and its maker advises asking
//! for a short explanation. Only the prompt and the reply have the other name. Traces, demos, saved
//! programs and streams have `reasoning` for every model.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::chain_of_thought::REASONING;
use super::judge::{Judge, Judged, decode};
use crate::error::{ErrorKind, Result};
use crate::lm::Lm;
use crate::program::{Shape, Tuning};
use crate::schema::{Mode, Schema};

pub(crate) struct ReasoningAlias {
    pub name: Arc<str>,
    /// The predictor's shape, with the field renamed.
    pub shape: Arc<Shape>,
}

impl ReasoningAlias {
    pub fn is_needed_by(lm: &Lm) -> bool {
        lm.rules().refuses_reasoning_field
    }

    pub fn new(shape: &Shape) -> Self {
        let existing = shape.output.json_text().to_lowercase();
        let mut name = "explanation".to_owned();
        while existing.contains(&format!("\"{name}\"")) {
            name.insert_str(0, "short_");
        }
        let output = shape.output.edited(|schema| {
            if let Some(Value::Object(fields)) = schema.get_mut("properties") {
                let field = json!({ "type": "string", "description": "A short explanation." });
                replace_entry(fields, &name, |_| field);
            }
            if let Some(Value::Array(required)) = schema.get_mut("required")
                && let Some(entry) = required.iter_mut().find(|entry| *entry == REASONING)
            {
                *entry = name.as_str().into();
            }
        });
        Self { name: name.into(), shape: Arc::new(Shape { output, ..shape.clone() }) }
    }

    /// The tuning, with the field renamed in its demos.
    pub fn rename_in_tuning(&self, tuning: &Tuning) -> Tuning {
        let mut tuning = tuning.clone();
        for demo in &mut tuning.demos {
            replace_entry(&mut demo.output, &self.name, |text| text);
        }
        tuning
    }

    /// An output's JSON, as the model would have written it.
    #[cfg(feature = "code")]
    pub fn rename_in_output(&self, json: &str) -> Result<String> {
        rename_key(json, REASONING, &self.name)
    }

    /// Decodes a reply that has the field under either name. `schema` is the predictor's own.
    pub fn decode<T>(
        &self,
        schema: &Schema,
        mode: Mode,
        text: &str,
        judge: Judge<'_, T>,
    ) -> Result<Judged<T>> {
        // The rules are written for the predictor's own schema, so they run in the second pass.
        match self.shape.output.align(text, Mode { skip_rules: true, ..mode }) {
            Ok(json) => decode(schema, mode, &rename_key(&json, &self.name, REASONING)?, judge),
            // A misfit is reported in the names that the model was given.
            Err(misfit) => decode(schema, mode, text, judge)
                .map_err(|error| if error.kind() == ErrorKind::Decode { misfit } else { error }),
        }
    }
}

/// Puts `name` first in `fields`, in place of `reasoning`.
fn replace_entry(fields: &mut Map<String, Value>, name: &str, change: impl FnOnce(Value) -> Value) {
    if let Some(value) = fields.shift_remove(REASONING) {
        fields.shift_insert(0, name.into(), change(value));
    }
}

/// The values stay text, so that no digit is lost.
fn rename_key(json: &str, from: &str, to: &str) -> Result<String> {
    let mut fields: IndexMap<String, &RawValue> = serde_json::from_str(json)?;
    if let Some((index, _, value)) = fields.shift_remove_full(from) {
        fields.shift_remove(to);
        fields.shift_insert(index.min(fields.len()), to.into(), value);
    }
    Ok(serde_json::to_string(&fields)?)
}
