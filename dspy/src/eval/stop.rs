//! Which errors end a whole run, rather than fail one example.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::context::Context;
use crate::error::{Error, ErrorKind};

/// After this many examples without one reply, the server is down or the model's name is wrong.
const MOST_UNANSWERED: usize = 32;

/// Whether every later example under `cx` would fail as well, or the score would mislead.
///
/// A limit that the program sets on one of its own calls fails only that example.
pub(crate) fn ends_run(cx: &Context, error: &Error) -> bool {
    match error.kind() {
        ErrorKind::Auth | ErrorKind::Quota | ErrorKind::Config | ErrorKind::Schema => true,
        // A recording that lacks a request is out of date, and a score of 0 would hide that.
        ErrorKind::Load => true,
        ErrorKind::Budget => cx.is_short_of_budget(),
        _ => false,
    }
}

/// Whether no reply came, so that the error says nothing about the prompt or the model.
pub(crate) fn is_unanswered(error: &Error) -> bool {
    use ErrorKind::{BadRequest, Connection, Protocol, RateLimited, Server, Timeout};
    matches!(error.kind(), BadRequest | Connection | Protocol | RateLimited | Server | Timeout)
}

/// Watches the examples of one run as they end.
#[derive(Default)]
pub(crate) struct Brake {
    max_errors: Option<usize>,
    errors: AtomicUsize,
    was_answered: AtomicBool,
    cause: OnceLock<Error>,
}

impl Brake {
    pub fn new(max_errors: Option<usize>) -> Self {
        Self { max_errors, ..Self::default() }
    }

    /// Notes how an example ended, and tells whether it counts: one that was cut short by what
    /// ends the run has not been tried.
    pub fn counts(&self, cx: &Context, error: Option<&Error>) -> bool {
        self.was_answered.fetch_or(!error.is_some_and(is_unanswered), Relaxed);
        let Some(error) = error else { return true };
        if ends_run(cx, error) {
            self.cause.get_or_init(|| error.clone());
            return false;
        }
        let errors = self.errors.fetch_add(1, Relaxed) + 1;
        let reason = match self.max_errors {
            Some(most) if errors > most => format!("errors exceed `max_errors({most})`"),
            None if errors >= MOST_UNANSWERED && !self.was_answered.load(Relaxed) => {
                format!("none of the first {errors} examples got a reply")
            }
            _ => return true,
        };
        let mut error = error.clone();
        error.0.message.insert_str(0, &format!("{reason}; the last: "));
        self.cause.get_or_init(|| error);
        true
    }

    /// Why no more examples are to start.
    pub fn cause(&self) -> Option<&Error> {
        self.cause.get()
    }
}
