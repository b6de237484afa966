//! Ends a search: compares the winner with the original, and reports.

use std::cmp::Ordering;

use super::{Job, ORIGINAL, Search, Submission};
use crate::error::Result;
use crate::eval::score::ROUNDING;
use crate::eval::stats::{interval, paired};
use crate::optimize::{Run, Trial};

/// A search that was cut short returns no candidate with fewer scores than this.
const MIN_EXAMPLES_WHEN_STOPPED: usize = 8;
/// How many rounds' worth of examples are scored at a time in the final comparison. A budget that
/// runs out loses only the examples of the last such step.
const ROUNDS_PER_STEP: usize = 4;

impl Search<'_> {
    pub(super) fn has_baseline(&self) -> bool {
        !self.scored[ORIGINAL].scores.is_empty()
    }

    /// Spends the rest of the plan so that a winner and the original have had the same examples.
    pub(super) async fn confirm_winner(&mut self) -> Result<()> {
        let compared = self.schedule.compared_examples;
        if !self.schedule.plan.is_race {
            self.extend(self.scored.len() - 1, compared).await?;
            return self.rescore_original().await;
        }
        self.extend(ORIGINAL, compared).await?;
        self.race_until(1.0).await?;
        for index in self.ranking() {
            let lacking = self.examples_lacking(index);
            let may_win = lacking == 0 || self.may_beat_original(index);
            if index != ORIGINAL && may_win && lacking <= self.unused_runs() {
                self.extend(index, compared).await?;
                if self.is_eligible(index, compared) {
                    break;
                }
            }
        }
        self.try_shortest_formats(self.winner(compared)).await?;
        let affordable = self.scored[ORIGINAL].scores.len().saturating_add(self.unused_runs());
        let winner_examples = self.scored[self.winner(compared)].scores.len();
        self.extend(ORIGINAL, winner_examples.min(affordable)).await?;
        self.rescore_original().await
    }

    /// Scores the winner in the shortest formats too, since that version would win a tie.
    async fn try_shortest_formats(&mut self, winner: usize) -> Result<()> {
        let examples = self.scored[winner].scores.len();
        let Some(candidate) = self.in_shortest_formats(winner) else { return Ok(()) };
        if examples > self.unused_runs() {
            return Ok(());
        }
        let index = match self.scored.iter().position(|scored| scored.candidate == candidate) {
            Some(index) if self.compare(index, winner).is_lt() => return Ok(()),
            Some(index) => index,
            None => self.add_candidate(Submission::new(candidate, [winner])),
        };
        self.extend(index, examples).await
    }

    /// Gives the metric another try wherever it failed on an output of the original. The original
    /// is scored first, so a metric that was down for a while would otherwise show a false gain.
    async fn rescore_original(&mut self) -> Result<()> {
        let original = &self.scored[ORIGINAL];
        if !original.failed.contains(&true) {
            return Ok(());
        }
        let rows = &self.validation_order[..original.scores.len()];
        let jobs = Job::for_rows(&original.candidate, rows.iter().copied());
        self.executor.forget_metric_failures(&jobs);
        let rollouts = self.run_any_rows(jobs).await?;
        let original = &mut self.scored[ORIGINAL];
        original.scores.clear();
        original.failed.clear();
        rollouts.iter().for_each(|rollout| original.push(rollout));
        self.update_estimates();
        Ok(())
    }

    /// Scores one candidate until it has had this many examples.
    async fn extend(&mut self, index: usize, examples: usize) -> Result<()> {
        let step = ROUNDS_PER_STEP * self.schedule.round_examples;
        while self.scored[index].scores.len() < examples {
            let next = examples.min(self.scored[index].scores.len() + step);
            self.score_up_to(vec![(index, next)]).await?;
        }
        Ok(())
    }

    /// Compares two candidates by their scores on the examples that both have had.
    fn compare(&self, left: usize, right: usize) -> Ordering {
        let pairs = self.scored[left].scores.iter().zip(&self.scored[right].scores);
        let lead: f64 = pairs.map(|(left, right)| left - right).sum();
        if lead.abs() <= ROUNDING { Ordering::Equal } else { lead.total_cmp(&0.0) }
    }

    fn prompt_bytes_of(&self, index: usize) -> usize {
        self.prompt_bytes(&self.scored[index].candidate)
    }

    /// Whether a candidate may be returned: it has had enough examples, and beats the original.
    fn is_eligible(&self, index: usize, min_examples: usize) -> bool {
        if index == ORIGINAL {
            return true;
        }
        if self.scored[index].scores.len() < min_examples {
            return false;
        }
        match self.compare(index, ORIGINAL) {
            Ordering::Greater => true,
            Ordering::Equal => self.wins_tie(index),
            Ordering::Less => false,
        }
    }

    fn wins_tie(&self, index: usize) -> bool {
        let candidate = &self.scored[index];
        let original = &self.scored[ORIGINAL];
        let shared = candidate.scores.len().min(original.scores.len());
        let failures = |failed: &[bool]| failed[..shared].iter().filter(|&&failed| failed).count();
        // An error and a wrong answer both score 0, but a program that answers is the safer one.
        if failures(&candidate.failed) > failures(&original.failed) {
            return false;
        }
        !self.schedule.plan.is_race || self.prompt_bytes_of(index) < self.prompt_bytes_of(ORIGINAL)
    }

    fn winner(&self, min_examples: usize) -> usize {
        let mut eligible = self.ranking();
        eligible.retain(|&index| self.is_eligible(index, min_examples));
        if !self.schedule.plan.is_race {
            return eligible.into_iter().max().unwrap_or(ORIGINAL);
        }
        // The shortest prompt wins among those that have shown themselves as good as the best.
        let best = eligible[0];
        let examples = self.scored[best].scores.len();
        eligible.retain(|&index| {
            self.scored[index].scores.len() >= examples && self.compare(index, best).is_ge()
        });
        eligible.into_iter().min_by_key(|&index| self.prompt_bytes_of(index)).unwrap_or(best)
    }

    /// The tokens of a mean call of a candidate, with each predictor counted once.
    fn tokens_per_call(&self, index: usize) -> Option<f64> {
        let choices = self.scored[index].candidate.iter().enumerate();
        let means: Vec<_> = choices
            .filter_map(|(predictor, choice)| self.executor.tokens_per_call(predictor, choice))
            .collect();
        (!means.is_empty()).then(|| means.iter().sum::<f64>() / means.len() as f64)
    }

    /// The result of the search. `stopped` is the budget's refusal, if that ended it.
    pub(super) fn report(&mut self, stopped: Option<String>) -> Result<Run> {
        self.executor.check_has_scored()?;
        let mut min_examples = self.schedule.compared_examples;
        if stopped.is_some() {
            min_examples = min_examples.min(MIN_EXAMPLES_WHEN_STOPPED);
        }
        let best = self.winner(min_examples);
        let compared = self.scored[ORIGINAL].scores.len().min(self.scored[best].scores.len());
        let before = self.scored[ORIGINAL].scores[..compared].iter().copied();
        let after = self.scored[best].scores[..compared].iter().copied();
        let trials = self.scored.iter().map(|scored| Trial {
            state: self.store.state(&scored.candidate, &self.predictors),
            parents: scored.parents.clone(),
            score: interval(scored.scores.iter().copied()),
            examples: scored.scores.len(),
            calls: scored.calls,
        });
        let trials: Vec<_> = trials.collect();
        let validation = self.dataset.validation();
        let compared_rows = &self.validation_order[..compared];
        let errors = self.executor.error_count();
        let first_error = self.executor.first_error.as_ref().filter(|_| errors > 0);
        Ok(Run {
            optimizer: self.name,
            before: interval(before.clone()),
            after: interval(after.clone()),
            gain: paired(before.zip(after)).difference,
            examples: compared_rows.iter().map(|row| row - validation.start).collect(),
            validation_size: validation.len(),
            changes: trials[ORIGINAL].state.diff(&trials[best].state),
            tokens_per_call_before: self.tokens_per_call(ORIGINAL),
            tokens_per_call_after: self.tokens_per_call(best),
            errors,
            first_error: first_error.map(ToString::to_string),
            unanswered: self.executor.unanswered_count(),
            calls: self.executor.calls(),
            spend: self.executor.spend(),
            skipped_proposals: std::mem::take(&mut self.skipped_proposals),
            curve: std::mem::take(&mut self.curve),
            trials,
            best,
            stopped,
        })
    }
}
