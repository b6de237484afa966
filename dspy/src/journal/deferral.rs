//! A pass whose new model calls are put off, so that its caller can send many together.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::decision::undecided;
use super::{Cursor, Ending, NewCall, Pass, StepId};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::Lm;

/// Which calls of a pass are put off.
pub(crate) struct Deferral {
    /// Whether this model's calls are put off. An error is the result of each of them.
    pub route: fn(&Lm) -> Result<bool>,
    /// The results of calls that were put off before, where journals do not keep them.
    pub unstored_errors: Vec<(StepId, Error)>,
}

pub(crate) enum DeferredEnding<T> {
    /// The error is one that stopped the program from outside.
    Finished(Result<T>),
    /// The program can go further once these calls, of which there is at least one, are sent.
    #[expect(clippy::vec_box, reason = "a call moves in and out of futures, and is large")]
    Deferred(Vec<Box<NewCall>>),
}

/// A pass's end of a deferral. The calls leave through a channel, as each refers to the pass.
pub(super) struct Deferrer {
    deferral: Deferral,
    calls: UnboundedSender<Box<NewCall>>,
}

/// Marks a context under which no paid call is to be sent at once.
struct Deferring;

/// Takes a call that is to be put off, or gives it back to be sent now.
pub(super) fn offer(cx: &Context, pass: &Pass, call: Box<NewCall>) -> Result<Option<Box<NewCall>>> {
    let Some(Deferrer { deferral, calls }) = &pass.deferrer else {
        if cx.value::<Deferring>().is_some() {
            let message = "a program under `provider_batch` cannot use `start` or another journal";
            return Err(Error::unspent(ErrorKind::Unsupported, message));
        }
        return Ok(Some(call));
    };
    if !(deferral.route)(&call.lm)? {
        return Ok(Some(call));
    }
    let id = call.id();
    if let Some((_, error)) = deferral.unstored_errors.iter().find(|(failed, _)| *failed == id) {
        return Err(error.clone());
    }
    // This fails only for a task that has outlived its pass, and which is told so when it waits.
    let _ = calls.send(call);
    Ok(None)
}

/// Runs one pass of `program`, which gives its result with the error in that, if there is one.
pub(crate) fn run_deferring<'a, T: Send + 'a>(
    cx: &Context,
    cursor: Cursor,
    deferral: Deferral,
    program: impl FnOnce(Context) -> BoxFuture<'a, (T, Option<Error>)>,
) -> BoxFuture<'a, DeferredEnding<T>> {
    let outer = cx.clone();
    // Each pass counts all the calls so far, so only the last may count for the caller.
    let apart = cx.apart().with_value(Deferring);
    let (sender, mut receiver) = unbounded_channel();
    let deferrer = Deferrer { deferral, calls: sender };
    let (pass_cx, pass): (_, Arc<Pass>) = Pass::begin_with(&apart, cursor, Some(deferrer));
    let program = program(pass_cx);
    Box::pin(async move {
        let mut output = None;
        let ending = pass.drive(Box::pin(async {
            let (value, error) = program.await;
            output = Some((value, error.is_some()));
            error.map_or(Ok(()), Err)
        }));
        let stop = match ending.await {
            Ending::Finished(result) => result.err(),
            Ending::Waiting(pending) => {
                let calls: Vec<_> = std::iter::from_fn(|| receiver.try_recv().ok()).collect();
                if pending.is_empty() && !calls.is_empty() {
                    return DeferredEnding::Deferred(calls);
                }
                Some(undecided(pending))
            }
        };
        let tally = apart.take_tally();
        outer.count_tally(&tally);
        DeferredEnding::Finished(match (output, stop) {
            (Some((value, true)), _) | (Some((value, false)), None) => Ok(value),
            (_, stop) => {
                Err(tally.spend.charge_to(stop.unwrap_or_else(|| Error::other("no output"))))
            }
        })
    })
}
