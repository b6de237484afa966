//! Sorts errors by whether they end a whole run or fail only one example.

use crate::context::Context;
use crate::error::{Error, ErrorKind};

/// Whether every later example under `cx` would fail as well, or the score would mislead.
///
/// A limit that the program sets on one of its own calls fails only that example.
pub(crate) fn ends_run(cx: &Context, error: &Error) -> bool {
    match error.kind() {
        ErrorKind::Auth | ErrorKind::Quota | ErrorKind::Config | ErrorKind::Schema => true,
        // A recording that lacks a request is out of date, and a score of 0 would hide that.
        ErrorKind::Load => true,
        // The program was not tried to its end. An approver on the context lets it be.
        ErrorKind::Approval => true,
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
pub(crate) fn is_rejected(error: &Error) -> bool {
    use ErrorKind::{BadRequest, Input, Unsupported};
    matches!(error.kind(), BadRequest | Input | Unsupported) || is_unanswered(error)
}

/// The error that ends a run. It has the kind of its cause, and gives the reason first.
pub(crate) fn stopped_by(reason: &str, cause: &Error) -> Error {
    cause.clone().context(reason)
}
