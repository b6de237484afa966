//! A stream stands still while its reader has an update. Its requests must not, or a call of the
//! reader's own could wait for ever for their slot, their part of a budget or their cache entry.

use std::panic::resume_unwind;

use tokio::task::JoinSet;

use crate::error::{Error, Result};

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
