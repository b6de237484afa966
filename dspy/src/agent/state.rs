//! What an agent's run has come to so far. It borrows nothing, and belongs to no one model.

use std::sync::Arc;

/// After this many replies in a row with no action, more reminders would only cost more.
const MAX_IDLE_TURNS: usize = 2;

pub(super) struct AgentState<T> {
    pub turns: Vec<PastTurn<T>>,
    /// How many of the oldest turns no longer fit the model's context.
    pub dropped_turns: usize,
    /// How many of the latest replies held no action, or only one that had just failed.
    pub idle_turns: usize,
}

pub(super) struct PastTurn<T> {
    pub turn: T,
    /// The model that wrote it. No other is sent the turn in its provider's own form.
    pub author: Option<Arc<str>>,
    /// Whether something before it has been dropped since, which voids its signed thinking.
    pub follows_edit: bool,
}

/// Where a turn stands in its run.
#[derive(Clone, Copy)]
pub(super) struct Position {
    /// How many turns came before it.
    pub number: usize,
    pub is_last: bool,
}

impl<T> AgentState<T> {
    pub fn new() -> Self {
        Self { turns: Vec::new(), dropped_turns: 0, idle_turns: 0 }
    }

    pub fn next_position(&self, max_turns: usize) -> Position {
        let number = self.turns.len();
        let is_last = number + 1 >= max_turns || self.idle_turns >= MAX_IDLE_TURNS;
        Position { number, is_last }
    }

    /// Stops showing the oldest turn, and tells whether one could be spared. The latest cannot, as
    /// the model would only repeat it.
    pub fn drop_oldest_turn(&mut self) -> bool {
        if self.dropped_turns + 1 >= self.turns.len() {
            return false;
        }
        self.dropped_turns += 1;
        true
    }

    /// Notes that something before the turns so far has been left out.
    pub fn note_edit(&mut self) {
        for past in &mut self.turns {
            past.follows_edit = true;
        }
    }
}
