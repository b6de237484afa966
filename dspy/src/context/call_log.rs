use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex};

use super::{Context, Event};
use crate::lm::Part;
use crate::util::sync::lock;

/// The last few model calls. It prints their exact prompts and replies.
///
/// ```
/// # use dspy::prelude::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::replies(["Hi"]).context();
/// let log = dspy::CallLog::new(10);
/// let cx = cx.with_call_log(&log);
/// cx.chat([Message::user("Hello")]).await?;
/// assert!(log.to_string().contains("[User]\nHello\n[Reply]\nHi"));
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct CallLog {
    capacity: usize,
    calls: Arc<Mutex<VecDeque<Event>>>,
}

impl CallLog {
    /// A log that keeps the last `capacity` calls.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, calls: Arc::default() }
    }

    /// The [`Event::ModelEnd`] of each call kept, oldest first.
    pub fn calls(&self) -> Vec<Event> {
        lock(&self.calls).iter().cloned().collect()
    }
}

impl Context {
    /// Keeps the model calls of the derived context and its descendants in `log`.
    #[must_use]
    pub fn with_call_log(&self, log: &CallLog) -> Self {
        let log = log.clone();
        self.with_subscriber(move |event| {
            if let Event::ModelEnd { .. } = event {
                let mut calls = lock(&log.calls);
                calls.push_back(event.clone());
                if calls.len() > log.capacity {
                    calls.pop_front();
                }
            }
        })
    }
}

impl fmt::Display for CallLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for call in self.calls() {
            let Event::ModelEnd { path, model, request, result, latency } = call else { continue };
            writeln!(f, "=== {model} {path} ({latency:.2?})")?;
            for message in &request.messages {
                writeln!(f, "[{:?}]", message.role)?;
                message.parts.iter().try_for_each(|part| write_part(f, part))?;
            }
            if let Some(schema) = &request.schema {
                writeln!(f, "[Enforced schema]\n{}", schema.compact())?;
            }
            match result {
                Ok(reply) => {
                    writeln!(f, "[Reply{}]", if reply.is_cached() { ", cached" } else { "" })?;
                    reply.message().parts.iter().try_for_each(|part| write_part(f, part))?;
                }
                Err(error) => writeln!(f, "[Error]\n{error:?}")?,
            }
        }
        Ok(())
    }
}

fn write_part(f: &mut fmt::Formatter<'_>, part: &Part) -> fmt::Result {
    match part {
        Part::Text(text) => writeln!(f, "{text}"),
        Part::Media(media) => writeln!(f, "({})", media.media_type),
        Part::ToolCall(call) => writeln!(f, "{}({})", call.name, call.arguments),
        Part::ToolResult(result) => writeln!(f, "{}", result.content),
    }
}
