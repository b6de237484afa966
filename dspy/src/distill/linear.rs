//! Softmax regression on embeddings.

use ndarray::{Array2, ArrayView2, s};

use crate::util::numeric::{add_scaled, dot, minimize, scale, softmax};

/// The variance of the normal prior on each weight, for vectors whose mean square length is 1.
/// Accuracy changes little from a third to three times this, so it is not searched for.
const WEIGHT_VARIANCE: f32 = 30.0;
/// The constant feature whose weight is a label's bias.
const BIAS_FEATURE: f32 = 0.35;
/// A label's name and description count as this many examples.
pub(super) const NAME_WEIGHT: f32 = 2.0;
/// A fitted scale of zero or less would erase or reverse the scores.
const LOWEST_SCALE: f32 = 0.05;
const SCALE_STEPS: usize = 30;

/// A flat list of numbers as rows of this width.
pub(super) fn matrix(numbers: &[f32], width: usize) -> ArrayView2<'_, f32> {
    let rows = numbers.len() / width;
    ArrayView2::from_shape((rows, width), &numbers[..rows * width])
        .expect("the shape fits the numbers")
}

/// Each vector's score for each label. `weights` is as in a saved head.
pub(super) fn scores(vectors: &[f32], weights: &[f32], dimensions: usize) -> Array2<f32> {
    let weights = matrix(weights, dimensions + 1);
    matrix(vectors, dimensions).dot(&weights.slice(s![.., ..dimensions]).t())
        + weights.column(dimensions)
}

/// Centres and scales vectors, so that one penalty suits every embedder.
pub(super) struct Standardizer {
    mean: Vec<f32>,
    factor: f32,
}

impl Standardizer {
    pub fn of<'a>(vectors: impl Iterator<Item = &'a [f32]>, dimensions: usize) -> Self {
        let mut mean = vec![0.0; dimensions];
        let mut squares = 0.0;
        let mut count = 0.0_f32;
        for vector in vectors {
            add_scaled(&mut mean, 1.0, vector);
            squares += dot(vector, vector);
            count += 1.0;
        }
        scale(&mut mean, 1.0 / count.max(1.0));
        let variance = squares / count.max(1.0) - dot(&mean, &mean);
        let factor = if variance > 1e-4 { variance.sqrt().recip() } else { 1.0 };
        Self { mean, factor }
    }

    fn features(&self, vector: &[f32]) -> Vec<f32> {
        let mut features = vector.to_vec();
        add_scaled(&mut features, -1.0, &self.mean);
        scale(&mut features, self.factor);
        features.push(BIAS_FEATURE);
        features
    }

    /// Turns weights for features into those that give the same scores for plain vectors.
    pub fn for_plain_vectors(&self, weights: &[f32]) -> Vec<f32> {
        let mut plain = weights.to_vec();
        for row in plain.chunks_mut(self.mean.len() + 1) {
            if let Some((bias, row)) = row.split_last_mut() {
                scale(row, self.factor);
                *bias = *bias * BIAS_FEATURE - dot(row, &self.mean);
            }
        }
        plain
    }
}

/// The rows that one output field is learned from.
#[derive(Clone)]
pub(super) struct TrainingSet {
    width: usize,
    label_count: usize,
    features: Vec<f32>,
    /// Each row's label, and how much the row counts.
    rows: Vec<(usize, f32)>,
}

impl TrainingSet {
    pub fn new(dimensions: usize, label_count: usize) -> Self {
        Self { width: dimensions + 1, label_count, features: Vec::new(), rows: Vec::new() }
    }

    pub fn push(&mut self, standardizer: &Standardizer, vector: &[f32], label: usize, weight: f32) {
        self.features.extend(standardizer.features(vector));
        self.rows.push((label, weight));
    }

    /// Weights that know nothing yet.
    pub fn zero_weights(&self) -> Vec<f32> {
        vec![0.0; self.label_count * self.width]
    }

    pub fn fit(&self, start: Vec<f32>, max_steps: usize) -> Vec<f32> {
        minimize(start, max_steps, |weights| self.loss(weights))
    }

    /// The penalized log loss, and its gradient.
    fn loss(&self, weights: &[f32]) -> (f64, Vec<f32>) {
        let features = matrix(&self.features, self.width);
        let mut errors = into_rows(features.dot(&matrix(weights, self.width).t()));
        let mut loss = f64::from(dot(weights, weights) / (2.0 * WEIGHT_VARIANCE));
        for (row, &(label, weight)) in errors.chunks_mut(self.label_count).zip(&self.rows) {
            loss += f64::from(weight * scores_to_errors(row, label, weight));
        }
        let mut gradient = into_rows(matrix(&errors, self.label_count).t().dot(&features));
        add_scaled(&mut gradient, 1.0 / WEIGHT_VARIANCE, weights);
        (loss, gradient)
    }
}

/// A matrix's numbers, row after row.
pub(super) fn into_rows(matrix: Array2<f32>) -> Vec<f32> {
    if matrix.is_standard_layout() {
        matrix.into_raw_vec_and_offset().0
    } else {
        matrix.iter().copied().collect()
    }
}

/// Replaces one row's scores with the gradient of its weighted loss, and gives its plain loss.
fn scores_to_errors(row: &mut [f32], label: usize, weight: f32) -> f32 {
    let highest = row[two_highest(row).0];
    let own = row[label] - highest;
    let mut total = 0.0;
    for score in &mut *row {
        *score = (*score - highest).exp();
        total += *score;
    }
    scale(row, weight / total);
    row[label] -= weight;
    total.ln() - own
}

/// The position of the highest score, and its lead over the second.
pub(super) fn two_highest(scores: &[f32]) -> (usize, f32) {
    let mut best = 0;
    let mut second = f32::NEG_INFINITY;
    let mut index = 1;
    while index < scores.len() {
        if scores[index] > scores[best] {
            second = scores[best];
            best = index;
        } else if scores[index] > second {
            second = scores[index];
        }
        index += 1;
    }
    (best, scores[best] - second)
}

/// Scores that a model gave to a row before it had seen the row's label.
pub(super) struct HeldOutScores {
    pub scores: Vec<f32>,
    pub label: usize,
    pub weight: f64,
}

/// The factor that turns scores into calibrated log-probabilities, with a normal prior on it.
pub(super) fn fit_scale(rows: &[HeldOutScores], prior_mean: f64, prior_variance: f64) -> f32 {
    let fitted = minimize(vec![prior_mean as f32], SCALE_STEPS, |point| {
        let factor = f64::from(point[0]);
        let mut slope = (factor - prior_mean) / prior_variance;
        let mut loss = slope * (factor - prior_mean) / 2.0;
        for HeldOutScores { scores, label, weight } in rows {
            let scores = || scores.iter().copied().map(f64::from);
            let mut errors = softmax(scores().map(|score| factor * score));
            loss -= weight * errors[*label].ln();
            errors[*label] -= 1.0;
            slope += weight
                * errors.iter().zip(scores()).map(|(error, score)| error * score).sum::<f64>();
        }
        (loss, vec![slope as f32])
    });
    fitted[0].max(LOWEST_SCALE)
}
