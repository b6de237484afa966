//! The training and validation examples as JSON, and the checks that keep the two sets apart.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use serde_json::{Map, Value};

use super::predictors::NamedPredictor;
use crate::error::Result;
use crate::program::{Demo, Example};
use crate::util::options::bad_option;
use crate::util::stored::sha256;

pub(super) struct Dataset {
    /// The training rows, followed by the validation rows.
    pub rows: Vec<Example<Value, Value>>,
    train_len: usize,
    /// For each row, the first row that has the same input.
    first_rows: Vec<usize>,
    first_row_by_digest: HashMap<[u8; 32], usize>,
    /// Each list of field names that some input has.
    field_lists: BTreeSet<Vec<String>>,
}

fn digest(mut input: Value) -> [u8; 32] {
    input.sort_all_objects();
    sha256(input.to_string())
}

impl Dataset {
    /// `input_keys` has each row's input in a form that ignores the order of its maps and sets.
    pub fn new(rows: Vec<Example<Value, Value>>, input_keys: Vec<Value>, train_len: usize) -> Self {
        let mut first_row_by_key = HashMap::new();
        let mut first_rows = Vec::new();
        let mut first_row_by_digest = HashMap::new();
        let mut field_lists = BTreeSet::new();
        for (index, (row, key)) in rows.iter().zip(input_keys).enumerate() {
            let first_row = *first_row_by_key.entry(digest(key)).or_insert(index);
            first_rows.push(first_row);
            first_row_by_digest.entry(digest(row.input.clone())).or_insert(first_row);
            if let Some(fields) = row.input.as_object().filter(|fields| !fields.is_empty()) {
                field_lists.insert(fields.keys().cloned().collect());
            }
        }
        Self { rows, train_len, first_rows, first_row_by_digest, field_lists }
    }

    pub fn train(&self) -> Range<usize> {
        0..self.train_len
    }

    pub fn validation(&self) -> Range<usize> {
        self.train_len..self.rows.len()
    }

    pub fn first_with_same_input(&self, row: usize) -> usize {
        self.first_rows[row]
    }

    /// The first row whose whole input the demo shows.
    pub fn source_of(&self, demo: &Demo) -> Option<usize> {
        let row_with_fields = |names: &Vec<String>| {
            let mut input = Map::new();
            for name in names {
                input.insert(name.clone(), demo.input.get(name)?.clone());
            }
            self.first_row_by_digest.get(&digest(input.into())).copied()
        };
        self.field_lists.iter().filter_map(row_with_fields).min()
    }

    pub fn check_has_validation(&self) -> Result<()> {
        if self.validation().is_empty() {
            return Err(bad_option(
                "there are no validation examples, so no gain could be shown; hold some out of \
                 the training set",
            ));
        }
        Ok(())
    }

    /// Refuses an empty training set, and a validation example that a prompt could come to show.
    pub fn check(&self, predictors: &[NamedPredictor]) -> Result<()> {
        if self.train().is_empty() {
            return Err(bad_option("there are no training examples"));
        }
        let mut overlap = self.validation().filter(|&row| self.first_rows[row] < self.train_len);
        if let Some(row) = overlap.next() {
            return Err(bad_option(format!(
                "training and validation overlap, which would inflate the scores: val[{}] has the \
                 input of train[{}], and {} more do the like; remove them from one of the sets",
                row - self.train_len,
                self.first_rows[row],
                overlap.count()
            )));
        }
        for NamedPredictor { name, predictor, .. } in predictors {
            let demos = &predictor.tuning().demos;
            let mut sources = demos.iter().filter_map(|demo| self.source_of(demo));
            if let Some(row) = sources.find(|row| self.validation().contains(row)) {
                return Err(bad_option(format!(
                    "val[{}] is already a demo of `{name}`, which would inflate the scores; remove \
                     one or the other",
                    row - self.train_len
                )));
            }
        }
        Ok(())
    }
}
