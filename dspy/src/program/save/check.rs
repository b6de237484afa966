//! Finds every way in which a save does not fit a program.

use std::collections::BTreeMap;

use bumpalo::Bump;
use serde_json::{Map, Value};

use super::fields::{self, Fields};
use super::{Entry, Program, Save};
use crate::program::{Demo, Predictor, field_path};
use crate::record::Failure;
use crate::schema::read::read_whole;
use crate::schema::{MAX_DEPTH, Mode, Schema};

/// One changed type can break every demo, and a few show the fault as well as all.
pub(super) const DEMO_FAILURES_SHOWN: usize = 5;

pub(super) fn save(program: &Program, save: &Save) -> Vec<Failure> {
    let mut failures = names(&save.predictors, program, "predictor", |entry, predictor| {
        entry.inputs == fields::of(predictor.input_schema())
            && entry.outputs == fields::of(predictor.output_schema())
    });
    for (name, predictor) in program {
        if let Some(saved) = save.predictors.get(name) {
            failures.extend(under(name, entry(predictor, saved)));
        }
    }
    failures
}

fn entry(predictor: &Predictor, entry: &Entry) -> Vec<Failure> {
    let mut failures = side(&entry.inputs, predictor.input_schema(), "input");
    failures.extend(side(&entry.outputs, predictor.output_schema(), "output"));
    if !failures.is_empty() {
        return failures;
    }
    let described = entry.tuning.descriptions.keys();
    let unknown = described.filter(|name| fields::find(predictor, name).is_none());
    let unknown =
        unknown.map(|name| Failure::rule(format!("`{name}` is described but is no field")));
    let demos = entry.tuning.demos.iter().enumerate();
    let misfits = demos
        .filter(|(at, _)| entry.unchecked_demos.binary_search(at).is_err())
        .flat_map(|(at, saved)| under(&format!("demos[{at}]"), demo(predictor, saved)));
    unknown.chain(misfits.take(DEMO_FAILURES_SHOWN)).collect()
}

fn side(saved: &Fields, schema: &Schema, noun: &str) -> Vec<Failure> {
    let own = fields::of(schema);
    let retyped = saved.iter().filter_map(|(name, was)| {
        let is = own.get(name).filter(|is| *is != was)?;
        Some(Failure::rule(format!("the {noun} `{name}` was retyped from `{was}` to `{is}`")))
    });
    names(saved, &own, noun, String::eq).into_iter().chain(retyped).collect()
}

/// The names that only one side has. Two that are `alike`, and like no other, were likely renamed.
pub(super) fn names<S, O>(
    saved: &BTreeMap<String, S>,
    own: &BTreeMap<String, O>,
    noun: &str,
    alike: impl Fn(&S, &O) -> bool,
) -> Vec<Failure> {
    let mut added: Vec<_> = own.iter().filter(|(name, _)| !saved.contains_key(*name)).collect();
    let removed: Vec<_> = saved.iter().filter(|(name, _)| !own.contains_key(*name)).collect();
    let mut faults = Vec::new();
    for (old, was) in &removed {
        let renamed = only(added.iter().enumerate().filter(|(_, (_, is))| alike(was, is)))
            .filter(|(_, (_, is))| {
                only(removed.iter().filter(|(_, other)| alike(other, is))).is_some()
            })
            .map(|(at, _)| at);
        faults.push(match renamed {
            Some(at) => format!("the {noun} `{old}` seems renamed to `{}`", added.remove(at).0),
            None => format!("the saved {noun} `{old}` is missing from the program"),
        });
    }
    let unsaved =
        added.iter().map(|(new, _)| format!("the {noun} `{new}` is missing from the save"));
    faults.into_iter().chain(unsaved).map(Failure::rule).collect()
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// What is wrong with a demo as it stands.
pub(crate) fn demo(predictor: &Predictor, demo: &Demo) -> Vec<Failure> {
    let sides =
        [(predictor.input_schema(), &demo.input), (predictor.output_schema(), &demo.output)];
    let mut failures = Vec::new();
    for (schema, values) in sides {
        let graph = schema.graph();
        let is_unknown = |key: &&String| {
            graph.has_only_named_fields() && graph.fields().iter().all(|field| field.name != **key)
        };
        let unknown = values.keys().filter(is_unknown);
        failures.extend(unknown.map(|key| Failure::rule(format!("`{key}` is no field"))));
        failures.extend(fit(schema, values, true).err().into_iter().flatten());
    }
    failures
}

/// One side of a demo as the schema writes it. It may lack fields.
pub(super) fn fit(
    schema: &Schema,
    values: &Map<String, Value>,
    exact: bool,
) -> Result<Map<String, Value>, Vec<Failure>> {
    let too_deep = || vec![Failure::rule(format!("it nests more than {MAX_DEPTH} levels deep"))];
    let json = Value::from(values.clone()).to_string();
    let arena = Bump::new();
    let raw = read_whole(&json, &arena).map_err(|_| too_deep())?;
    // Partial fitting also lets nested fields go missing, so it is used only where it has to be.
    let partial = schema
        .graph()
        .fields()
        .iter()
        .any(|field| field.required && !values.contains_key(&field.name));
    let mode = Mode { exact, partial, typed: true, skip_rules: true, ..Mode::default() };
    serde_json::from_str(&schema.fit(&raw, json.len(), mode)?).map_err(|_| too_deep())
}

pub(super) fn under(parent: &str, mut failures: Vec<Failure>) -> Vec<Failure> {
    for Failure { path, .. } in &mut failures {
        *path = if path.is_empty() { parent.into() } else { field_path(parent, path) };
    }
    failures
}
