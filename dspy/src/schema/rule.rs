//! Rules that belong to a type: `#[signature(check = path)]`.
//!
//! A JSON Schema cannot hold a function. While a schema is generated, each rule is set aside and
//! its number is left in the schema as a keyword, so it reaches the type at any depth and through
//! any container.

use std::borrow::Cow;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::node::TYPE_KEY;

/// Judges the JSON text of one value.
pub(crate) type Rule = Arc<dyn Fn(&[u8]) -> Result<(), String> + Send + Sync>;

pub(super) const KEYWORD_PREFIX: &str = "x-rule-";

thread_local! {
    static COLLECTED: RefCell<Option<Vec<Rule>>> = const { RefCell::new(None) };
}

/// Runs `generate` and returns the rules that it attached.
pub(super) fn collect<T>(generate: impl FnOnce() -> T) -> (T, Vec<Rule>) {
    let outer = COLLECTED.replace(Some(Vec::new()));
    let generated = generate();
    (generated, COLLECTED.replace(outer).unwrap_or_default())
}

/// A schemars transform that attaches a rule to `T`'s schema.
pub fn attach_rule<T: DeserializeOwned + 'static>(
    schema: &mut schemars::Schema,
    rule: fn(&T) -> Result<(), String>,
) {
    COLLECTED.with_borrow_mut(|rules| {
        let Some(rules) = rules else { return };
        schema.insert(format!("{KEYWORD_PREFIX}{}", rules.len()), true.into());
        rules.push(Arc::new(move |json| {
            let value = read(json).map_err(|error| error.to_string())?;
            // A value that a rule did not foresee, such as an empty list, should not end the task.
            catch_unwind(AssertUnwindSafe(|| rule(&value)))
                .unwrap_or_else(|_| Err("a rule panicked on this value".into()))
        }));
    });
}

pub(super) fn judge_view(rule: &mut Rule, view: fn(&str) -> Cow<'_, str>) {
    let inner = Arc::clone(rule);
    *rule = Arc::new(move |json| inner(view(&String::from_utf8_lossy(json)).as_bytes()));
}

/// As a union's member, a struct comes with a `_type` that `deny_unknown_fields` would refuse.
fn read<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|_| {
        let mut value: Value = serde_json::from_slice(json)?;
        value.as_object_mut().map(|object| object.shift_remove(TYPE_KEY));
        serde_json::from_value(value)
    })
}

/// Takes the rule keywords out of a schema that is about to be shown.
pub(super) fn strip(schema: &mut Value) {
    match schema {
        Value::Object(object) => {
            object.retain(|key, _| !key.starts_with(KEYWORD_PREFIX));
            object.values_mut().for_each(strip);
        }
        Value::Array(items) => items.iter_mut().for_each(strip),
        _ => {}
    }
}
