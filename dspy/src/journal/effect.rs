//! The steps that run a user's code: tool calls, retrievals and [`Context::once`].

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::decision::undecided;
use super::entry::{Completion, Entry, InnerWork};
use super::history::Slot;
use super::step::{OpenStep, Readiness};
use super::{Cursor, Decision, JournalStore, Pass, PendingCall, changed};
use crate::context::{Context, Tally};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::to_json_text;
use crate::util::sync::lock;
use crate::util::unique::unique_name;

/// A step as the journal has to know it.
pub(crate) struct Effect<'a> {
    /// What tells it from other steps of the same caller.
    pub subject: Value,
    pub is_safe_to_repeat: bool,
    /// Whether a program that has not changed may take it in one pass and not in another.
    pub is_occasional: bool,
    /// `None` for a step that no person is ever asked about.
    pub tool: Option<ToolUse<'a>>,
}

pub(crate) struct ToolUse<'a> {
    pub name: &'a str,
    pub arguments: Value,
    pub needs_approval: bool,
}

/// A caller's own check of a tool call, which comes before a person is asked.
pub(crate) type Check<'a> = BoxFuture<'a, Result<()>>;

/// Carries out a decision, and gives the result as JSON text.
type Work<'a> = Box<dyn FnOnce(Context, Decision) -> BoxFuture<'a, Result<String>> + Send + 'a>;

struct CallId(String);

impl Effect<'_> {
    pub(super) fn repeatable(subject: Value) -> Self {
        Self { subject, is_safe_to_repeat: true, is_occasional: false, tool: None }
    }

    fn describe_as_new(&self) -> String {
        match &self.tool {
            Some(tool) => format!("it makes a call of `{}` that it did not make before", tool.name),
            None => format!("it takes a step that it did not take before, {}", self.subject[0]),
        }
    }
}

impl ToolUse<'_> {
    fn pending(&self, slot: Slot, was_interrupted: bool) -> PendingCall {
        let tool = self.name.into();
        let arguments = self.arguments.clone();
        PendingCall { id: slot.id, tool, arguments, was_interrupted, position: slot.position }
    }
}

impl Context {
    /// The id of the tool call or [`once`](Self::once) step in progress, as 32 hex digits.
    ///
    /// It is the same each time that the call is tried, and differs from every other call's, so use
    /// it as an idempotency key. There is one only under a journal, or in a run that can pause.
    pub fn call_id(&self) -> Option<&str> {
        self.value().map(|CallId(id)| &id[..])
    }

    /// Does `work` once in a run, and gives the same value whenever the run is replayed. Use it in
    /// `forward` for whatever may differ the next time, such as the clock or a database's rows.
    ///
    /// If the run is killed during the work, it is done again. With no journal it is simply done.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
    /// # let cx = dspy::testing::Scripted::new().context();
    /// let now = cx.once("now", |_| async { Ok(std::time::SystemTime::now()) }).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Those of `work`, or [`ErrorKind::Other`] if its value does not survive a trip through JSON.
    pub async fn once<T, F>(&self, name: &str, work: impl FnOnce(Self) -> F + Send) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>> + Send,
    {
        self.run_repeatable(["once", name].into(), work).await
    }

    /// Replays or runs a step that has no side effects.
    pub(crate) async fn run_repeatable<T, F>(
        &self,
        subject: Value,
        work: impl FnOnce(Self) -> F + Send,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>> + Send,
    {
        self.run_effect(Effect::repeatable(subject), async { Ok(()) }.boxed(), |cx, _| work(cx))
            .await
    }

    /// Replays the step, or gets the decision that it needs and has `work` carry that out.
    pub(crate) async fn run_effect<'a, T, F>(
        &self,
        effect: Effect<'a>,
        check: Check<'a>,
        work: impl FnOnce(Self, Decision) -> F + Send + 'a,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>> + Send + 'a,
    {
        let Some(cursor) = self.value::<Cursor>() else {
            check.await?;
            let decision = self.decide_without_journal(effect.tool).await?;
            return work(self.clone(), decision).await;
        };
        let work: Work<'a> = Box::new(|cx, decision| {
            let value = work(cx, decision);
            async move { Ok(to_json_text(&value.await?)?) }.boxed()
        });
        let step = |cx, cursor, pass| take_step(cx, cursor, pass, effect, check, work).boxed();
        // The first pass reads the stored text too, so that a replay cannot differ from it.
        Ok(serde_json::from_str(&self.in_pass(cursor, step).await?)?)
    }

    async fn decide_without_journal(&self, tool: Option<ToolUse<'_>>) -> Result<Decision> {
        let Some(tool) = tool.filter(|tool| tool.needs_approval) else {
            return Ok(Decision::Approve);
        };
        let call = tool.pending(Slot { id: unique_name(), position: 0 }, false);
        self.ask_approver(&call).await.ok_or_else(|| undecided(vec![call]))
    }
}

async fn take_step(
    cx: Context,
    cursor: Cursor,
    pass: Arc<Pass>,
    effect: Effect<'_>,
    check: Check<'_>,
    work: Work<'_>,
) -> Result<String> {
    let cursor = cursor.child(&effect.subject);
    let _active = pass.begin_step(&cursor.frame).await?;
    if !effect.is_safe_to_repeat {
        pass.note_side_effect();
    }
    let check = check.shared();
    loop {
        let mut step = OpenStep::look_up(&cursor, &pass).await?;
        let mut slot = step.history.next_slot();
        let last = step.history.entries.pop();
        let readiness = match last {
            Some(Entry::Finished(completion)) => {
                step.replay(&cx, completion.ended_at, &completion.bill).await;
                completion.inner.replay(&cx);
                let result = completion.result.map_err(Error::from);
                note_failure(&step, &effect, &result, slot);
                return result;
            }
            // The call that the run waits for is under this one.
            Some(Entry::Suspended) => Readiness::AtOnce,
            Some(Entry::Decided { .. }) => Readiness::Expected,
            _ if effect.is_occasional => Readiness::AtOnce,
            _ => Readiness::New,
        };
        step.wait_to_run(readiness, &effect.describe_as_new()).await?;
        // The check is made again after an approval, as its answer may have changed meanwhile.
        if matches!(last, None | Some(Entry::Decided { decision: Decision::Approve, .. }))
            && let Err(refusal) = check.clone().await
        {
            return record(&cx, Tally::default(), &step, &effect, Err(refusal), slot).await;
        }
        let decision = decide(&cx, &step, &effect, last, slot.clone()).await?;
        if !effect.is_safe_to_repeat && decision == Decision::Approve {
            if !step.or_fail(mark_started(&cursor, &slot).await).await? {
                // Another process got there first.
                continue;
            }
            slot = slot.next();
        }
        *lock(&cursor.frame.suspension_slot) = Some(slot.clone());
        let aside = cx.aside();
        let inner_cx = aside.with_value(cursor.clone()).with_value(CallId(slot.id.clone()));
        let result = work(inner_cx, decision).await;
        // Such a result comes from the stop, or from a timeout while stopping, not from the tool.
        let is_cut_short = cursor.frame.has_waiting_call.load(Ordering::Relaxed)
            && (result.is_err() || pass.has_stopped());
        if is_cut_short {
            return Err(pass.wait(&cursor.frame).await);
        }
        lock(&cursor.frame.suspension_slot).take();
        return record(&cx, aside.take_tally(), &step, &effect, result, slot).await;
    }
}

/// Gets the decision about a step that has not finished, whose latest entry is `last`.
async fn decide(
    cx: &Context,
    step: &OpenStep<'_>,
    effect: &Effect<'_>,
    last: Option<Entry>,
    slot: Slot,
) -> Result<Decision> {
    let Some(tool) = &effect.tool else { return Ok(Decision::Approve) };
    match last {
        Some(Entry::Decided { tool: name, arguments, decision }) => {
            if name != tool.name || arguments != tool.arguments {
                let how = format!("its call of `{}` is not the one that was decided", tool.name);
                return Err(step.fail(changed(&how)).await);
            }
            Ok(decision)
        }
        None if tool.needs_approval => {
            let call = tool.pending(slot, false);
            match cx.ask_approver(&call).await {
                Some(decision) => Ok(decision),
                None => Err(step.wait_for_decision(call).await),
            }
        }
        None | Some(Entry::Suspended) => Ok(Decision::Approve),
        Some(_) if effect.is_safe_to_repeat => Ok(Decision::Approve),
        Some(_) => Err(step.wait_for_decision(tool.pending(slot, true)).await),
    }
}

/// Claims the call, in a way that outlasts a crash during it.
async fn mark_started(cursor: &Cursor, slot: &Slot) -> Result<bool> {
    if !slot.fill(&cursor.journal, &Entry::Started).await? {
        slot.read(&cursor.journal).await?.ok_or_else(super::lost_entry)?;
        return Ok(false);
    }
    cursor.journal.note_side_effect().await?;
    cursor.journal.flush().await?;
    Ok(true)
}

/// Stores the result with what was done on the way to it.
async fn record(
    cx: &Context,
    tally: Tally,
    step: &OpenStep<'_>,
    effect: &Effect<'_>,
    result: Result<String>,
    slot: Slot,
) -> Result<String> {
    cx.adopt(&tally.trace);
    let entry = Entry::Finished(Box::new(Completion {
        ended_at: step.cursor.order.now(),
        result: result.as_ref().cloned().map_err(Into::into),
        bill: cx.bill(tally.spend, step.cursor.frame.paid_calls()),
        inner: InnerWork::new(tally.attempts, tally.trace),
    }));
    let stored = slot.fill_or_follow(&step.cursor.journal, &entry).await;
    note_failure(step, effect, &result, step.or_fail(stored).await?);
    result
}

fn note_failure(
    step: &OpenStep<'_>,
    effect: &Effect<'_>,
    result: &Result<String>,
    next_slot: Slot,
) {
    use ErrorKind::{Auth, Budget, Config, Quota};
    let Err(error) = result else { return };
    // A tool's own error is its result, which a model may have gone on from.
    let is_passing = effect.tool.is_none()
        || matches!(error.kind(), Auth | Budget | Config | Quota)
        || (effect.is_safe_to_repeat && error.is_retryable());
    if is_passing {
        let agent = step.cursor.frame.lineage().find(|frame| frame.is_predictor);
        let agent = agent.filter(|_| effect.tool.is_some()).map(|frame| frame.id);
        step.pass.note_passing_failure(error.clone(), next_slot, agent);
    }
}
