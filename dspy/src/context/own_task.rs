//! Keeps requests moving while the reader of a stream or a batch is busy with an item.
//!
//! A stream makes progress only while it is polled. If one of its requests stood still while it
//! held a model's slot, part of a budget or a cache entry, a call that the reader makes could wait
//! for that for ever. So such requests run in tasks of their own.

use std::panic::resume_unwind;

use futures_util::future::BoxFuture;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::Context;
use crate::error::{Error, Result};

/// Marks a context whose calls are polled by a reader who may stop for a while.
struct Pausable;

impl Context {
    /// The context for the calls behind a stream or a batch.
    pub(crate) fn pausable(&self) -> Self {
        self.with_value(Pausable)
    }

    pub(super) fn is_pausable(&self) -> bool {
        self.value::<Pausable>().is_some()
    }

    /// Does work that holds something which other calls wait for. Dropping the future cancels it.
    pub(crate) async fn without_pause<T: Send + 'static>(
        &self,
        work: BoxFuture<'static, Result<T>>,
    ) -> Result<T> {
        if !self.is_pausable() {
            return work.await;
        }
        // A `JoinSet` aborts its task when it is dropped.
        let mut task = JoinSet::new();
        task.spawn(work.in_current_span());
        match task.join_next().await {
            Some(Ok(result)) => result,
            Some(Err(ended)) if ended.is_panic() => resume_unwind(ended.into_panic()),
            _ => Err(Error::other("the runtime shut down during the request")),
        }
    }
}
