//! Tells a regression from chance.
//!
//! If the program has not changed, the runs of a case before and after are alike, so each order of
//! their scores is as likely as any other. Both tests rest on that alone. Their risks, and that of
//! a baseline whose runs ended early by luck, add up to less than 5%.

use super::baseline::{Baseline, Case};
use crate::eval::score::ROUNDING;

/// The most runs that a baseline is made from.
pub(super) const MOST_BASELINE_RUNS: usize = 5;
/// The chance that some flaky case stays below its baseline through all of its reruns.
const RISK_OF_CASES: f64 = 0.01;
/// The chance that the mean seems to have fallen.
const RISK_OF_MEAN: f64 = 0.025;
const FEWEST_RERUNS: usize = 10;
/// A fall of one case's score by up to this much counts only towards the mean.
const SLIGHT_FALL: f64 = 0.1;
const PERMUTATIONS: u32 = 1000;

/// Whether a run of the case is clearly worse than every run of it in the baseline.
pub(super) fn has_fallen(old: &Case, score: f64, passed: bool) -> bool {
    (old.passed && !passed) || score < old.lowest_score() - SLIGHT_FALL - ROUNDING
}

/// How often a case that has fallen must do so again, in a gate of this many cases.
pub(super) fn reruns_to_confirm(cases: usize) -> usize {
    // This is the chance that the baseline's runs are the highest of them all.
    let chance = |new_runs: usize| -> f64 {
        (1..=MOST_BASELINE_RUNS).map(|run| run as f64 / (new_runs + run) as f64).product()
    };
    let mut reruns = FEWEST_RERUNS;
    while cases as f64 * chance(reruns + 1) > RISK_OF_CASES {
        reruns += 1;
    }
    reruns
}

/// How far the mean score of the shared cases has fallen, if chance does not explain it.
///
/// This is a permutation test: for each case, any of its runs could have been the new one.
pub(super) fn fall_of_mean(before: &Baseline, now: &Baseline) -> Option<f64> {
    let mut shared_cases = 0.0;
    let mut total_fall = 0.0;
    let mut new_total = 0.0;
    let mut varying = Vec::new();
    for (name, new) in &now.cases {
        let Some(old) = before.earlier(name, new) else { continue };
        shared_cases += 1.0;
        let mut scores = old.other_scores.clone();
        scores.resize(before.runs.clamp(1, MOST_BASELINE_RUNS), old.score);
        total_fall += scores.iter().sum::<f64>() / scores.len() as f64 - new.score;
        if scores.iter().any(|score| (score - new.score).abs() > ROUNDING) {
            scores.push(new.score);
            new_total += new.score;
            varying.push(scores);
        }
    }
    if total_fall <= ROUNDING {
        return None;
    }
    // The seed is fixed, so that the same scores always get the same verdict.
    let mut random = fastrand::Rng::with_seed(0);
    let mut as_low = 0;
    for _ in 0..PERMUTATIONS {
        let total: f64 = varying.iter().map(|scores| scores[random.usize(..scores.len())]).sum();
        as_low += u32::from(total <= new_total + ROUNDING);
    }
    let p_value = f64::from(as_low + 1) / f64::from(PERMUTATIONS + 1);
    (p_value <= RISK_OF_MEAN).then_some(total_fall / shared_cases)
}
