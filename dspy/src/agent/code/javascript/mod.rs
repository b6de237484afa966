//! The embedded sandbox: QuickJS on a thread of its own.

mod engine;
mod limits;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

use self::engine::{EngineMessage, Printed, Setup};
use self::limits::{StopReason, StopSignal};
use super::{Execution, Host, Sandbox};
use crate::error::{Error, ErrorKind, Result};
use crate::util::options::check_nonzero;
use crate::util::sync::lock;

const MAX_CODE_BYTES: usize = 1 << 20;
/// Bounds recursion and nesting.
const MAX_STACK_BYTES: usize = 4 << 20;
/// For making the engine and reading the inputs, which is not the code's time.
const STARTUP_TIME: Duration = Duration::from_secs(60);
const RESERVED_WORDS: &str = "await break case catch class const continue debugger default delete \
    do else enum export extends false finally for function if import in instanceof new null \
    return super switch this throw true try typeof var void while with arguments";

/// The default [`Sandbox`]: an embedded JavaScript engine (QuickJS) that has no files, network or
/// environment, and limits on time, memory, depth and output.
///
/// It runs in your process, on a thread of its own. It contains a model's mistakes, but is not a
/// barrier against code written to exploit the engine.
///
/// ```
/// use std::time::Duration;
/// use dspy::prelude::*;
///
/// sig!(Solve: problem -> answer: f64);
///
/// let sandbox = dspy::JavaScript::new().timeout(Duration::from_secs(1)).max_memory_bytes(16 << 20);
/// let solve = ProgramOfThought::<Solve>::new().sandbox(sandbox);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct JavaScript {
    timeout: Duration,
    max_memory_bytes: usize,
    max_printed_bytes: usize,
}

impl JavaScript {
    /// The sandbox with its default limits.
    pub fn new() -> Self {
        let timeout = Duration::from_secs(5);
        Self { timeout, max_memory_bytes: 64 << 20, max_printed_bytes: 8_000 }
    }

    /// Limits the time of each piece of code, not counting its tool calls. The default is 5 seconds.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Limits the engine's memory in bytes, the inputs included. The default is 64 MiB.
    ///
    /// While code is being stopped for it, the engine may hold half as much again, or 8 MiB more.
    #[must_use]
    pub fn max_memory_bytes(self, bytes: usize) -> Self {
        Self { max_memory_bytes: bytes, ..self }
    }

    /// Limits how many bytes are kept of what a piece of code prints. The default is 8,000.
    #[must_use]
    pub fn max_printed_bytes(self, bytes: usize) -> Self {
        Self { max_printed_bytes: bytes, ..self }
    }

    fn start(&self, host: &Host) -> Result<Session> {
        check_nonzero("timeout", self.timeout)?;
        check_nonzero("max_memory_bytes", self.max_memory_bytes)?;
        check_nonzero("max_printed_bytes", self.max_printed_bytes)?;
        let (orders, orders_in) = mpsc::channel();
        let (reports_out, reports) = mpsc::channel();
        let stop_signal = StopSignal::default();
        let printed = Arc::default();
        let setup = Setup {
            limits: *self,
            variables: host.variables().into(),
            first_start: host.first_start,
            functions: host.functions().map(str::to_owned).collect(),
            stop_signal: stop_signal.clone(),
            printed: Arc::clone(&printed),
            orders: orders_in,
            reports: reports_out,
        };
        // The engine checks its depth only between frames, so the thread has room to spare.
        let thread = std::thread::Builder::new().stack_size(MAX_STACK_BYTES + (2 << 20));
        thread.name("dspy-sandbox".into()).spawn(|| engine::serve(setup))?;
        Ok(Session { orders, reports: Arc::new(Mutex::new(reports)), stop_signal, printed })
    }

    /// Serves the code's calls until it ends, and gives its error if it has one.
    async fn attend(&self, session: &Session, host: &Host) -> Result<Option<String>> {
        let mut time_left = STARTUP_TIME;
        loop {
            // A blocking wait keeps to the real clock even where a test has paused Tokio's.
            let reports = Arc::clone(&session.reports);
            let started = Instant::now();
            let wait = tokio::task::spawn_blocking(move || lock(&reports).recv_timeout(time_left));
            let report = wait.await.map_err(Error::other)?;
            time_left = time_left.saturating_sub(started.elapsed());
            match report {
                Ok(EngineMessage::Began) => time_left = self.timeout,
                Ok(EngineMessage::Ended(error)) => return Ok(error),
                Ok(EngineMessage::Call { function, arguments }) if !time_left.is_zero() => {
                    session.orders.send(host.call(&function, &arguments).await).ok();
                }
                Ok(EngineMessage::Call { .. }) | Err(RecvTimeoutError::Timeout) => {
                    session.stop_signal.raise(StopReason::Time);
                    return Ok(None);
                }
                Ok(EngineMessage::Broken(_))
                    if session.stop_signal.reason() == Some(StopReason::Memory) =>
                {
                    let message = format!(
                        "the engine and the inputs need more than the sandbox's {} bytes; raise `max_memory_bytes`",
                        self.max_memory_bytes
                    );
                    return Err(Error::new(ErrorKind::TooLarge, message));
                }
                Ok(EngineMessage::Broken(cause)) => {
                    return Err(Error::other(format!("the sandbox could not start: {cause}")));
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::other("the sandbox's thread ended unexpectedly"));
                }
            }
        }
    }
}

impl Default for JavaScript {
    fn default() -> Self {
        Self::new()
    }
}

/// An engine's thread, which ends when this is dropped.
#[expect(unnameable_types, reason = "its name is `<JavaScript as Sandbox>::Session`")]
pub struct Session {
    /// The code to run or, during a call, its result.
    orders: Sender<Result<String, String>>,
    reports: Arc<Mutex<Receiver<EngineMessage>>>,
    stop_signal: StopSignal,
    printed: Arc<Mutex<Printed>>,
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.stop_signal.raise(StopReason::Time);
    }
}

impl Sandbox for JavaScript {
    type Session = Session;

    fn guide(&self, names: &[&str]) -> String {
        let mut guide = "Write plain JavaScript, with no imports, files or network. Use BigInt \
                         for integers past 2^53."
            .to_owned();
        for name in names.iter().filter(|name| !is_identifier(name)) {
            let name = Value::from(*name);
            guide += &format!(" Write {name} as globalThis[{name}].");
        }
        guide
    }

    async fn run(&self, slot: &mut Option<Session>, code: &str, host: &Host) -> Result<Execution> {
        if code.len() > MAX_CODE_BYTES {
            let error = Some("it is longer than 1 MiB".into());
            return Ok(Execution { output: String::new(), error });
        }
        // Held here, so that dropping this future drops the session and stops the code.
        let session = slot.take().map_or_else(|| self.start(host), Ok)?;
        session.orders.send(Ok(code.into())).ok();
        let error = self.attend(&session, host).await?;
        let output = lock(&session.printed).take();
        let limit = match session.stop_signal.reason() {
            Some(StopReason::Time) => format!("time limit of {:?}", self.timeout),
            Some(StopReason::Memory) => format!("memory limit of {} bytes", self.max_memory_bytes),
            None => {
                *slot = Some(session);
                return Ok(Execution { output, error });
            }
        };
        let error = format!("it was stopped at the {limit}, and its variables are lost");
        Ok(Execution { output, error: Some(error) })
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_numeric())
        && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '$'))
        && RESERVED_WORDS.split(' ').all(|word| word != name)
}
