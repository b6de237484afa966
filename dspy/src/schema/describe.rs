//! Types and constraints in words, for errors, feedback and prompts.

use std::fmt::Display;
use std::ops::Bound;

use super::node::{Choices, Float, Graph, Id, Integer, Kind, Length, Reference, Text};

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
            format!("an object with {}", listing(object.fields.iter().map(|field| &field.name)))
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
    [bounds(kind), step(kind), uniqueness(kind), format(kind), reference(kind)]
        .into_iter()
        .flatten()
        .chain(patterns(kind))
        .collect()
}

/// The range of a number, or of a length.
pub(super) fn bounds(kind: &Kind) -> Option<String> {
    match kind {
        Kind::Integer(integer) => integer_range(integer),
        Kind::Float(float) => float_range(float),
        Kind::Text(Text { decimal: Some(range), .. }) => float_range(range),
        Kind::Text(text) => count(text.len, "characters"),
        Kind::List(list) => count(list.len, "items"),
        Kind::Map(map) => count(map.len, "entries"),
        Kind::Object(object) => count(object.len, "entries"),
        _ => None,
    }
}

fn integer_range(integer: &Integer) -> Option<String> {
    let has_max = integer.max != integer.natural.1;
    // An unsigned type's zero is worth stating beside a maximum.
    let has_min = integer.min != integer.natural.0 || (has_max && integer.min == 0);
    range(has_min.then_some(integer.min), has_max.then_some(integer.max))
}

fn float_range(float: &Float) -> Option<String> {
    if matches!(float.min, Bound::Excluded(_)) || matches!(float.max, Bound::Excluded(_)) {
        let side = |bound, inclusive, exclusive| match bound {
            Bound::Included(limit) => Some(format!("{inclusive} {limit}")),
            Bound::Excluded(limit) => Some(format!("{exclusive} {limit}")),
            Bound::Unbounded => None,
        };
        let sides = [side(float.min, "at least", "above"), side(float.max, "at most", "below")];
        return Some(sides.into_iter().flatten().collect::<Vec<_>>().join(" and "));
    }
    let limit = |bound| if let Bound::Included(limit) = bound { Some(limit) } else { None };
    range(limit(float.min), limit(float.max))
}

/// The choices, if there are several and all are numbers. No grammar holds a model to those.
pub(super) fn numeric_choices(kind: &Kind) -> Option<String> {
    let Kind::Enum(choices) = kind else { return None };
    let are_numbers = choices.list.iter().all(|choice| choice.value.is_number());
    (are_numbers && choices.list.len() > 1).then(|| one_of(choices))
}

pub(super) fn step(kind: &Kind) -> Option<String> {
    let step = match kind {
        Kind::Integer(integer) => integer.multiple_of,
        Kind::Float(float) => float.multiple_of,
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
        super::decimal::FORMAT => "decimal number with no unit or grouping".into(),
        other => other.into(),
    })
}

/// How a string has to relate to an input.
pub(super) fn reference(kind: &Kind) -> Option<String> {
    let Kind::Text(text) = kind else { return None };
    Some(match text.refers_to.as_ref()? {
        Reference::Quote(inputs) if inputs.is_empty() => "exact quote".into(),
        Reference::Quote(inputs) => format!("copied word for word from {}", inputs.join(" or ")),
        Reference::Label(input) => format!("one of the {input}"),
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
        // A hyphen takes one token less than "to".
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
