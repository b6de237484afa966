//! Runs a gate's cases again, to find those whose results vary.

use super::Gate;
use super::baseline::{Baseline, Case};
use super::chance::{MOST_BASELINE_RUNS, has_fallen, reruns_to_confirm};
use crate::context::Context;
use crate::error::Error;
use crate::eval::score::ROUNDING;
use crate::eval::{Score, Spend};
use crate::program::Module;

pub(super) struct Reruns<'a, 'm, M: Module, L> {
    gate: &'a Gate<'m, M::Input, L, M::Output>,
    program: &'a M,
    /// It has no cache, which would only repeat the first answer.
    cx: Context,
    /// What ended the reruns early.
    failure: Option<Error>,
    pub spend: Spend,
}

impl<'a, 'm, M, L> Reruns<'a, 'm, M, L>
where
    M: Module<Input: Clone + Send + Sync + 'static, Output: Send + Sync + 'static>,
    L: Clone + Send + Sync + 'static,
{
    pub fn new(gate: &'a Gate<'m, M::Input, L, M::Output>, cx: &Context, program: &'a M) -> Self {
        Self { gate, program, cx: cx.without_cache(), failure: None, spend: Spend::default() }
    }

    /// Adds runs of every case to a new baseline, until one in which no case does worse than before.
    pub async fn add_runs_to(&mut self, baseline: &mut Baseline) {
        let mut has_new_low = true;
        while has_new_low && baseline.runs < MOST_BASELINE_RUNS {
            let positions: Vec<_> =
                baseline.cases.values().map(|case| case.details.index).collect();
            let Some(scores) = self.run(&positions).await else { return };
            baseline.runs += 1;
            has_new_low = false;
            for (case, score) in baseline.cases.values_mut().zip(scores) {
                has_new_low |= add_run(case, &score);
            }
        }
    }

    /// Runs each case that did worse than the baseline allows, and marks it flaky if it recovers.
    pub async fn clear_flaky_cases(&mut self, before: &Baseline, now: &mut Baseline) {
        let must_pass = self.gate.rules.min_score.is_none();
        let is_at_fault = |old: &Case, score: f64, passed: bool| {
            has_fallen(old, score, passed) || (must_pass && !passed)
        };
        let reruns = reruns_to_confirm(now.cases.len());
        let mut suspects = Vec::new();
        for (name, new) in &mut now.cases {
            if let Some(old) = before.earlier(name, new)
                && is_at_fault(old, new.score, new.passed)
            {
                suspects.push((old, new));
            }
        }
        for _ in 0..reruns {
            let positions: Vec<_> = suspects.iter().map(|(_, new)| new.details.index).collect();
            let Some(scores) = self.run(&positions).await else { return };
            for ((old, new), score) in suspects.iter_mut().zip(scores) {
                new.details.is_flaky = !is_at_fault(old, score.value(), score.passed());
            }
            suspects.retain(|(_, new)| !new.details.is_flaky);
        }
    }

    /// The end of a failed gate's message, where its cases could not all be run again.
    pub fn remark(&self) -> String {
        let remark = |error| format!("\n\nCases could not be run again, and may be flaky: {error}");
        self.failure.as_ref().map(remark).unwrap_or_default()
    }

    /// The scores of one more run of the cases at these positions, if it can be made.
    async fn run(&mut self, positions: &[usize]) -> Option<Vec<Score>> {
        let Gate { evaluate, examples, rules, .. } = self.gate;
        if positions.is_empty() || !rules.reruns || self.cx.lm().is_recorded() {
            return None;
        }
        let examples: Vec<_> = positions.iter().map(|index| examples[*index].clone()).collect();
        match evaluate.run(&self.cx, self.program, &examples).await {
            Ok(report) => {
                self.spend += report.summary.spend + report.summary.judge_spend;
                Some(report.rows.into_iter().map(|row| row.outcome.score).collect())
            }
            Err(error) => {
                tracing::warn!(target: "dspy", "the gate `{}` cannot run cases again: {error}", rules.name);
                self.spend += Spend::new(error.usage(), error.cost());
                self.failure = Some(error);
                None
            }
        }
    }
}

/// Adds a score to a case, and says whether it is worse than any before it.
fn add_run(case: &mut Case, score: &Score) -> bool {
    let is_new_low =
        score.value() < case.lowest_score() - ROUNDING || (case.passed && !score.passed());
    case.details.is_flaky |= case.passed != score.passed();
    case.passed &= score.passed();
    if (score.value() - case.score).abs() > ROUNDING {
        case.other_scores.push(score.value());
    }
    is_new_low
}
