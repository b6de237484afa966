//! One call under load, and the checks that need nothing but the call itself.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use dspy::prelude::*;

sig!(pub Double: number -> double: usize);

/// More than any call can use. It is there so that what the call was charged can be read back.
const OWN_LIMIT: u64 = 60_000;
/// The least that a budget will cut a reply's limit to, so that every request carries it.
pub const MAX_TOKENS: u32 = 16;
pub const TOKENS_A_DOLLAR: f64 = 1e6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Ending {
    Right,
    Failed(ErrorKind),
    Cancelled,
    /// Two identical calls with a cache, one of which may be cancelled.
    Twins,
}

/// One call as the client saw it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Seen {
    pub ending: Option<Ending>,
    /// By its budget.
    pub sent: u16,
    pub charged: u16,
    /// By its events: requests that ended, those that broke off, and tokens.
    pub ended: u16,
    pub broken: u16,
    pub tokens: u16,
    /// By its events: requests that were charged their reservation, and all tokens charged.
    estimated: u16,
    owed: u16,
}

impl Seen {
    fn hear(&mut self, event: &Event) {
        match event {
            Event::Tokens { usage, is_estimate: true, .. } => {
                assert_eq!(usage.output_tokens, u64::from(MAX_TOKENS));
                self.estimated += 1;
                self.owed += usage.total_tokens() as u16;
            }
            Event::Tokens { usage, .. } => {
                self.ended += 1;
                self.tokens += usage.total_tokens() as u16;
                self.owed += usage.total_tokens() as u16;
            }
            Event::Retry { error, .. } | Event::ModelEnd { result: Err(error), .. }
                if error.kind() != ErrorKind::Budget && error.usage().total_tokens() == 0 =>
            {
                self.ended += 1;
                self.broken += u16::from(error.cost() != Some(0.0));
            }
            _ => {}
        }
    }
}

pub fn input(number: usize) -> DoubleInput {
    DoubleInput::new(format!("No. {number}!"))
}

pub async fn make(
    cx: &Context,
    predict: &Predict<Double>,
    cache: &Cache,
    number: usize,
    rng: &mut fastrand::Rng,
) -> Seen {
    let seen = Arc::new(Mutex::new(Seen::default()));
    let listener = Arc::clone(&seen);
    let own = Budget::tokens(OWN_LIMIT).and(Budget::calls(OWN_LIMIT));
    let budgeted = cx.with_budget(own.and(Budget::usd(OWN_LIMIT as f64 / TOKENS_A_DOLLAR)));
    let (in_use, released) = tokio::sync::oneshot::channel::<()>();
    let cx = budgeted.with_subscriber(move |event| listener.lock().unwrap().hear(event));
    let cx = cx.with_value(in_use);
    let ending_of = |result: Option<Result<Prediction<DoubleOutput>>>| match result {
        Some(Ok(out)) => {
            assert_eq!(out.double, number * 2, "a wrong value came back as a success");
            (Ending::Right, out.usage())
        }
        Some(Err(error)) => (Ending::Failed(error.kind()), error.usage()),
        None => (Ending::Cancelled, dspy::Usage::default()),
    };
    let (ending, usage) = match rng.u32(..100) {
        0..5 => {
            let cx = cx.with_cache(cache.clone());
            let first = cancel_at_random(predict.call(&cx, input(number)), 50, rng);
            let (first, second) = tokio::join!(first, predict.call(&cx, input(number)));
            (Ending::Twins, ending_of(first).1 + ending_of(Some(second)).1)
        }
        5..10 => ending_of(cancel_at_random(streamed(predict, &cx, number), 10, rng).await),
        _ => ending_of(cancel_at_random(predict.call(&cx, input(number)), 10, rng).await),
    };

    // The request of a dropped stream ends in another task, which holds a clone of the context.
    drop(cx);
    released.await.unwrap_err();
    let left = budgeted.remaining();
    let mut seen = *seen.lock().unwrap();
    seen.ending = Some(ending);
    seen.sent = (OWN_LIMIT - left.calls.unwrap()) as u16;
    // An outer budget that is tight in one unit hides this one, which then shows in the other.
    let tokens_left =
        left.tokens.unwrap().max((left.usd.unwrap() * TOKENS_A_DOLLAR).round() as u64);
    seen.charged = (OWN_LIMIT - tokens_left) as u16;
    assert_eq!(seen.charged, seen.owed, "{number}: {seen:?}");
    if ending != Ending::Twins {
        let abandoned = seen.sent - seen.ended;
        assert!(abandoned <= u16::from(ending == Ending::Cancelled), "{number}: {seen:?}");
        assert_eq!(seen.estimated, seen.broken + abandoned, "{number}: {seen:?}");
    }
    if matches!(ending, Ending::Right | Ending::Failed(_)) {
        assert_eq!(usage.total_tokens(), u64::from(seen.tokens), "{number}: {seen:?}");
    }
    seen
}

async fn streamed(
    predict: &Predict<Double>,
    cx: &Context,
    number: usize,
) -> Result<Prediction<DoubleOutput>> {
    let mut updates = predict.stream(cx, input(number));
    loop {
        if let Update::Done(out) = updates.next().await.expect("a stream ends in a result")? {
            return Ok(out);
        }
    }
}

/// Drops `percent` of the calls: at a random time, or at a random wake-up, which reaches every
/// point at which a call waits however fast the machine is.
fn cancel_at_random<F: Future>(
    call: F,
    percent: u32,
    rng: &mut fastrand::Rng,
) -> impl Future<Output = Option<F::Output>> + use<F> {
    let mut polls = u32::MAX;
    let mut time = Duration::from_secs(3600);
    match (rng.u32(..100) < percent, rng.bool()) {
        (true, true) => polls = rng.u32(1..5),
        (true, false) => time = Duration::from_millis(1 << rng.u32(..12)),
        (false, _) => {}
    }
    let call = Box::pin(call);
    async move {
        let mut call = pin!(tokio::time::timeout(time, call));
        poll_fn(|waker| {
            let Some(left) = polls.checked_sub(1) else { return Poll::Ready(None) };
            polls = left;
            call.as_mut().poll(waker).map(Result::ok)
        })
        .await
    }
}
