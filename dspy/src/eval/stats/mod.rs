//! Confidence intervals and tests, for scores from 0 to 1.

use std::iter::successors;

use serde::{Deserialize, Serialize};

use super::score::ROUNDING;

/// The normal quantile of a two-sided 95% interval.
const Z: f64 = 1.959_963_984_540_054;
/// Up to this many unequal differences, every assignment of signs is tried.
const MOST_ENUMERATED: usize = 20;
/// Up to this many, the scores that are away from 0, or from 1, are too few for a normal bound.
const FEW_SCORES: f64 = 3.5;
const MOST_SUGGESTED: f64 = 1e6;
/// The p-value below which a difference is called real.
pub(crate) const SIGNIFICANCE: f64 = 0.05;

/// A mean with its 95% confidence interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Interval {
    /// The mean.
    pub mean: f64,
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

/// The 95% interval of a mean score. For scores of 0 and 1 it is Wilson's, widened where only a few
/// scores differ from the rest.
pub(crate) fn interval(scores: impl IntoIterator<Item = f64>) -> Interval {
    let sample = Sample::of(scores);
    let mean = sample.mean;
    Interval {
        mean,
        low: (mean - sample.margin_towards(0.0)).max(0.0),
        high: (mean + sample.margin_towards(1.0)).min(1.0),
    }
}

/// The p-value of the one-sided test that the true mean score is above `mark`: the chance of scores
/// this high if it were not. It is exact for scores of 0 and 1.
pub(crate) fn p_value_above(scores: impl IntoIterator<Item = f64>, mark: f64) -> f64 {
    Sample::of(scores).p_value_above(mark)
}

/// About how many scores like these would bring [`p_value_above`] down to `risk`, unless that is
/// more than a million.
pub(crate) fn count_to_show_above(
    scores: impl IntoIterator<Item = f64>,
    mark: f64,
    risk: f64,
) -> Option<usize> {
    let sample = Sample::of(scores);
    let grow = |count: &f64| Some((count * 1.05).floor() + 1.0);
    successors(Some(sample.count), grow)
        .take_while(|count| *count <= MOST_SUGGESTED)
        .find(|&count| Sample { count, ..sample }.p_value_above(mark) <= risk)
        .map(|count| count as usize)
}

/// What the intervals and tests need to know of a list of scores.
///
/// Their question is how far the true mean could lie towards 0 or 1. The sample's own variance
/// cannot answer it, as a sample often lacks the rare scores that move a mean the most. So they take
/// the variance of the sample mixed with enough scores of 0, or of 1, to move its mean that far.
#[derive(Clone, Copy)]
struct Sample {
    count: f64,
    mean: f64,
    variance: f64,
    is_pass_or_fail: bool,
}

impl Sample {
    fn of(scores: impl IntoIterator<Item = f64>) -> Self {
        let mut count = 0.0;
        let mut sum = 0.0;
        let mut squares = 0.0;
        let mut is_pass_or_fail = true;
        for score in scores {
            count += 1.0;
            sum += score;
            squares += score * score;
            is_pass_or_fail &= score == 0.0 || score == 1.0;
        }
        let divisor = f64::max(count, 1.0);
        let mean = sum / divisor;
        let variance = (squares / divisor - mean * mean).max(0.0);
        Self { count, mean, variance, is_pass_or_fail }
    }

    /// How far the interval reaches from the mean towards `end`, which is 0 or 1.
    fn margin_towards(self, end: f64) -> f64 {
        let Self { count, variance, .. } = self;
        let distance = (end - self.mean).abs();
        if distance <= ROUNDING {
            return distance;
        }
        // This solves `count * margin² = Z² * (the mixture's variance)`.
        let square_term = count + Z * Z;
        let linear_term = Z * Z * (distance - variance / distance);
        let root = (linear_term.powi(2) + 4.0 * square_term * Z * Z * variance).sqrt();
        let margin = (linear_term + root) / (2.0 * square_term);

        // Where the whole distance comes from a few scores, their number is far from normal, and
        // the bound for a Poisson count is used, as Brown, Cai and DasGupta advise.
        let scores_away = count * distance.powi(2) / (variance + distance.powi(2));
        if !(1.0 - ROUNDING..FEW_SCORES).contains(&scores_away) {
            return margin;
        }
        margin.max(distance * (1.0 - least_poisson_mean(scores_away) / scores_away))
    }

    fn p_value_above(self, mark: f64) -> f64 {
        let Self { count, mean, variance, .. } = self;
        if mean <= mark {
            return 1.0;
        }
        if mark <= 0.0 {
            return 0.0;
        }
        if self.is_pass_or_fail {
            let failures = (count * (1.0 - mean) - ROUNDING).ceil();
            return binomial_tail(failures as usize, count as usize, 1.0 - mark);
        }
        let zeros = 1.0 - mark / mean;
        let mixed_variance = (1.0 - zeros) * (variance + zeros * mean * mean);
        // Taking off half a score corrects for continuity, which matters for scores near 0 and 1.
        let excess = (mean - mark - 0.5 / count).max(0.0);
        erfc(excess * (count / (2.0 * mixed_variance)).sqrt()) / 2.0
    }
}

/// The one-sided 95% lower bound for the mean of a Poisson count, by Wilson and Hilferty's formula.
fn least_poisson_mean(count: f64) -> f64 {
    const ONE_SIDED_Z: f64 = 1.644_853_626_951_472;
    count * (1.0 - 1.0 / (9.0 * count) - ONE_SIDED_Z / (3.0 * count.sqrt())).powi(3)
}

/// How two lists of scores on the same examples differ.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Paired {
    /// The second less the first.
    pub difference: Interval,
    /// The chance of a difference this large, either way, between equally good programs.
    pub p_value: f64,
}

/// The two-sided sign-flip test, which for scores of 0 and 1 is McNemar's exact test.
pub(crate) fn paired(scores: impl IntoIterator<Item = (f64, f64)>) -> Paired {
    let mut changes: Vec<_> = scores.into_iter().map(|(before, after)| after - before).collect();
    // A change lies between -1 and 1, so it is mapped to the range of a score and back.
    let rescaled = interval(changes.iter().map(|change| change.midpoint(1.0)));
    let difference = Interval {
        mean: changes.iter().sum::<f64>() / changes.len().max(1) as f64,
        low: 2.0 * rescaled.low - 1.0,
        high: 2.0 * rescaled.high - 1.0,
    };
    changes.retain(|change| change.abs() > ROUNDING);
    let total = changes.iter().sum::<f64>().abs();
    let is_like_first = |change: &f64| (change.abs() - changes[0].abs()).abs() <= ROUNDING;
    let p_value = if changes.iter().all(is_like_first) {
        let gains = changes.iter().filter(|change| **change > 0.0).count();
        2.0 * binomial_tail(gains.min(changes.len() - gains), changes.len(), 0.5)
    } else if changes.len() <= MOST_ENUMERATED {
        share_reaching(total - ROUNDING, 0.0, &changes)
    } else {
        erfc(total / (2.0 * changes.iter().map(|change| change * change).sum::<f64>()).sqrt())
    };
    Paired { difference, p_value: p_value.min(1.0) }
}

/// The chance of at most `events` in `trials`, each of which has this `chance`, above 0 and below 1.
pub(crate) fn binomial_tail(events: usize, trials: usize, chance: f64) -> f64 {
    // The terms are kept as logarithms, since the first ones underflow.
    let log_odds = (chance / (1.0 - chance)).ln();
    let mut log_term = trials as f64 * (-chance).ln_1p();
    let mut tail = log_term.exp();
    for count in 1..=events.min(trials) {
        log_term += ((trials - count + 1) as f64 / count as f64).ln() + log_odds;
        tail += log_term.exp();
    }
    tail.min(1.0)
}

/// The share of the ways to add or subtract each of `rest` that take `sum` this far from zero.
fn share_reaching(distance: f64, sum: f64, rest: &[f64]) -> f64 {
    let Some((next, rest)) = rest.split_first() else { return (sum.abs() >= distance).into() };
    share_reaching(distance, sum + next, rest).midpoint(share_reaching(distance, sum - next, rest))
}

/// Abramowitz and Stegun's formula 7.1.26, good to 1.5e-7 for `x >= 0`.
fn erfc(x: f64) -> f64 {
    const TERMS: [f64; 5] = [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592];
    let t = 1.0 / (1.0 + 0.3275911 * x);
    TERMS.iter().fold(0.0, |sum, term| (sum + term) * t) * (-x * x).exp()
}

#[cfg(test)]
mod tests;
