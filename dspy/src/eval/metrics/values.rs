use std::collections::HashMap;
use std::fmt::Debug;

use serde::Serialize;
use serde_json::{Number, Value};

use super::explained;
use super::sorted_debug::sorted_debug;
use crate::error::Result;
use crate::eval::Score;
use crate::eval::text::not_json;
use crate::program::field_path;
use crate::schema::to_json_text;
use crate::util::canonical::{Tree, key_text};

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
    explained(expected == actual, || {
        format!("expected {}, found {}", sorted_debug(expected), sorted_debug(actual))
    })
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
    let expected: f64 = expected.into();
    let actual: f64 = actual.into();
    // In floats, 1.01 - 1.0 is a little more than 0.01.
    let rounding = (f64::EPSILON * expected.abs().max(actual.abs())).min(tolerance);
    let is_near = expected == actual || (expected - actual).abs() <= tolerance + rounding;
    explained(is_near, || format!("expected {expected} within {tolerance}, found {actual}"))
}

/// The share of the label's values that the output has too, at any depth. It passes only at 1.
///
/// Fields that the label lacks are not looked at. A null in the label expects a null. Lists go by
/// position, and each extra item is a miss. Where either side is a set, order does not matter.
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
    let expected = finite_tree(expected)?;
    let actual = finite_tree(actual)?;
    let mut tally = MatchCount::default();
    tally.compare("", &expected, Some(&actual));
    if tally.checked == 0 {
        return Ok(Score::new(0.0).feedback("the label has no values to compare"));
    }
    let share = (tally.checked - tally.misses.len()) as f64 / tally.checked as f64;
    Ok(explained(Score::new(share).pass_at(1.0), || tally.misses.join("; ")))
}

fn finite_tree(value: &impl Serialize) -> Result<Tree> {
    to_json_text(value).and_then(|_| Tree::of(value)).map_err(not_json)
}

#[derive(Default)]
struct MatchCount {
    checked: usize,
    misses: Vec<String>,
}

impl MatchCount {
    fn compare(&mut self, path: &str, expected: &Tree, actual: Option<&Tree>) {
        match (expected, actual) {
            (Tree::Object(fields), Some(Tree::Object(_))) if fields.is_empty() => {}
            (Tree::Object(fields), _) if !fields.is_empty() => {
                self.compare_fields(path, fields, actual);
            }
            (Tree::List(items) | Tree::Set(items), _) if !items.is_empty() => {
                let given = match actual {
                    Some(Tree::List(given) | Tree::Set(given)) => &given[..],
                    _ => &[],
                };
                if matches!(expected, Tree::Set(_)) || matches!(actual, Some(Tree::Set(_))) {
                    self.compare_items(path, items, pair_up(items, given));
                } else {
                    self.compare_items(path, items, given.iter().map(Some).collect());
                }
            }
            _ => self.check(path, Some(expected), actual),
        }
    }

    fn compare_fields(&mut self, path: &str, fields: &[(Value, Tree)], actual: Option<&Tree>) {
        let given: Option<HashMap<_, _>> = match actual {
            Some(Tree::Object(given)) => {
                Some(given.iter().map(|(name, value)| (key_text(name), value)).collect())
            }
            _ => None,
        };
        for (name, value) in fields {
            let name = key_text(name);
            // An output may leave out a field that is `None`.
            let left_out = matches!(value, Tree::Scalar(Value::Null)).then_some(value);
            let found = given.as_ref().and_then(|given| given.get(&name).copied().or(left_out));
            self.compare(&field_path(path, &name), value, found);
        }
    }

    fn compare_items(&mut self, path: &str, items: &[Tree], given: Vec<Option<&Tree>>) {
        for (index, item) in items.iter().enumerate() {
            self.compare(&format!("{path}[{index}]"), item, given.get(index).copied().flatten());
        }
        for (index, extra) in given.into_iter().enumerate().skip(items.len()) {
            self.check(&format!("{path}[{index}]"), None, extra);
        }
    }

    fn check(&mut self, path: &str, expected: Option<&Tree>, actual: Option<&Tree>) {
        self.checked += 1;
        let values = [expected, actual].map(|side| side.map(Tree::comparable));
        let is_met = match &values {
            [Some(Value::Number(wanted)), Some(Value::Number(given))] => same_number(wanted, given),
            [wanted, given] => wanted == given,
        };
        if !is_met {
            let [expected, actual] =
                values.map(|side| side.map_or("nothing".into(), |value| value.to_string()));
            let colon = if path.is_empty() { "" } else { ": " };
            self.misses.push(format!("{path}{colon}expected {expected}, found {actual}"));
        }
    }
}

/// Arranges a set's `given` items so that each is at the position of its label, with the extra
/// ones last.
fn pair_up<'a>(labels: &[Tree], given: &'a [Tree]) -> Vec<Option<&'a Tree>> {
    let json = |item: &Tree| item.comparable().to_string();
    let mut positions = HashMap::<String, Vec<usize>>::new();
    for (position, item) in given.iter().enumerate() {
        positions.entry(json(item)).or_default().push(position);
    }
    let take_equal = |label| Some(&given[positions.get_mut(&json(label))?.pop()?]);
    let mut paired: Vec<_> = labels.iter().map(take_equal).collect();
    let mut unpaired: Vec<_> = positions.into_values().flatten().collect();
    unpaired.sort_unstable();

    // A label may leave out fields or write 1 as 1.0, and still be met by an item.
    for (label, slot) in labels.iter().zip(&mut paired).filter(|(_, slot)| slot.is_none()) {
        if matches!(label, Tree::Variant(_) | Tree::Scalar(Value::String(_))) {
            continue;
        }
        let meets_label = |&position: &usize| {
            let mut tally = MatchCount::default();
            tally.compare("", label, Some(&given[position]));
            tally.misses.is_empty()
        };
        *slot = unpaired.iter().position(meets_label).map(|index| &given[unpaired.remove(index)]);
    }

    // As in a list, a wrong item is one miss, and not a missing item and an extra one.
    let mut rest = unpaired.into_iter().map(|position| &given[position]);
    for slot in paired.iter_mut().filter(|slot| slot.is_none()) {
        *slot = rest.next();
    }
    paired.extend(rest.map(Some));
    paired
}

fn same_number(a: &Number, b: &Number) -> bool {
    // A large integer would be rounded on its way to a float, so the float is converted instead.
    let as_integer = |number: &Number| {
        let whole = || number.as_f64().filter(|float| float.fract() == 0.0);
        number.as_i128().or_else(|| whole().map(|float| float as i128))
    };
    match a.as_f64().zip(b.as_f64()).filter(|_| a.is_f64() && b.is_f64()) {
        Some((a, b)) => a == b || is_widened(a, b) || is_widened(b, a),
        None => as_integer(a) == as_integer(b),
    }
}

/// Whether `wide` is what the `f32` that prints as `written` becomes as an `f64`.
fn is_widened(wide: f64, written: f64) -> bool {
    f64::from(wide as f32) == wide && (wide as f32).to_string().parse() == Ok(written)
}
