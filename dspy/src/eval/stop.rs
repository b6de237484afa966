//! Which errors end a whole run, rather than fail one example.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use crate::context::Context;
use crate::error::{Error, ErrorKind};
use crate::util::sync::lock;

/// One example may cause a timeout or a server error. So many in a row are an outage.
pub(crate) const SILENT_IN_A_ROW: usize = 3;
pub(crate) const SILENCE: &str = "the server has stopped answering, or needs a longer `timeout`";
pub(crate) const OUTAGE: &str = "the server is away or busy, or lacks the model";
/// After this many requests that were all turned away, a setting is wrong.
const MOST_REJECTED: usize = 32;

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

/// Whether the server is away or busy, or lacks the model. No example or prompt is to blame.
pub(crate) fn is_outage(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Connection | ErrorKind::RateLimited)
        || matches!(error.status(), Some(404 | 502 | 503 | 529))
}

/// Whether no reply came, which may or may not be the example's doing.
pub(crate) fn is_unanswered(error: &Error) -> bool {
    use ErrorKind::{Protocol, Server, Timeout};
    is_outage(error) || matches!(error.kind(), Protocol | Server | Timeout)
}

/// Whether no model saw the request.
pub(crate) fn is_turned_away(error: &Error) -> bool {
    use ErrorKind::{BadRequest, Input, Unsupported};
    matches!(error.kind(), BadRequest | Input | Unsupported) || is_unanswered(error)
}

/// An error as the cause of a stop.
pub(crate) fn stopped_by(reason: &str, cause: &Error) -> Error {
    cause.clone().context(reason)
}

/// How many examples may end in an error.
#[derive(Debug, Clone, Copy)]
pub(super) enum Tolerance {
    /// Any number, but none by an outage.
    OwnFaults,
    /// Any number, if each got a reply.
    Answered,
    AtMost(usize),
}

/// Watches the examples of one run as they end.
pub(super) struct Brake {
    tolerance: Tolerance,
    examples: usize,
    errors: AtomicUsize,
    was_accepted: AtomicBool,
    /// By place, as retries make such examples end together whatever their order.
    unanswered: Mutex<HashSet<usize>>,
    cause: OnceLock<Error>,
}

impl Brake {
    pub fn new(tolerance: Tolerance, examples: usize) -> Self {
        let (errors, was_accepted, unanswered, cause) = Default::default();
        Self { tolerance, examples, errors, was_accepted, unanswered, cause }
    }

    /// Notes how the example at `index` ended.
    pub fn note(&self, cx: &Context, index: usize, error: Option<&Error>) {
        self.was_accepted.fetch_or(!error.is_some_and(is_turned_away), Relaxed);
        if let Some(cause) = error.and_then(|error| self.stop_at(cx, index, error)) {
            self.cause.get_or_init(|| cause);
        }
    }

    fn stop_at(&self, cx: &Context, index: usize, error: &Error) -> Option<Error> {
        if ends_run(cx, error) {
            return Some(error.clone());
        }
        let errors = self.errors.fetch_add(1, Relaxed) + 1;
        let reason = match self.tolerance {
            Tolerance::AtMost(most) if errors > most => {
                format!("errors exceed `max_errors({most})`")
            }
            Tolerance::OwnFaults if is_outage(error) => {
                format!("{OUTAGE} (`max_errors` would score such an example 0)")
            }
            Tolerance::Answered if is_unanswered(error) => "a case got no reply".into(),
            _ if is_unanswered(error) && self.has_fallen_silent(index, error) => SILENCE.into(),
            _ if errors >= MOST_REJECTED.min(self.examples) && !self.was_accepted.load(Relaxed) => {
                format!("none of the first {errors} examples got a reply")
            }
            _ => return None,
        };
        Some(stopped_by(&reason, error))
    }

    fn has_fallen_silent(&self, index: usize, error: &Error) -> bool {
        let mut unanswered = lock(&self.unanswered);
        unanswered.insert(index);
        let before = (0..index).rev().take_while(|it| unanswered.contains(it)).count();
        let after = (index + 1..).take_while(|it| unanswered.contains(it)).count();
        // At the end, no later reply can show that the server is still there.
        let is_last = index + after + 1 == self.examples;
        before + 1 + after >= SILENT_IN_A_ROW || is_last && (before + after > 0 || is_outage(error))
    }

    /// Why no more examples are to start.
    pub fn cause(&self) -> Option<&Error> {
        self.cause.get()
    }

    /// Whether what ended the run left an example untried, so that it has not earned its zero.
    pub fn cut_short(&self, cx: &Context, error: &Error) -> bool {
        let is_over_limit =
            matches!(self.tolerance, Tolerance::AtMost(most) if self.errors.load(Relaxed) > most);
        let server_failed = !is_over_limit && self.cause().is_some_and(is_unanswered);
        self.cause().is_some() && ends_run(cx, error) || server_failed && is_unanswered(error)
    }
}
