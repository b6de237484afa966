//! Carries the rows of a run that ended early inside its error.

use std::fmt;

use super::{Report, Spend, Summary};
use crate::error::Error;

pub(super) struct Partial<I, L, O> {
    pub report: Report<I, L, O>,
    /// The earlier runs of the same comparison.
    pub finished: Vec<Report<I, L, O>>,
}

impl<I, L, O> Partial<I, L, O>
where
    Self: Send + Sync + 'static,
{
    /// The error keeps the kind of its cause, and reports all that was spent.
    pub fn into_error(self, cause: Error) -> Error {
        let reports = self.finished.iter().chain([&self.report]);
        let total: Spend =
            reports.map(|report| report.summary.spend + report.summary.judge_spend).sum();
        total.charge_to(cause.context(&self).with_source(self))
    }
}

impl<I, L, O> fmt::Display for Partial<I, L, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { scored, examples, .. } = self.report.summary;
        write!(f, "the evaluation stopped after {scored} of {examples} examples")
    }
}

impl<I, L, O> fmt::Debug for Partial<I, L, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)
    }
}

impl<I, L, O> std::error::Error for Partial<I, L, O> {}
