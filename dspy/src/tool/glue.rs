//! What the code from `#[tool]`, `#[toolset]` and `tools![]` calls.

use std::error::Error as StdError;
use std::fmt::Display;
use std::iter::successors;
use std::marker::PhantomData;
use std::ops::Deref;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::thread::ToolThreads;
use super::{IntoTools, Tool, ToolOutput, Tools};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::schema::const_names::Names;

/// Treats a value by its type, through the first level that has a method for it. A level derefs
/// to the next. A trait could not tell a `Result` from the other types that serialize.
#[derive(Debug)]
pub struct Probe<const LEVEL: u8, T>(PhantomData<T>);

/// Starts a `Probe` of the value's type.
pub fn probe<T>(_: &T) -> Probe<0, T> {
    Probe(PhantomData)
}

impl<T> Deref for Probe<0, T> {
    type Target = Probe<1, T>;

    fn deref(&self) -> &Self::Target {
        &Probe(PhantomData)
    }
}

impl<T> Deref for Probe<1, T> {
    type Target = Probe<2, T>;

    fn deref(&self) -> &Self::Target {
        &Probe(PhantomData)
    }
}

impl<T> Deref for Probe<2, T> {
    type Target = Probe<3, T>;

    fn deref(&self) -> &Self::Target {
        &Probe(PhantomData)
    }
}

// As a boxed error, it would hide the kind of the error at its root.
impl<T> Probe<0, anyhow::Result<T>> {
    pub fn json<V: ToolResult>(&self, returned: anyhow::Result<V>) -> Result<ToolOutput> {
        ToolOutput::of(&returned?)
    }
}

impl<T, E: Into<Box<dyn StdError + Send + Sync>>> Probe<1, Result<T, E>> {
    pub fn json<V: ToolResult>(&self, returned: Result<V, E>) -> Result<ToolOutput> {
        ToolOutput::of(&returned.map_err(|error| with_own_kind(error.into()))?)
    }
}

impl<T, E> Probe<2, Result<T, E>> {
    pub fn json<V: ToolResult, F: ToolError>(&self, returned: Result<V, F>) -> Result<ToolOutput> {
        ToolOutput::of(&returned.map_err(|error| Error::other(error.to_string()))?)
    }
}

impl<T> Probe<3, T> {
    pub fn json<V: ToolResult>(&self, returned: V) -> Result<ToolOutput> {
        ToolOutput::of(&returned)
    }

    pub fn is_function(&self, _: &T) {}
}

/// Keeps the kind of this crate's error, also inside a user's, as it may end the run.
fn with_own_kind(error: Box<dyn StdError + Send + Sync>) -> Error {
    let error = match error.downcast::<Error>() {
        Ok(own) => return *own,
        Err(other) => other,
    };
    let kind = successors(error.source(), |cause| StdError::source(*cause))
        .find_map(|cause| cause.downcast_ref().map(Error::kind));
    Error::other(error).with_kind(kind.unwrap_or(crate::ErrorKind::Other))
}

impl<T: IntoTools> Probe<0, T> {
    /// Never compiles: it is picked for a variable, to say how one is listed.
    pub fn is_function<V: ToolFunction>(&self, _: &V) {}
}

#[diagnostic::on_unimplemented(
    message = "a bare name in `tools![]` is a `#[tool]` function, and this is a variable",
    label = "put `..` before it"
)]
pub trait ToolFunction {}

#[diagnostic::on_unimplemented(
    message = "a tool's error is shown to the model, and `{Self}` does not implement `Display`",
    label = "cannot be put into words",
    note = "implement `Display` for it, or return `Result<_, String>`"
)]
pub trait ToolError: Display {}

#[diagnostic::do_not_recommend]
impl<T: Display> ToolError for T {}

#[diagnostic::on_unimplemented(
    message = "a tool's result is shown to the model, and `{Self}` cannot be serialized",
    label = "does not implement `Serialize`",
    note = "put `#[signature]` or `#[derive(Serialize)]` on each type of yours in it, or return a `String`"
)]
pub trait ToolResult: Serialize {}

#[diagnostic::do_not_recommend]
impl<T: Serialize> ToolResult for T {}

/// Boxed, so that a future that is not `Send` is reported once.
pub fn sendable(
    call: impl Future<Output = Result<ToolOutput>> + Send + 'static,
) -> BoxFuture<'static, Result<ToolOutput>> {
    Box::pin(call)
}

/// The tool of an async function.
pub fn async_tool<A: DeserializeOwned + JsonSchema>(
    name: impl Into<String>,
    description: impl Into<String>,
    run: impl Fn(Context, A) -> BoxFuture<'static, Result<ToolOutput>> + Send + Sync + 'static,
) -> Tool {
    Tool::from_start(name.into(), description.into(), run)
}

/// The tool of a sync function. `prepare` gives the call, which then runs where it may block.
pub fn sync_tool<A, Call>(
    name: impl Into<String>,
    description: impl Into<String>,
    threads: &'static ToolThreads,
    prepare: impl Fn(Context, A) -> Call + Send + Sync + 'static,
) -> Tool
where
    A: DeserializeOwned + JsonSchema,
    Call: FnOnce() -> Result<ToolOutput> + Send + 'static,
{
    let mut tool = async_tool(name, description, move |cx, arguments| {
        Box::pin(threads.run(prepare(cx, arguments)))
    });
    tool.is_sync = true;
    tool
}

/// An entry of `tools![]`. One that is not a tool is reported here, and only here.
pub fn listed<T: IntoTools>(entry: T) -> Listed<T> {
    Listed(entry.into_tools(), PhantomData)
}

#[derive(Debug)]
pub struct Listed<T>(pub Tools, PhantomData<fn() -> T>);

/// Fails to build if two values have a tool's name in common. A macro cannot name their types, so
/// this waits until rustc generates code, which `cargo check` does not do.
pub fn distinct<A: IntoTools, B: IntoTools>(_: &Listed<A>, _: &Listed<B>) {
    const {
        assert!(
            !Names(A::NAMES, &[]).overlap(Names(B::NAMES, &[])),
            "two entries of `tools![]` have a tool of the same name; remove or rename one"
        );
    }
}
