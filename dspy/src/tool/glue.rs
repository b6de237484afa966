//! What the code from `#[tool]`, `#[toolset]` and `tools![]` calls.

use std::error::Error as StdError;
use std::fmt::Display;
use std::iter::successors;
use std::marker::PhantomData;
use std::ops::Deref;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::value::RawValue;

use super::single::to_json;
use super::{IntoTools, Tools};
use crate::error::{Error, Result};
use crate::schema::const_names::Names;

type Json = Box<RawValue>;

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

impl<T, E: Into<Box<dyn StdError + Send + Sync>>> Probe<0, Result<T, E>> {
    pub fn json<V: ToolResult>(&self, returned: Result<V, E>) -> Result<Json> {
        json(returned.map_err(|error| with_own_kind(error.into()))?)
    }
}

impl<T, E> Probe<1, Result<T, E>> {
    pub fn json<V: ToolResult, F: ToolError>(&self, returned: Result<V, F>) -> Result<Json> {
        json(returned.map_err(|error| Error::other(error.to_string()))?)
    }
}

impl<T> Probe<2, T> {
    pub fn json<V: ToolResult>(&self, returned: V) -> Result<Json> {
        json(returned)
    }

    pub fn is_function(&self, _: &T) {}
}

fn json(result: impl Serialize) -> Result<Json> {
    RawValue::from_string(to_json(&result)?).map_err(Error::other)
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
    call: impl Future<Output = Result<Json>> + Send + 'static,
) -> BoxFuture<'static, Result<Json>> {
    Box::pin(call)
}

/// Runs a sync tool on a thread where it may block.
pub async fn blocking(call: impl FnOnce() -> Result<Json> + Send + 'static) -> Result<Json> {
    tokio::task::spawn_blocking(call).await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(cancelled) => Err(Error::other(cancelled)),
    })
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
