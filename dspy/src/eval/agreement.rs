use std::fmt;

use futures_util::future::BoxFuture;

use super::outcome::score_aside;
use super::runner::Fallible;
use super::stats::interval;
use super::text::table;
use super::{Evaluate, Interval, Spend};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::journal::StepId;
use crate::program::Example;
use crate::record::Trace;

/// How often a judge gives the verdict that is known to be right, from [`Evaluate::agreement`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Agreement {
    /// The share of the cases with the right verdict. An error is not one.
    pub accuracy: Interval,
    /// Cohen's kappa over the cases with a verdict: 1 is full agreement and 0 is chance. `None`
    /// unless those cases hold both good and bad outputs.
    pub kappa: Option<f64>,
    /// The positions of the bad outputs that it passed.
    pub false_passes: Vec<usize>,
    /// The positions of the good outputs that it failed.
    pub false_failures: Vec<usize>,
    /// The positions of the cases on which it ended in an error.
    pub errors: Vec<usize>,
    /// What it spent.
    pub spend: Spend,
}

/// What the metric made of one case.
struct Judgement {
    should_pass: bool,
    passed: Result<bool>,
    spend: Spend,
}

impl Judgement {
    /// The metric's verdict, unless it ended in an error.
    fn verdict(&self) -> Option<bool> {
        self.passed.as_ref().ok().copied()
    }
}

impl Fallible for Judgement {
    fn error(&self) -> Option<&Error> {
        self.passed.as_ref().err()
    }
}

impl<I: Sync, L: Sync, O: Sync> Evaluate<'_, I, L, O> {
    /// Measures the metric itself. Each case is an example, an output, and whether that output
    /// should pass. No program runs, so the metric sees an empty trace.
    ///
    /// # Errors
    ///
    /// It stops at the same errors as [`run`](Self::run).
    pub fn agreement<'a>(
        &'a self,
        cx: &'a Context,
        cases: &'a [(Example<I, L>, O, bool)],
    ) -> BoxFuture<'a, Result<Agreement>> {
        Box::pin(async move {
            let Self { metric, options, .. } = self;
            options.check(cases.len())?;
            let runner = options.runner(cases.len());
            let trace = &Trace::default();
            let judge = |cx: Context, index: usize| async move {
                let (example, output, should_pass) = &cases[index];
                let (score, spend) = score_aside(&cx, metric, example, output, trace).await;
                let passed = score.map(|score| options.with_pass_mark(score).passed());
                Judgement { should_pass: *should_pass, passed, spend }
            };
            let inputs = cases.iter().map(|(example, ..)| &example.input).collect();
            let judgements = self.run_each(&runner, cx, || Ok(StepId::ROOT), inputs, judge).await?;
            runner.finish();
            let spend: Spend = judgements.iter().map(|judgement| judgement.spend).sum();
            runner.check().map_err(|cause| spend.charge_to(cause))?;
            Ok(Agreement::of(&judgements, spend))
        })
    }
}

impl Agreement {
    fn of(judgements: &[Judgement], spend: Spend) -> Self {
        let mut true_passes = 0.0;
        let mut true_failures = 0.0;
        let mut false_passes = Vec::new();
        let mut false_failures = Vec::new();
        let mut errors = Vec::new();
        for (index, judgement) in judgements.iter().enumerate() {
            match (judgement.should_pass, judgement.verdict()) {
                (true, Some(true)) => true_passes += 1.0,
                (false, Some(false)) => true_failures += 1.0,
                (false, Some(true)) => false_passes.push(index),
                (true, Some(false)) => false_failures.push(index),
                (_, None) => errors.push(index),
            }
        }
        let wrongly_passed = false_passes.len() as f64;
        let wrongly_failed = false_failures.len() as f64;
        let good = true_passes + wrongly_failed;
        let bad = true_failures + wrongly_passed;
        // This is Cohen's kappa in the closed form that it has for a table of two by two.
        let beyond_chance = true_passes * true_failures - wrongly_failed * wrongly_passed;
        let by_chance =
            good * (wrongly_failed + true_failures) + bad * (true_passes + wrongly_passed);
        let is_right = |judgement: &Judgement| judgement.verdict() == Some(judgement.should_pass);
        Self {
            accuracy: interval(judgements.iter().map(is_right).map(f64::from)),
            kappa: (good > 0.0 && bad > 0.0).then(|| 2.0 * beyond_chance / by_chance),
            false_passes,
            false_failures,
            errors,
            spend,
        }
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figures = [
            ("accuracy", self.accuracy.to_string()),
            (
                "kappa",
                self.kappa
                    .map_or("needs good and bad outputs".into(), |kappa| format!("{kappa:.2}")),
            ),
            ("false passes", self.false_passes.len().to_string()),
            ("false failures", self.false_failures.len().to_string()),
            ("errors", self.errors.len().to_string()),
            ("spent", self.spend.to_string()),
        ];
        f.write_str(&table(figures.map(|(name, figure)| [name.into(), figure])))
    }
}
