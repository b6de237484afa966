use std::time::Duration;

use super::stats::interval;
use super::{Interval, Outcome, Spend};

/// The totals of a [`Report`](super::Report).
///
/// ```
/// fn is_good(summary: &dspy::eval::Summary) -> bool {
///     summary.score.low > 0.8 && summary.latency.p95.as_secs() < 2
/// }
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The program's name.
    pub program: String,
    /// The models that it asked, in order of name.
    pub models: Vec<String>,
    /// Why the run ended early, if it did. The other figures then cover only part of the examples.
    pub stopped: Option<String>,
    /// How many examples were given.
    pub examples: usize,
    /// How many of them were scored, errors included.
    pub scored: usize,
    /// How many passed.
    pub passed: usize,
    /// How many ended in an error, and so scored 0.
    pub errors: usize,
    /// How many of those errors left no reply, such as a timeout.
    pub unanswered: usize,
    /// The mean score and its interval.
    pub score: Interval,
    /// What the program spent.
    pub spend: Spend,
    /// What the metric spent.
    pub judge_spend: Spend,
    /// How long the program took on one example.
    pub latency: Latency,
}

/// Percentiles of time, by nearest rank.
///
/// ```
/// assert!(dspy::eval::Latency::default().p95.is_zero());
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Latency {
    /// The median.
    pub p50: Duration,
    /// The 95th percentile.
    pub p95: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The longest.
    pub max: Duration,
}

impl Latency {
    pub(super) fn of(times: impl Iterator<Item = Duration>) -> Self {
        let mut times: Vec<_> = times.collect();
        times.sort_unstable();
        let at = |percent: usize| {
            let rank = (times.len() * percent).div_ceil(100);
            times.get(rank.saturating_sub(1)).copied().unwrap_or_default()
        };
        Self { p50: at(50), p95: at(95), p99: at(99), max: at(100) }
    }
}

impl Summary {
    pub(super) fn of(program: String, examples: usize, outcomes: &[&Outcome]) -> Self {
        let each = || outcomes.iter();
        let models: std::collections::BTreeSet<_> =
            each().flat_map(|it| &it.attempts).map(|attempt| &attempt.model).collect();
        Self {
            program,
            models: models.into_iter().cloned().collect(),
            stopped: None,
            examples,
            scored: outcomes.len(),
            passed: each().filter(|it| it.score.passed()).count(),
            errors: each().filter(|it| it.error.is_some()).count(),
            unanswered: each().filter(|it| it.is_unanswered()).count(),
            score: interval(each().map(|it| it.score.value())),
            spend: each().map(|it| it.spend).sum(),
            judge_spend: each().map(|it| it.judge_spend).sum(),
            latency: Latency::of(each().map(|it| it.latency)),
        }
    }

    /// The share of the scored examples that passed.
    pub fn pass_rate(&self) -> f64 {
        self.passed as f64 / self.scored.max(1) as f64
    }
}
