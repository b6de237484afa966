//! Passing traces as fine-tuning data.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::{Value, json};

use super::search::TraceLimits;
use super::task::TypedTask;
use super::{Bootstrap, Search};
use crate::adapter::{Prompt, WorkedCall};
use crate::agent::ConversationWriter;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Message, Part, Role};
use crate::program::{Demo, Example, Format, Module, Tuning};
use crate::util::files::{io_error, write_atomically};

impl<I, L, O> Bootstrap<'_, I, L, O>
where
    I: Serialize + Clone + Send + Sync + 'static,
    L: Serialize + Sync,
    O: Send + Sync + 'static,
{
    /// Runs the teacher on all of `train`, and writes the calls of the passing runs to
    /// `<folder>/<predictor>.jsonl`, in OpenAI's chat format for fine-tuning. It gives each file
    /// with its number of rows.
    ///
    /// A row has the prompt that the predictor's model would get, without demos.
    ///
    /// # Errors
    /// Those of [`compile`](Self::compile), a used-up budget, and [`ErrorKind::Unsupported`] for a
    /// call with an attachment or of a module that writes code. Then no file is written.
    pub fn export<'a>(
        &'a self,
        cx: &'a Context,
        program: &'a impl Module<Input = I, Output = O>,
        train: &'a [Example<I, L>],
        folder: impl AsRef<Path>,
    ) -> BoxFuture<'a, Result<Vec<(PathBuf, usize)>>> {
        let folder = folder.as_ref().to_owned();
        Box::pin(async move {
            let task = TypedTask::new(program, &self.metric, train, &[]);
            let mut search = Search::new(self.algorithm(), &self.options, cx, &task)?;
            std::fs::create_dir_all(&folder).map_err(|cause| io_error("create", &folder, cause))?;
            let limits = TraceLimits { rounds: self.algorithm().rounds, ..TraceLimits::default() };
            let mut runs = search.passing_runs(&search.original(), limits).await?;
            search.check_runs()?;
            runs.sort_by_key(|run| run.row);

            // Every row is made before any file is written, so that an error leaves no file.
            let mut files = Vec::new();
            let mut taken_names = HashSet::new();
            for index in search.tunable_predictors() {
                let named = &search.predictors()[index];
                let mut rows = Vec::new();
                for call in runs.iter().flat_map(|run| run.calls_of(index)) {
                    let format = named.predictor.tuning().format;
                    rows.push(row(&search.worked_call(index, format, call)?)?);
                }
                files.push((folder.join(file_name(&named.name, &mut taken_names)), rows));
            }
            let mut written = Vec::new();
            for (path, rows) in files {
                write_atomically(&path, rows.concat())?;
                written.push((path, rows.len()));
            }
            Ok(written)
        })
    }
}

impl Search<'_> {
    /// The messages of a call in which a predictor's model is given the demo's input, in this format
    /// and with no other demos, and answers with its output.
    ///
    /// # Errors
    /// If the demo does not fit the predictor.
    pub fn worked_call(&self, predictor: usize, format: Format, demo: &Demo) -> Result<WorkedCall> {
        let lm = &self.lm_of(predictor);
        let predictor = self.predictors()[predictor].predictor;
        let tuning = Arc::new(Tuning { format, ..predictor.tuning().without_demos() });
        if let Some(writer) = predictor.attached::<ConversationWriter>() {
            return writer.write(&tuning, lm, demo);
        }
        let shape = &predictor.shape;
        let adapter = predictor.adapter_in(self.context());
        Prompt::new(shape, &tuning, adapter, lm.enforcement(&shape.output))?.worked(demo)
    }
}

/// A predictor's name as part of a path. As a map's key, it may hold any text.
pub(super) fn safe_name(predictor: &str) -> String {
    const LONGEST: usize = 120;
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '.' || c == '-' { c } else { '_' };
    predictor.chars().map(plain).take(LONGEST).collect()
}

/// A file name for a predictor that no other has.
fn file_name(predictor: &str, taken: &mut HashSet<String>) -> String {
    let stem = safe_name(predictor);
    let mut name = format!("{stem}.jsonl");
    let mut number = 1;
    while !taken.insert(name.to_lowercase()) {
        number += 1;
        name = format!("{stem}-{number}.jsonl");
    }
    name
}

fn row(WorkedCall { request, answer_start }: &WorkedCall) -> Result<String> {
    let last_reply = request.messages.iter().rposition(|message| message.role == Role::Assistant);
    let mut messages = Vec::new();
    for message in &request.messages[..*answer_start] {
        push_message(message, &mut messages)?;
    }
    // A weight of 0 keeps the replies in the input's history from being learned.
    for message in messages.iter_mut().filter(|message| message["role"] == "assistant") {
        message["weight"] = 0.into();
    }
    let end = last_reply.map_or(0, |last| last + 1);
    for message in request.messages.iter().take(end).skip(*answer_start) {
        push_message(message, &mut messages)?;
    }
    let mut row = json!({ "messages": messages });
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            let parameters = tool.parameters.json_schema();
            let function =
                json!({ "name": tool.name, "description": tool.description, "parameters": parameters });
            json!({ "type": "function", "function": function })
        });
        row["tools"] = tools.collect();
    }
    Ok(format!("{row}\n"))
}

fn push_message(message: &Message, messages: &mut Vec<Value>) -> Result<()> {
    let mut calls = Vec::new();
    for part in &message.parts {
        match part {
            Part::Text(_) => {}
            Part::ToolCall(call) => {
                let function = json!({ "name": call.name, "arguments": call.arguments });
                calls.push(json!({ "id": call.id, "type": "function", "function": function }));
            }
            Part::ToolResult(result) => {
                messages.push(
                    json!({ "role": "tool", "tool_call_id": result.id, "content": result.content }),
                );
            }
            Part::Media(_) => {
                let message = "fine-tuning rows cannot hold attachments; `freeze` that predictor to leave it out";
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        }
    }
    let text = message.text();
    if !calls.is_empty() {
        messages.push(json!({ "role": message.role, "content": text, "tool_calls": calls }));
    } else if !text.is_empty() {
        messages.push(json!({ "role": message.role, "content": text }));
    }
    Ok(())
}
