//! Softmax, and the minimizer that fits calibrations and classifiers.

use std::collections::VecDeque;

/// How many earlier steps shape the next.
const STEPS_KEPT: usize = 5;
/// A step must gain this share of what the slope promises.
const SUFFICIENT_DECREASE: f64 = 1e-4;
const MAX_HALVINGS: usize = 20;
/// The search ends when a step lowers the loss by less than this share.
const TOLERANCE: f64 = 1e-4;

/// Probabilities in proportion to the exponentials of `scores`.
pub(crate) fn softmax(scores: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = scores.into_iter().collect();
    let highest = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    values.iter_mut().for_each(|value| *value = (*value - highest).exp());
    let total: f64 = values.iter().sum();
    values.iter_mut().for_each(|value| *value /= total);
    values
}

/// The position of the highest value. Of equal ones, the first wins.
pub(crate) fn argmax(values: &[f64]) -> usize {
    let positions = (0..values.len()).rev();
    positions.max_by(|&left, &right| values[left].total_cmp(&values[right])).unwrap_or(0)
}

/// One step of the search, and how it changed the gradient.
struct Step {
    moved: Vec<f32>,
    gradient_change: Vec<f32>,
    /// The product of the two.
    curvature: f32,
}

/// Minimizes a smooth convex function with L-BFGS. `objective` gives the loss and its gradient.
pub(crate) fn minimize(
    start: Vec<f32>,
    max_steps: usize,
    mut objective: impl FnMut(&[f32]) -> (f64, Vec<f32>),
) -> Vec<f32> {
    let mut point = start;
    let (mut loss, mut gradient) = objective(&point);
    let mut history = VecDeque::new();
    for _ in 0..max_steps {
        let mut moved = descent_direction(&gradient, &history);
        let mut accepted = None;
        for _ in 0..MAX_HALVINGS {
            let mut next = point.clone();
            add_scaled(&mut next, 1.0, &moved);
            let (next_loss, next_gradient) = objective(&next);
            if next_loss < loss + SUFFICIENT_DECREASE * f64::from(dot(&gradient, &moved)) {
                accepted = Some((next, next_loss, next_gradient));
                break;
            }
            scale(&mut moved, 0.5);
        }
        let Some((next, next_loss, next_gradient)) = accepted else { break };
        point = next;
        if loss - next_loss < TOLERANCE * loss.abs() {
            break;
        }
        let mut gradient_change = next_gradient.clone();
        add_scaled(&mut gradient_change, -1.0, &gradient);
        let curvature = dot(&moved, &gradient_change);
        if curvature > f32::MIN_POSITIVE {
            history.push_front(Step { moved, gradient_change, curvature });
            history.truncate(STEPS_KEPT);
        }
        loss = next_loss;
        gradient = next_gradient;
    }
    point
}

/// The two-loop recursion. `history` has the latest step first.
fn descent_direction(gradient: &[f32], history: &VecDeque<Step>) -> Vec<f32> {
    let mut direction = gradient.to_vec();
    let mut shares = Vec::new();
    for step in history {
        let share = dot(&step.moved, &direction) / step.curvature;
        add_scaled(&mut direction, -share, &step.gradient_change);
        shares.push(share);
    }
    let size = match history.front() {
        Some(step) => step.curvature / dot(&step.gradient_change, &step.gradient_change),
        None => 1.0 / dot(gradient, gradient).sqrt().max(1.0),
    };
    scale(&mut direction, -size);
    for (step, share) in history.iter().zip(shares).rev() {
        let correction = share + dot(&step.gradient_change, &direction) / step.curvature;
        add_scaled(&mut direction, -correction, &step.moved);
    }
    direction
}

// These two take most of a fit's time. Without optimization, as in a user's debug build, a `while`
// loop is several times faster than an iterator.
pub(crate) fn dot(left: &[f32], right: &[f32]) -> f32 {
    let length = left.len().min(right.len());
    let mut sum = 0.0;
    let mut index = 0;
    while index < length {
        sum += left[index] * right[index];
        index += 1;
    }
    sum
}

pub(crate) fn add_scaled(target: &mut [f32], factor: f32, source: &[f32]) {
    let length = target.len().min(source.len());
    let mut index = 0;
    while index < length {
        target[index] += factor * source[index];
        index += 1;
    }
}

pub(crate) fn scale(values: &mut [f32], factor: f32) {
    for value in values {
        *value *= factor;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_minimum_of_a_badly_scaled_bowl_is_found() {
        let steepness = [1.0, 30.0, 400.0];
        let centre = [3.0, -2.0, 0.5];
        let found = minimize(vec![0.0; 3], 100, |point| {
            let offsets = [0, 1, 2].map(|axis| point[axis] - centre[axis]);
            let gradient = [0, 1, 2].map(|axis| steepness[axis] * offsets[axis]);
            (f64::from(dot(&gradient, &offsets)) / 2.0, gradient.to_vec())
        });
        assert!(found.iter().zip(centre).all(|(found, centre)| (found - centre).abs() < 0.01));
    }

    #[test]
    fn softmax_takes_scores_of_any_size() {
        assert_eq!(softmax([1000.0, 1000.0, f64::NEG_INFINITY]), [0.5, 0.5, 0.0]);
    }
}
