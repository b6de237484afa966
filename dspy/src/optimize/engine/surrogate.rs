//! What the scores so far say of any candidate, tried or not.
//!
//! A score is taken to be an example's ease, plus an effect for each instruction, demo and format
//! in the candidate, plus noise. That is a Gaussian process, under which a run tells of every
//! candidate that shares a piece with its own.

use std::iter::successors;

use super::Entry;
use super::stock::{Candidate, Stock};
use crate::program::Format;

// How far each thing is expected to move a score, as a standard deviation.
const LEVEL: f64 = 0.3;
const INSTRUCTION: f64 = 0.08;
const WHICH_DEMOS: f64 = 0.07;
const HOW_MANY_DEMOS: f64 = 0.03;
const FORMAT: f64 = 0.05;
const INTERPLAY: f64 = 0.03;
/// How much of an instruction's effect its rewrite is expected to keep.
const HEREDITY: f64 = 0.5;
/// The noise assumed before any is seen, and how many runs that guess is worth.
const PRIOR_NOISE: (f64, f64) = (0.2, 8.0);
const LEAST_VARIANCE: f64 = 0.005;
const FITTING_PASSES: usize = 8;

#[derive(Debug, Clone, Copy)]
pub(super) struct Belief {
    pub mean: f64,
    pub spread: f64,
}

struct Features {
    /// Weights by part and piece, in order.
    weights: Vec<((usize, Piece), f64)>,
    formats: Vec<Format>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Instruction(usize),
    Demo(usize),
    NoDemos,
    DemoCount,
}

impl Features {
    fn of(candidate: &Candidate, stock: &Stock) -> Self {
        let mut weights = Vec::new();
        for (part, choice) in candidate.iter().enumerate() {
            let line = successors(Some(choice.instruction), |&it| stock.parent_of(it));
            for (id, share) in line.zip(successors(Some(1.0), |share| Some(share * HEREDITY))) {
                let own = stock.parent_of(id).map_or(1.0, |_| (1.0 - HEREDITY * HEREDITY).sqrt());
                weights.push(((part, Piece::Instruction(id)), INSTRUCTION * share * own));
            }
            let count = choice.demos.len() as f64;
            let demos = choice.demos.iter().map(|&id| Piece::Demo(id));
            let demos = demos.chain(choice.demos.is_empty().then_some(Piece::NoDemos));
            weights.extend(demos.map(|it| ((part, it), WHICH_DEMOS / count.max(1.0).sqrt())));
            weights.push(((part, Piece::DemoCount), HOW_MANY_DEMOS * count.ln_1p()));
        }
        weights.sort_by_key(|weight| weight.0);
        Self { weights, formats: candidate.iter().map(|choice| choice.format).collect() }
    }

    fn covariance(&self, other: &Self) -> f64 {
        let shared = self.weights.iter().filter_map(|(piece, weight)| {
            let at = other.weights.binary_search_by_key(piece, |it| it.0).ok()?;
            Some(weight * other.weights[at].1)
        });
        let formats = self.formats.iter().zip(&other.formats).filter(|(a, b)| a == b).count();
        let sum = shared.sum::<f64>() + formats as f64 * FORMAT * FORMAT;
        // One step of several moves the whole program less than it would on its own.
        LEVEL * LEVEL + sum / (self.formats.len() as f64).sqrt()
    }
}

#[derive(Default)]
pub(super) struct Beliefs {
    features: Vec<Features>,
    /// Between entries, up to the diagonal.
    covariances: Vec<Vec<f64>>,
    /// The Cholesky factor of those covariances with the noise added.
    factor: Vec<Vec<f64>>,
    /// The entries' mean scores, less `centre` and the examples' ease, through that factor.
    evidence: Vec<f64>,
    centre: f64,
    pub of_entries: Vec<Belief>,
}

impl Beliefs {
    /// Takes in the entries' scores. Each has at least one, and entries are only ever added.
    pub fn update(&mut self, entries: &[Entry], stock: &Stock) {
        for entry in &entries[self.features.len()..] {
            let features = Features::of(&entry.candidate, stock);
            let mut row: Vec<_> = self.features.iter().map(|it| it.covariance(&features)).collect();
            row.push(features.covariance(&features) + INTERPLAY * INTERPLAY);
            self.features.push(features);
            self.covariances.push(row);
        }
        let examples = entries.iter().map(|entry| entry.scores.len()).max().unwrap_or(0);
        let mut columns = vec![Vec::new(); examples];
        for (at, entry) in entries.iter().enumerate() {
            columns.iter_mut().zip(&entry.scores).for_each(|(column, it)| column.push((at, *it)));
        }
        let (noise, ease_variance);
        (self.centre, noise, ease_variance) = moments(&columns);
        self.factor.clear();
        for (row, entry) in self.covariances.iter().zip(entries) {
            let mut solved = solve(&self.factor, row);
            let own = row[solved.len()] + noise / entry.scores.len() as f64;
            solved.push((own - dot(&solved, &solved)).max(f64::EPSILON).sqrt());
            self.factor.push(solved);
        }
        let count = entries.len();
        let row = |a: usize| (0..count).map(|b| self.covariances[a.max(b)][a.min(b)]).collect();
        let reach: Vec<_> =
            (0..count).map(row).map(|it: Vec<_>| solve(&self.factor, &it)).collect();
        let mut means = vec![self.centre; count];
        for _ in 0..FITTING_PASSES {
            let ease = columns.iter().map(|column| {
                let surprise: f64 = column.iter().map(|(at, score)| score - means[*at]).sum();
                surprise / (column.len() as f64 + noise / ease_variance)
            });
            let ease: Vec<_> = ease.collect();
            let adjusted = entries.iter().map(|entry| {
                let seen = &ease[..entry.scores.len()];
                entry.mean() - self.centre - seen.iter().sum::<f64>() / seen.len() as f64
            });
            self.evidence = solve(&self.factor, &adjusted.collect::<Vec<_>>());
            means = reach.iter().map(|it| self.centre + dot(it, &self.evidence)).collect();
        }
        let belief = |at: usize| self.belief(&reach[at], self.covariances[at][at]);
        self.of_entries = (0..count).map(belief).collect();
    }

    pub fn of_untried(&self, candidate: &Candidate, stock: &Stock) -> Belief {
        let features = Features::of(candidate, stock);
        let row: Vec<_> = self.features.iter().map(|it| it.covariance(&features)).collect();
        let variance = features.covariance(&features) + INTERPLAY * INTERPLAY;
        self.belief(&solve(&self.factor, &row), variance)
    }

    fn belief(&self, reach: &[f64], variance: f64) -> Belief {
        let spread = (variance - dot(reach, reach)).max(0.0).sqrt();
        Belief { mean: self.centre + dot(reach, &self.evidence), spread }
    }
}

/// The mean score, its variance within an example, and its variance between examples.
fn moments(columns: &[Vec<(usize, f64)>]) -> (f64, f64, f64) {
    let (mut within, mut freedom) = (PRIOR_NOISE.0 * PRIOR_NOISE.1, PRIOR_NOISE.1);
    let (mut count, mut sum, mut squares) = (0.0, 0.0, 0.0);
    for column in columns {
        let size = column.len() as f64;
        let total: f64 = column.iter().map(|it| it.1).sum();
        let squared: f64 = column.iter().map(|it| it.1 * it.1).sum();
        (within, freedom) = (within + squared - total * total / size, freedom + size - 1.0);
        (count, sum, squares) = (count + size, sum + total, squares + squared);
    }
    let (mean, noise) = (sum / count, (within / freedom).max(LEAST_VARIANCE));
    (mean, noise, (squares / count - mean * mean - noise).max(LEAST_VARIANCE))
}

/// Solves a lower triangular system, for as many values as it has rows.
fn solve(factor: &[Vec<f64>], values: &[f64]) -> Vec<f64> {
    let mut solved = Vec::with_capacity(factor.len() + 1);
    for (row, value) in factor.iter().zip(values) {
        solved.push((value - dot(row, &solved)) / row[solved.len()]);
    }
    solved
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
