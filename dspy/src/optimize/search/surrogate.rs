//! Estimates the score of any candidate, scored or not, from the scores so far.
//!
//! A score is modelled as the example's ease, plus an effect for each instruction, demo and format
//! in the candidate, plus noise. That is a Gaussian process. Under it, one run says something about
//! every candidate that shares a component with the one that ran.

use super::candidate::{Candidate, DemoId, InstructionId, PromptStore};
use super::race::ScoredCandidate;
use crate::program::Format;

// The priors: how far each thing is expected to move a score, as a standard deviation.
const BASE_SCORE_STD: f64 = 0.3;
const INSTRUCTION_STD: f64 = 0.08;
const DEMO_SET_STD: f64 = 0.07;
const NEAREST_STD: f64 = 0.1;
const DEMO_COUNT_STD: f64 = 0.03;
const FORMAT_STD: f64 = 0.05;
const INTERACTION_STD: f64 = 0.03;
/// The correlation between the effect of an instruction and that of its rewrite.
const REWRITE_CORRELATION: f64 = 0.5;
/// The variance of the noise that is assumed before any score is seen.
const PRIOR_NOISE: f64 = 0.2;
/// How many runs that assumption counts for.
const PRIOR_NOISE_WEIGHT: f64 = 8.0;
const MIN_VARIANCE: f64 = 0.005;
/// The examples' ease and the candidates' scores are each fitted given the other, this many times.
const FITTING_PASSES: usize = 8;

/// An estimate of a candidate's true score.
#[derive(Debug, Clone, Copy)]
pub(super) struct Posterior {
    pub mean: f64,
    pub std_dev: f64,
}

/// Something in one predictor's prompt that has an effect on the score.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Component {
    Instruction(InstructionId),
    Demo(DemoId),
    /// Demos that each call chooses from a pool, which is known by its first demo.
    Nearest(DemoId),
    NoDemos,
    DemoCount,
}

/// A candidate as a sparse vector.
struct Features {
    /// The weight of each predictor's components, sorted by predictor and component.
    weights: Vec<((usize, Component), f64)>,
    formats: Vec<Format>,
}

impl Features {
    fn of(candidate: &Candidate, store: &PromptStore) -> Self {
        let mut weights = Vec::new();
        for (predictor, choice) in candidate.iter().enumerate() {
            let mut add = |component, weight| weights.push(((predictor, component), weight));

            // A rewrite keeps a share of the effect of each instruction that it descends from.
            let mut ancestor = Some(choice.instruction);
            let mut inherited = 1.0;
            while let Some(id) = ancestor {
                ancestor = store.parent_of(id);
                let novel = match ancestor {
                    Some(_) => (1.0 - REWRITE_CORRELATION * REWRITE_CORRELATION).sqrt(),
                    None => 1.0,
                };
                add(Component::Instruction(id), INSTRUCTION_STD * inherited * novel);
                inherited *= REWRITE_CORRELATION;
            }

            let demo_count = choice.shown_demos() as f64;
            match choice.demos.first() {
                None => add(Component::NoDemos, DEMO_SET_STD),
                Some(&first) if choice.nearest.is_some() => {
                    add(Component::Nearest(first), NEAREST_STD);
                }
                Some(_) => {
                    for &id in &choice.demos {
                        add(Component::Demo(id), DEMO_SET_STD / demo_count.sqrt());
                    }
                }
            }
            add(Component::DemoCount, DEMO_COUNT_STD * demo_count.ln_1p());
        }
        weights.sort_by_key(|(key, _)| *key);
        Self { weights, formats: candidate.iter().map(|choice| choice.format).collect() }
    }

    fn covariance(&self, other: &Self) -> f64 {
        let products = self.weights.iter().filter_map(|(key, weight)| {
            let index = other.weights.binary_search_by_key(key, |(key, _)| *key).ok()?;
            let (_, other_weight) = other.weights[index];
            Some(weight * other_weight)
        });
        let format_pairs = self.formats.iter().zip(&other.formats);
        let same_formats = format_pairs.filter(|(ours, theirs)| ours == theirs).count();
        let sum = products.sum::<f64>() + same_formats as f64 * FORMAT_STD * FORMAT_STD;
        // One predictor of several moves the program's score less than it would on its own.
        BASE_SCORE_STD * BASE_SCORE_STD + sum / (self.formats.len() as f64).sqrt()
    }

    fn variance(&self) -> f64 {
        self.covariance(self) + INTERACTION_STD * INTERACTION_STD
    }
}

/// One candidate's score on one example.
#[derive(Clone, Copy)]
struct ScoredPoint {
    candidate: usize,
    score: f64,
}

#[derive(Default)]
pub(super) struct Surrogate {
    /// The features of each scored candidate.
    features: Vec<Features>,
    /// The lower triangle of the covariance matrix of those candidates.
    covariances: Vec<Vec<f64>>,
    /// The Cholesky factor of that matrix, with the noise added to its diagonal.
    cholesky: Vec<Vec<f64>>,
    /// The candidates' mean scores less the overall mean and their examples' ease, solved
    /// against the Cholesky factor.
    whitened_residuals: Vec<f64>,
    overall_mean: f64,
}

impl Surrogate {
    /// How many candidates the last fit had.
    pub fn candidate_count(&self) -> usize {
        self.features.len()
    }

    /// Fits the model, and gives the posterior of each candidate. Each must have a score, and
    /// those of the last fit must still be the first ones.
    pub fn fit(&mut self, scored: &[ScoredCandidate], store: &PromptStore) -> Vec<Posterior> {
        for new in &scored[self.features.len()..] {
            let features = Features::of(&new.candidate, store);
            let mut row = self.covariances_with(&features);
            row.push(features.variance());
            self.features.push(features);
            self.covariances.push(row);
        }
        let by_example = observations_by_example(scored);
        let moments = Moments::of(&by_example);
        self.overall_mean = moments.mean;
        self.factorize(scored, moments.noise);

        let count = scored.len();
        let mut whitened_rows = Vec::new();
        for row in 0..count {
            let entry = |column: usize| self.covariances[row.max(column)][row.min(column)];
            let full_row: Vec<_> = (0..count).map(entry).collect();
            whitened_rows.push(solve(&self.cholesky, &full_row));
        }

        let mut means = vec![self.overall_mean; count];
        for _ in 0..FITTING_PASSES {
            let ease = by_example.iter().map(|observations| {
                let residuals = observations.iter().map(|seen| seen.score - means[seen.candidate]);
                let shrinkage = moments.noise / moments.ease_variance;
                residuals.sum::<f64>() / (observations.len() as f64 + shrinkage)
            });
            let ease: Vec<_> = ease.collect();
            let residuals = scored.iter().map(|candidate| {
                let own_ease = &ease[..candidate.scores.len()];
                let mean_ease = own_ease.iter().sum::<f64>() / own_ease.len() as f64;
                candidate.mean() - self.overall_mean - mean_ease
            });
            self.whitened_residuals = solve(&self.cholesky, &residuals.collect::<Vec<_>>());
            means = whitened_rows.iter().map(|row| self.mean(row)).collect();
        }
        let posterior =
            |index: usize| self.posterior(&whitened_rows[index], self.covariances[index][index]);
        (0..count).map(posterior).collect()
    }

    /// The posterior of a candidate that has not been scored.
    pub fn predict(&self, candidate: &Candidate, store: &PromptStore) -> Posterior {
        let features = Features::of(candidate, store);
        let whitened_row = solve(&self.cholesky, &self.covariances_with(&features));
        self.posterior(&whitened_row, features.variance())
    }

    fn covariances_with(&self, features: &Features) -> Vec<f64> {
        self.features.iter().map(|known| known.covariance(features)).collect()
    }

    fn factorize(&mut self, scored: &[ScoredCandidate], noise: f64) {
        self.cholesky.clear();
        for (covariances, candidate) in self.covariances.iter().zip(scored) {
            let mut row = solve(&self.cholesky, covariances);
            let diagonal = covariances[row.len()] + noise / candidate.scores.len() as f64;
            row.push((diagonal - dot(&row, &row)).max(f64::EPSILON).sqrt());
            self.cholesky.push(row);
        }
    }

    fn mean(&self, whitened_row: &[f64]) -> f64 {
        self.overall_mean + dot(whitened_row, &self.whitened_residuals)
    }

    fn posterior(&self, whitened_row: &[f64], prior_variance: f64) -> Posterior {
        let variance = prior_variance - dot(whitened_row, whitened_row);
        Posterior { mean: self.mean(whitened_row), std_dev: variance.max(0.0).sqrt() }
    }
}

fn observations_by_example(scored: &[ScoredCandidate]) -> Vec<Vec<ScoredPoint>> {
    let examples = scored.iter().map(|candidate| candidate.scores.len()).max().unwrap_or(0);
    let mut by_example = vec![Vec::new(); examples];
    for (candidate, ScoredCandidate { scores, .. }) in scored.iter().enumerate() {
        for (observations, &score) in by_example.iter_mut().zip(scores) {
            observations.push(ScoredPoint { candidate, score });
        }
    }
    by_example
}

/// A one-way analysis of variance of the scores, grouped by example.
struct Moments {
    mean: f64,
    /// The variance among the scores of one example.
    noise: f64,
    /// The variance between examples.
    ease_variance: f64,
}

impl Moments {
    fn of(by_example: &[Vec<ScoredPoint>]) -> Self {
        let mut squares_within = PRIOR_NOISE * PRIOR_NOISE_WEIGHT;
        let mut degrees_of_freedom = PRIOR_NOISE_WEIGHT;
        let mut count = 0.0;
        let mut sum = 0.0;
        let mut squares = 0.0;
        for observations in by_example {
            let group_count = observations.len() as f64;
            let group_sum: f64 = observations.iter().map(|seen| seen.score).sum();
            let group_squares: f64 = observations.iter().map(|seen| seen.score * seen.score).sum();
            squares_within = squares_within + group_squares - group_sum * group_sum / group_count;
            degrees_of_freedom += group_count - 1.0;
            count += group_count;
            sum += group_sum;
            squares += group_squares;
        }
        let mean = sum / count;
        let noise = (squares_within / degrees_of_freedom).max(MIN_VARIANCE);
        let ease_variance = (squares / count - mean * mean - noise).max(MIN_VARIANCE);
        Self { mean, noise, ease_variance }
    }
}

/// Solves a lower triangular system by forward substitution. Values beyond its rows are ignored.
fn solve(lower: &[Vec<f64>], values: &[f64]) -> Vec<f64> {
    let mut solution = Vec::with_capacity(lower.len() + 1);
    for (row, value) in lower.iter().zip(values) {
        solution.push((value - dot(row, &solution)) / row[solution.len()]);
    }
    solution
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}
