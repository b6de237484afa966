//! Keeps track of sync tools that outlive their timeout.
//!
//! Such a call cannot be cancelled and may still succeed. A model that takes it for a failure makes
//! it again, and a card is charged twice. So the call is kept for as long as the agent runs, and
//! making it again only waits for the first. The same holds for a tool, such as another agent, that
//! is waiting for a sync tool when its own time runs out.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use serde_json::Value;

use super::ToolOutput;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::util::sync::lock;

const IN_PROGRESS: &str = "Still in progress";

type Running = BoxFuture<'static, Result<ToolOutput>>;

/// The calls of one module call whose results no model has been given yet.
#[derive(Default)]
pub(super) struct OverdueCalls(Mutex<Vec<OverdueCall>>);

struct OverdueCall {
    tool: String,
    arguments: Value,
    result: Shared<Running>,
}

/// Counts the sync calls in progress under one tool call, including that call itself.
#[derive(Clone, Default)]
pub(super) struct SyncCalls {
    /// One count for each enclosing tool call, with the innermost last.
    counts: Vec<Arc<AtomicUsize>>,
}

impl SyncCalls {
    /// The count for a tool call that starts in `cx`.
    pub fn under(cx: &Context) -> Self {
        let mut calls = cx.value::<Self>().cloned().unwrap_or_default();
        calls.counts.push(Arc::default());
        calls
    }

    /// Counts `call` for as long as it is in progress.
    pub async fn count<T>(&self, call: impl Future<Output = T>) -> T {
        for count in &self.counts {
            count.fetch_add(1, Ordering::SeqCst);
        }
        let output = call.await;
        for count in &self.counts {
            count.fetch_sub(1, Ordering::SeqCst);
        }
        output
    }

    pub fn any_in_progress(&self) -> bool {
        self.counts.last().is_some_and(|count| count.load(Ordering::SeqCst) > 0)
    }
}

/// Whether the error stands for a call that has no outcome yet. It goes by the words, which are
/// all that a journal keeps.
pub(super) fn is_still_running(error: &Error) -> bool {
    error.kind() == ErrorKind::Timeout && error.message().starts_with(IN_PROGRESS)
}

/// What a model is told of such a call. `can_wait` is whether the call has been kept.
pub(super) fn still_running(timeout: Duration, can_wait: bool) -> Error {
    let advice = if can_wait {
        "To wait for its result, make the same call again: it will not run twice"
    } else {
        "Do not make it again"
    };
    let message =
        format!("{IN_PROGRESS} after {timeout:?}, and its outcome is not known yet. {advice}.");
    Error::new(ErrorKind::Timeout, message).with_retryable(false)
}

impl OverdueCalls {
    pub fn has_call_of(&self, tool: &str) -> bool {
        lock(&self.0).iter().any(|call| call.tool == tool)
    }

    pub fn keep(&self, tool: &str, arguments: Value, running: Running) {
        // The future holds the context that holds this list. In a task, it is freed when it ends.
        let task = tokio::spawn(running);
        let result = task.map(|ended| ended.unwrap_or_else(|cause| Err(Error::other(cause))));
        let call = OverdueCall { tool: tool.into(), arguments, result: result.boxed().shared() };
        lock(&self.0).push(call);
    }

    /// Follows a call that a journal has answered. One that was overdue in an earlier process can
    /// no longer be waited for, but must not run again either.
    pub fn follow_replay(&self, tool: &str, arguments: Value, result: &Result<ToolOutput>) {
        let mut calls = lock(&self.0);
        let is_same = |call: &OverdueCall| call.tool == tool && call.arguments == arguments;
        match result {
            Ok(_) => calls.retain(|call| !is_same(call)),
            Err(error) if is_still_running(error) && !calls.iter().any(is_same) => {
                let result = std::future::pending().boxed().shared();
                calls.push(OverdueCall { tool: tool.into(), arguments, result });
            }
            Err(_) => {}
        }
    }

    /// Answers a call of a tool that has an overdue one, or gives `None` if it has none.
    pub async fn answer(
        &self,
        tool: &str,
        arguments: &Value,
        timeout: Duration,
    ) -> Option<Result<ToolOutput>> {
        let result = match self.result_of(tool, arguments)? {
            Ok(result) => result,
            Err(refusal) => return Some(Err(refusal)),
        };
        let Ok(output) = tokio::time::timeout(timeout, result.clone()).await else {
            return Some(Err(still_running(timeout, true)));
        };
        lock(&self.0).retain(|call| !call.result.ptr_eq(&result));
        Some(output)
    }

    fn result_of(&self, tool: &str, arguments: &Value) -> Option<Result<Shared<Running>>> {
        let calls = lock(&self.0);
        let mut of_tool = calls.iter().filter(|call| call.tool == tool);
        if let Some(same) = of_tool.clone().find(|call| call.arguments == *arguments) {
            return Some(Ok(same.result.clone()));
        }
        // A model that tries again often rewords an argument, so no other call of the tool runs.
        let earlier = &of_tool.next()?.arguments;
        Some(Err(Error::other(format!(
            "not run: the outcome of the earlier call with {earlier} is not known yet; make that \
             same call again to wait for its result"
        ))))
    }
}
