//! Keeps track of the rows that have taken no part in a search, on which its winner is confirmed.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Candidate, DemoId, ORIGINAL, Search};

/// For each training row, whether it has been run, or shown to the algorithm or the proposer.
///
/// The flags are atomic because the methods that show a row take `&self`.
pub(super) struct SeenRows(Vec<AtomicBool>);

impl SeenRows {
    pub fn new(train_len: usize) -> Self {
        Self((0..train_len).map(|_| AtomicBool::new(false)).collect())
    }

    pub fn insert(&self, row: usize) {
        if let Some(flag) = self.0.get(row) {
            flag.store(true, Ordering::Relaxed);
        }
    }

    fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|&row| self.0[row].load(Ordering::Relaxed))
    }
}

impl Search<'_> {
    /// Notes that the row which a demo was made from has been shown.
    pub(super) fn mark_source_seen(&self, demo: DemoId) {
        if let Some(row) = self.store.source_of(demo) {
            self.seen_rows.insert(row);
        }
    }

    /// The rows on which this candidate can be compared fairly with the original, each with an
    /// input of its own. Validation rows come first.
    pub(super) fn unused_rows(&self, winner: usize) -> Vec<usize> {
        let compared = [ORIGINAL, winner].map(|index| &self.scored[index].candidate);
        let mut used: Vec<_> = self.demo_sources(compared).into_iter().collect();
        used.extend(self.seen_rows.iter());
        used.extend(&self.validation_order[..self.examples_that_chose()]);
        let mut used_inputs: HashSet<_> =
            used.into_iter().map(|row| self.dataset.first_with_same_input(row)).collect();

        // A candidate that lost shows its demos to neither of the two, so they can serve last.
        let of_losers = self.demo_sources(self.scored.iter().map(|scored| &scored.candidate));
        let mut train_rows = self.train_order.clone();
        train_rows.sort_by_key(|row| of_losers.contains(row));

        let rows = self.validation_order.iter().copied().chain(train_rows);
        rows.filter(|&row| used_inputs.insert(self.dataset.first_with_same_input(row))).collect()
    }

    /// How many of the first validation rows had a say in which candidate won. None had if a plan
    /// for one candidate got only one.
    fn examples_that_chose(&self) -> usize {
        if !self.schedule.plan.is_race && self.scored.len() <= 2 {
            return 0;
        }
        self.scored.iter().map(|scored| scored.scores.len()).max().unwrap_or(0)
    }

    fn demo_sources<'c>(
        &self,
        candidates: impl IntoIterator<Item = &'c Candidate>,
    ) -> HashSet<usize> {
        let demos = candidates.into_iter().flatten().flat_map(|choice| &choice.demos);
        demos.filter_map(|&demo| self.store.source_of(demo)).collect()
    }
}
