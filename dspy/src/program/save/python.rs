//! Reads and writes the JSON of Python DSPy's `Module.save`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::check::{self, DEMO_FAILURES_SHOWN, under};
use super::{Program, by_name, fields, refuse_any};
use crate::error::{Error, ErrorKind, Result};
use crate::program::{Demo, Predictor, State, Tuning};
use crate::record::Failure;
use crate::schema::Schema;
use crate::schema::node::{Field, Graph, Id, Kind};
use crate::util::stored::{parse, refusal, write_json};

/// The name of a bare predictor, whose save has no level of names.
const BARE: &str = "self";
const METADATA: &str = "metadata";

type Flat = Map<String, Value>;

#[derive(Deserialize)]
struct Saved {
    #[serde(default)]
    demos: Vec<Flat>,
    signature: SavedSignature,
    /// The thresholds of decision outputs, which have no counterpart here.
    #[serde(default)]
    fields: Flat,
}

#[derive(Deserialize)]
struct SavedSignature {
    instructions: String,
    fields: Vec<SavedField>,
}

#[derive(Deserialize)]
struct SavedField {
    prefix: String,
    description: String,
}

fn is_predictor(json: &Value) -> bool {
    json["demos"].is_array()
}

pub(super) fn holds_predictors(json: &Value) -> bool {
    is_predictor(json) || json.as_object().is_some_and(|object| object.values().any(is_predictor))
}

pub(super) fn import(program: &Program, path: &Path, mut json: Value) -> Result<State> {
    if is_predictor(&json) {
        json = Value::from_iter([(BARE, json)]);
    }
    if let Value::Object(entries) = &mut json {
        let is_retriever = |entry: &Value| entry["k"].is_number() && !is_predictor(entry);
        entries.retain(|name, entry| name != METADATA && !is_retriever(entry));
        let old_keys = ["signature_instructions", "extended_signature"];
        if entries.values().any(|entry| old_keys.iter().any(|key| entry.get(key).is_some())) {
            return Err(refusal(path, "it is from a Python DSPy older than 2.6; save it again"));
        }
    }
    let saved: BTreeMap<String, Saved> = parse(path, json)?;
    let alike = |saved: &Saved, predictor: &&Predictor| saved.misplaced(predictor).is_empty();
    let mut failures = check::names(&saved, program, "predictor", alike);
    let mut tunings = Vec::new();
    for (name, predictor) in program {
        match saved.get(name).map(|saved| saved.tuning(predictor)) {
            Some(Ok(tuning)) => tunings.push((name.clone(), tuning)),
            Some(Err(found)) => failures.extend(under(name, found)),
            None => {}
        }
    }
    if !failures.is_empty() && saved.values().any(Saved::is_agent) {
        let note = "this is a Python agent's save, and its prompts are written for Python's tool loop; copy its instruction by hand, or optimize the agent here";
        failures.insert(0, Failure::rule(note));
    }
    refuse_any(path, failures)?;
    Ok(tunings.into_iter().collect())
}

impl Saved {
    fn is_agent(&self) -> bool {
        self.signature.fields.iter().any(|field| field.is_labelled("next_thought"))
    }

    fn tuning(&self, predictor: &Predictor) -> Result<Tuning, Vec<Failure>> {
        let mut failures = self.misplaced(predictor);
        if !self.fields.is_empty() {
            failures.push(Failure::rule("it has decision settings, which only Python can apply"));
        }
        if !failures.is_empty() {
            return Err(failures);
        }
        let mut tuning = Tuning { format: predictor.tuning().format, ..Tuning::default() };
        if self.signature.instructions != default_instruction(predictor) {
            tuning.instruction.clone_from(&self.signature.instructions);
        }
        for (saved, own) in self.signature.fields.iter().zip(fields::in_order(predictor)) {
            if saved.name().is_none() && own.description.as_ref() != Some(&saved.description) {
                tuning.descriptions.insert(own.name.clone(), saved.description.clone());
            }
        }
        for (at, flat) in self.demos.iter().enumerate() {
            match split(predictor, flat) {
                // Python saves such a demo for the steps of a pipeline, and never shows it.
                Ok(demo) if demo.input.is_empty() || demo.output.is_empty() => {}
                Ok(demo) => tuning.demos.push(demo),
                Err(found) => failures.extend(under(&format!("demos[{at}]"), found)),
            }
        }
        failures.truncate(DEMO_FAILURES_SHOWN);
        if failures.is_empty() { Ok(tuning) } else { Err(failures) }
    }

    /// Fields apply by position, so each has to show that it is the one in that place.
    fn misplaced(&self, predictor: &Predictor) -> Vec<Failure> {
        let saved = &self.signature.fields;
        let own: Vec<_> = fields::in_order(predictor).collect();
        if saved.len() != own.len() {
            let saved: Vec<_> = saved.iter().map(SavedField::label).collect();
            let own: Vec<_> = own.iter().map(|field| &field.name[..]).collect();
            return vec![Failure::rule(format!(
                "the save has {} fields ({}), and the program has {} ({})",
                saved.len(),
                saved.join(", "),
                own.len(),
                own.join(", ")
            ))];
        }
        let pairs = saved.iter().zip(&own).enumerate();
        let wrong = pairs.filter(|(_, (saved, field))| !self.is_same(saved, field, &own));
        let failure = |(at, (saved, field)): (usize, (&SavedField, &&Field))| {
            let label = saved.label();
            let name = &field.name;
            let advice = if own.iter().any(|other| saved.is_labelled(&other.name)) {
                "declare the fields in Python's order".into()
            } else if saved.name().is_some() {
                "it was renamed".into()
            } else {
                format!("if they are one field, set its saved `prefix` to `{}`", prefix(name))
            };
            Failure::rule(format!(
                "field {} is `{label}` in the save and `{name}` in the program ({advice})",
                at + 1
            ))
        };
        wrong.map(failure).collect()
    }

    fn is_same(&self, saved: &SavedField, field: &Field, all: &[&Field]) -> bool {
        if saved.is_labelled(&field.name) || saved.name().is_some() {
            return saved.is_labelled(&field.name);
        }
        // A user or COPRO may have rewritten the prefix. It must then name nothing else, and the
        // description or the demos must bear the field out.
        let keys = || self.demos.iter().flat_map(Map::keys);
        let mut names = all.iter().map(|other| &other.name).chain(keys());
        !names.any(|name| saved.is_labelled(name))
            && (field.description.as_ref() == Some(&saved.description)
                || keys().any(|key| *key == field.name))
    }
}

impl SavedField {
    /// Python writes `${name}` in place of a missing description.
    fn name(&self) -> Option<&str> {
        self.description.strip_prefix("${")?.strip_suffix('}').filter(|name| !name.contains('}'))
    }

    fn label(&self) -> &str {
        self.name().or(self.prefix.split(':').next()).unwrap_or_default()
    }

    fn is_labelled(&self, name: &str) -> bool {
        let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        self.name().map_or_else(|| letters(self.label()) == letters(name), |own| own == name)
    }
}

/// Python's demos are flat, may hold other predictors' fields, and use null for a missing value.
fn split(predictor: &Predictor, flat: &Flat) -> Result<Demo, Vec<Failure>> {
    let side = |schema: &Schema| {
        let graph = schema.graph();
        let mut values = portable(graph, flat).map_err(|fault| vec![Failure::rule(fault)])?;
        let nullable = graph.fields().iter().filter(|field| graph.allows_null(field.node));
        values.retain(|name, value| {
            !value.is_null() || nullable.clone().any(|field| field.name == *name)
        });
        check::fit(schema, &values, false)
    };
    Ok(Demo { input: side(predictor.input_schema())?, output: side(predictor.output_schema())? })
}

/// The values of the schema's fields, without any history, which no prompt shows of a demo.
fn portable(graph: &Graph, values: &Flat) -> Result<Flat, String> {
    let mut kept = Flat::new();
    for Field { name, node, .. } in graph.fields() {
        let Some(value) = values.get(name) else { continue };
        if !value.is_null() && holds_attachment(graph, *node) {
            return Err(format!("`{name}` holds an attachment, which Python stores differently"));
        }
        if !matches!(graph.non_null(*node).kind, Kind::History) {
            kept.insert(name.clone(), value.clone());
        }
    }
    Ok(kept)
}

fn holds_attachment(graph: &Graph, id: Id) -> bool {
    let mut pending = vec![id];
    let mut seen = vec![false; graph.nodes.len()];
    while let Some(id) = pending.pop() {
        if matches!(graph[id].kind, Kind::Media) {
            return true;
        }
        if !std::mem::replace(&mut seen[id], true) {
            pending.extend(graph[id].kind.children());
        }
    }
    false
}

pub(in crate::program) fn export(named: Vec<(String, &Predictor)>, path: &Path) -> Result<()> {
    let mut entries = Flat::new();
    for (name, predictor) in by_name(named)? {
        let entry = match &name[..] {
            METADATA => Err("Python keeps that name for itself".into()),
            _ => exported(predictor),
        };
        let entry = entry.map_err(|fault| {
            Error::new(ErrorKind::Unsupported, format!("cannot export `{name}`: {fault}"))
        })?;
        entries.insert(name, entry);
    }
    let is_bare = entries.len() == 1 && entries.contains_key(BARE);
    let mut json = if is_bare { entries[BARE].take() } else { entries.into() };
    // Python warns about each version that differs from its own.
    json[METADATA] = json!({ "dependency_versions": {} });
    write_json(path, &json)
}

fn exported(predictor: &Predictor) -> Result<Value, String> {
    let input = predictor.input_schema().graph();
    let output = predictor.output_schema().graph();
    let is_output = |field: &&Field| output.fields().iter().any(|other| other.name == field.name);
    if let Some(Field { name, .. }) = input.fields().iter().find(is_output) {
        return Err(format!("Python does not allow `{name}` to be both an input and an output"));
    }
    let tuning = predictor.tuning();
    if tuning.nearest.is_some() {
        return Err("Python's saves cannot choose demos for each call".into());
    }
    if tuning.lora.is_some() || !tuning.learned.is_empty() {
        return Err("Python's saves hold no adapter, calibration, classifier or threshold".into());
    }
    let flatten = |demo: &Demo| {
        let mut flat = portable(input, &demo.input)?;
        flat.extend(portable(output, &demo.output)?);
        Ok(flat)
    };
    let demos: Vec<Flat> = tuning.demos.iter().map(flatten).collect::<Result<_, String>>()?;
    let fields = fields::in_order(predictor).map(|Field { name, description, .. }| {
        let description = tuning.descriptions.get(name).or(description.as_ref()).cloned();
        let description = description.unwrap_or_else(|| format!("${{{name}}}"));
        json!({ "prefix": prefix(name), "description": description })
    });
    let instruction = match tuning.instruction.trim() {
        "" => default_instruction(predictor),
        _ => tuning.instruction.clone(),
    };
    let signature = json!({ "instructions": instruction, "fields": Value::from_iter(fields) });
    Ok(json!({ "traces": [], "train": [], "demos": demos, "signature": signature, "lm": null }))
}

/// What Python gives a signature with no instruction, before a chain of thought adds its field.
fn default_instruction(predictor: &Predictor) -> String {
    let list = |fields: &[Field]| {
        fields.iter().map(|field| format!("`{}`", field.name)).collect::<Vec<_>>().join(", ")
    };
    let outputs = match predictor.output_schema().graph().fields() {
        [first, rest @ ..] if first.name == "reasoning" && !rest.is_empty() => rest,
        all => all,
    };
    let inputs = predictor.input_schema().graph().fields();
    format!("Given the fields {}, produce the fields {}.", list(inputs), list(outputs))
}

/// `safe_to_ride` as `Safe To Ride:`. Python requires it, but no longer puts it in prompts.
fn prefix(name: &str) -> String {
    let capitalized = name.split(['_', ':']).map(|word| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>()
    });
    capitalized.collect::<Vec<_>>().join(" ") + ":"
}
