//! Carries a state across a change of signature, and finds what the change would lose.
//!
//! A prompt shows only the parts of a demo that name a field, so after a rename the rest would
//! vanish with no error. A state has no record of its fields, so the demos themselves are examined.

use serde_json::{Map, Value};

use super::check::{DEMO_FAILURES_SHOWN, under};
use super::fields;
use crate::error::{Error, ErrorKind, Result};
use crate::program::{Demo, Predictor, State, Tuning};
use crate::record::Failure;
use crate::schema::node::{Field, Graph, Id, Kind, Others};

impl State {
    /// Renames an input or output in a predictor's demos and descriptions, so that a state from
    /// before the rename fits the program again.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// sig!(Old: text -> topic);
    /// sig!(New: body -> topic);
    ///
    /// let old = Predict::<Old>::new().demo(OldInput::new("Parcel?"), OldOutput { topic: "post".into() });
    /// let mut state = old.state();
    /// state.rename_field("self", "text", "body")?;
    /// Predict::<New>::new().set_state(&state)?;
    /// # Ok::<(), dspy::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`ErrorKind::Load`] if the state has no such predictor, or has values under both names.
    /// Then nothing changes.
    pub fn rename_field(&mut self, predictor: &str, old: &str, new: &str) -> Result<()> {
        let Some(tuning) = self.get_mut(predictor) else {
            let message = format!("the state has no predictor `{predictor}`");
            return Err(Error::new(ErrorKind::Load, message));
        };
        let has_both =
            |values: &Map<String, Value>| values.contains_key(old) && values.contains_key(new);
        if tuning.demos.iter().any(|demo| has_both(&demo.input) || has_both(&demo.output))
            || tuning.descriptions.contains_key(old) && tuning.descriptions.contains_key(new)
        {
            let message = format!("`{predictor}` has values for both `{old}` and `{new}`");
            return Err(Error::new(ErrorKind::Load, message));
        }
        for values in tuning.demos.iter_mut().flat_map(|demo| [&mut demo.input, &mut demo.output]) {
            let rename = |(name, value): (String, Value)| {
                (if name == old { new.into() } else { name }, value)
            };
            *values = std::mem::take(values).into_iter().map(rename).collect();
        }
        if let Some(description) = tuning.descriptions.remove(old) {
            tuning.descriptions.insert(new.into(), description);
        }
        Ok(())
    }
}

/// Refuses a state that these predictors' prompts would show only in part, or with wrong types.
pub(in crate::program) fn check_state(named: &[(String, &Predictor)], state: &State) -> Result<()> {
    let mut failures = Vec::new();
    for (name, predictor) in named {
        if let Some(tuning) = state.get(name) {
            failures.extend(under(name, tuning_losses(predictor, tuning)));
        }
    }
    if failures.is_empty() {
        return Ok(());
    }
    let message = "the state does not fit the program; use `State::rename_field` for a renamed \
                   field, and correct or remove the rest through `State::get_mut`";
    Err(Error::new(ErrorKind::Load, message).with_failures(failures))
}

/// What the predictor holds already is let through, so that a program always takes its own state.
fn tuning_losses(predictor: &Predictor, tuning: &Tuning) -> Vec<Failure> {
    let held = predictor.tuning();
    let unknown = tuning
        .descriptions
        .keys()
        .filter(|name| {
            fields::find(predictor, name).is_none() && !held.descriptions.contains_key(*name)
        })
        .map(|name| Failure::rule(format!("`{name}` is described but is no field")));
    let demos = tuning.demos.iter().enumerate().flat_map(|(index, demo)| {
        let mut losses = demo_losses(predictor, demo);
        losses.retain(|_| !held.demos.contains(demo));
        under(&format!("demos[{index}]"), losses.into_iter().map(Failure::rule).collect())
    });
    unknown.chain(demos.take(DEMO_FAILURES_SHOWN)).collect()
}

fn demo_losses(predictor: &Predictor, demo: &Demo) -> Vec<String> {
    let inputs = predictor.input_schema().graph();
    let outputs = predictor.output_schema().graph();
    let mut losses = Vec::new();
    losses.extend(lost_field(inputs, &demo.input, "input"));
    losses.extend(lost_field(outputs, &demo.output, "output"));
    // Only outputs are held to their types. The model copies them, and an input's `Serialize` may
    // rightly differ from its schema.
    for field in outputs.fields() {
        if demo.output.get(&field.name).is_some_and(|value| !has_type(outputs, field.node, value)) {
            losses.push(format!("the output `{}` does not have its field's type", field.name));
        }
    }
    losses
}

/// A value whose field was removed is rightly left out, unless the demo then has nothing to show.
fn lost_field(graph: &Graph, values: &Map<String, Value>, side: &str) -> Option<String> {
    if !graph.has_only_named_fields() || graph.fields().is_empty() {
        return None;
    }
    if let Some((old, new)) = renamed(graph, graph.fields(), values) {
        return Some(format!("the {side} `{old}` seems renamed to `{new}`"));
    }
    let shows_nothing = graph.fields().iter().all(|field| !values.contains_key(&field.name));
    let unknown = values.keys().next().filter(|_| shows_nothing)?;
    Some(format!("`{unknown}` is no {side}, and the demo has none of {}", graph.field_names()))
}

/// A key that names no field, and a field with no value that could hold the key's value.
fn renamed<'a>(
    graph: &Graph,
    fields: &'a [Field],
    values: &'a Map<String, Value>,
) -> Option<(&'a str, &'a str)> {
    let mut unknown =
        values.iter().filter(|(key, _)| fields.iter().all(|field| field.name != **key));
    unknown.find_map(|(key, value)| {
        let mut absent = fields.iter().filter(|field| !values.contains_key(&field.name));
        let field = absent.find(|field| has_type(graph, field.node, value))?;
        Some((key.as_str(), field.name.as_str()))
    })
}

/// Whether a value has a type's shape. Limits are not checked, as a labelled demo may miss them.
fn has_type(graph: &Graph, node: Id, value: &Value) -> bool {
    match (&graph.non_null(node).kind, value) {
        (_, Value::Null) => graph.allows_null(node),
        (Kind::Bool, _) => value.is_boolean(),
        (Kind::Integer(_), _) => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        (Kind::Float(_), _) => value.is_number(),
        (Kind::Text(_), _) => value.is_string(),
        (Kind::Enum(choices), Value::String(name)) => choices.names.exact(name).is_some(),
        (Kind::List(list), Value::Array(items)) => {
            items.iter().all(|item| has_type(graph, list.item, item))
        }
        (Kind::Map(map), Value::Object(entries)) => {
            entries.values().all(|entry| has_type(graph, map.value, entry))
        }
        (Kind::Object(object), Value::Object(entries)) => {
            let fits = |field: &Field| {
                entries.get(&field.name).is_none_or(|entry| has_type(graph, field.node, entry))
            };
            let takes_any_key = matches!(object.others, Others::Kept(_));
            object.fields.iter().all(fits)
                && (takes_any_key || renamed(graph, &object.fields, entries).is_none())
        }
        (Kind::List(_) | Kind::Map(_) | Kind::Object(_), _) => false,
        _ => true,
    }
}
