//! Passing traces as fine-tuning data.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::{Value, json};

use super::Bootstrap;
use super::engine::{Search, Typed};
use crate::adapter::Prompt;
use crate::agent::ConversationWriter;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Message, Part, Request, Role};
use crate::program::{Demo, Example, Module, Predictor};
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
    /// A row has the prompt that the context's model would get, without demos.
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
            let task = Typed::new(program, &self.metric, train, &[]);
            let mut search = Search::new(self.settings(), &self.options, cx, &task)?;
            std::fs::create_dir_all(&folder).map_err(|it| io_error("create", &folder, it))?;
            let all = (usize::MAX, usize::MAX);
            let mut runs =
                search.passing_runs(&search.original(), all, self.settings().rounds).await?;
            runs.sort_by_key(|run| run.row);
            let (mut files, mut taken) = (Vec::new(), HashSet::new());
            for at in search.open_parts() {
                let part = &search.parts[at];
                let calls = runs.iter().flat_map(|run| run.calls_of(at));
                let rows = calls.map(|call| row(&worked(part.predictor, cx, call)?));
                files.push((file_name(&part.name, &mut taken), rows.collect::<Result<Vec<_>>>()?));
            }
            let write = |(name, rows): (String, Vec<String>)| {
                let path = folder.join(name);
                write_atomically(&path, rows.concat()).map(|()| (path, rows.len()))
            };
            files.into_iter().map(write).collect()
        })
    }
}

fn worked(predictor: &Predictor, cx: &Context, call: &Demo) -> Result<Request> {
    let lm = cx.lm();
    let tuning = Arc::new(predictor.tuning().without_demos());
    if let Some(writer) = predictor.attached::<ConversationWriter>() {
        return writer.write(&tuning, lm, call);
    }
    let shape = &predictor.shape;
    Prompt::new(shape, &tuning, predictor.adapter_in(cx), lm.enforcement(&shape.output))?
        .worked(call)
}

/// A predictor's name may hold a map's key, which is any text.
fn file_name(predictor: &str, taken: &mut HashSet<String>) -> String {
    const LONGEST: usize = 120;
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '.' || c == '-' { c } else { '_' };
    let stem: String = predictor.chars().map(plain).take(LONGEST).collect();
    let (mut name, mut number) = (format!("{stem}.jsonl"), 1);
    while !taken.insert(name.to_lowercase()) {
        number += 1;
        name = format!("{stem}-{number}.jsonl");
    }
    name
}

fn row(request: &Request) -> Result<String> {
    let answered = request.messages.iter().rposition(|it| it.role == Role::Assistant);
    let mut messages = Vec::new();
    for message in &request.messages[..answered.map_or(0, |last| last + 1)] {
        push_message(message, &mut messages)?;
    }
    let mut row = json!({ "messages": messages });
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|it| {
            let parameters = it.parameters.json_schema();
            let function =
                json!({ "name": it.name, "description": it.description, "parameters": parameters });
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
            Part::ToolCall(it) => {
                let function = json!({ "name": it.name, "arguments": it.arguments });
                calls.push(json!({ "id": it.id, "type": "function", "function": function }));
            }
            Part::ToolResult(it) => {
                messages
                    .push(json!({ "role": "tool", "tool_call_id": it.id, "content": it.content }));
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
