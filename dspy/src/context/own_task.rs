//! A stream stands still while its reader has an update. Its requests must not, or a call of the
//! reader's own could wait for ever for their slot, their part of a budget or their cache entry.

use std::panic::resume_unwind;

use futures_util::future::BoxFuture;
use tokio::task::JoinSet;

use super::Context;
use crate::error::{Error, Result};

impl Context {
    /// Does work that holds something which other calls wait for.
    pub(crate) async fn without_pause<T: Send + 'static>(
        &self,
        work: BoxFuture<'static, Result<T>>,
    ) -> Result<T> {
        if self.env.is_streamed { in_own_task(work).await } else { work.await }
    }
}

/// Starts `work` at once. Dropping what this gives cancels it.
pub(super) fn in_own_task<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let mut task = JoinSet::new();
    task.spawn(work);
    async move {
        match task.join_next().await {
            Some(Ok(result)) => result,
            Some(Err(ended)) if ended.is_panic() => resume_unwind(ended.into_panic()),
            _ => Err(Error::other("the runtime shut down during the request")),
        }
    }
}
