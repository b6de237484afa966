//! All that code can reach outside its sandbox: the inputs, the tools and `submit`.

use std::collections::HashSet;
use std::fmt;
use std::sync::Mutex;

use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::watch;

use super::{CodeWriting, SUBMIT};
use crate::agent::module::AgentSettings;
use crate::context::Context;
use crate::error::Error;
use crate::record::Step;
use crate::schema::{Mode, Schema};
use crate::tool::Tool;
use crate::util::sync::lock;

/// The arguments are kept in the trajectory, which is outside the sandbox's memory.
const MAX_ARGUMENT_BYTES: usize = 8 << 20;
const LARGEST_EXACT_FLOAT: u64 = 1 << 53;

/// All that a piece of code may reach outside its [`Sandbox`](crate::Sandbox), where there is an
/// example.
pub struct Host {
    cx: Context,
    strategy: CodeWriting,
    predictor: String,
    variables: String,
    /// Under a journal, when a new session first began, in milliseconds since 1970. Its clock and
    /// its random numbers start from this, so that a replay of its code does the same.
    pub(super) first_start: Option<u64>,
    calls: Mutex<Calls>,
    fatal: watch::Sender<Option<Error>>,
}

#[derive(Default)]
struct Calls {
    to_tools: usize,
    bytes: usize,
    /// Each different answer, up to the two that show there is no single one.
    answers: Vec<String>,
    steps: Vec<Step>,
}

impl Host {
    pub(super) fn new(
        cx: &Context,
        strategy: CodeWriting,
        predictor: &str,
        variables: &str,
    ) -> Self {
        Self {
            cx: cx.clone(),
            strategy,
            predictor: predictor.into(),
            variables: variables.into(),
            first_start: None,
            calls: Mutex::default(),
            fatal: watch::Sender::new(None),
        }
    }

    /// The signature's inputs as a JSON object. Each is to be a variable.
    pub fn variables(&self) -> &str {
        &self.variables
    }

    /// The functions that the code may call: the tools, and `submit`.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        self.strategy.functions()
    }

    /// Calls a function, and gives its result as JSON.
    ///
    /// `arguments` is a JSON array: one object of named arguments, or the arguments in order.
    ///
    /// # Errors
    /// The text of an exception to raise in the code.
    pub async fn call(&self, function: &str, arguments: &str) -> Result<String, String> {
        self.count(function, arguments)?;
        if function == SUBMIT {
            let answer = by_name(&self.strategy.settings.shape.output, arguments)?;
            let answers = &mut lock(&self.calls).answers;
            if answers.len() < 2 && !answers.contains(&answer) {
                answers.push(answer);
            }
            return Ok("null".into());
        }
        let AgentSettings { tools, runner, .. } = &self.strategy.settings;
        let schema = tools.get(function).map(Tool::parameters);
        let arguments = schema.map_or(Ok("{}".into()), |schema| by_name(schema, arguments))?;
        let outcome = runner.run(&self.cx, tools, function, &arguments, None).await;
        lock(&self.calls).steps.push(outcome.step.abridged());
        self.cx.record_step(&self.predictor, outcome.step.clone());
        if let Some(error) = outcome.fatal() {
            // The code could catch an exception, so it gets none, and is dropped instead.
            self.fatal.send_replace(Some(error.clone()));
            std::future::pending::<()>().await;
        }
        outcome.result.map_err(|_| outcome.step.observation)
    }

    fn count(&self, function: &str, arguments: &str) -> Result<(), String> {
        let mut calls = lock(&self.calls);
        let limit = self.strategy.max_tool_calls;
        calls.to_tools += usize::from(function != SUBMIT);
        calls.bytes = calls.bytes.saturating_add(arguments.len());
        if calls.bytes > MAX_ARGUMENT_BYTES {
            Err("one piece of code may pass at most 8 MiB of arguments".into())
        } else if function != SUBMIT && calls.to_tools > limit {
            Err(format!("one piece of code may make at most {limit} tool calls"))
        } else {
            Ok(())
        }
    }

    /// Waits for a tool to fail in a way that ends the module's call.
    pub(super) async fn fatal_error(&self) -> Option<Error> {
        self.fatal.subscribe().wait_for(Option::is_some).await.ok()?.clone()
    }

    pub(super) fn take_steps(&self) -> Vec<Step> {
        std::mem::take(&mut lock(&self.calls).steps)
    }

    pub(super) fn take_answers(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.calls).answers)
    }
}

/// A call's arguments as one object. They stay text, so that no digit is lost.
fn by_name(schema: &Schema, arguments: &str) -> Result<String, String> {
    let given: Vec<&RawValue> = serde_json::from_str(arguments)
        .map_err(|error| format!("the arguments cannot be read: {error}"))?;
    let fields = schema.graph().fields();
    let object = match given[..] {
        [only] if only.get().starts_with('{') => only.get().to_owned(),
        _ if given.len() > fields.len() => {
            return Err(format!("pass one object: {}", schema.without_descriptions().compact()));
        }
        _ => {
            let entry = |(name, value): (&str, _)| format!("{}:{value}", Value::from(name));
            let names = fields.iter().map(|field| &field.name[..]);
            format!("{{{}}}", names.zip(given).map(entry).collect::<Vec<_>>().join(","))
        }
    };
    match rounded_integer(schema, &object) {
        Some(number) => Err(format!(
            "{number} is a float past 2^53, so its last digits may be wrong; compute it with big integers"
        )),
        None => Ok(object),
    }
}

/// An integer that the decoder would make from a float too large to hold it exactly.
fn rounded_integer(schema: &Schema, json: &str) -> Option<String> {
    fn large_integers(json: &str) -> impl Iterator<Item = &str> {
        json.split(|c: char| !c.is_ascii_digit() && c != '.').filter(|digits| {
            digits.parse::<u128>().is_ok_and(|number| number >= LARGEST_EXACT_FLOAT.into())
        })
    }
    if !json.contains("e+") {
        return None;
    }
    let mode = Mode { typed: true, null_omits: true, skip_rules: true, ..Mode::default() };
    let aligned = schema.align(json, mode).ok()?;
    let written: HashSet<_> = large_integers(json).collect();
    large_integers(&aligned).find(|digits| !written.contains(digits)).map(str::to_owned)
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("tools", &self.strategy.settings.tools).finish_non_exhaustive()
    }
}
