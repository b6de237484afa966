//! One pass of a program over its journal, from its start until it ends or has to stop.
//!
//! A step that cannot go on, such as a call that needs approval, gives no error. It waits, the
//! other branches run for as long as they can, and then the program's future is dropped. So no
//! code of the user's can swallow a pause, and no tool is cancelled halfway for the sake of one.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::watch;

use super::decision::undecided;
use super::deferral::Deferrer;
use super::entry::Entry;
use super::frame::Frame;
use super::history::Slot;
use super::{Cursor, Journal, PendingCall, StepId};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::util::sync::lock;

/// How long branches that are between two steps get to begin the next, before the pass stops.
/// Those that need longer go on when the run does.
const GRACE: Duration = Duration::from_millis(50);

pub(crate) struct Pass {
    journal: Journal,
    /// It is there if new model calls are put off.
    pub(super) deferrer: Option<Deferrer>,
    state: watch::Sender<State>,
    /// The frames just under the root, which a retry has to get again.
    outermost: Mutex<Vec<Arc<Frame>>>,
}

#[derive(Default)]
struct State {
    phase: Phase,
    steps_begun: u64,
    /// How many of those were not safe to repeat.
    side_effects: u64,
    active_steps: usize,
    has_waiting_step: bool,
    pending: Vec<PendingCall>,
    /// The steps that have a waiting one under them.
    suspended: Vec<Arc<Frame>>,
    fatal: Option<Error>,
    /// In a resumed run, the ids of the pending calls that it has not come back to yet.
    unreached: HashSet<String>,
    passing_failures: Vec<PassingFailure>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Phase {
    #[default]
    Running,
    /// The program has given its output. Tasks that it spawned may still take steps.
    Done,
    Stopped,
}

/// A stored failure that another try may not meet, such as an outage.
struct PassingFailure {
    error: Error,
    next_slot: Slot,
    /// For a tool's failure, the call of the agent whose model may be shown it.
    agent: Option<StepId>,
    steps_begun: u64,
    side_effects: u64,
}

/// How a pass ended.
pub(crate) enum Ending<T> {
    Finished(Result<T>),
    /// It waits for decisions about these calls, or for model calls that were put off.
    Waiting(Vec<PendingCall>),
}

/// Counts a step as in progress, until it is dropped.
pub(super) struct ActiveStep<'a> {
    pass: &'a Pass,
    frame: &'a Frame,
}

impl Drop for ActiveStep<'_> {
    fn drop(&mut self) {
        self.pass.state.send_modify(|state| state.deactivate(self.frame));
    }
}

/// Stops a pass unless it is done, however its future ends.
struct StopGuard<'a>(&'a Pass);

impl Drop for StopGuard<'_> {
    fn drop(&mut self) {
        let outermost = std::mem::take(&mut *lock(&self.0.outermost));
        if self.0.state.borrow().phase != Phase::Done {
            self.0.stop();
            outermost.iter().for_each(|frame| frame.release());
        }
    }
}

impl State {
    /// The failures that may have ended the pass with this error, which the next pass tries again.
    /// Any other is replayed, so that the program takes the same path after it.
    fn causes_of(&self, error: &Error) -> Vec<&PassingFailure> {
        let may_be_cause = |failure: &&PassingFailure| {
            failure.steps_begun == self.steps_begun
                || failure.error.kind() == error.kind()
                || error.message().contains(failure.error.message())
        };
        // A fallback may have had side effects. If the call worked next time, they would be doubled.
        let (latest, earlier): (Vec<_>, Vec<_>) = (self.passing_failures.iter())
            .filter(may_be_cause)
            .partition(|failure| failure.side_effects == self.side_effects);
        if latest.is_empty() { earlier } else { latest }
    }

    fn deactivate(&mut self, frame: &Frame) {
        if frame.is_active.swap(false, Ordering::Relaxed) {
            self.active_steps -= 1;
        }
    }
}

impl Pass {
    /// Begins a pass at `cursor`, and gives the context to run the program with.
    pub fn begin(cx: &Context, cursor: Cursor) -> (Context, Arc<Self>) {
        Self::begin_with(cx, cursor, None)
    }

    pub(super) fn begin_with(
        cx: &Context,
        cursor: Cursor,
        deferrer: Option<Deferrer>,
    ) -> (Context, Arc<Self>) {
        let pass = Arc::new(Self {
            journal: cursor.journal.clone(),
            deferrer,
            state: watch::Sender::default(),
            outermost: Mutex::default(),
        });
        (cx.with_value(Cursor { pass: Some(Arc::clone(&pass)), ..cursor }), pass)
    }

    /// Lets nothing new happen until the program has come back to the calls with these ids.
    pub fn expect(&self, ids: HashSet<String>) {
        self.state.send_modify(|state| state.unreached = ids);
    }

    /// Runs the program until it ends or can only wait.
    pub async fn drive<T>(&self, program: BoxFuture<'_, Result<T>>) -> Ending<T> {
        let _guard = StopGuard(self);
        let result = tokio::select! {
            biased;
            result = program => Some(result),
            () = self.stop_when_idle() => None,
        };
        let error = result.as_ref().and_then(|result| result.as_ref().err()).cloned();
        match (self.conclude(result.is_some(), error).await, result) {
            (Err(error), _) => Ending::Finished(Err(error)),
            (Ok(None), Some(result)) => Ending::Finished(result),
            (Ok(pending), _) => Ending::Waiting(pending.unwrap_or_default()),
        }
    }

    /// Runs a program for a caller who cannot take a pause.
    pub async fn finish<T>(self: Arc<Self>, program: BoxFuture<'_, Result<T>>) -> Result<T> {
        match self.drive(program).await {
            Ending::Finished(result) => result,
            Ending::Waiting(pending) => Err(undecided(pending)),
        }
    }

    /// Gives the calls that the run waits for, or `None` if the program's output stands.
    async fn conclude(
        &self,
        has_ended: bool,
        error: Option<Error>,
    ) -> Result<Option<Vec<PendingCall>>> {
        let is_waiting = self.state.borrow().has_waiting_step;
        if has_ended && is_waiting {
            self.stop_when_idle().await;
        }
        let mut left = State::default();
        self.state.send_modify(|state| {
            left.pending = std::mem::take(&mut state.pending);
            left.suspended = std::mem::take(&mut state.suspended);
            left.unreached = std::mem::take(&mut state.unreached);
            left.passing_failures = std::mem::take(&mut state.passing_failures);
            left.fatal = state.fatal.clone();
            left.steps_begun = state.steps_begun;
            left.side_effects = state.side_effects;
        });
        for frame in &left.suspended {
            let slot = lock(&frame.suspension_slot).take();
            if let Some(slot) = slot {
                slot.fill(&self.journal, &Entry::Suspended).await?;
            }
        }
        if let Some(fatal) = left.fatal {
            return Err(fatal);
        }
        if let Some(error) = error {
            for failure in left.causes_of(&error) {
                failure.next_slot.fill(&self.journal, &Entry::Withdrawn).await?;
            }
            if left.unreached.is_empty() {
                return Err(error);
            }
            return Err(error.context("the run failed before it was back where it had paused"));
        }
        if is_waiting {
            return Ok(Some(left.pending));
        }
        if !left.unreached.is_empty() {
            return Err(changed("it ended without making the calls that were pending"));
        }
        self.state.send_modify(|state| state.phase = Phase::Done);
        Ok(None)
    }

    async fn stop_when_idle(&self) {
        loop {
            self.wait_for(|state| state.has_waiting_step && state.active_steps == 0).await;
            let steps_begun = self.state.borrow().steps_begun;
            // Such a pass is one of very many, and a branch that it misses loses only a round.
            if self.deferrer.is_some() {
                tokio::task::yield_now().await;
            } else {
                tokio::time::sleep(GRACE).await;
            }
            // One change of the state, so that no step can begin between the test and the stop.
            let has_stopped = self.state.send_if_modified(|state| {
                let is_idle = state.steps_begun == steps_begun && state.active_steps == 0;
                if is_idle {
                    state.phase = Phase::Stopped;
                }
                is_idle
            });
            if has_stopped {
                return;
            }
        }
    }

    fn stop(&self) {
        self.state.send_modify(|state| state.phase = Phase::Stopped);
    }

    async fn wait_for(&self, is_ready: impl FnMut(&State) -> bool) {
        // This fails only once the sender is gone, and `self` holds it.
        let _ = self.state.subscribe().wait_for(is_ready).await;
    }

    pub(super) fn note_outermost(&self, frame: &Arc<Frame>) {
        lock(&self.outermost).push(Arc::clone(frame));
    }

    pub(super) async fn begin_step<'a>(&'a self, frame: &'a Arc<Frame>) -> Result<ActiveStep<'a>> {
        let may_begin = self.state.send_if_modified(|state| {
            let may_begin = state.phase != Phase::Stopped && state.fatal.is_none();
            if may_begin {
                frame.is_active.store(true, Ordering::Relaxed);
                state.active_steps += 1;
                state.steps_begun += 1;
            }
            may_begin
        });
        if may_begin { Ok(ActiveStep { pass: self, frame }) } else { Err(self.wait(frame).await) }
    }

    /// Waits until the pass is over. Only a task that the program spawned lives to get the error.
    pub(super) async fn wait(&self, frame: &Arc<Frame>) -> Error {
        self.state.send_modify(|state| {
            state.has_waiting_step = true;
            for frame in frame.lineage() {
                state.deactivate(frame);
                if !frame.has_waiting_call.swap(true, Ordering::Relaxed) {
                    state.suspended.push(Arc::clone(frame));
                }
            }
        });
        self.wait_for(|state| state.phase != Phase::Running).await;
        // A task that retries at once would otherwise never let go of its thread.
        tokio::task::yield_now().await;
        let fatal = self.state.borrow().fatal.clone();
        fatal.unwrap_or_else(|| {
            Error::unspent(ErrorKind::Approval, "the run that this call belongs to has stopped")
        })
    }

    pub(super) async fn wait_for_decision(&self, frame: &Arc<Frame>, call: PendingCall) -> Error {
        self.state.send_modify(|state| state.pending.push(call));
        self.wait(frame).await
    }

    /// Ends the pass with this error, once the steps in progress have ended.
    pub(super) async fn fail(&self, frame: &Arc<Frame>, error: Error) -> Error {
        self.state.send_modify(|state| {
            state.fatal.get_or_insert(error);
        });
        self.wait(frame).await
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.state.borrow().phase == Phase::Stopped
    }

    pub(super) fn note_side_effect(&self) {
        self.state.send_modify(|state| state.side_effects += 1);
    }

    pub(super) fn note_passing_failure(
        &self,
        error: Error,
        next_slot: Slot,
        agent: Option<StepId>,
    ) {
        self.state.send_modify(|state| {
            let State { steps_begun, side_effects, .. } = *state;
            let failure = PassingFailure { error, next_slot, agent, steps_begun, side_effects };
            state.passing_failures.push(failure);
        });
    }

    /// Notes that this agent's model is asked to go on from its tools' failures. They have to be
    /// replayed from now on, or its later turns would not match the journal.
    pub(super) fn note_turn(&self, agent: StepId) {
        self.state.send_modify(|state| {
            state.passing_failures.retain(|failure| failure.agent != Some(agent));
        });
    }

    /// Notes that the program has come to the step with this id, and tells if it was expected to.
    pub(super) fn reach(&self, id: &str) -> bool {
        self.state.send_if_modified(|state| state.unreached.remove(id))
    }

    /// Whether a resumed run gets back to all of its pending calls within this time.
    pub(super) async fn is_back_within(&self, patience: Duration) -> bool {
        let is_back = |state: &State| state.unreached.is_empty();
        if is_back(&self.state.borrow()) {
            return true;
        }
        let is_over = |state: &State| state.fatal.is_some() || state.phase == Phase::Stopped;
        let ready = self.wait_for(|state| is_back(state) || is_over(state));
        tokio::time::timeout(patience, ready).await.is_ok() && !is_over(&self.state.borrow())
    }
}

/// The error for a program that does not do what its journal says that it did.
pub(crate) fn changed(how: &str) -> Error {
    let message = format!(
        "the program has changed since this run began: {how}. Finish the run with the program that \
         began it, or start a new one. If the program reads a clock or other data that changes, \
         read it in `Context::once`"
    );
    Error::unspent(ErrorKind::Load, message)
}

impl Context {
    /// Begins a pass if this is the outermost call under a journal.
    pub(crate) fn begin_pass(&self) -> Option<(Self, Arc<Pass>)> {
        let cursor = self.value::<Cursor>().filter(|cursor| cursor.pass.is_none())?;
        Some(Pass::begin(self, cursor.clone()))
    }

    /// Runs a step within the pass in progress, or else as a pass of its own.
    pub(super) async fn in_pass<'a, T>(
        &self,
        cursor: &Cursor,
        step: impl FnOnce(Self, Cursor, Arc<Pass>) -> BoxFuture<'a, Result<T>>,
    ) -> Result<T> {
        if let Some(pass) = &cursor.pass {
            return step(self.clone(), cursor.clone(), Arc::clone(pass)).await;
        }
        let (cx, pass) = Pass::begin(self, cursor.clone());
        let cursor = Cursor { pass: Some(Arc::clone(&pass)), ..cursor.clone() };
        Arc::clone(&pass).finish(step(cx, cursor, pass)).await
    }
}
