//! Active learning: in each round the teacher labels the rows that the student is least sure of.
//!
//! Nothing here bears on the guarantee. It decides only how many calls that will take.

use std::collections::HashSet;

use super::linear::{
    HeldOutScores, NAME_WEIGHT, Standardizer, TrainingSet, fit_scale, into_rows, scores,
    two_highest,
};
use super::pool::Pool;
use crate::program::heads::{Head, Heads, Packed};
use crate::util::numeric::{add_scaled, scale};

/// A round has this many rows, or these shares of the rows so far and of the file if that is more.
const MIN_ROUND: usize = 50;
const ROUND_SHARE_OF_ASKED: f64 = 0.02;
const ROUND_SHARE_OF_FILE: f64 = 0.002;
/// A linear model gains little from more, and each round would take longer.
const MAX_TRAINING_ROWS: usize = 30_000;
/// Each fit starts from the last, so it needs few steps.
const STEPS_A_ROUND: usize = 12;
/// The mean of the rows that the student gives a label counts as this many examples of it. That
/// offsets the teacher's rows, which all lie near a boundary.
const CENTROID_WEIGHT: f32 = 10.0;
/// Learning ends when the student is expected to make this share of the misses that are allowed.
/// Any nearer to the limit, and the sample that shows it would cost more than learning does.
const TARGET_SHARE_OF_MISSES: f64 = 0.7;
/// The prior on how the log-odds of being right grow with the margin, and how much of their weight
/// the rows of earlier students keep in each round.
const SLOPE_MEAN: f64 = 1.4;
const SLOPE_VARIANCE: f64 = 0.06;
const SLOPE_MEMORY: f64 = 0.95;
/// A field with a single label has no second score to lead.
const MAX_MARGIN: f32 = 30.0;
const ROWS_SCORED_AT_ONCE: usize = 1024;
const ROWS_TO_STANDARDIZE: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Open,
    /// It is kept from training, so that a cascade can later be calibrated on it.
    HeldOut,
    Asked,
}

struct FieldModel {
    set: TrainingSet,
    /// The weights for standardized features.
    weights: Vec<f32>,
    /// Each row's label: the teacher's if it gave one, and else the student's.
    labels: Vec<usize>,
}

pub(super) struct Student {
    pub pool: Pool,
    /// The rows in a random order. The first `held_out` are kept from training.
    shuffled: Vec<usize>,
    held_out: usize,
    status: Vec<Status>,
    standardizer: Standardizer,
    fields: Vec<FieldModel>,
    /// Each row's smallest lead of a label over the next best, among the fields.
    margins: Vec<f32>,
    /// How each earlier student did on the rows that were asked after it.
    history: Vec<HeldOutScores>,
    slope: f32,
    asked: usize,
    trained_on: Vec<u32>,
}

impl Student {
    pub fn new(
        pool: Pool,
        names: &[Vec<(usize, Vec<f32>)>],
        held_out: usize,
        random: &mut fastrand::Rng,
    ) -> Self {
        let mut shuffled: Vec<_> = (0..pool.len()).collect();
        random.shuffle(&mut shuffled);
        let mut status = vec![Status::Open; pool.len()];
        shuffled[..held_out].iter().for_each(|&row| status[row] = Status::HeldOut);
        let sample = shuffled[held_out..].iter().take(ROWS_TO_STANDARDIZE);
        let standardizer = Standardizer::of(sample.map(|&row| pool.vector(row)), pool.dimensions);
        let mut fields = Vec::new();
        for (choice, names) in pool.choices.iter().zip(names) {
            let mut set = TrainingSet::new(pool.dimensions, choice.labels.len());
            for (label, vector) in
                names.iter().filter(|(_, vector)| vector.len() == pool.dimensions)
            {
                set.push(&standardizer, vector, *label, NAME_WEIGHT);
            }
            fields.push(FieldModel {
                weights: set.zero_weights(),
                set,
                labels: vec![0; pool.len()],
            });
        }
        Self {
            pool,
            shuffled,
            held_out,
            status,
            standardizer,
            fields,
            margins: Vec::new(),
            history: Vec::new(),
            slope: SLOPE_MEAN as f32,
            asked: 0,
            trained_on: Vec::new(),
        }
    }

    pub fn held_out(&self) -> &[usize] {
        &self.shuffled[..self.held_out]
    }

    pub fn labels(&self, row: usize) -> impl Iterator<Item = usize> {
        self.fields.iter().map(move |field| field.labels[row])
    }

    /// The rows that the teacher has not been asked about, each with its estimated chance of a miss.
    pub fn unasked(&self) -> Vec<(usize, f64)> {
        let rows = (0..self.pool.len()).filter(|&row| self.status[row] != Status::Asked);
        rows.map(|row| (row, self.chance_of_miss(row))).collect()
    }

    fn chance_of_miss(&self, row: usize) -> f64 {
        let margin = self.margins.get(row).copied().unwrap_or(0.0);
        1.0 / (1.0 + f64::from(self.slope * margin).exp())
    }

    /// The rows to ask about next. There are none once the student has learned enough.
    pub fn next_round(&self, allowed_misses: usize) -> Vec<usize> {
        let learnable = &self.shuffled[self.held_out..];
        let mut open: Vec<_> =
            learnable.iter().copied().filter(|&row| self.status[row] == Status::Open).collect();
        let expected: f64 = open.iter().map(|&row| self.chance_of_miss(row)).sum();
        let allowed = allowed_misses as f64 * learnable.len() as f64 / self.pool.len() as f64;
        let is_done =
            expected <= TARGET_SHARE_OF_MISSES * allowed || self.asked >= MAX_TRAINING_ROWS;
        if self.asked > 0 && is_done {
            return Vec::new();
        }
        if !self.margins.is_empty() {
            open.sort_by(|&left, &right| self.margins[left].total_cmp(&self.margins[right]));
        }
        let by_asked = self.asked as f64 * ROUND_SHARE_OF_ASKED;
        let by_file = self.pool.len() as f64 * ROUND_SHARE_OF_FILE;
        // A second copy of a text teaches nothing.
        let mut texts = HashSet::new();
        let distinct = open.into_iter().filter(|&row| texts.insert(self.pool.checksums[row]));
        distinct.take(MIN_ROUND.max(by_asked.max(by_file) as usize)).collect()
    }

    /// Takes in a round's answers, which are `None` where the teacher failed, and fits again.
    pub fn learn(&mut self, answers: Vec<(usize, Option<Vec<usize>>)>) {
        self.history.iter_mut().for_each(|earlier| earlier.weight *= SLOPE_MEMORY);
        // A large round holds only rows whose margin is near zero. At full weight they would drive
        // the slope to zero, and every row would then look doubtful.
        let weight = (MIN_ROUND as f64 / answers.len() as f64).min(1.0);
        for (row, labels) in answers {
            self.status[row] = Status::Asked;
            self.asked += 1;
            let Some(labels) = labels else { continue };
            if let Some(&margin) = self.margins.get(row) {
                let label = usize::from(self.labels(row).ne(labels.iter().copied()));
                self.history.push(HeldOutScores { scores: vec![margin, 0.0], label, weight });
            }
            for (field, label) in self.fields.iter_mut().zip(labels) {
                field.set.push(&self.standardizer, self.pool.vector(row), label, 1.0);
                field.labels[row] = label;
            }
            self.trained_on.push(self.pool.checksums[row]);
        }
        self.slope = fit_scale(&self.history, SLOPE_MEAN, SLOPE_VARIANCE);
        let mut margins = vec![MAX_MARGIN; self.pool.len()];
        for field in 0..self.fields.len() {
            self.refit(field);
            self.relabel(field, &mut margins);
        }
        self.margins = margins;
    }

    fn refit(&mut self, field: usize) {
        let model = &mut self.fields[field];
        let mut set = model.set.clone();
        // Before the first fit, the student's labels mean nothing.
        if !self.margins.is_empty() {
            let label_count = self.pool.choices[field].labels.len();
            let mut sums = vec![(0.0, vec![0.0; self.pool.dimensions]); label_count];
            for row in (0..self.pool.len()).filter(|&row| self.status[row] != Status::HeldOut) {
                let (count, sum) = &mut sums[model.labels[row]];
                *count += 1.0;
                add_scaled(sum, 1.0, self.pool.vector(row));
            }
            for (label, (count, mut sum)) in sums.into_iter().enumerate() {
                if count > 0.0 {
                    scale(&mut sum, 1.0 / count);
                    set.push(&self.standardizer, &sum, label, CENTROID_WEIGHT.min(count));
                }
            }
        }
        model.weights = set.fit(std::mem::take(&mut model.weights), STEPS_A_ROUND);
    }

    fn relabel(&mut self, field: usize, margins: &mut [f32]) {
        let Pool { vectors, dimensions, choices, .. } = &self.pool;
        let model = &mut self.fields[field];
        let weights = self.standardizer.for_plain_vectors(&model.weights);
        for (number, chunk) in vectors.chunks(ROWS_SCORED_AT_ONCE * dimensions).enumerate() {
            let scores = into_rows(scores(chunk, &weights, *dimensions));
            let rows =
                (number * ROWS_SCORED_AT_ONCE..).zip(scores.chunks(choices[field].labels.len()));
            for (row, scores) in rows.filter(|(row, _)| self.status[*row] != Status::Asked) {
                let (label, margin) = two_highest(scores);
                model.labels[row] = label;
                margins[row] = margins[row].min(margin);
            }
        }
    }

    /// The weights as a classifier's, unless the teacher gave no label.
    pub fn heads(&self, embedder: String) -> Option<Heads> {
        let head = |(choice, model): (&crate::schema::ChoiceField, &FieldModel)| {
            let mut weights = self.standardizer.for_plain_vectors(&model.weights);
            scale(&mut weights, self.slope);
            Head {
                field: choice.name.clone(),
                labels: choice.labels.clone(),
                weights: Packed(weights),
            }
        };
        let mut trained_on = self.trained_on.clone();
        trained_on.sort_unstable();
        // The slope was fitted on the rows that were in most doubt, which are not typical.
        (!trained_on.is_empty()).then(|| Heads {
            embedder,
            is_calibrated: false,
            trained_on: Packed(trained_on),
            heads: self.pool.choices.iter().zip(&self.fields).map(head).collect(),
        })
    }
}
