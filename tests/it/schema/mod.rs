//! The decoder: one reading or an error, never a wrong value.

mod ambiguity;
mod cases;
pub mod dialects;
mod limits;
mod misreadings;
mod properties;
mod repairs;
mod run_time;
mod schemas;

use serde_json::Value;

/// Whether a schema was refused only because this build lacks the feature `jsonschema`.
fn needs_validator(error: &dspy::Error) -> bool {
    !cfg!(feature = "jsonschema") && error.to_string().contains("feature `jsonschema`")
}

/// Equality in which `7` is `7.0`.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}
