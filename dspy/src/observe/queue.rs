//! A bounded queue between calls and a receiver, which accounts for every item.

use std::collections::VecDeque;
use std::ops::Add;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::util::sync::lock;

const MOST_BYTES: usize = 32 << 20;
const BATCH_ITEMS: usize = 256;
/// Langfuse takes bodies of up to 1 MiB.
const BATCH_BYTES: usize = 512 << 10;
/// How long an item waits for others to share its request.
const LINGER: Duration = Duration::from_secs(1);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// What has become of the spans, or of the scores, so far.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Count {
    /// Accepted by the receiver.
    pub sent: u64,
    /// Waiting, or on their way.
    pub queued: u64,
    /// The number that could not be delivered and were discarded.
    pub dropped: u64,
    /// The reason why the most recent one was dropped.
    pub last_failure: Option<String>,
}

impl Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            sent: self.sent + other.sent,
            queued: self.queued + other.queued,
            dropped: self.dropped + other.dropped,
            last_failure: other.last_failure.or(self.last_failure),
        }
    }
}

/// The part of a batch that did not arrive.
pub(super) struct Loss {
    pub items: usize,
    pub reason: String,
}

impl Loss {
    /// The outcome of a request that succeeded, but for this many of its items.
    pub fn rejected(items: usize) -> Result<(), Self> {
        if items == 0 {
            Ok(())
        } else {
            Err(Self { items, reason: "the receiver rejected it".into() })
        }
    }
}

pub(super) struct Queue<T> {
    /// What it holds, for warnings.
    noun: &'static str,
    capacity: usize,
    state: Mutex<QueueState<T>>,
    /// Tells the one pump that there is something to do.
    wake: Notify,
    progressed: Notify,
}

struct QueueState<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
    count: Count,
    /// How many items have ever been let in, and how many of those a flush is waiting for.
    admitted: u64,
    urgent: u64,
    is_closed: bool,
}

impl<T> QueueState<T> {
    fn lose(&mut self, items: u64, reason: &str) {
        if items > 0 {
            self.count.dropped += items;
            self.count.last_failure = Some(reason.into());
        }
    }

    fn finished(&self) -> u64 {
        self.admitted - self.count.queued
    }

    fn take_batch(&mut self) -> Vec<T> {
        let mut batch = Vec::new();
        let before = self.bytes;
        while batch.len() < BATCH_ITEMS
            && before - self.bytes < BATCH_BYTES
            && let Some((item, bytes)) = self.items.pop_front()
        {
            self.bytes -= bytes;
            batch.push(item);
        }
        batch
    }
}

impl<T> Queue<T> {
    pub fn new(noun: &'static str, capacity: usize) -> Self {
        let items = VecDeque::new();
        let count = Count::default();
        let state = QueueState { items, bytes: 0, count, admitted: 0, urgent: 0, is_closed: false };
        Self { noun, capacity, state: state.into(), wake: Notify::new(), progressed: Notify::new() }
    }

    pub fn count(&self) -> Count {
        lock(&self.state).count.clone()
    }

    /// Never waits: an item for which there is no room is dropped.
    pub fn push(&self, item: T, bytes: usize) {
        let mut state = lock(&self.state);
        if state.is_closed {
            return state.lose(1, "it came after shutdown");
        }
        if state.items.len() >= self.capacity || state.bytes + bytes > MOST_BYTES {
            return state.lose(1, "the queue was full");
        }
        state.items.push_back((item, bytes));
        state.bytes += bytes;
        state.admitted += 1;
        state.count.queued += 1;
        if state.items.len() == 1 || self.is_due(&state) {
            self.wake.notify_one();
        }
    }

    /// Counts an item that cannot be sent at all.
    pub fn refuse(&self, reason: &str) {
        lock(&self.state).lose(1, reason);
        self.wake.notify_one();
    }

    fn is_due(&self, state: &QueueState<T>) -> bool {
        state.items.len() >= BATCH_ITEMS.min(self.capacity / 2)
            || state.bytes >= BATCH_BYTES
            || state.urgent > state.finished()
            || state.is_closed
    }

    /// Ends once all that is queued now has been sent or given up on.
    pub async fn flush(&self) {
        let last = {
            let mut state = lock(&self.state);
            state.urgent = state.admitted;
            state.admitted
        };
        self.wake.notify_one();
        loop {
            let progressed = self.progressed.notified();
            if lock(&self.state).finished() >= last {
                return;
            }
            progressed.await;
        }
    }

    /// Lets nothing more in. The pump ends once it has sent the rest.
    pub fn close(&self) {
        lock(&self.state).is_closed = true;
        self.wake.notify_one();
    }

    /// Gives up on what the pump did not get to.
    pub fn abandon(&self) {
        let mut state = lock(&self.state);
        let left = std::mem::take(&mut state.count.queued);
        state.lose(left, "the receiver had not taken it by the deadline of the shutdown");
        (state.items, state.bytes) = (VecDeque::new(), 0);
    }

    pub async fn pump(&self, send: impl AsyncFn(Vec<T>) -> Result<(), Loss>) {
        let mut warned = None;
        loop {
            self.warn_of_drops(&mut warned);
            let (is_empty, is_closed) = {
                let state = lock(&self.state);
                (state.items.is_empty(), state.is_closed)
            };
            match (is_empty, is_closed) {
                (true, true) => return,
                (true, false) => self.wake.notified().await,
                (false, _) => self.send_batch(&send).await,
            }
        }
    }

    async fn send_batch(&self, send: &impl AsyncFn(Vec<T>) -> Result<(), Loss>) {
        let due = async {
            while !self.is_due(&lock(&self.state)) {
                self.wake.notified().await;
            }
        };
        // Either way it is time to send.
        let _ = timeout(LINGER, due).await;
        let batch = lock(&self.state).take_batch();
        let size = batch.len();
        let loss = send(batch).await.err();
        let mut state = lock(&self.state);
        // A shutdown may have given up on the batch meanwhile.
        let size = size.min(state.count.queued as usize);
        let lost = loss.as_ref().map_or(0, |loss| loss.items.min(size));
        state.lose(lost as u64, loss.as_ref().map_or("", |loss| &loss.reason));
        state.count.sent += (size - lost) as u64;
        state.count.queued -= size as u64;
        self.progressed.notify_waiters();
    }

    /// `warned` is when the last warning was given, and how many drops it told of.
    fn warn_of_drops(&self, warned: &mut Option<(Instant, u64)>) {
        let Count { dropped, last_failure: Some(reason), .. } = self.count() else { return };
        if warned.is_none_or(|(at, told)| dropped > told && at.elapsed() >= WARNING_INTERVAL) {
            tracing::warn!(target: "dspy", dropped, reason, "{} were dropped", self.noun);
            *warned = Some((Instant::now(), dropped));
        }
    }
}
