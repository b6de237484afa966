//! Keeps the prompts and replies of a bounded number of examples.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::context::{Context, Event};
use crate::error::Result;
use crate::lm::{Reply, Request};
use crate::util::sync::lock;

/// One model call of the program, as it was sent and answered.
///
/// ```
/// fn print_prompt(exchange: &dspy::eval::Exchange) {
///     exchange.request.messages.iter().for_each(|message| println!("{}", message.text()));
/// }
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Exchange {
    /// The model, as `provider/name`.
    pub model: String,
    /// What it was asked.
    pub request: Arc<Request>,
    /// What came of it.
    pub reply: Result<Reply>,
}

/// How many more examples may keep their exchanges.
pub(super) struct ExchangeQuota {
    failing_left: AtomicUsize,
    passing_left: AtomicUsize,
}

/// Collects the exchanges of one example.
#[derive(Default)]
pub(super) struct ExchangeRecorder(Arc<Mutex<Vec<Exchange>>>);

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
        let exchanges = Arc::clone(&recorder.0);
        let cx = cx.with_subscriber(move |event| {
            if let Event::ModelEnd { model, request, result, .. } = event {
                lock(&exchanges).push(Exchange {
                    model: model.clone(),
                    request: Arc::clone(request),
                    reply: result.clone(),
                });
            }
        });
        (cx, recorder)
    }

    /// The recorded exchanges if the quota has room for such an example, and otherwise none.
    pub fn keep(&self, recorder: ExchangeRecorder, passed: bool) -> Vec<Exchange> {
        let left = if passed { &self.passing_left } else { &self.failing_left };
        match left.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)) {
            Ok(_) => std::mem::take(&mut *lock(&recorder.0)),
            Err(_) => Vec::new(),
        }
    }
}
