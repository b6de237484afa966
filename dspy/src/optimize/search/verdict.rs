//! Ends a search: picks its winner, and reports.

use super::confirm::Pair;
use super::{ORIGINAL, Search};
use crate::eval::Interval;
use crate::eval::score::ROUNDING;
use crate::eval::stats::{interval, paired};
use crate::optimize::{Confirmation, Run, Trial, Verdict};

impl Search<'_> {
    /// The candidate to compare with the original, unless none is worth the runs.
    pub(super) fn pick_winner(&self) -> Option<usize> {
        if !self.schedule.plan.is_race {
            return Some(self.scored.len() - 1).filter(|&last| last != ORIGINAL);
        }
        let mut contenders = self.ranking();
        contenders.retain(|&index| index != ORIGINAL && self.may_replace_original(index));
        // The shortest prompt wins among those that have shown themselves as good as the best.
        let best = &self.scored[*contenders.first()?];
        contenders.retain(|&index| {
            let other = &self.scored[index];
            other.scores.len() >= best.scores.len()
                && other.leads_over(best).sum::<f64>() >= -ROUNDING
                && !other.fails_more_than(best)
        });
        let tokens = |index: &usize| self.prompt_tokens(&self.scored[*index].candidate);
        contenders.into_iter().min_by_key(tokens)
    }

    /// Whether a candidate could turn out better than the original, or as good and cheaper.
    fn may_replace_original(&self, index: usize) -> bool {
        let original = &self.scored[ORIGINAL];
        let scored = &self.scored[index];
        let at_best = self.penalized(&scored.candidate, scored.upper_bound(1.0));
        let may_be_better = at_best > self.penalized(&original.candidate, original.estimate);
        let is_cheaper = self.added_tokens(ORIGINAL, index) < 0.0;
        may_be_better && (is_cheaper || !self.reaches_target(original))
    }

    /// The tokens of a mean call of a candidate, with each predictor counted once.
    fn tokens_per_call(&self, index: usize) -> Option<f64> {
        let choices = self.scored[index].candidate.iter().enumerate();
        let means: Vec<_> = choices
            .filter_map(|(predictor, choice)| self.executor.tokens_per_call(predictor, choice))
            .collect();
        (!means.is_empty()).then(|| means.iter().sum::<f64>() / means.len() as f64)
    }

    fn confirmation(&self) -> Confirmation {
        let pairs = &self.comparison.pairs;
        let evidence = &self.comparison.evidence;
        let scores = pairs.iter().map(|pair| (pair.before, pair.after));
        Confirmation {
            verdict: self.winner.map_or(Verdict::NoCandidate, |_| evidence.verdict()),
            winner: self.winner,
            gain: (!pairs.is_empty()).then(|| paired(scores).difference),
            examples: pairs.len(),
            examples_needed: self.winner.and_then(|_| evidence.examples_needed()),
        }
    }

    /// The rows that the result is reported on. They are the race's if nothing was compared.
    fn reported_pairs(&self) -> Vec<Pair> {
        if !self.comparison.pairs.is_empty() {
            return self.comparison.pairs.clone();
        }
        let scores = self.validation_order.iter().zip(&self.scored[ORIGINAL].scores);
        scores.map(|(&row, &score)| Pair { row, before: score, after: score }).collect()
    }

    fn trials(&self) -> Vec<Trial> {
        let trials = self.scored.iter().map(|scored| Trial {
            state: self.store.state(&scored.candidate, &self.predictors),
            parents: scored.parents.clone(),
            score: interval(scored.scores.iter().copied()),
            estimate: scored.estimate.clamp(0.0, 1.0),
            prompt_tokens: self.prompt_tokens(&scored.candidate),
            examples: scored.scores.len(),
            calls: scored.calls,
        });
        trials.collect()
    }

    /// The result of the search.
    pub(super) fn report(&mut self) -> Run {
        let confirmation = self.confirmation();
        let pairs = self.reported_pairs();
        let before = interval(pairs.iter().map(|pair| pair.before));
        let (best, after, gain) = match (self.winner, confirmation.gain) {
            (Some(winner), Some(gain)) if confirmation.verdict.is_installed() => {
                (winner, interval(pairs.iter().map(|pair| pair.after)), gain)
            }
            _ => (ORIGINAL, before, Interval { mean: 0.0, low: 0.0, high: 0.0 }),
        };
        let validation = self.dataset.validation();
        let (validation_rows, train_examples): (Vec<_>, Vec<_>) =
            pairs.iter().map(|pair| pair.row).partition(|row| validation.contains(row));
        let trials = self.trials();
        let errors = self.executor.error_count();
        let first_error = self.executor.first_error.as_ref().filter(|_| errors > 0);
        Run {
            optimizer: self.name,
            examples: validation_rows.iter().map(|row| row - validation.start).collect(),
            validation_size: validation.len(),
            changes: trials[ORIGINAL].state.diff(&trials[best].state),
            tokens_per_call_before: self.tokens_per_call(ORIGINAL),
            tokens_per_call_after: self.tokens_per_call(best),
            first_error: first_error.map(ToString::to_string),
            unanswered: self.executor.unanswered_count(),
            runs: self.executor.runs_used as u64,
            calls: self.executor.calls(),
            spend: self.executor.spend(),
            skipped_proposals: std::mem::take(&mut self.skipped_proposals),
            curve: std::mem::take(&mut self.curve),
            stopped: self.stopped.take(),
            before,
            after,
            gain,
            confirmation,
            train_examples,
            trials,
            best,
            errors,
        }
    }
}
