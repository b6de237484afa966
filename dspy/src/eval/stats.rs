//! Confidence intervals and the paired test, for scores from 0 to 1.

use serde::Serialize;

use super::score::ROUNDING;

/// The normal quantile of a two-sided 95% interval.
const Z: f64 = 1.959_963_984_540_054;
/// Up to this many unequal differences, every assignment of signs is tried.
const MOST_ENUMERATED: usize = 20;
/// The p-value below which a difference is called real.
pub(crate) const SIGNIFICANCE: f64 = 0.05;

/// A mean with its 95% confidence interval.
///
/// ```
/// fn is_surely_above(score: dspy::eval::Interval, mark: f64) -> bool {
///     score.low > mark
/// }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Interval {
    /// The mean.
    pub mean: f64,
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

/// Wilson's interval, with the scores' own variance in place of `p(1 - p)`. The two are the same
/// for scores of 0 and 1. Unlike the textbook interval, it does not shrink to a point when all
/// scores are equal.
pub(crate) fn interval(scores: impl IntoIterator<Item = f64>) -> Interval {
    let mut count = 0.0;
    let mut sum = 0.0;
    let mut squares = 0.0;
    for score in scores {
        count += 1.0;
        sum += score;
        squares += score * score;
    }
    let mean = sum / f64::max(count, 1.0);
    let squared_deviations = (squares - sum * mean).max(0.0);
    let centre = (sum + Z * Z / 2.0) / (count + Z * Z);
    let half_width = Z * (squared_deviations + Z * Z / 4.0).sqrt() / (count + Z * Z);
    Interval {
        mean,
        low: (centre - half_width).min(mean).max(0.0),
        high: (centre + half_width).max(mean).min(1.0),
    }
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
        2.0 * fair_coin_tail(gains.min(changes.len() - gains), changes.len())
    } else if changes.len() <= MOST_ENUMERATED {
        share_reaching(total - ROUNDING, 0.0, &changes)
    } else {
        erfc(total / (2.0 * changes.iter().map(|change| change * change).sum::<f64>()).sqrt())
    };
    Paired { difference, p_value: p_value.min(1.0) }
}

/// The chance of at most `heads` in `tosses`. The terms are kept as logarithms, since the first
/// ones underflow.
fn fair_coin_tail(heads: usize, tosses: usize) -> f64 {
    let mut log_term = -(tosses as f64) * std::f64::consts::LN_2;
    let mut tail = log_term.exp();
    for count in 1..=heads {
        log_term += ((tosses - count + 1) as f64 / count as f64).ln();
        tail += log_term.exp();
    }
    tail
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
mod tests {
    use std::iter::repeat_n;

    use super::*;

    fn assert_near(actual: f64, expected: f64) {
        assert!((actual - expected).abs() < 1e-4, "{actual} is not {expected}");
    }

    #[test]
    fn pass_or_fail_scores_get_wilsons_interval() {
        let Interval { mean, low, high } = interval(repeat_n(1.0, 8).chain(repeat_n(0.0, 2)));
        assert_near(mean, 0.8);
        assert_near(low, 0.4902);
        assert_near(high, 0.9433);
        assert_near(interval(repeat_n(1.0, 20)).low, 0.8389);
    }

    #[test]
    fn pass_or_fail_pairs_get_mcnemars_exact_test() {
        let p = |gains, losses| {
            let changed = repeat_n((0.0, 1.0), gains).chain(repeat_n((1.0, 0.0), losses));
            paired(changed.chain(repeat_n((1.0, 1.0), 50))).p_value
        };
        assert_near(p(0, 0), 1.0);
        assert_near(p(6, 0), 2.0 / 64.0);
        assert_near(p(2, 10), 2.0 * 79.0 / 4096.0);
        assert_near(p(5100, 4900), 0.0466);
    }

    #[test]
    fn intervals_cover_and_equal_programs_seldom_differ() {
        let mut random = fastrand::Rng::with_seed(0);
        for size in [8, 30, 200] {
            let mut misses = 0;
            let mut alarms = 0;
            for _ in 0..1000 {
                let mut draw = || random.f64().powi(3);
                let pairs: Vec<_> = (0..size).map(|_| (draw(), draw())).collect();
                let Interval { low, high, .. } = interval(pairs.iter().map(|pair| pair.0));
                misses += u32::from(!(low..=high).contains(&0.25));
                alarms += u32::from(paired(pairs).p_value < SIGNIFICANCE);
            }
            assert!(misses < 70, "{misses} misses at {size}");
            assert!((25..75).contains(&alarms), "{alarms} false alarms at {size}");
        }
    }
}
