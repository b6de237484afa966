use std::fmt;
use std::sync::Arc;

use bumpalo::Bump;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::approval::Safety;
use super::module::Inner;
use super::output::{ToolOutput, not_json};
use super::panic::without_panic_text;
use super::swallowed::swallowed_argument;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::ToolSpec;
use crate::record::Trace;
use crate::schema::node::Kind;
use crate::schema::read::{Raw, read_whole};
use crate::schema::{Mode, Schema, deserialize};

pub(super) const LONGEST_NAME: usize = 64;

/// Starts a call from arguments that fit the schema.
type Start = dyn Fn(Context, &str) -> Result<BoxFuture<'static, Result<ToolOutput>>> + Send + Sync;

/// A function that a model can call: a name, a description and the schema of its arguments.
/// Cheap to clone.
///
/// [`#[tool]`](macro@crate::tool) makes one from a function. These constructors make one at run time.
///
/// ```
/// use dspy::prelude::*;
///
/// #[signature]
/// struct Pair { a: i32, b: i32 }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::new().context();
/// let add = Tool::new("add", "Add two numbers.", |_, Pair { a, b }| async move {
///     Ok(i64::from(a) + i64::from(b))
/// });
/// assert_eq!(add.call(&cx, r#"{"a": 2, "b": "3"}"#).await?, 5);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Tool {
    spec: Arc<ToolSpec>,
    /// False where the arguments stay JSON, so that the decoder has to fill in their defaults.
    typed: bool,
    start: Arc<Start>,
    /// Whether a call goes on after its future is dropped, as that of a sync function does.
    pub(super) is_sync: bool,
    pub(super) inner: Option<Inner>,
    pub(super) safety: Safety,
}

impl Tool {
    /// A tool from an async closure. Its arguments are the fields of the struct `A`.
    pub fn new<A, T, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        run: impl Fn(Context, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        T: Serialize,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        Self::from_start(name.into(), description.into(), move |cx, arguments| {
            run(cx, arguments).map(|result| ToolOutput::of(&result?)).boxed()
        })
    }

    pub(super) fn from_start<A: DeserializeOwned + JsonSchema>(
        name: String,
        description: String,
        run: impl Fn(Context, A) -> BoxFuture<'static, Result<ToolOutput>> + Send + Sync + 'static,
    ) -> Self {
        let start = move |cx, json: &str| Ok(run(cx, deserialize(json).map_err(bad_arguments)?));
        let spec = Arc::new(ToolSpec { name, description, parameters: parameters_of::<A>() });
        Self {
            spec,
            typed: true,
            start: Arc::new(start),
            is_sync: false,
            inner: None,
            safety: Safety::default(),
        }
    }

    /// A tool whose arguments are known only at run time. The closure gets a JSON object that
    /// fits `parameters`, with its defaults filled in.
    ///
    /// ```
    /// use dspy::prelude::*;
    /// use dspy::serde_json::json;
    ///
    /// let parameters = Schema::from_json(json!({
    ///     "type": "object",
    ///     "properties": {"text": {"type": "string"}},
    ///     "required": ["text"],
    /// }))?;
    /// let echo = Tool::from_schema("echo", "Repeat the text.", parameters, |_, arguments| async move {
    ///     Ok(arguments["text"].clone())
    /// });
    /// # Ok::<(), dspy::Error>(())
    /// ```
    pub fn from_schema<T, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: Schema,
        run: impl Fn(Context, Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: Serialize,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let mut tool = Self::new(name, description, run);
        Arc::make_mut(&mut tool.spec).parameters = parameters;
        Self { typed: false, ..tool }
    }

    /// The same tool under another name.
    #[must_use]
    pub fn renamed(mut self, name: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.spec).name = name.into();
        self
    }

    /// The name that a model calls it by.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// What it does, in words for a model.
    pub fn description(&self) -> &str {
        &self.spec.description
    }

    /// The schema of its arguments.
    pub fn parameters(&self) -> &Schema {
        &self.spec.parameters
    }

    /// The tool as a [`Request`](crate::Request) lists it.
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// Decodes `arguments` as a reply would be decoded, and runs the tool.
    ///
    /// # Errors
    /// [`ErrorKind::Input`] with each [`Failure`](crate::Failure) if the arguments do not fit.
    /// Otherwise the tool's own error, or [`ErrorKind::Other`] if it panics or gives an integer
    /// past 64 bits, which a [`Value`] would round. The error leaves out the text of a panic,
    /// as it may be shown to a model. [`ErrorKind::Approval`] if the call
    /// [needs approval](Self::needs_approval).
    pub async fn call(&self, cx: &Context, arguments: &str) -> Result<Value> {
        let arguments = &self.align(arguments)?;
        let run = |cx| async move { self.run(&cx, arguments).await };
        let json = self.run_if_allowed(cx, arguments, async { Ok(()) }, run).await?.json;
        if let Some(digits) = read_whole(&json, &Bump::new()).ok().as_ref().and_then(wide_integer) {
            return Err(Error::other(format!(
                "the tool ran, but its result has {digits}, which is past the 64 bits that a JSON \
                 value holds; return it as a string"
            )));
        }
        serde_json::from_str(&json).map_err(not_json)
    }

    /// The arguments' one reading, as JSON that fits the schema.
    pub(super) fn align(&self, arguments: &str) -> Result<String> {
        let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
        // A strict dialect requires every argument, so there null is how one is left out.
        // An invented one, such as `dry_run`, would have the call do what was not asked.
        let keep_omitted = self.parameters().graph().is_sent_as_written;
        let typed = self.typed;
        let mode = Mode { typed, keep_omitted, null_omits: true, closed: true, ..Mode::default() };
        let json = self.parameters().align(arguments, mode).map_err(bad_arguments)?;
        match swallowed_argument(self.parameters(), &json) {
            Some(failure) => Err(bad_arguments(Error::unfit(vec![failure]))),
            None => Ok(json),
        }
    }

    /// What [`align`](Self::align) gave, with the schema's defaults written out.
    pub(super) fn with_defaults(&self, json: &str) -> Result<Value> {
        let mode = Mode { skip_rules: true, ..Mode::default() };
        deserialize(&self.parameters().align(json, mode).map_err(bad_arguments)?)
    }

    /// Runs the tool on what [`align`](Self::align) gave.
    pub(super) async fn run(&self, cx: &Context, json: &str) -> Result<ToolOutput> {
        let aside = self.context(cx);
        let call = async { (self.start)(aside.clone(), json)?.await };
        let result = without_panic_text(call).await;
        // Optimizers learn from the predictor calls under a tool. Its steps are not the caller's.
        let Trace { calls, retrievals, was_forced, .. } = aside.take_tally().trace;
        cx.adopt(&Trace { calls, retrievals, was_forced, ..Trace::default() });
        result.map_err(|error| {
            let trace = Trace { steps: Vec::new(), ..error.trace().clone() };
            error.with_trace(trace)
        })
    }

    /// Refuses what a provider would.
    pub(super) fn check(&self) -> Result<()> {
        let name = self.name();
        let graph = self.parameters().graph();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        let fault = if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            || name.len() > LONGEST_NAME
            || !name.chars().all(is_allowed)
        {
            "has a name that providers reject; use up to 64 of `A-Z a-z 0-9 _ -`, starting with a \
             letter or `_`"
        } else if !matches!(graph[graph.root].kind, Kind::Object(_) | Kind::Map(_)) {
            "must take an object of named arguments; put the value in a struct's field"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Config, format!("the tool {name:?} {fault}")))
    }
}

/// The schema of a tool's arguments.
fn parameters_of<A: JsonSchema>() -> Schema {
    let schema = Schema::of::<A>();
    // For a struct with no fields, schemars writes an object with no `properties`, which would
    // take any argument. The schema of a map always says what its values are.
    let json = schema.json_schema();
    let says_nothing_of_keys = ["properties", "additionalProperties", "patternProperties"]
        .iter()
        .all(|keyword| json.get(keyword).is_none());
    if says_nothing_of_keys && matches!(schema.graph()[schema.graph().root].kind, Kind::Map(_)) {
        return schema.edited(|json| json["properties"] = serde_json::Map::new().into());
    }
    schema
}

fn bad_arguments(error: Error) -> Error {
    match error.failures() {
        [] => Error::new(ErrorKind::Input, "the arguments are too long or too deeply nested"),
        failures => Error::new(ErrorKind::Input, "the arguments do not fit")
            .with_failures(failures.to_vec()),
    }
}

fn wide_integer<'a>(raw: &Raw<'a>) -> Option<&'a str> {
    match raw {
        Raw::Number(digits) if !digits.contains(['.', 'e', 'E']) => {
            (digits.parse::<i64>().is_err() && digits.parse::<u64>().is_err()).then_some(digits)
        }
        Raw::List(items) => items.iter().find_map(wide_integer),
        Raw::Object(entries) => entries.iter().find_map(|(_, value)| wide_integer(value)),
        _ => None,
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.name(), self.parameters().without_descriptions().compact())
    }
}
