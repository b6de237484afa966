//! Keeps the text of a panic out of a tool's result.
//!
//! A tool's error goes to a model or an MCP client. Its author chose the words of an error for that
//! reader, but not those of a panic, which can hold anything, such as a password in an `unwrap`.
//! The process's panic hook still reports the text.

use std::error::Error as StdError;
use std::iter::successors;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tokio::task::JoinError;

use crate::error::{Error, Result};

/// Runs a tool. If it panics, or fails with the report of a panic, the error says only that.
pub(super) async fn without_panic_text<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    match AssertUnwindSafe(call).catch_unwind().await {
        Ok(Err(error)) if reports_panic(&error) => Err(tool_panicked()),
        Ok(result) => result,
        Err(_) => Err(tool_panicked()),
    }
}

fn tool_panicked() -> Error {
    Error::other("the tool panicked")
}

fn reports_panic(error: &Error) -> bool {
    let mut chain = successors(Some(error as &dyn StdError), |cause| StdError::source(*cause));
    chain.any(|cause| match cause.downcast_ref::<Error>() {
        Some(own) => own.is_panic() || own.downcast_ref().is_some_and(JoinError::is_panic),
        None => cause.downcast_ref().is_some_and(JoinError::is_panic),
    })
}
