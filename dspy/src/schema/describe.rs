//! Types and constraints in words, for errors, feedback and prompts.

use std::fmt::Display;
use std::ops::Bound;

use super::node::{Choices, Graph, Id, Kind, Length};

/// What a value of the node has to be, as in "expected an integer (1-5)".
pub(super) fn expectation(graph: &Graph, id: Id) -> String {
    let kind = &graph[id].kind;
    let noun = match kind {
        Kind::Any => "a JSON value".into(),
        Kind::Never(reason) => reason.clone(),
        Kind::Null => "null".into(),
        Kind::Bool => "true or false".into(),
        Kind::Integer(_) => "an integer".into(),
        Kind::Float(_) => "a number".into(),
        Kind::Text(_) => "a string".into(),
        Kind::Enum(choices) => one_of(choices),
        Kind::List(_) => "a list".into(),
        Kind::Tuple(items) => format!("a list of exactly {}", items.len()),
        Kind::Map(_) | Kind::Media | Kind::History => "an object".into(),
        Kind::Object(object) if object.fields.is_empty() => "an object".into(),
        Kind::Object(object) => {
            format!("an object with {}", listing(object.fields.iter().map(|it| &it.name)))
        }
        Kind::Tagged(union) => format!("an object whose {} is {}", union.key, one_of(&union.tags)),
        Kind::Union(members) => members
            .iter()
            .take(8)
            .map(|&member| expectation(graph, member))
            .collect::<Vec<_>>()
            .join(" or "),
        Kind::Nullable(inner) => format!("{} or null", expectation(graph, *inner)),
    };
    with_constraints(noun, &constraints(kind))
}

pub(super) fn with_constraints(text: String, constraints: &[String]) -> String {
    if constraints.is_empty() { text } else { format!("{text} ({})", constraints.join(", ")) }
}

pub(super) fn one_of(choices: &Choices) -> String {
    let values = listing(choices.list.iter().map(|choice| &choice.value));
    if choices.list.len() == 1 { values } else { format!("one of {values}") }
}

fn listing(items: impl Iterator<Item = impl Display>) -> String {
    const MOST: usize = 100;
    let shown = |(at, item): (usize, _)| if at < MOST { format!("{item}") } else { "…".into() };
    items.enumerate().take(MOST + 1).map(shown).collect::<Vec<_>>().join(", ")
}

/// Each constraint that the type alone does not imply.
pub(super) fn constraints(kind: &Kind) -> Vec<String> {
    [bounds(kind), step(kind), uniqueness(kind), format(kind)]
        .into_iter()
        .flatten()
        .chain(patterns(kind))
        .collect()
}

/// The range of a number, or of a length.
pub(super) fn bounds(kind: &Kind) -> Option<String> {
    match kind {
        Kind::Integer(it) => {
            let (min, max) = (it.min != it.natural.0, it.max != it.natural.1);
            // An unsigned type's zero is worth stating beside a maximum.
            range((min || max && it.min == 0).then_some(it.min), max.then_some(it.max))
        }
        Kind::Float(it) => match (it.min, it.max) {
            (Bound::Excluded(_), _) | (_, Bound::Excluded(_)) => {
                let side = |bound, inclusive, exclusive| match bound {
                    Bound::Included(limit) => Some(format!("{inclusive} {limit}")),
                    Bound::Excluded(limit) => Some(format!("{exclusive} {limit}")),
                    Bound::Unbounded => None,
                };
                let sides = [side(it.min, "at least", "above"), side(it.max, "at most", "below")];
                Some(sides.into_iter().flatten().collect::<Vec<_>>().join(" and "))
            }
            (min, max) => {
                let limit =
                    |bound| if let Bound::Included(limit) = bound { Some(limit) } else { None };
                range(limit(min), limit(max))
            }
        },
        Kind::Text(it) => count(it.len, "characters"),
        Kind::List(it) => count(it.len, "items"),
        Kind::Map(it) => count(it.len, "entries"),
        Kind::Object(it) => count(it.len, "entries"),
        _ => None,
    }
}

pub(super) fn step(kind: &Kind) -> Option<String> {
    let step = match kind {
        Kind::Integer(it) => it.multiple_of,
        Kind::Float(it) => it.multiple_of,
        _ => None,
    };
    step.map(|step| format!("a multiple of {step}"))
}

pub(super) fn uniqueness(kind: &Kind) -> Option<String> {
    matches!(kind, Kind::List(list) if list.unique).then(|| "no repeats".into())
}

pub(super) fn format(kind: &Kind) -> Option<String> {
    let Kind::Text(text) = kind else { return None };
    text.format.as_deref().map(|format| match format {
        "date" => "YYYY-MM-DD".into(),
        "date-time" => "YYYY-MM-DDThh:mm:ssZ".into(),
        "partial-date-time" => "YYYY-MM-DDThh:mm:ss".into(),
        other => other.into(),
    })
}

pub(super) fn patterns(kind: &Kind) -> Vec<String> {
    let Kind::Text(text) = kind else { return Vec::new() };
    text.patterns.iter().map(|pattern| format!("matching {pattern}")).collect()
}

pub(super) fn count(len: Length, noun: &str) -> Option<String> {
    range((len.min > 0).then_some(len.min), len.max).map(|range| format!("{range} {noun}"))
}

fn range<T: Display + PartialEq>(min: Option<T>, max: Option<T>) -> Option<String> {
    match (min, max) {
        (Some(min), Some(max)) if min == max => Some(format!("exactly {min}")),
        (Some(min), Some(max)) if min.to_string().starts_with('-') => {
            Some(format!("{min} to {max}"))
        }
        // A token shorter.
        (Some(min), Some(max)) => Some(format!("{min}-{max}")),
        (Some(min), None) => Some(format!("at least {min}")),
        (None, Some(max)) => Some(format!("at most {max}")),
        (None, None) => None,
    }
}

/// Text on one line, so that it cannot break out of a comment or a list item.
pub(crate) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// What a field is for, or else what its type is for.
pub(super) fn of_field<'g>(graph: &'g Graph, field: &'g super::node::Field) -> Option<&'g str> {
    field.description.as_deref().or(graph.non_null(field.node).description.as_deref())
}
