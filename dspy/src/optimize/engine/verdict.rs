//! Ends a search: confirms the winner against the original, and reports.

use std::cmp::Ordering;

use super::{ORIGINAL, Search};
use crate::error::Result;
use crate::eval::score::ROUNDING;
use crate::eval::stats::{interval, paired};
use crate::optimize::{Run, Trial};

/// A search that was cut short returns no candidate with fewer scores than this.
const LEAST_EVIDENCE: usize = 8;
/// How many candidates' blocks go in one step of the confirmation, which a cap may cut short.
const BLOCKS_AT_ONCE: usize = 4;

impl Search<'_> {
    pub(super) fn has_baseline(&self) -> bool {
        !self.entries[ORIGINAL].scores.is_empty()
    }

    pub(super) async fn confirm(&mut self) -> Result<()> {
        let shared = self.plan.shared;
        if !self.races {
            return self.extend(self.entries.len() - 1, shared).await;
        }
        self.extend(ORIGINAL, shared).await?;
        self.race_until(1.0).await?;
        for entry in self.ranking() {
            let may_win = self.lacks(entry) == 0 || self.is_contender(entry);
            if entry != ORIGINAL && may_win && self.lacks(entry) <= self.unused() {
                self.extend(entry, shared).await?;
                if self.is_eligible(entry, shared) {
                    break;
                }
            }
        }
        let winner = self.winner(shared);
        let seen = self.entries[winner].scores.len();
        let shorter = self.shortest_format(winner).filter(|_| seen <= self.unused());
        if let Some(candidate) = shorter {
            let known = self.entries.iter().position(|entry| entry.candidate == candidate);
            let entry = known.unwrap_or_else(|| self.add((candidate, vec![winner])));
            if known.is_none() || self.compare(entry, winner).is_ge() {
                self.extend(entry, seen).await?;
            }
        }
        let affordable = self.entries[ORIGINAL].scores.len() + self.unused();
        self.extend(ORIGINAL, self.entries[self.winner(shared)].scores.len().min(affordable)).await
    }

    async fn extend(&mut self, entry: usize, count: usize) -> Result<()> {
        loop {
            let seen = self.entries[entry].scores.len();
            if seen >= count {
                return Ok(());
            }
            self.advance(vec![(entry, count.min(seen + BLOCKS_AT_ONCE * self.plan.block))]).await?;
        }
    }

    /// By their scores on the examples that both have.
    fn compare(&self, a: usize, b: usize) -> Ordering {
        let pairs = self.entries[a].scores.iter().zip(&self.entries[b].scores);
        let lead: f64 = pairs.map(|(a, b)| a - b).sum();
        if lead.abs() <= ROUNDING { Ordering::Equal } else { lead.total_cmp(&0.0) }
    }

    fn size_of(&self, entry: usize) -> usize {
        self.size(&self.entries[entry].candidate)
    }

    fn is_eligible(&self, entry: usize, evidence: usize) -> bool {
        let wins_tie = !self.races || self.size_of(entry) < self.size_of(ORIGINAL);
        let order = self.compare(entry, ORIGINAL);
        entry == ORIGINAL
            || self.entries[entry].scores.len() >= evidence
                && (order.is_gt() || order.is_eq() && wins_tie)
    }

    fn winner(&self, evidence: usize) -> usize {
        let mut eligible = self.ranking();
        eligible.retain(|&entry| self.is_eligible(entry, evidence));
        if !self.races {
            return eligible.into_iter().max().unwrap_or(ORIGINAL);
        }
        let best = eligible[0];
        let seen = self.entries[best].scores.len();
        eligible
            .retain(|&it| self.entries[it].scores.len() >= seen && self.compare(it, best).is_ge());
        eligible.into_iter().min_by_key(|&entry| self.size_of(entry)).unwrap_or(best)
    }

    /// Of a mean call, with each part counted once.
    fn tokens_per_call(&self, entry: usize) -> Option<f64> {
        let choices = self.entries[entry].candidate.iter().cloned().enumerate();
        let sums = choices.filter_map(|choice| self.runner.tokens.get(&choice));
        let means: Vec<_> = sums.map(|&(tokens, calls)| tokens as f64 / calls as f64).collect();
        (!means.is_empty()).then(|| means.iter().sum::<f64>() / means.len() as f64)
    }

    pub(super) fn verdict(&mut self, stopped: Option<String>) -> Run {
        let shared = self.plan.shared;
        let best = self.winner(if stopped.is_some() { shared.min(LEAST_EVIDENCE) } else { shared });
        let [before, after] = [ORIGINAL, best].map(|at| self.entries[at].scores.iter().copied());
        let pairs: Vec<_> = before.zip(after).collect();
        let trials = self.entries.iter().map(|entry| Trial {
            state: self.stock.state(&entry.candidate, &self.parts),
            parents: entry.parents.clone(),
            score: interval(entry.scores.iter().copied()),
            examples: entry.scores.len(),
            calls: entry.calls,
        });
        let trials: Vec<_> = trials.collect();
        Run {
            optimizer: self.name,
            before: interval(pairs.iter().map(|pair| pair.0)),
            after: interval(pairs.iter().map(|pair| pair.1)),
            gain: paired(pairs.iter().copied()).difference,
            examples: self.val_order[..pairs.len()]
                .iter()
                .map(|it| it - self.data.val().start)
                .collect(),
            validation_size: self.data.val().len(),
            changes: trials[ORIGINAL].state.diff(&trials[best].state),
            tokens_per_call_before: self.tokens_per_call(ORIGINAL),
            tokens_per_call_after: self.tokens_per_call(best),
            calls: self.runner.calls(),
            spend: self.runner.spend(),
            unanswered: self.runner.unanswered(),
            skipped_proposals: std::mem::take(&mut self.runner.skipped_proposals),
            curve: std::mem::take(&mut self.curve),
            trials,
            best,
            stopped,
        }
    }
}
