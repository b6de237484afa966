//! Runs a model's tool call within limits, and words what came of it.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::time::Instant;

use super::approval::refused;
use super::overdue::{OverdueCalls, SyncCalls, is_still_running, still_running};
use super::{Tool, ToolOutput, Tools, attachment_parts};
use crate::context::{Context, Event, Kind};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Media, Message, ToolCall};
use crate::program::Update;
use crate::record::{MAY_HAVE_TAKEN_EFFECT, Step};
use crate::util::options::check_nonzero;

type Approve = dyn Fn(String, Value) -> BoxFuture<'static, Result<(), String>> + Send + Sync;

/// Writes the builder methods for a type with a [`ToolRunner`] at `self.$runner`, or for the
/// runner itself.
macro_rules! runner_options {
    ($($runner:ident).*) => {
        /// Limits the time of each tool call. The default is 60 seconds.
        ///
        /// An async tool is cancelled at the timeout. A synchronous tool cannot be cancelled, so
        /// the model is told that it is still running: see
        /// [`Step::is_running`](crate::Step::is_running). Neither is an inner agent cancelled
        /// while it waits for a synchronous tool.
        #[must_use]
        pub fn tool_timeout(mut self, timeout: ::std::time::Duration) -> Self {
            self.$($runner.)*timeout = timeout;
            self
        }

        /// Limits how many bytes of each result the model is shown. The default is 16,000 in an
        /// agent, and 2 MiB in an MCP server.
        #[must_use]
        pub fn max_observation_bytes(mut self, bytes: usize) -> Self {
            self.$($runner.)*max_observation_bytes = bytes;
            self
        }

        /// Asks `hook` before each tool call, with the tool's name and its decoded arguments,
        /// defaults included. If it gives a reason to refuse, the tool does not run and the model
        /// is told the reason.
        ///
        /// It can only refuse: a tool that [needs approval](crate::Tool::needs_approval) still does.
        /// The wait for it does not count towards the tool's timeout.
        #[must_use]
        pub fn approve<F>(
            mut self,
            hook: impl Fn(String, ::serde_json::Value) -> F + Send + Sync + 'static,
        ) -> Self
        where
            F: Future<Output = Result<(), String>> + Send + 'static,
        {
            self.$($runner.)*approve =
                Some(::std::sync::Arc::new(move |tool, arguments| Box::pin(hook(tool, arguments))));
            self
        }
    };
}
pub(crate) use runner_options;

/// Runs a model's tool calls as the built-in agents do, for an agent of your own.
///
/// It decodes the arguments, asks for approval, and runs the tool with a timeout, a span and
/// events. Whatever goes wrong becomes an observation for the model.
///
/// ```
/// use dspy::prelude::*;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::new().context();
/// let tools = tools![dspy::TextToolset];
/// let arguments = r#"{"text": "one two", "words_only": true}"#;
/// let outcome = dspy::ToolRunner::new().run(&cx, &tools, "text_wc", arguments, None).await;
/// assert_eq!(outcome.step.observation, "Words: 2");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ToolRunner {
    pub(crate) timeout: Duration,
    pub(crate) max_observation_bytes: usize,
    pub(crate) approve: Option<Arc<Approve>>,
}

/// What came of a call to [`ToolRunner::run`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ToolOutcome {
    /// The call and what the model is shown of its result, for [`Context::record_step`].
    pub step: Step,
    /// The whole result as JSON, of which the step's observation may be only the start.
    pub result: Result<String>,
    /// The images, documents and audio in the result. The observation has a label for each.
    pub attachments: Vec<Media>,
}

impl ToolOutcome {
    /// The message that answers `call` with the observation and the attachments.
    pub fn message(&self, call: &ToolCall) -> Message {
        let write = if self.step.is_error { Message::tool_error } else { Message::tool_result };
        let mut message = write(call, self.step.observation.as_str());
        message.parts.extend(attachment_parts(&call.name, &self.attachments));
        message
    }

    /// The error, if it is one that no model can work around, so that the run has to end.
    pub fn fatal(&self) -> Option<&Error> {
        use ErrorKind::{Approval, Auth, Budget, Config, Quota};
        self.result
            .as_ref()
            .err()
            .filter(|error| matches!(error.kind(), Approval | Budget | Auth | Quota | Config))
    }
}

impl Default for ToolRunner {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(60), max_observation_bytes: 16_000, approve: None }
    }
}

impl fmt::Debug for ToolRunner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolRunner")
            .field("tool_timeout", &self.timeout)
            .field("max_observation_bytes", &self.max_observation_bytes)
            .finish_non_exhaustive()
    }
}

impl ToolRunner {
    /// A runner with the built-in agents' defaults.
    pub fn new() -> Self {
        Self::default()
    }

    runner_options!();

    pub(crate) fn check(&self) -> Result<()> {
        check_nonzero("tool_timeout", self.timeout)?;
        check_nonzero("max_observation_bytes", self.max_observation_bytes)
    }

    /// Calls the tool `name` with `arguments` as the model wrote them. `thought` is what the model
    /// said before the call, which the step keeps.
    pub async fn run(
        &self,
        cx: &Context,
        tools: &Tools,
        name: &str,
        arguments: &str,
        thought: Option<&str>,
    ) -> ToolOutcome {
        let tool = tools.get(name).ok_or_else(|| unknown(tools, name));
        let aligned = tool.and_then(|tool| Ok((tool, tool.align(arguments)?)));
        let shown = aligned.as_ref().map_or(arguments, |(_, json)| json);
        let arguments: Value = serde_json::from_str(shown).unwrap_or_else(|_| shown.into());
        let started = Instant::now();
        cx.emit_with(|path| Event::ToolStart {
            path,
            tool: name.into(),
            arguments: arguments.clone(),
        });
        // The name of a tool that does not exist is the model's own text.
        let known = if tools.get(name).is_some() { name } else { "unknown" };
        let (spanned, span) = cx.clone().open(Kind::Tool, || format!("execute_tool {known}"));
        span.set("gen_ai.tool.name", known);
        span.set_text("gen_ai.tool.call.arguments", || arguments.to_string());
        let result = match aligned {
            Ok((tool, json)) => span.over(cx.in_time(self.call(&spanned, tool, &json))).await,
            Err(error) => Err(error),
        };
        let is_running = result.as_ref().is_err_and(is_still_running);
        let step = Step {
            thought: thought.map(str::to_owned),
            tool: name.into(),
            arguments,
            observation: self.observation(&result),
            is_error: result.is_err() && !is_running,
            is_running,
        };
        span.set_text("gen_ai.tool.call.result", || step.observation.clone());
        span.end(result.as_ref().err());
        cx.emit_with(|path| Event::ToolEnd {
            path,
            step: step.clone(),
            latency: started.elapsed(),
        });
        match result {
            Ok(ToolOutput { json, attachments, .. }) => {
                ToolOutcome { step, result: Ok(json), attachments }
            }
            Err(error) => ToolOutcome { step, result: Err(error), attachments: Vec::new() },
        }
    }

    async fn call(&self, cx: &Context, tool: &Tool, json: &str) -> Result<ToolOutput> {
        self.check()?;
        let run = |cx| async move { self.run_in_time(&cx, tool, json).await };
        let result = tool.run_if_allowed(cx, json, self.approval(tool, json), run).await;
        if let Some(overdue) = cx.call_state::<OverdueCalls>()
            && (overdue.has_call_of(tool.name()) || result.as_ref().is_err_and(is_still_running))
        {
            overdue.follow_replay(tool.name(), tool.with_defaults(json)?, &result);
        }
        result
    }

    async fn run_in_time(&self, cx: &Context, tool: &Tool, json: &str) -> Result<ToolOutput> {
        let overdue = cx.call_state::<OverdueCalls>();
        if let Some(overdue) = &overdue
            && overdue.has_call_of(tool.name())
            && let Some(result) =
                overdue.answer(tool.name(), &tool.with_defaults(json)?, self.timeout).await
        {
            return result;
        }
        if cx.wants_updates() {
            let arguments = serde_json::from_str(json).unwrap_or_default();
            cx.send_update(Update::ToolStart { tool: tool.name().into(), arguments });
        }
        let sync_calls = SyncCalls::under(cx);
        let mut running = run_owned(cx.clone(), tool.clone(), json.into(), sync_calls.clone());
        if let Ok(result) = tokio::time::timeout(self.timeout, &mut running).await {
            return result;
        }
        if !sync_calls.any_in_progress() {
            let message = format!("no result within {:?}; {MAY_HAVE_TAKEN_EFFECT}", self.timeout);
            return Err(Error::new(ErrorKind::Timeout, message));
        }
        if let Some(overdue) = &overdue {
            overdue.keep(tool.name(), tool.with_defaults(json)?, running);
        }
        Err(still_running(self.timeout, overdue.is_some()))
    }

    async fn approval(&self, tool: &Tool, json: &str) -> Result<()> {
        let Some(approve) = &self.approve else { return Ok(()) };
        let arguments = tool.with_defaults(json)?;
        let verdict = async { approve(tool.name().into(), arguments).await };
        let verdict = AssertUnwindSafe(verdict).catch_unwind().await;
        verdict
            .unwrap_or_else(|_| Err("the approval hook panicked".into()))
            .map_err(|reason| refused(&reason))
    }

    fn observation(&self, result: &Result<ToolOutput>) -> String {
        let (text, otherwise) = match result.as_ref().map(ToolOutput::shown_json) {
            Ok(json) => (serde_json::from_str(json).ok(), json),
            Err(error) => (Some(error.to_string()), "the tool failed"),
        };
        // Providers refuse an empty message, so an empty text keeps its quotes.
        self.shorten(
            text.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| otherwise.into()),
        )
    }

    /// Cuts a text to the size of an observation, and says so in it.
    pub(crate) fn shorten(&self, text: String) -> String {
        let end = text.floor_char_boundary(self.max_observation_bytes);
        match text.len() - end {
            0 => text,
            cut => format!("{}\n[{cut} more bytes were cut]", &text[..end]),
        }
    }
}

/// The future owns what it needs, so that an overdue call can outlive its caller.
fn run_owned(
    cx: Context,
    tool: Tool,
    json: String,
    sync_calls: SyncCalls,
) -> BoxFuture<'static, Result<ToolOutput>> {
    Box::pin(async move {
        let cx = cx.with_value(sync_calls.clone());
        let call = tool.run(&cx, &json);
        if tool.is_sync { sync_calls.count(call).await } else { call.await }
    })
}

pub(super) fn unknown(tools: &Tools, name: &str) -> Error {
    let names: Vec<_> = tools.iter().map(Tool::name).collect();
    let message = format!("there is no tool {name:?}; the tools are: {}", names.join(", "));
    Error::new(ErrorKind::Input, message)
}
