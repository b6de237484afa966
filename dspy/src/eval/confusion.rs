//! Counts which label got which answer, for outputs that are enums, unions or booleans.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;
use serde_json::Value;

use super::Report;
use super::text::{bare, fields};
use crate::error::Result;
use crate::program::{Parameters, all_predictors};
use crate::schema::node::{Kind, TYPE_KEY};

pub(super) struct Confusion {
    /// The output's field. Empty when the whole output is the class.
    pub field: String,
    label_field: String,
    /// How often each label got each answer. A failed call has no answer.
    pub counts: BTreeMap<(String, Option<String>), usize>,
}

impl Confusion {
    /// Every class that occurs as a label or an answer.
    pub fn classes(&self) -> BTreeSet<&str> {
        let both = self.counts.keys().flat_map(|(label, answer)| answer.iter().chain([label]));
        both.map(String::as_str).collect()
    }
}

/// The names in the enums that the program's predictors answer with.
pub(super) fn choices_of(program: &impl Parameters) -> Vec<String> {
    let predictors = all_predictors(program);
    let nodes =
        predictors.iter().flat_map(|(_, predictor)| &predictor.output_schema().graph().nodes);
    let enums = nodes.flat_map(|node| match &node.kind {
        Kind::Enum(choices) => &choices.list[..],
        _ => &[],
    });
    enums.map(|choice| bare(&choice.value).into()).collect()
}

fn class(value: &Value) -> String {
    bare(value.get(TYPE_KEY).unwrap_or(value)).into()
}

fn field<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    if name.is_empty() { Some(value) } else { value.get(name) }
}

impl<I: Serialize, L: Serialize, O: Serialize> Report<I, L, O> {
    pub(super) fn confusions(&self) -> Result<Vec<Confusion>> {
        let choices: HashSet<_> = self.choices.iter().map(String::as_str).collect();
        let is_class = |value: &Value| {
            value.is_boolean() || value.get(TYPE_KEY).is_some() || choices.contains(&*bare(value))
        };
        let Some(first) = self.rows.iter().find(|row| row.output.is_some()) else {
            return Ok(Vec::new());
        };
        let first = first.values()?;
        let labels = fields(&first.expected);
        let mut outputs: Vec<_> = first.output.iter().flat_map(fields).collect();
        outputs.retain(|(_, value)| value.is_null() || is_class(value));
        let pairs = match (&labels[..], &outputs[..]) {
            // A lone label goes with the lone class, whatever each is called.
            ([(label, value)], [(output, _)]) if is_class(value) => vec![(*label, *output)],
            _ => outputs.iter().map(|(name, _)| (*name, *name)).collect(),
        };
        let mut confusions: Vec<_> = pairs
            .into_iter()
            .map(|(label, output)| Confusion {
                field: output.into(),
                label_field: label.into(),
                counts: BTreeMap::new(),
            })
            .collect();
        for row in &self.rows {
            let values = row.values()?;
            confusions.retain_mut(|confusion| {
                let answer =
                    values.output.as_ref().and_then(|output| field(output, &confusion.field));
                if let Some(label) = field(&values.expected, &confusion.label_field) {
                    *confusion.counts.entry((class(label), answer.map(class))).or_default() += 1;
                }
                answer.is_none_or(|answer| answer.is_null() || is_class(answer))
            });
        }
        let has_answers = |confusion: &Confusion| {
            let mut answers = confusion.counts.keys().filter_map(|(_, answer)| answer.as_ref());
            answers.any(|answer| answer != "null")
        };
        confusions.retain(has_answers);
        Ok(confusions)
    }
}
