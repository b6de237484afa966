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

/// How many more failing, and how many more passing, examples may keep their exchanges.
pub(super) struct Room([AtomicUsize; 2]);

#[derive(Default)]
pub(super) struct Tap(Arc<Mutex<Vec<Exchange>>>);

impl Room {
    pub fn new(each: usize) -> Self {
        Self([each.into(), each.into()])
    }

    /// The context for one example, which is listened to while there is room.
    pub fn tap(&self, cx: &Context) -> (Context, Tap) {
        let tap = Tap::default();
        if self.0.iter().all(|left| left.load(Relaxed) == 0) {
            return (cx.clone(), tap);
        }
        let exchanges = Arc::clone(&tap.0);
        let cx = cx.with_subscriber(move |event| {
            if let Event::ModelEnd { model, request, result, .. } = event {
                let (model, request, reply) = (model.clone(), Arc::clone(request), result.clone());
                lock(&exchanges).push(Exchange { model, request, reply });
            }
        });
        (cx, tap)
    }

    pub fn keep(&self, tap: Tap, passed: bool) -> Vec<Exchange> {
        let left = &self.0[usize::from(passed)];
        let taken = left.try_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        taken.map(|_| std::mem::take(&mut *lock(&tap.0))).unwrap_or_default()
    }
}
