use std::fmt;

use futures_util::future::BoxFuture;

use super::outcome::score_aside;
use super::stats::interval;
use super::stop::Brake;
use super::text::table;
use super::{Evaluate, Interval, Spend};
use crate::context::Context;
use crate::error::Result;
use crate::program::{Example, InOrder};
use crate::record::Trace;

/// How often a judge gives the verdict that is known to be right, from [`Evaluate::agreement`].
///
/// ```
/// fn can_be_trusted(agreement: &dspy::eval::Agreement) -> bool {
///     agreement.kappa.is_some_and(|kappa| kappa > 0.6) && agreement.errors.is_empty()
/// }
/// ```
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
            let Self { metric, options } = self;
            options.check(cases.len())?;
            let (brake, trace) = (&Brake::new(options.tolerance, cases.len()), &Trace::default());
            let verdict = |index: usize| async move {
                if brake.cause().is_some() {
                    return (None, Spend::default());
                }
                let (example, output, _) = &cases[index];
                let (score, spend) = score_aside(cx, metric, example, output, trace).await;
                brake.note(cx, index, score.as_ref().err());
                (score.ok().map(|score| options.marked(score).passed()), spend)
            };
            let jobs = InOrder::new((0..cases.len()).map(verdict)).concurrency(options.concurrency);
            let verdicts = jobs.progress(options.progress).all().await;
            let spend: Spend = verdicts.iter().map(|(_, spend)| *spend).sum();
            if let Some(cause) = brake.cause() {
                return Err(spend.charge_to(cause.clone()));
            }
            let pairs: Vec<_> =
                cases.iter().zip(verdicts).map(|(case, it)| (case.2, it.0)).collect();
            Ok(Agreement::of(&pairs, spend))
        })
    }
}

impl Agreement {
    /// From each right verdict and the judge's.
    fn of(pairs: &[(bool, Option<bool>)], spend: Spend) -> Self {
        let positions = |wanted: &[(bool, Option<bool>)]| -> Vec<_> {
            (0..pairs.len()).filter(|index| wanted.contains(&pairs[*index])).collect()
        };
        let [hits, misses, false_alarms, rejections] =
            [(true, true), (true, false), (false, true), (false, false)]
                .map(|(right, given)| positions(&[(right, Some(given))]).len() as f64);
        let (good, bad) = (hits + misses, false_alarms + rejections);
        let by_chance = good * (misses + rejections) + bad * (hits + false_alarms);
        Self {
            accuracy: interval(pairs.iter().map(|(right, given)| (Some(*right) == *given).into())),
            kappa: (good > 0.0 && bad > 0.0)
                .then(|| 2.0 * (hits * rejections - misses * false_alarms) / by_chance),
            false_passes: positions(&[(false, Some(true))]),
            false_failures: positions(&[(true, Some(false))]),
            errors: positions(&[(true, None), (false, None)]),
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
                self.kappa.map_or("needs good and bad outputs".into(), |it| format!("{it:.2}")),
            ),
            ("false passes", self.false_passes.len().to_string()),
            ("false failures", self.false_failures.len().to_string()),
            ("errors", self.errors.len().to_string()),
            ("spent", self.spend.to_string()),
        ];
        f.write_str(&table(figures.map(|(name, figure)| [name.into(), figure])))
    }
}
