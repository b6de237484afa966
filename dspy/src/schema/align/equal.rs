//! Equality of JSON values, whatever their key order or notation.

use serde_json::Value;

pub(in crate::schema) fn same_json(a: &[u8], b: &[u8]) -> bool {
    a == b || canonical(a).is_some_and(|a| Some(a) == canonical(b))
}

/// The one form that all equal values share.
pub(in crate::schema) fn canonical(json: &[u8]) -> Option<Value> {
    let mut value = serde_json::from_slice(json).ok()?;
    whole_floats_to_integers(&mut value);
    value.sort_all_objects();
    Some(value)
}

fn whole_floats_to_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(whole_floats_to_integers),
        Value::Object(entries) => entries.values_mut().for_each(whole_floats_to_integers),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|float| float.fract() == 0.0);
            if let Some(integer) =
                whole.and_then(|float| serde_json::Number::from_i128(float as i128))
            {
                *number = integer;
            }
        }
        _ => {}
    }
}
