//! What all steps do first: look themselves up, and wait for their turn to replay or to run.

use std::time::Duration;

use super::history::History;
use super::order::Ticket;
use super::{Cursor, Pass, PendingCall, changed};
use crate::context::{Bill, Context};
use crate::error::{Error, Result};

/// How long a pending call of a resumed run waits for the other branches to get back to theirs.
const PATIENCE_OF_EXPECTED_STEP: Duration = Duration::from_secs(30);
/// The same for a step that the run had not come to. Unless its branch was slower than the pause,
/// such a step means that the program has changed, so it does not wait for long.
const PATIENCE_OF_NEW_STEP: Duration = Duration::from_secs(1);

/// When a step may run in a resumed run.
#[derive(Clone, Copy)]
pub(super) enum Readiness {
    AtOnce,
    /// It was pending, and runs when the other pending calls have been reached too.
    Expected,
    /// It runs only if all the pending calls are reached soon.
    New,
}

pub(super) struct OpenStep<'a> {
    pub cursor: &'a Cursor,
    pub pass: &'a Pass,
    pub history: History,
    ticket: Option<Ticket<'a>>,
    was_pending: bool,
}

impl<'a> OpenStep<'a> {
    pub async fn look_up(cursor: &'a Cursor, pass: &'a Pass) -> Result<Self> {
        let ticket = cursor.order.join();
        match History::of(&cursor.journal, cursor.id()).await {
            Ok(history) => {
                let was_pending = pass.reach(&history.id);
                Ok(Self { cursor, pass, history, ticket: Some(ticket), was_pending })
            }
            Err(error) => {
                drop(ticket);
                Err(pass.fail(&cursor.frame, error).await)
            }
        }
    }

    /// Waits for the step's turn, and counts what it spent as part of this run.
    pub async fn replay(&mut self, cx: &Context, ended_at: u64, bill: &Bill) {
        if let Some(ticket) = self.ticket.take() {
            ticket.wait_to_replay(ended_at).await;
        }
        cx.count_replayed(&self.history.id, bill);
        self.cursor.frame.count_paid_calls(bill.calls);
    }

    /// Waits until something new may happen. `change` says what is wrong if that time never comes.
    pub async fn wait_to_run(&mut self, readiness: Readiness, change: &str) -> Result<()> {
        if let Some(ticket) = self.ticket.take() {
            ticket.wait_to_run().await;
        }
        let (patience, change) = match readiness {
            Readiness::AtOnce => return Ok(()),
            Readiness::New if !self.was_pending => (PATIENCE_OF_NEW_STEP, change),
            _ => (PATIENCE_OF_EXPECTED_STEP, "it does not make all the calls that were pending"),
        };
        if self.pass.is_back_within(patience).await {
            return Ok(());
        }
        Err(self.fail(changed(change)).await)
    }

    pub async fn wait_for_decision(&self, call: PendingCall) -> Error {
        self.pass.wait_for_decision(&self.cursor.frame, call).await
    }

    pub async fn fail(&self, error: Error) -> Error {
        self.pass.fail(&self.cursor.frame, error).await
    }

    /// A run whose journal fails could not be resumed, so the program is not asked what to do.
    pub async fn or_fail<T>(&self, result: Result<T>) -> Result<T> {
        match result {
            Ok(value) => Ok(value),
            Err(error) => Err(self.fail(error).await),
        }
    }
}
