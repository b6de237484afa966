//! Keeps the prompts and replies of a bounded number of examples.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::context::{Context, Event};
use crate::error::Result;
use crate::lm::{Reply, Request};
use crate::util::sync::lock;

/// One model call of the program, as it was sent and answered.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Exchange {
    /// The model, as `provider/name`.
    pub model: String,
    /// What it was asked, without any messages that it [repeats](Self::repeats).
    pub request: Arc<Request>,
    /// The messages that it began with, if it is a later turn of an agent.
    pub repeats: Option<Repeated>,
    /// What came of it.
    pub reply: Result<Reply>,
}

/// The start of a request that an earlier request of the same row has too.
///
/// Each turn of an agent repeats all those before it, so whole copies would grow with the square
/// of the turns. [`Exchange::whole_request`] puts one together again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repeated {
    /// The position of the earlier exchange in its row.
    pub exchange: usize,
    /// How many messages its whole request has, all of which are repeated.
    pub messages: usize,
}

impl Exchange {
    /// The request as it was sent, given all the exchanges of its row.
    pub fn whole_request(&self, row: &[Exchange]) -> Request {
        let mut request = Request::clone(&self.request);
        let mut repeats = self.repeats;
        let mut earlier = row;
        request.messages.reverse();
        while let Some(Repeated { exchange: position, .. }) = repeats
            && let Some(exchange) = earlier.get(position)
        {
            request.messages.extend(exchange.request.messages.iter().rev().cloned());
            repeats = exchange.repeats;
            earlier = &earlier[..position];
        }
        request.messages.reverse();
        request
    }
}

/// How many more examples may keep their exchanges.
pub(super) struct ExchangeQuota {
    failing_left: AtomicUsize,
    passing_left: AtomicUsize,
}

/// Collects the exchanges of one example.
#[derive(Default)]
pub(super) struct ExchangeRecorder(Arc<Mutex<Recorded>>);

#[derive(Default)]
struct Recorded {
    exchanges: Vec<Exchange>,
    /// The latest whole request of each conversation, with the position of its exchange. The turns
    /// of an agent's run share one `Caller`, whose address is the key.
    latest: HashMap<Option<usize>, (usize, Arc<Request>)>,
}

impl Recorded {
    fn add(&mut self, model: &str, whole: &Arc<Request>, reply: &Result<Reply>) {
        let conversation = whole.caller.as_ref().map(|caller| Arc::as_ptr(caller).addr());
        let before = self.latest.insert(conversation, (self.exchanges.len(), Arc::clone(whole)));
        let repeats = before.and_then(|(exchange, before)| {
            let goes_on = whole.messages.len() > before.messages.len()
                && whole.messages.starts_with(&before.messages);
            goes_on.then_some(Repeated { exchange, messages: before.messages.len() })
        });
        let mut request = Arc::clone(whole);
        if let Some(repeated) = repeats {
            let messages = &mut Arc::make_mut(&mut request).messages;
            *messages = messages.split_off(repeated.messages);
        }
        self.exchanges.push(Exchange {
            model: model.into(),
            request,
            repeats,
            reply: reply.clone(),
        });
    }
}

impl ExchangeQuota {
    /// A quota of this many failing examples, and as many passing ones.
    pub fn new(examples: usize) -> Self {
        Self { failing_left: examples.into(), passing_left: examples.into() }
    }

    /// A context for one example, whose exchanges are recorded unless the quota is used up.
    pub fn record(&self, cx: &Context) -> (Context, ExchangeRecorder) {
        let recorder = ExchangeRecorder::default();
        if self.failing_left.load(Relaxed) == 0 && self.passing_left.load(Relaxed) == 0 {
            return (cx.clone(), recorder);
        }
        let recorded = Arc::clone(&recorder.0);
        let cx = cx.with_subscriber(move |event| {
            if let Event::ModelEnd { model, request, result, .. } = event {
                lock(&recorded).add(model, request, result);
            }
        });
        (cx, recorder)
    }

    /// The recorded exchanges if the quota has room for such an example, and otherwise none.
    pub fn keep(&self, recorder: ExchangeRecorder, passed: bool) -> Vec<Exchange> {
        let left = if passed { &self.passing_left } else { &self.failing_left };
        match left.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)) {
            Ok(_) => std::mem::take(&mut lock(&recorder.0).exchanges),
            Err(_) => Vec::new(),
        }
    }
}
