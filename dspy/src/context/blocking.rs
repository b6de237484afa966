//! Running async work from code that is not async.

use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::thread;

use tokio::runtime::{Builder, Handle, Runtime};

use super::Context;
use crate::error::{Error, Result};

/// A runtime that starts on first use. It outlives a call so that connections stay open.
#[derive(Default)]
pub(super) struct LazyRuntime(OnceLock<Result<Runtime>>);

impl LazyRuntime {
    fn get(&self) -> Result<&Runtime> {
        let started = self.0.get_or_init(|| {
            let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
            runtime.map_err(|cause| Error::from(cause).context("cannot start a Tokio runtime"))
        });
        started.as_ref().map_err(Error::clone)
    }
}

impl Drop for LazyRuntime {
    fn drop(&mut self) {
        // The last context may be dropped in async code, where a plain drop of a runtime panics.
        if let Some(Ok(runtime)) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Context {
    /// Waits for `work` from code that is not async, such as a plain `main` or a sync tool.
    ///
    /// It needs no runtime of yours: a context and those derived from it share one of their own.
    /// In async code, use `await` instead, because this holds up the thread's other tasks.
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// # let cx = dspy::testing::Scripted::replies(["Hi"]).context();
    /// let reply = cx.block_on(cx.chat([Message::user("Hello")]))?;
    /// # Ok::<(), dspy::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `work`, or [`ErrorKind::Io`](crate::ErrorKind::Io) if no thread can be started.
    pub fn block_on<T: Send>(
        &self,
        work: impl IntoFuture<Output = Result<T>, IntoFuture: Send>,
    ) -> Result<T> {
        let runtime = self.env.runtime.get()?;
        let work = work.into_future();
        if Handle::try_current().is_err() {
            return runtime.block_on(work);
        }
        // Tokio panics if a thread that runs async tasks enters a second runtime.
        thread::scope(|scope| {
            let waiter = thread::Builder::new().spawn_scoped(scope, || runtime.block_on(work))?;
            waiter.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }
}
