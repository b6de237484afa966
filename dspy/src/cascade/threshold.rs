//! Finds the lowest confidence at which a cheap stage can be shown to keep a promise.
//!
//! A fixed list of thresholds is tested from the highest down with an exact binomial test, until
//! one fails. As the order is fixed beforehand, the risk need not be divided among them.

use crate::eval::cascades::thresholds;
use crate::eval::stats::binomial_tail;

/// What each stage would do with one row.
#[derive(Clone, Copy)]
pub(super) struct Outcomes {
    /// It is `None` where the cheap stage gave no answer, or no confidence.
    pub confidence: Option<f64>,
    pub cheap_misses: bool,
    pub next_misses: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Threshold {
    pub confidence: f64,
    /// How many of the rows reach it.
    pub covered: usize,
}

/// The most misses among `rows` that still show a rate below `slack`, if even none do.
pub(super) fn allowed_misses(rows: usize, slack: f64, risk: f64) -> Option<usize> {
    let counts: Vec<_> = (0..=rows).collect();
    counts.partition_point(|&misses| binomial_tail(misses, rows, slack) <= risk).checked_sub(1)
}

/// How many rows it takes to show a rate below `slack`, if none of them misses.
pub(super) fn fewest_rows(slack: f64, risk: f64) -> usize {
    (risk.ln() / (-slack).ln_1p()).ceil() as usize
}

/// The threshold that covers most rows with at most `allowed` misses, if any covers a row.
pub(super) fn lowest_threshold(rows: &[Outcomes], allowed: usize) -> Option<Threshold> {
    let mut misses = rows.iter().filter(|row| row.next_misses).count();
    let mut ranked: Vec<_> = rows.iter().filter_map(|row| Some((row.confidence?, row))).collect();
    ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
    let mut ranked = ranked.into_iter().peekable();
    let mut covered = 0;
    let mut best = None;
    for confidence in thresholds() {
        let covered_before = covered;
        while let Some((_, row)) = ranked.next_if(|(sure, _)| *sure >= confidence) {
            misses = misses + usize::from(row.cheap_misses) - usize::from(row.next_misses);
            covered += 1;
        }
        if misses > allowed {
            break;
        }
        if covered > covered_before {
            best = Some(Threshold { confidence, covered });
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fewest_rows_allow_no_miss() {
        assert_eq!(fewest_rows(0.05, 0.1), 45);
        assert_eq!(
            [44, 45, 1000].map(|rows| allowed_misses(rows, 0.05, 0.1)),
            [None, Some(0), Some(40)]
        );
    }

    #[test]
    fn a_threshold_breaks_its_promise_no_more_often_than_the_risk() {
        // Confidence is uniform, and a row is missed with a chance of `noise` or else by its doubt.
        let allowed = allowed_misses(300, 0.05, 0.1).unwrap();
        for noise in [0.0, 0.04, 0.5] {
            let mut broken = 0;
            for seed in 0..1000 {
                let mut random = fastrand::Rng::with_seed(seed);
                let row = |_| {
                    let confidence = random.f64();
                    let cheap_misses = random.f64() < noise + (1.0 - noise) * (1.0 - confidence);
                    Outcomes { confidence: Some(confidence), cheap_misses, next_misses: false }
                };
                let rows: Vec<_> = (0..300).map(row).collect();
                let covered =
                    lowest_threshold(&rows, allowed).map_or(0.0, |found| 1.0 - found.confidence);
                let miss_rate = noise * covered + (1.0 - noise) * covered * covered / 2.0;
                broken += usize::from(miss_rate > 0.05);
            }
            assert!((10..=100).contains(&broken), "{broken} at a noise of {noise}");
        }
    }
}
