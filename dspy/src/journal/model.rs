//! A model call as a step.

use std::sync::Arc;

use futures_util::FutureExt;

use super::deferral::offer;
use super::entry::{Entry, Exchange, RequestDigest, StoredError};
use super::history::Slot;
use super::step::{OpenStep, Readiness};
use super::{Cursor, Pass, StepId, changed};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::signs::blames_schema;
use crate::lm::{Lm, Reply, Request, Sink};

/// A model call that has yet to be made, with all that it takes to put its result on record.
pub(crate) struct NewCall {
    pub lm: Lm,
    cx: Context,
    cursor: Cursor,
    request: Arc<Request>,
    digest: RequestDigest,
    slot: Slot,
}

/// What came of a [`NewCall`].
pub(crate) struct Sent {
    pub result: Result<Reply>,
    /// `None` if the result was not stored.
    next_slot: Option<Slot>,
}

impl Sent {
    pub fn is_stored(&self) -> bool {
        self.next_slot.is_some()
    }
}

impl NewCall {
    /// An id that is the same in every pass, and in every process.
    pub fn id(&self) -> StepId {
        StepId::ROOT.child(&(&self.slot.id, self.lm.model(), &self.digest.whole))
    }

    /// Sends the call through `lm`, which stands for its own model. The error is the journal's.
    async fn send(self: Box<Self>, lm: &Lm, sink: Option<Sink<'_>>) -> Result<Sent> {
        let aside = self.cx.aside();
        let result = aside.call_model_now(lm, Arc::clone(&self.request), sink).await;
        let spend = aside.take_tally().spend;
        let paid_calls = match &result {
            Ok(reply) => u64::from(!reply.cached),
            Err(error) => u64::from(error.status().is_some() || error.cost() != Some(0.0)),
        };
        self.cursor.frame.count_paid_calls(paid_calls);
        if result.as_ref().is_err_and(|error| self.will_be_rerouted(error)) {
            return Ok(Sent { result, next_slot: None });
        }
        let entry = Entry::Replied(Box::new(Exchange {
            ended_at: self.cursor.order.now(),
            model: self.lm.model().into(),
            request: self.digest,
            result: result.as_ref().cloned().map_err(Into::into),
            was_cached: result.as_ref().is_ok_and(Reply::is_cached),
            bill: self.cx.bill(spend, paid_calls),
        }));
        let next_slot = self.slot.fill_or_follow(&self.cursor.journal, &entry).await?;
        Ok(Sent { result, next_slot: Some(next_slot) })
    }

    /// As [`send`](Self::send), but an outage that leads to a backup is kept beside the steps. A
    /// restart then finds the backup's batch, and does not pay the first model as well.
    pub async fn send_deferred(self: Box<Self>, lm: &Lm) -> Result<Sent> {
        let journal = self.cursor.journal.clone();
        let own_lm = self.lm.clone();
        let key = format!("outage.{}", self.id());
        if let Some(error) = journal.read::<StoredError>(&key).await?.map(Error::from)
            && own_lm.will_fail_over(&error)
        {
            return Ok(Sent { result: Err(error), next_slot: None });
        }
        let sent = self.send(lm, None).await?;
        if let Err(error) = &sent.result
            && own_lm.will_fail_over(error)
        {
            journal.write(&key, &StoredError::from(error)).await?;
        }
        Ok(sent)
    }

    /// Whether the request will be sent again, to a backup or without its schema. A model learns
    /// from such failures, so another process may not meet them, and they are no steps of the run.
    fn will_be_rerouted(&self, error: &Error) -> bool {
        self.lm.will_fail_over(error) || (self.request.schema.is_some() && blames_schema(error))
    }
}

impl RequestDigest {
    fn of(request: &Request) -> Self {
        let output = request.caller().map(|caller| &caller.output);
        let outline = (output, &request.tools, &request.settings);
        Self {
            whole: StepId::ROOT.child(request).to_string(),
            outline: StepId::ROOT.child(&outline).to_string(),
            has_schema: request.schema.is_some(),
        }
    }

    /// A model remembers a server's rejection of a schema, so one process may send a schema that
    /// another writes into the prompt.
    fn matches(&self, other: &Self) -> bool {
        self.whole == other.whole
            || (self.has_schema != other.has_schema && self.outline == other.outline)
    }
}

impl Context {
    /// Replays a model call, or makes it and stores its result.
    pub(crate) async fn call_model_with_journal(
        &self,
        cursor: &Cursor,
        lm: &Lm,
        request: Arc<Request>,
        sink: Option<Sink<'_>>,
    ) -> Result<Reply> {
        self.in_pass(cursor, |cx, cursor, pass| {
            take_step(cx, cursor, pass, lm, request, sink).boxed()
        })
        .await
    }
}

async fn take_step(
    cx: Context,
    cursor: Cursor,
    pass: Arc<Pass>,
    lm: &Lm,
    request: Arc<Request>,
    sink: Option<Sink<'_>>,
) -> Result<Reply> {
    // A predictor writes its prompt anew for each model, so its calls are simply counted.
    let cursor = if cursor.frame.is_predictor {
        pass.note_turn(cursor.id());
        cursor.child(&"attempt")
    } else {
        cursor.child(&("chat", &request.messages, request.sample))
    };
    let _active = pass.begin_step(&cursor.frame).await?;
    let mut step = OpenStep::look_up(&cursor, &pass).await?;
    let slot = step.history.next_slot();
    let digest = RequestDigest::of(&request);
    let mut exchanges = standing_exchanges(std::mem::take(&mut step.history.entries));
    let is_this_call =
        |exchange: &Exchange| exchange.model == lm.model() && exchange.request.matches(&digest);
    if let Some(position) = exchanges.iter().rposition(is_this_call) {
        let is_latest = position + 1 == exchanges.len();
        let result =
            replay(&cx, &mut step, exchanges.swap_remove(position), lm, request, sink).await;
        note_failure(&pass, &result, is_latest.then_some(slot));
        return result;
    }

    let caller =
        request.caller().map_or("a chat".into(), |caller| format!("`{}`", caller.predictor));
    if let Some(redirection) = exchanges.last().and_then(|last| lm.redirection_to(&last.model)) {
        cursor.release();
        return Err(redirection);
    }
    let change = match exchanges.last() {
        Some(last) if last.model != lm.model() => {
            format!("{caller} asks {}, and it asked {}", lm.model(), last.model)
        }
        Some(_) => format!("the prompt, tools or settings of {caller} are not what they were"),
        None => format!("{caller} is called with an input that it did not have before"),
    };
    step.wait_to_run(Readiness::New, &change).await?;
    // Another reply could ask for a side effect that has already happened, in other words.
    if !exchanges.is_empty() && step.or_fail(cursor.journal.has_side_effects().await).await? {
        return Err(step.fail(changed(&change)).await);
    }

    let call = Box::new(NewCall {
        lm: lm.clone(),
        cx: cx.clone(),
        cursor: cursor.clone(),
        request,
        digest,
        slot,
    });
    let call = match offer(&cx, &pass, call) {
        Ok(Some(call)) => call,
        Ok(None) => return Err(pass.wait(&cursor.frame).await),
        Err(error) => {
            cursor.release();
            return Err(error);
        }
    };
    let sent = step.or_fail(call.send(lm, sink).await).await?;
    if !sent.is_stored() {
        cursor.release();
    }
    note_failure(&pass, &sent.result, sent.next_slot);
    sent.result
}

/// The exchanges that have not been withdrawn, oldest first.
fn standing_exchanges(entries: Vec<Entry>) -> Vec<Exchange> {
    let mut exchanges = Vec::new();
    for entry in entries {
        match entry {
            Entry::Replied(exchange) => exchanges.push(*exchange),
            Entry::Withdrawn => drop(exchanges.pop()),
            _ => {}
        }
    }
    exchanges
}

async fn replay(
    cx: &Context,
    step: &mut OpenStep<'_>,
    exchange: Exchange,
    lm: &Lm,
    request: Arc<Request>,
    sink: Option<Sink<'_>>,
) -> Result<Reply> {
    let cached = exchange.was_cached;
    let result = exchange.result.map(|reply| Reply { cached, ..reply }).map_err(Error::from);
    cx.report_replayed(lm, request, &result).await;
    step.replay(cx, exchange.ended_at, &exchange.bill).await;
    if let (Ok(reply), Some(sink)) = (&result, sink) {
        reply.show_whole(sink);
    }
    result
}

fn note_failure(pass: &Pass, result: &Result<Reply>, next_slot: Option<Slot>) {
    let (Err(error), Some(next_slot)) = (result, next_slot) else { return };
    // A 404 is about the address, which is no part of the request.
    let is_rejected = error.kind() == ErrorKind::BadRequest && error.status() != Some(404);
    if !is_rejected && !error.is_bad_answer() {
        pass.note_passing_failure(error.clone(), next_slot, None);
    }
}
