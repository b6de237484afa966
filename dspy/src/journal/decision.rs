//! Tool calls that wait for a person, and what the person says.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Journal;
use super::entry::Entry;
use super::history::Slot;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::util::sync::catch_panic;

/// A tool call that will not run until someone decides about it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingCall {
    /// The id that the tool gets from [`Context::call_id`].
    pub id: String,
    /// The tool's name.
    pub tool: String,
    /// The decoded arguments, defaults included. They are exactly what the tool would get.
    pub arguments: Value,
    /// Whether the call was started and never seen to end, so that it may have taken effect.
    /// Otherwise it has not run, and needs approval.
    pub was_interrupted: bool,
    /// How many entries the call had. A decision is the next, so it is good for one run only.
    pub(super) position: usize,
}

/// What to do about a [`PendingCall`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// Run the tool.
    Approve,
    /// Do not run it, and tell the model this reason.
    Refuse(String),
    /// Do not run it, and give the model this as its result.
    Answer(Value),
}

impl Journal {
    /// Decides about one of an error's [`pending`](Error::pending) calls. The decision takes effect
    /// when the program is next run with this journal.
    ///
    /// # Errors
    /// [`ErrorKind::Approval`] if the call has been decided otherwise or has ended meanwhile, or the
    /// store's error.
    pub async fn decide(&self, call: &PendingCall, decision: Decision) -> Result<()> {
        let slot = Slot { id: call.id.clone(), position: call.position };
        let tool = call.tool.clone();
        let arguments = call.arguments.clone();
        let entry = Entry::Decided { tool, arguments, decision: decision.clone() };
        if slot.fill(self, &entry).await? {
            return Ok(());
        }
        match slot.read(self).await? {
            Some(Entry::Decided { decision: earlier, .. }) if earlier == decision => Ok(()),
            _ => {
                let message = format!(
                    "the call of `{}` is no longer pending: it has been decided otherwise, or has \
                     ended",
                    call.tool
                );
                Err(Error::unspent(ErrorKind::Approval, message))
            }
        }
    }

    /// Whether more than a decision has happened to the call since it was listed as pending.
    pub(crate) async fn has_moved_on(&self, call: &PendingCall) -> Result<bool> {
        let slot = Slot { id: call.id.clone(), position: call.position };
        Ok(match slot.read(self).await? {
            Some(Entry::Decided { .. }) => slot.next().read(self).await?.is_some(),
            entry => entry.is_some(),
        })
    }
}

type Approve = dyn Fn(PendingCall) -> BoxFuture<'static, Decision> + Send + Sync;

struct Approver(Arc<Approve>);

impl Context {
    /// Has `approver` decide about each call that needs approval, while the run waits for it in
    /// this process. It suits a terminal, a test or an evaluation.
    ///
    /// It is not asked about a call that was interrupted.
    ///
    /// ```
    /// use dspy::Decision;
    ///
    /// # let cx = dspy::testing::Scripted::new().context();
    /// let cx = cx.with_approver(|call| async move {
    ///     match call.arguments["cents"].as_u64() {
    ///         Some(..=5000) => Decision::Approve,
    ///         _ => Decision::Refuse("That is over the limit.".into()),
    ///     }
    /// });
    /// ```
    #[must_use]
    pub fn with_approver<F: Future<Output = Decision> + Send + 'static>(
        &self,
        approver: impl Fn(PendingCall) -> F + Send + Sync + 'static,
    ) -> Self {
        self.with_value(Approver(Arc::new(move |call| Box::pin(approver(call)))))
    }

    /// The approver's decision, if there is an approver.
    pub(super) async fn ask_approver(&self, call: &PendingCall) -> Option<Decision> {
        let Approver(approver) = self.value()?;
        let asked = catch_panic(String::new, async { Ok(approver(call.clone()).await) });
        Some(asked.await.unwrap_or_else(|_| Decision::Refuse("the approver panicked".into())))
    }
}

#[derive(Debug)]
struct PendingCalls(Vec<PendingCall>);

impl fmt::Display for PendingCalls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tool calls are pending", self.0.len())
    }
}

impl std::error::Error for PendingCalls {}

impl Error {
    /// The tool calls that an [`ErrorKind::Approval`] or [`ErrorKind::Interrupted`] is about.
    pub fn pending(&self) -> &[PendingCall] {
        self.downcast_ref().map_or(&[], |PendingCalls(calls)| calls)
    }
}

/// The error for a caller who cannot take a pause.
pub(crate) fn undecided(pending: Vec<PendingCall>) -> Error {
    let error = match pending.iter().find(|call| call.was_interrupted) {
        Some(PendingCall { tool, id, .. }) => {
            let message = format!(
                "the call {id} of the tool `{tool}` was interrupted, or is still running elsewhere, \
                 so it may have taken effect. Settle it with `Journal::decide`, or mark the tool \
                 `safe_to_repeat`"
            );
            Error::unspent(ErrorKind::Interrupted, message)
        }
        None => {
            let tool = pending.first().map_or("", |call| &call.tool);
            let message = format!(
                "the tool `{tool}` needs approval, and was not run. Run the program with `start`, \
                 which pauses for it, or use `Context::with_approver`"
            );
            Error::unspent(ErrorKind::Approval, message)
        }
    };
    error.with_source(PendingCalls(pending))
}
