//! Runs the winner and the original on unused examples, until it is clear which to keep.

use super::{Job, ORIGINAL, Rollout, Search};
use crate::error::Result;
use crate::optimize::confirmation::Evidence;

/// The evidence is weighed after each tenth of the examples, within these limits.
const STEP_EXAMPLES: (usize, usize) = (10, 50);

/// The scores of the original and the winner on one row.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pair {
    pub row: usize,
    pub before: f64,
    pub after: f64,
}

/// A confirmation so far. It stays valid if a budget ends it.
#[derive(Debug, Default)]
pub(super) struct Comparison {
    pub pairs: Vec<Pair>,
    pub evidence: Evidence,
}

impl Search<'_> {
    /// Compares this candidate with the original, a few examples at a time.
    pub(super) async fn confirm(&mut self, winner: usize) -> Result<()> {
        let mut rows = self.unused_rows(winner);
        rows.truncate(self.schedule.confirmation_examples);
        let added_tokens = self.added_tokens(ORIGINAL, winner);
        self.comparison.evidence =
            Evidence::new(rows.len(), added_tokens, self.options.penalty_per_token());

        let full_step = (rows.len() / 10).clamp(STEP_EXAMPLES.0, STEP_EXAMPLES.1);
        let mut waiting = &rows[..];
        while !waiting.is_empty() {
            // A step that a budget cuts short is lost, so the last one takes only what is left.
            let affordable = self.executor.calls_left() / (2 * self.predictors.len());
            let (step, rest) = waiting.split_at(full_step.min(affordable).clamp(1, waiting.len()));
            self.compare_on(winner, step).await?;
            waiting = rest;
            if self.comparison.evidence.is_settled() && !self.options.full_validation {
                break;
            }
        }
        Ok(())
    }

    async fn compare_on(&mut self, winner: usize, rows: &[usize]) -> Result<()> {
        let jobs_of = |index: usize| Job::for_rows(&self.scored[index].candidate, rows.to_vec());
        let jobs = [jobs_of(ORIGINAL), jobs_of(winner)].concat();
        let mut rollouts = self.run_any_rows(jobs.clone()).await?;
        // The original is scored first, so a metric that was down for a while would show a false
        // gain. It gets a second try at the original's outputs.
        if rollouts[..rows.len()].iter().any(|rollout| rollout.metric_failed) {
            self.executor.forget_metric_failures(&jobs[..rows.len()]);
            rollouts = self.run_any_rows(jobs).await?;
        }
        let (originals, winners) = rollouts.split_at(rows.len());
        for (original, winner) in originals.iter().zip(winners) {
            self.comparison.push(original, winner);
        }
        Ok(())
    }
}

impl Comparison {
    fn push(&mut self, original: &Rollout, winner: &Rollout) {
        let before = original.score.value();
        let after = winner.score.value();
        self.evidence.push(before, after, winner.error.is_some() && original.error.is_none());
        self.pairs.push(Pair { row: original.row, before, after });
    }
}
