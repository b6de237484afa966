//! Client-side limits: calls in flight, and requests and tokens a minute.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::pause::Pause;
use super::token_bound::PromptCounts;
use crate::error::{Error, ErrorKind, Result};
use crate::event::Event;
use crate::record::Usage;
use crate::util::sync::lock;

const MINUTE: Duration = Duration::from_secs(60);

/// The limits that a user set.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Caps {
    pub concurrency: Option<usize>,
    pub requests_per_minute: Option<u32>,
    pub tokens_per_minute: Option<u64>,
}

/// A count of requests and tokens a minute that several processes keep in one store.
pub(crate) trait SharedLimit: Send + Sync {
    /// Waits until the shared count has room. While the store is away, it waits until the request
    /// `fits` this member's share of the caps.
    fn enter<'a>(
        &'a self,
        tokens: u64,
        caps: Caps,
        fits: &'a (dyn Fn(Caps) -> bool + Sync),
    ) -> BoxFuture<'a, Box<dyn SharedEntry>>;

    /// The same count, for a model that needs a share of its own while the store is away.
    fn new_member(&self) -> Arc<dyn SharedLimit>;
}

/// One request in a [`SharedLimit`].
pub(crate) trait SharedEntry: Send + Sync {
    /// Replaces the request's estimated tokens with those that it used.
    fn correct(&self, tokens: u64);

    /// The store's events that nobody has been told of, as if they had happened at `path`.
    fn take_events(&self, path: &str) -> Vec<Event>;
}

/// Enforces [`Caps`]. Clones count together.
#[derive(Clone, Default)]
pub(crate) struct Limits {
    caps: Caps,
    slots: Option<Arc<Semaphore>>,
    rate: Option<Arc<Rate>>,
    pub shared: Option<Arc<dyn SharedLimit>>,
    pub pause: Arc<Pause>,
    /// What the server has counted of earlier prompts, by which budgets limit later ones.
    pub prompt_counts: PromptCounts,
}

/// The right to make one try. Dropping it frees the slot.
#[derive(Default)]
pub(crate) struct Permit {
    _slot: Option<OwnedSemaphorePermit>,
    ticket: Option<(Arc<Rate>, u64)>,
    shared: Option<Box<dyn SharedEntry>>,
}

impl Limits {
    /// Limits with these caps, which go on counting with `self` wherever a cap is unchanged.
    pub fn with_caps(&self, caps: Caps) -> Self {
        let mut limits = Self { caps, ..self.clone() };
        if caps.concurrency != self.caps.concurrency {
            let slots = caps.concurrency.map(|slots| slots.min(Semaphore::MAX_PERMITS));
            limits.slots = slots.map(|slots| Arc::new(Semaphore::new(slots)));
        }
        if (Caps { concurrency: self.caps.concurrency, ..caps }) != self.caps {
            limits.rate = Some(Arc::default());
            limits.shared = self.shared.as_ref().map(|shared| shared.new_member());
        }
        limits
    }

    /// No limits, for requests that do not count against them. What the server has counted holds.
    pub fn lifted(&self) -> Self {
        Self {
            caps: Caps::default(),
            slots: None,
            rate: None,
            shared: None,
            pause: Arc::default(),
            prompt_counts: self.prompt_counts.clone(),
        }
    }

    pub fn check(&self) -> Result<()> {
        let has_rate =
            self.caps.requests_per_minute.is_some() || self.caps.tokens_per_minute.is_some();
        if self.shared.is_some() && !has_rate {
            let message = "`shared_limits` needs `requests_per_minute` or `tokens_per_minute`";
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok(())
    }

    pub fn are_set(&self) -> bool {
        self.caps != Caps::default()
    }

    /// Waits until the caps and the server allow one try.
    pub async fn admit(&self, estimate: impl FnOnce() -> u64) -> Permit {
        self.admit_or_skip_pause(estimate, |_| false).await
    }

    /// Like [`admit`](Self::admit), but does not sit out the server's pause if the caller
    /// `has_alternative`. Sending then asks the pause again, and fails the try at once.
    pub async fn admit_or_skip_pause(
        &self,
        estimate: impl FnOnce() -> u64,
        has_alternative: impl Fn(&Error) -> bool,
    ) -> Permit {
        // The slot comes first, so that a request is counted in the minute in which it is sent.
        let slot = match &self.slots {
            Some(slots) => Arc::clone(slots).acquire_owned().await.ok(),
            None => None,
        };
        let mut permit = Permit { _slot: slot, ..Permit::default() };
        _ = self.pause.wait(&has_alternative).await;
        let Some(rate) = &self.rate else { return permit };
        let tokens = self.caps.tokens_per_minute.map_or(0, |_| estimate());
        if self.shared.is_none()
            && let Some(number) = rate.enter_at_once(tokens, self.caps)
        {
            permit.ticket = Some((Arc::clone(rate), number));
            return permit;
        }
        let _turn = rate.queue.lock().await;
        // The local count is kept beside a shared one, so that it is right when the store goes away.
        rate.room_for(tokens, self.caps).await;
        _ = self.pause.wait(&has_alternative).await;
        if let Some(shared) = &self.shared {
            let fits = |share| rate.window().full_until(tokens, share).is_none();
            permit.shared = Some(shared.enter(tokens, self.caps, &fits).await);
        }
        permit.ticket = Some((Arc::clone(rate), rate.window().enter(tokens)));
        permit
    }
}

impl Permit {
    /// Replaces the estimate with what was used. Where nothing was reported, the estimate stands.
    pub(crate) fn settle(self, usage: Usage) {
        if let Some((rate, number)) = &self.ticket
            && usage.total_tokens() > 0
        {
            rate.window().correct(*number, usage.total_tokens());
            rate.corrected.notify_one();
            self.shared.iter().for_each(|entry| entry.correct(usage.total_tokens()));
        }
    }

    /// As [`SharedEntry::take_events`], where the limits are shared.
    pub(crate) fn take_events(&self, path: &str) -> Vec<Event> {
        self.shared.as_ref().map(|entry| entry.take_events(path)).unwrap_or_default()
    }
}

#[derive(Default)]
struct Rate {
    /// Waiters go in order, so that small requests cannot starve a large one.
    queue: tokio::sync::Mutex<()>,
    window: Mutex<Window>,
    corrected: Notify,
}

impl Rate {
    fn window(&self) -> MutexGuard<'_, Window> {
        lock(&self.window)
    }

    /// Enters if there is room and nobody is waiting. Threads that merely met at the queue would
    /// start a line in which each waits for the scheduler, and under load it would never clear.
    fn enter_at_once(&self, tokens: u64, caps: Caps) -> Option<u64> {
        let mut window = self.window();
        let _turn = self.queue.try_lock().ok()?;
        window.full_until(tokens, caps).is_none().then(|| window.enter(tokens))
    }

    async fn room_for(&self, tokens: u64, caps: Caps) {
        loop {
            let Some(next_expiry) = self.window().full_until(tokens, caps) else { return };
            // Either way there may be room now.
            let _ = timeout_at(next_expiry, self.corrected.notified()).await;
        }
    }
}

/// The requests of the last minute. A token bucket would let twice the limit through in one.
#[derive(Default)]
struct Window {
    /// When each request stops counting, and its tokens.
    entries: VecDeque<(Instant, u64)>,
    expired: u64,
    tokens: u128,
}

impl Window {
    /// When to look again, if there is no room for the request now.
    fn full_until(&mut self, tokens: u64, caps: Caps) -> Option<Instant> {
        let now = Instant::now();
        while let Some((_, freed)) = self.entries.pop_front_if(|(expiry, _)| *expiry <= now) {
            self.tokens -= u128::from(freed);
            self.expired += 1;
        }
        let requests = self.entries.len() as u64;
        let total = self.tokens + u128::from(tokens);
        let full = caps.requests_per_minute.is_some_and(|most| requests >= most.into())
            || caps.tokens_per_minute.is_some_and(|most| total > most.into());
        // A request estimated above the whole limit goes alone rather than never.
        self.entries.front().filter(|_| full).map(|(expiry, _)| *expiry)
    }

    /// Gives the request's serial number.
    fn enter(&mut self, tokens: u64) -> u64 {
        self.entries.push_back((Instant::now() + MINUTE, tokens));
        self.tokens += u128::from(tokens);
        self.expired + self.entries.len() as u64 - 1
    }

    fn correct(&mut self, number: u64, tokens: u64) {
        let index = number.checked_sub(self.expired).and_then(|index| index.try_into().ok());
        if let Some((_, counted)) = index.and_then(|index| self.entries.get_mut(index)) {
            self.tokens = self.tokens - u128::from(*counted) + u128::from(tokens);
            *counted = tokens;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn limits(concurrency: Option<usize>, requests: Option<u32>, tokens: Option<u64>) -> Limits {
        let caps = Caps { concurrency, requests_per_minute: requests, tokens_per_minute: tokens };
        Limits::default().with_caps(caps)
    }

    #[tokio::test(start_paused = true)]
    async fn no_minute_holds_more_than_the_limit() {
        let limits = limits(None, Some(2), None);
        let start = Instant::now();
        let mut seconds = Vec::new();
        for _ in 0..5 {
            limits.clone().admit(|| 1).await;
            seconds.push(start.elapsed().as_secs());
        }
        assert_eq!(seconds, [0, 0, 60, 60, 120]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_corrected_estimate_lets_a_waiter_in() {
        let limits = limits(None, None, Some(100));
        let start = Instant::now();
        let first = limits.admit(|| 80).await;
        tokio::join!(limits.admit(|| 80), async { first.settle(Usage::new(5, 5)) });
        assert_eq!(start.elapsed(), Duration::ZERO);
        limits.admit(|| 80).await;
        assert_eq!(start.elapsed(), MINUTE);
    }

    #[test]
    fn threads_never_queue_while_there_is_room() {
        let limits = limits(None, Some(u32::MAX), None);
        let admit_many = || (0..20_000).all(|_| limits.admit(|| 1).now_or_never().is_some());
        std::thread::scope(|scope| {
            let threads = [(); 4].map(|()| scope.spawn(admit_many));
            assert!(threads.into_iter().all(|thread| thread.join().unwrap()));
        });
    }

    #[tokio::test(start_paused = true)]
    async fn an_oversized_request_goes_alone() {
        let limits = limits(None, None, Some(100));
        assert!(limits.admit(|| 500).now_or_never().is_some());
        assert!(limits.admit(|| 1).now_or_never().is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_cancelled_wait_holds_nothing() {
        let limits = limits(Some(1), Some(2), None);
        let held = limits.admit(|| 80).await;
        assert!(limits.admit(|| 80).now_or_never().is_none());
        drop(held);
        assert!(limits.admit(|| 80).now_or_never().is_some());
        assert!(limits.admit(|| 80).now_or_never().is_none());
        tokio::time::advance(MINUTE).await;
        assert!(limits.admit(|| 80).now_or_never().is_some());
    }
}
