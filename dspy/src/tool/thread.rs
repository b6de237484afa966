//! Runs each call of a sync tool on a thread of its own.
//!
//! A thread cannot be cancelled. On Tokio's blocking pool, the calls of a tool that has hung would
//! take every thread, hold up files and name lookups, and keep the process from ending. Those that
//! were queued would also start long after their callers had given up.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{Semaphore, oneshot};

use crate::error::{Error, Result};

const MAX_THREADS: usize = 1024;

/// The threads of one `#[tool]` function, however many agents have it.
#[derive(Debug)]
pub struct ToolThreads(Semaphore);

impl ToolThreads {
    /// A count of none.
    #[expect(clippy::new_without_default, reason = "it is made only for a static")]
    pub const fn new() -> Self {
        Self(Semaphore::const_new(MAX_THREADS))
    }

    /// Starts the call at the first poll or not at all, so a caller who gives up knows that it runs.
    pub async fn run<T: Send + 'static>(
        &'static self,
        call: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = self.0.try_acquire().map_err(|_| {
            Error::other(format!("not run: {MAX_THREADS} calls of this tool are still running"))
        })?;
        let runtime = Handle::current();
        let clock_hold = ClockHold::new(&runtime);
        let thread_hold = clock_hold.clone();
        let (sender, receiver) = oneshot::channel();
        let work = move || {
            // The tool may spawn a task or block on a future, as it could on the blocking pool.
            let entered = runtime.enter();
            let outcome = catch_unwind(AssertUnwindSafe(call));
            drop((entered, permit));
            sender.send(outcome).ok();
            drop(thread_hold);
        };
        let started = std::thread::Builder::new().name("dspy-tool".into()).spawn(work);
        started
            .map_err(|cause| Error::from(cause).context("not run: no thread could be started"))?;
        let outcome = receiver.await.map_err(Error::other)?;
        drop(clock_hold);
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

/// Keeps a test's paused clock from jumping to the tool's timeout, until any clone is dropped.
///
/// Tokio holds that clock while a task of its blocking pool runs, so this keeps one waiting.
#[derive(Clone)]
struct ClockHold(mpsc::Sender<()>);

impl ClockHold {
    fn new(runtime: &Handle) -> Option<Self> {
        // No other kind of runtime can be paused.
        if runtime.runtime_flavor() != RuntimeFlavor::CurrentThread {
            return None;
        }
        let (release, released) = mpsc::channel();
        runtime.spawn_blocking(move || released.recv());
        Some(Self(release))
    }
}

impl Drop for ClockHold {
    fn drop(&mut self) {
        self.0.send(()).ok();
    }
}
