//! Decides what each run votes for.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::Value;

use crate::program::Parameters;
use crate::schema::node::{Graph, Id, Kind, Reference};
use crate::schema::one_line;
use crate::util::canonical::{Tree, key_text};

/// The names that lead from an output to one of its fields.
type Path = Vec<String>;

/// What one run said.
pub(super) struct Ballot {
    /// What it votes for. Runs agree if this is equal.
    pub vote: Value,
    /// How often its fields, voted on or not, recur in all the runs.
    pub support: usize,
}

/// Ballots that vote for each value as a whole.
pub(super) fn on_whole(values: &[Tree]) -> Vec<Ballot> {
    values.iter().map(|value| Ballot { vote: normalized_json(value), support: 0 }).collect()
}

/// Ballots that vote for the choices in each output, or for all of it if there are none.
pub(super) fn on_choices(outputs: &[Tree], module: &impl Parameters) -> Vec<Ballot> {
    let declared = declared_choices(module);
    let mut choices = BTreeSet::new();
    let mut runs = Vec::new();
    for output in outputs {
        let mut fields = HashMap::new();
        visit_fields(output, &mut Path::new(), &mut |path, value| {
            if is_choice(value) || path.last().is_some_and(|name| declared.contains(name)) {
                choices.insert(path.clone());
            }
            fields.insert(path.clone(), normalized_json(value));
        });
        runs.push(fields);
    }
    if choices.is_empty() {
        return on_whole(outputs);
    }
    let mut counts = HashMap::<_, usize>::new();
    for field in runs.iter().flatten() {
        *counts.entry(field).or_default() += 1;
    }
    let ballots = runs.iter().map(|fields| {
        let chosen: Vec<_> = choices.iter().map(|path| fields.get(path).cloned()).collect();
        let leaves = fields.iter().filter(|(_, value)| !value.is_object());
        let support = leaves.map(|field| counts[&field]).sum();
        Ballot { vote: chosen.into(), support }
    });
    ballots.collect()
}

/// For each top-level choice, the labels that the outputs have and the share that has each.
pub(super) fn shares_of_labels(
    outputs: &[Tree],
    module: &impl Parameters,
) -> BTreeMap<String, Vec<(Value, f64)>> {
    let declared = declared_choices(module);
    let mut names = BTreeSet::new();
    for output in outputs {
        visit_fields(output, &mut Path::new(), &mut |path, value| {
            if let ([name], Tree::Variant(_) | Tree::Scalar(_)) = (&path[..], value)
                && (is_choice(value) || declared.contains(name))
            {
                names.insert(name.clone());
            }
        });
    }
    let outputs: Vec<_> = outputs.iter().map(Tree::comparable).collect();
    let shares = |name: String| {
        let mut counts = IndexMap::<_, f64>::new();
        outputs.iter().for_each(|output| *counts.entry(&output[&name]).or_default() += 1.0);
        counts.sort_by(|_, left, _, right| right.total_cmp(left));
        let share = |(label, count): (&Value, f64)| (label.clone(), count / outputs.len() as f64);
        let shares = counts.into_iter().map(share).collect();
        (name, shares)
    };
    names.into_iter().map(shares).collect()
}

/// Visits a value and every field in it, but does not look inside lists.
fn visit_fields(value: &Tree, path: &mut Path, visit: &mut impl FnMut(&Path, &Tree)) {
    visit(path, value);
    if let Tree::Object(fields) = value {
        for (name, field) in fields {
            path.push(key_text(name));
            visit_fields(field, path, visit);
            path.pop();
        }
    }
}

fn is_choice(value: &Tree) -> bool {
    match value {
        Tree::Variant(_) | Tree::Scalar(Value::Bool(_)) => true,
        Tree::List(items) | Tree::Set(items) => !items.is_empty() && items.iter().all(is_choice),
        _ => false,
    }
}

/// The names of the fields that the module's predictors declare as choices. A value alone does not
/// show that for a run-time signature, the tag of a union, or an `Option` that is always `None`.
fn declared_choices(module: &impl Parameters) -> HashSet<String> {
    let mut names = HashSet::new();
    for (_, predictor) in module.named_predictors() {
        let graph = predictor.output_schema().graph();
        for id in graph.uses().into_keys() {
            match &graph[id].kind {
                Kind::Object(object) => {
                    let choices =
                        object.fields.iter().filter(|field| is_declared(graph, field.node));
                    names.extend(choices.map(|field| field.name.clone()));
                }
                Kind::Tagged(union) => names.extend([union.key.clone()]),
                _ => {}
            }
        }
    }
    names
}

fn is_declared(graph: &Graph, id: Id) -> bool {
    let kind = match &graph.non_null(id).kind {
        Kind::List(list) => &graph.non_null(list.item).kind,
        kind => kind,
    };
    match kind {
        Kind::Bool => true,
        Kind::Enum(choices) => choices.list.len() > 1,
        Kind::Text(text) => matches!(text.refers_to, Some(Reference::Label(_))),
        _ => false,
    }
}

fn normalized_json(value: &Tree) -> Value {
    normalized(value).comparable()
}

/// Ignores the case, spacing and final full stop of text, and the difference between 1 and 1.0.
fn normalized(value: &Tree) -> Tree {
    match value {
        Tree::Scalar(Value::String(text)) => {
            Tree::Scalar(one_line(text).trim_end_matches('.').to_lowercase().into())
        }
        Tree::Scalar(Value::Number(number)) => match number.as_f64() {
            Some(float) if number.is_f64() && float.fract() == 0.0 && float.abs() < 1e15 => {
                Tree::Scalar((float as i64).into())
            }
            _ => value.clone(),
        },
        Tree::List(items) => Tree::List(items.iter().map(normalized).collect()),
        Tree::Set(items) => Tree::Set(items.iter().map(normalized).collect()),
        Tree::Object(fields) => Tree::Object(
            fields.iter().map(|(name, field)| (name.clone(), normalized(field))).collect(),
        ),
        other => other.clone(),
    }
}
