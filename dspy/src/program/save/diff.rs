//! What differs between two states or two saves.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;
use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::{DiffOp, DiffTag};

use super::{Entry, Save};
use crate::error::Result;
use crate::program::{Nearest, State, Tuning};

/// After this, a comparison settles for a longer list of changes than the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

/// The changes from one [`State`] or save to another. It displays as `-` and `+` lines.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// let before = ChainOfThought::<Qa>::new().instruction("Be brief.").state();
/// let after = ChainOfThought::<Qa>::new().instruction("Be kind.").state();
/// assert_eq!(before.diff(&after).to_string(), "predict: instruction\n- Be brief.\n+ Be kind.\n");
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Diff(Vec<Change>);

/// One entry of a [`Diff`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The predictor's name.
    pub predictor: String,
    /// Which part of it changed.
    pub part: Changed,
    /// The part's old text, or `None` if it was added.
    pub before: Option<String>,
    /// The part's new text, or `None` if it was removed.
    pub after: Option<String>,
}

/// The part of a predictor that a [`Change`] is about.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Changed {
    /// The whole predictor, which only one side has. The text is its instruction.
    Predictor,
    /// The type of this input.
    Input(String),
    /// The type of this output.
    Output(String),
    /// The instruction.
    Instruction,
    /// The description of this field.
    Description(String),
    /// The format.
    Format,
    /// How each call chooses among the demos.
    Nearest,
    /// Its LoRA adapter.
    Lora,
    /// The demo at this index: in the new list if it was added, and in the old one if removed.
    Demo(usize),
    /// What was fitted to data: a calibration, a classifier or a cascade's threshold.
    Learned,
}

impl State {
    /// The changes that turn this state into `after`.
    pub fn diff(&self, after: &Self) -> Diff {
        let untyped = |state: &Self| {
            let entry = |tuning: &Tuning| Entry { tuning: tuning.clone(), ..Entry::default() };
            Save {
                predictors: state
                    .iter()
                    .map(|(name, tuning)| (name.into(), entry(tuning)))
                    .collect(),
            }
        };
        Diff::between(&untyped(self), &untyped(after))
    }
}

impl Diff {
    /// The changes between two files that [`save`](crate::Parameters::save) wrote, with those to
    /// the fields' names and types. It needs no program.
    ///
    /// # Errors
    /// As for [`State::load`].
    pub fn of_saves(before: impl AsRef<Path>, after: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::between(&Save::read(before.as_ref())?, &Save::read(after.as_ref())?))
    }

    /// Each change, in order of predictor.
    pub fn changes(&self) -> &[Change] {
        &self.0
    }

    /// Whether nothing changed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn between(before: &Save, after: &Save) -> Self {
        let mut changes = Vec::new();
        for (name, before, after) in paired(&before.predictors, &after.predictors) {
            let mut note = |part, before: Option<&String>, after: Option<&String>| {
                if before != after {
                    let before = before.cloned();
                    let after = after.cloned();
                    changes.push(Change { predictor: name.clone(), part, before, after });
                }
            };
            if let (Some(before), Some(after)) = (before, after) {
                compare(before, after, &mut note);
            } else {
                let [before, after] = [before, after].map(|entry| Some(&entry?.tuning.instruction));
                note(Changed::Predictor, before, after);
            }
        }
        Self(changes)
    }
}

fn compare(
    before: &Entry,
    after: &Entry,
    note: &mut impl FnMut(Changed, Option<&String>, Option<&String>),
) {
    let old = &before.tuning;
    let new = &after.tuning;
    note(Changed::Instruction, Some(&old.instruction), Some(&new.instruction));
    let by_field = [
        (Changed::Input as fn(String) -> Changed, &before.inputs, &after.inputs),
        (Changed::Output, &before.outputs, &after.outputs),
        (Changed::Description, &old.descriptions, &new.descriptions),
    ];
    for (part, before, after) in by_field {
        paired(before, after).for_each(|(name, old, new)| note(part(name.clone()), old, new));
    }
    let [old_format, new_format] = [old, new].map(|tuning| json!(tuning.format).to_string());
    note(Changed::Format, Some(&old_format), Some(&new_format));
    let [was, is] = [old, new].map(|tuning| tuning.nearest.as_ref().map(describe_nearest));
    note(Changed::Nearest, was.as_ref(), is.as_ref());
    let [was, is] =
        [old, new].map(|tuning| tuning.lora.as_ref().map(|lora| json!(lora).to_string()));
    note(Changed::Lora, was.as_ref(), is.as_ref());
    note(Changed::Learned, old.learned.summary().as_ref(), new.learned.summary().as_ref());
    let [old, new] = [old, new].map(|tuning| {
        let sorted = tuning.demos.iter().map(|demo| {
            let mut json = json!(demo);
            json.sort_all_objects();
            json.to_string()
        });
        sorted.collect::<Vec<_>>()
    });
    for edit in edits(&old, &new) {
        edit.old_range().for_each(|at| note(Changed::Demo(at), old.get(at), None));
        edit.new_range().for_each(|at| note(Changed::Demo(at), None, new.get(at)));
    }
}

fn describe_nearest(nearest: &Nearest) -> String {
    let measure = nearest.embedder.as_deref().unwrap_or("TF-IDF");
    format!("the {} most similar to each input, by {measure}", nearest.k)
}

fn paired<'a, T>(
    before: &'a BTreeMap<String, T>,
    after: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a String, Option<&'a T>, Option<&'a T>)> {
    let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    names.into_iter().map(|name| (name, before.get(name), after.get(name)))
}

fn edits<T: Eq + std::hash::Hash>(old: &[T], new: &[T]) -> impl Iterator<Item = DiffOp> {
    let deadline = Instant::now().checked_add(PATIENCE);
    // Called by name, as the functions that take an `Algorithm` compile all of them.
    let mut steps = Compact::new(Replace::new(Capture::new()), old, new);
    let Ok(()) = myers::diff_deadline(&mut steps, old, 0..old.len(), new, 0..new.len(), deadline);
    steps
        .into_inner()
        .into_inner()
        .into_ops()
        .into_iter()
        .filter(|step| step.tag() != DiffTag::Equal)
}

/// Each run of lines that differs, as the lines that went and the lines that came.
pub(crate) fn changed_lines<'a>(before: &'a str, after: &'a str) -> Vec<[Vec<&'a str>; 2]> {
    let [old, new] = [before, after].map(|text| match text {
        "" => Vec::new(),
        text => text.split('\n').collect(),
    });
    edits(&old, &new)
        .map(|edit| [old[edit.old_range()].to_vec(), new[edit.new_range()].to_vec()])
        .collect()
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return writeln!(f, "no changes");
        }
        self.0.iter().try_for_each(|change| change.fmt(f))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = match &self.part {
            Changed::Predictor => "predictor".into(),
            Changed::Input(name) => format!("input `{name}`"),
            Changed::Output(name) => format!("output `{name}`"),
            Changed::Instruction => "instruction".into(),
            Changed::Description(name) => format!("description of `{name}`"),
            Changed::Format => "format".into(),
            Changed::Nearest => "choice of demos".into(),
            Changed::Lora => "LoRA adapter".into(),
            Changed::Learned => "learned parameters".into(),
            Changed::Demo(at) => format!("demos[{at}]"),
        };
        let (verb, before, after) = match (self.before.as_deref(), self.after.as_deref()) {
            (Some(before), Some(after)) => ("", before, after),
            (Some(before), None) => (" removed", before, ""),
            (None, after) => (" added", "", after.unwrap_or_default()),
        };
        writeln!(f, "{}: {part}{verb}", self.predictor)?;
        for [gone, came] in changed_lines(before, after) {
            gone.iter().try_for_each(|line| writeln!(f, "- {line}"))?;
            came.iter().try_for_each(|line| writeln!(f, "+ {line}"))?;
        }
        Ok(())
    }
}
