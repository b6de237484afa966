//! Replays the steps of parallel branches in the order in which they first ended.
//!
//! Replies come back at once on a replay. Without this, a program that collects results as they
//! arrive, or races two calls, would take another path than it did the first time.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tokio::sync::Notify;

use crate::util::sync::lock;

/// A step whose branch is not being polled, such as one in a stream whose reader is busy, holds
/// up the others for no longer than this.
const PATIENCE: Duration = Duration::from_millis(250);
/// The time of a step that is still being looked up, and so may turn out to be the earliest.
const UNKNOWN: u64 = 0;
/// The time of a step that has not happened yet.
const FUTURE: u64 = u64::MAX;

/// When a step ended, and a number that tells it from others.
type Rank = (u64, u64);

#[derive(Default)]
pub(super) struct ReplayOrder(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    waiting: BTreeMap<Rank, Arc<Notify>>,
    tickets: u64,
    served: u64,
    latest_time: u64,
}

impl Queue {
    fn wake_first(&self) {
        if let Some((_, turn)) = self.waiting.first_key_value() {
            turn.notify_one();
        }
    }
}

/// A step's place in the queue. Dropping it lets the next step go.
pub(super) struct Ticket<'a> {
    order: &'a ReplayOrder,
    rank: Rank,
    turn: Arc<Notify>,
}

impl ReplayOrder {
    /// Joins the queue, before the step is looked up.
    pub fn join(&self) -> Ticket<'_> {
        let mut queue = lock(&self.0);
        queue.tickets += 1;
        let rank = (UNKNOWN, queue.tickets);
        let turn = Arc::<Notify>::default();
        queue.waiting.insert(rank, Arc::clone(&turn));
        Ticket { order: self, rank, turn }
    }

    /// The time in microseconds, later than every step so far even if the clock has gone back.
    pub fn now(&self) -> u64 {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut queue = lock(&self.0);
        queue.latest_time = queue.latest_time.saturating_add(1).max(since_epoch.as_micros() as u64);
        queue.latest_time
    }
}

impl Ticket<'_> {
    /// Waits for the steps that ended before this one did.
    pub async fn wait_to_replay(self, ended_at: u64) {
        {
            let mut queue = lock(&self.order.0);
            queue.latest_time = queue.latest_time.max(ended_at);
        }
        self.wait(ended_at).await;
    }

    /// Waits for the steps that are being replayed, if there are any.
    pub async fn wait_to_run(self) {
        let replays = (UNKNOWN + 1, 0)..(FUTURE, 0);
        let has_replays = lock(&self.order.0).waiting.range(replays).next().is_some();
        if has_replays {
            self.wait(FUTURE).await;
        }
    }

    async fn wait(mut self, time: u64) {
        {
            let mut queue = lock(&self.order.0);
            queue.waiting.remove(&self.rank);
            self.rank.0 = time;
            queue.waiting.insert(self.rank, Arc::clone(&self.turn));
            queue.wake_first();
        }
        // The other branches get their chance to join.
        tokio::task::yield_now().await;
        while let Some(served) = self.served_unless_first() {
            let is_late = tokio::time::timeout(PATIENCE, self.turn.notified()).await.is_err();
            let mut queue = lock(&self.order.0);
            if is_late && queue.served == served {
                queue.waiting = queue.waiting.split_off(&self.rank);
            }
        }
        lock(&self.order.0).served += 1;
    }

    fn served_unless_first(&self) -> Option<u64> {
        let queue = lock(&self.order.0);
        queue.waiting.range(..self.rank).next().map(|_| queue.served)
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut queue = lock(&self.order.0);
        queue.waiting.remove(&self.rank);
        queue.wake_first();
    }
}
