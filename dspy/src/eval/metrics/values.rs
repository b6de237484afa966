use std::fmt::Debug;

use serde::Serialize;
use serde_json::{Number, Value};

use super::explained;
use crate::error::Result;
use crate::eval::Score;
use crate::eval::text::not_json;
use crate::program::field_path;
use crate::schema::to_json_text;

/// 1 if the two are equal.
///
/// ```
/// assert!(!dspy::metrics::exact_match("Oslo", "oslo").passed());
/// ```
pub fn exact_match<E, A>(expected: &E, actual: &A) -> Score
where
    E: PartialEq<A> + Debug + ?Sized,
    A: Debug + ?Sized,
{
    explained(expected == actual, || format!("expected {expected:?}, found {actual:?}"))
}

/// 1 if the numbers differ by no more than `tolerance`.
///
/// ```
/// assert!(dspy::metrics::numeric_difference(1.0, 1.01, 0.01).passed());
/// ```
pub fn numeric_difference(
    expected: impl Into<f64>,
    actual: impl Into<f64>,
    tolerance: f64,
) -> Score {
    let (expected, actual) = (expected.into(), actual.into());
    // In floats, 1.01 - 1.0 is a little more than 0.01.
    let rounding = (f64::EPSILON * expected.abs().max(actual.abs())).min(tolerance);
    let is_near = expected == actual || (expected - actual).abs() <= tolerance + rounding;
    explained(is_near, || format!("expected {expected} within {tolerance}, found {actual}"))
}

/// The share of the label's values that the output has too, at any depth. It passes only at 1.
///
/// Fields that the label lacks are not looked at. A null in the label expects a null. Lists go by
/// position, and each extra item is a miss.
///
/// ```
/// use dspy::serde_json::json;
///
/// let label = json!({"buyer": {"city": "Oslo"}, "total": 12});
/// let output = json!({"buyer": {"name": "Ada", "city": "Bergen"}, "total": 12.0});
/// let score = dspy::metrics::partial_match(&label, &output)?;
/// assert_eq!((score.value(), score.passed()), (0.5, false));
/// # Ok::<(), dspy::Error>(())
/// ```
///
/// # Errors
///
/// A value that cannot be written as JSON, such as NaN, is refused.
pub fn partial_match(expected: &impl Serialize, actual: &impl Serialize) -> Result<Score> {
    let (expected, actual) = (exactly(expected)?, exactly(actual)?);
    let mut tally = Tally::default();
    tally.compare("", &expected, Some(&actual));
    if tally.checked == 0 {
        return Ok(Score::new(0.0).feedback("the label has no values to compare"));
    }
    let share = (tally.checked - tally.misses.len()) as f64 / tally.checked as f64;
    Ok(explained(Score::new(share).pass_at(1.0), || tally.misses.join("; ")))
}

fn exactly(value: &impl Serialize) -> Result<Value> {
    to_json_text(value).and_then(|_| serde_json::to_value(value)).map_err(not_json)
}

#[derive(Default)]
struct Tally {
    checked: usize,
    misses: Vec<String>,
}

impl Tally {
    fn compare(&mut self, path: &str, expected: &Value, actual: Option<&Value>) {
        match (expected, actual) {
            (Value::Object(fields), Some(Value::Object(_))) if fields.is_empty() => {}
            (Value::Object(fields), _) if !fields.is_empty() => {
                let given = actual.and_then(Value::as_object);
                for (name, value) in fields {
                    // An output may leave out a field that is `None`.
                    let left_out = (value.is_null() && given.is_some()).then_some(&Value::Null);
                    let found = given.and_then(|it| it.get(name)).or(left_out);
                    self.compare(&field_path(path, name), value, found);
                }
            }
            (Value::Array(items), _) if !items.is_empty() => {
                let given = actual.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
                for (index, item) in items.iter().enumerate() {
                    self.compare(&format!("{path}[{index}]"), item, given.get(index));
                }
                for (index, extra) in given.iter().enumerate().skip(items.len()) {
                    self.check(false, &format!("{path}[{index}]"), None, Some(extra));
                }
            }
            (Value::Number(wanted), Some(Value::Number(given))) => {
                self.check(same_number(wanted, given), path, Some(expected), actual);
            }
            _ => self.check(actual == Some(expected), path, Some(expected), actual),
        }
    }

    fn check(
        &mut self,
        is_met: bool,
        path: &str,
        expected: Option<&Value>,
        actual: Option<&Value>,
    ) {
        self.checked += 1;
        if !is_met {
            let [expected, actual] =
                [expected, actual].map(|it| it.map_or("nothing".into(), Value::to_string));
            let colon = if path.is_empty() { "" } else { ": " };
            self.misses.push(format!("{path}{colon}expected {expected}, found {actual}"));
        }
    }
}

fn same_number(a: &Number, b: &Number) -> bool {
    match (a.as_i128().zip(b.as_i128()), a.as_f64().zip(b.as_f64())) {
        (Some((a, b)), _) => a == b,
        (_, Some((a, b))) => a == b || is_widened(a, b) || is_widened(b, a),
        _ => false,
    }
}

/// Whether `wide` is what the `f32` that prints as `written` becomes as an `f64`.
fn is_widened(wide: f64, written: f64) -> bool {
    f64::from(wide as f32) == wide && (wide as f32).to_string().parse() == Ok(written)
}
