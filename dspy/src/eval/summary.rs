use std::time::Duration;

use super::stats::interval;
use super::{Interval, Outcome, Spend};

/// The totals of a [`Report`](super::Report).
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
    /// How many of those errors are a cascade's refusal to give an answer that it is unsure of.
    pub abstained: usize,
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
        let percentile = |percent: usize| {
            let rank = (times.len() * percent).div_ceil(100);
            times.get(rank.saturating_sub(1)).copied().unwrap_or_default()
        };
        Self { p50: percentile(50), p95: percentile(95), p99: percentile(99), max: percentile(100) }
    }
}

impl Summary {
    pub(super) fn of(program: String, examples: usize, outcomes: &[&Outcome]) -> Self {
        let models: std::collections::BTreeSet<_> = outcomes
            .iter()
            .flat_map(|outcome| &outcome.attempts)
            .map(|attempt| &attempt.model)
            .collect();
        Self {
            program,
            models: models.into_iter().cloned().collect(),
            stopped: None,
            examples,
            scored: outcomes.len(),
            passed: outcomes.iter().filter(|outcome| outcome.score.passed()).count(),
            errors: outcomes.iter().filter(|outcome| outcome.error.is_some()).count(),
            unanswered: outcomes.iter().filter(|outcome| outcome.is_unanswered()).count(),
            abstained: outcomes.iter().filter(|outcome| outcome.has_abstained()).count(),
            score: interval(outcomes.iter().map(|outcome| outcome.score.value())),
            spend: outcomes.iter().map(|outcome| outcome.spend).sum(),
            judge_spend: outcomes.iter().map(|outcome| outcome.judge_spend).sum(),
            latency: Latency::of(outcomes.iter().map(|outcome| outcome.latency)),
        }
    }

    /// The share of the scored examples that passed.
    pub fn pass_rate(&self) -> f64 {
        self.passed as f64 / self.scored.max(1) as f64
    }
}
