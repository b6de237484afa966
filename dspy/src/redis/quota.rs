//! Requests and tokens a minute, counted across processes.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::{Redis, eval, unique_name};
use crate::embed::EmbedderBuilder;
use crate::event::Event;
use crate::lm::LmBuilder;
use crate::lm::limits::{Caps, SharedEntry, SharedLimit};
use crate::util::sync::lock;

const ENTER: &str = include_str!("enter.lua");
const CORRECT: &str = "
local counted = redis.call('HGET', KEYS[2], ARGV[1])
if counted then
  redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
  redis.call('HINCRBY', KEYS[2], 'total', string.format('%d', ARGV[2] - counted))
end";
/// Keeps a seat for ten more seconds, and counts the seats.
const CHECK_IN: &str = "
local now = redis.call('TIME')[1]
redis.call('ZREMRANGEBYSCORE', KEYS[4], '-inf', now)
redis.call('ZADD', KEYS[4], now + 10, ARGV[1])
redis.call('EXPIRE', KEYS[4], 10)
return redis.call('ZCARD', KEYS[4])";
const CHECK_IN_INTERVAL: Duration = Duration::from_secs(1);
/// What a process that has never reached the server takes the size of the fleet to be.
const UNKNOWN_FLEET: u32 = 10;
/// Other processes' corrections make room unannounced, and asking keeps a waiter's place.
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// Lua's numbers are exact only so far, and a server's counts can be anything.
const MOST_TOKENS: u64 = 1 << 40;

#[derive(Clone)]
struct Quota {
    redis: Redis,
    /// The requests of the last minute, their tokens, who is waiting, and the seats.
    keys: Arc<[String; 4]>,
    seat: Arc<Seat>,
}

/// A place among those who share a quota, which sets its holder's share in an outage.
#[derive(Default)]
struct Seat {
    /// How many seats there are, or zero until the server has said.
    fleet: AtomicU32,
    keeper: Mutex<Option<JoinHandle<()>>>,
}

/// One request in the shared count.
struct Entry {
    quota: Quota,
    name: String,
}

impl LmBuilder {
    /// Counts [`requests_per_minute`](Self::requests_per_minute) and
    /// [`tokens_per_minute`](Self::tokens_per_minute) together with every model, in any process,
    /// that names the same `quota` on this server. While the server is away, each keeps to an equal
    /// share.
    ///
    /// ```
    /// let redis = dspy::Redis::new("redis://127.0.0.1")?;
    /// let lm = dspy::Lm::builder("openai/gpt-6-luna")
    ///     .api_key("sk-example")
    ///     .requests_per_minute(500)
    ///     .shared_limits(&redis, "openai-luna")
    ///     .build()?;
    /// # Ok::<(), dspy::Error>(())
    /// ```
    pub fn shared_limits(mut self, redis: &Redis, quota: impl Into<String>) -> Self {
        let quota = quota.into();
        let keys = ["requests", "tokens", "waiting", "seats"];
        let keys = keys.map(|part| redis.key(format_args!("quota:{{{quota}}}:{part}")));
        self.limits.shared =
            Some(Arc::new(Quota { redis: redis.clone(), keys: keys.into(), seat: Arc::default() }));
        self
    }
}

impl EmbedderBuilder {
    /// As [`LmBuilder::shared_limits`].
    pub fn shared_limits(mut self, redis: &Redis, quota: impl Into<String>) -> Self {
        self.shared = self.shared.shared_limits(redis, quota);
        self
    }
}

impl SharedLimit for Quota {
    fn enter<'a>(
        &'a self,
        tokens: u64,
        caps: Caps,
        fits: &'a (dyn Fn(Caps) -> bool + Sync),
    ) -> BoxFuture<'a, Box<dyn SharedEntry>> {
        Box::pin(async move {
            Box::new(self.wait_for_room(tokens, caps, fits).await) as Box<dyn SharedEntry>
        })
    }

    fn new_member(&self) -> Arc<dyn SharedLimit> {
        Arc::new(Self { seat: Arc::default(), ..self.clone() })
    }
}

impl Quota {
    /// Waits until the quota has room or, while Redis is away, until the request `fits` a share.
    async fn wait_for_room(&self, tokens: u64, caps: Caps, fits: impl Fn(Caps) -> bool) -> Entry {
        let seat = &self.seat;
        self.keep(seat).await;
        let name = unique_name();
        let mut command = eval(ENTER, &*self.keys);
        command.arg(&name).arg(tokens.min(MOST_TOKENS));
        command.arg(caps.requests_per_minute.unwrap_or(u32::MAX));
        command.arg(caps.tokens_per_minute.unwrap_or(u64::MAX));
        loop {
            match self.redis.run::<u64>(&command).await {
                Some(0) => break,
                Some(millis) => sleep(Duration::from_millis(millis).min(LONGEST_PAUSE)).await,
                None if fits(seat.share_of(caps)) => break,
                None => sleep(LONGEST_PAUSE).await,
            }
        }
        Entry { quota: self.clone(), name }
    }

    /// Keeps the seat for as long as its model lives, as an idle process may wake in an outage.
    async fn keep(&self, seat: &Arc<Seat>) {
        if lock(&seat.keeper).as_ref().is_some_and(|keeper| !keeper.is_finished()) {
            return;
        }
        // The task must not own the seat, or it would never end.
        let quota = Self { seat: Arc::default(), ..self.clone() };
        let held = Arc::downgrade(seat);
        let name = unique_name();
        self.check_in(seat, &name).await;
        *lock(&seat.keeper) = Some(tokio::spawn(async move {
            loop {
                sleep(CHECK_IN_INTERVAL).await;
                let Some(seat) = held.upgrade() else { return };
                quota.check_in(&seat, &name).await;
            }
        }));
    }

    async fn check_in(&self, seat: &Seat, name: &str) {
        if let Some(seats) = self.redis.run::<u32>(eval(CHECK_IN, &*self.keys).arg(name)).await {
            // The count falls slowly, as a server that has restarted does not know everyone yet.
            let earlier = seat.fleet.load(Ordering::Relaxed);
            seat.fleet.store(seats.max(earlier.saturating_sub(1)), Ordering::Relaxed);
        }
    }
}

impl Seat {
    fn share_of(&self, caps: Caps) -> Caps {
        let fleet = match self.fleet.load(Ordering::Relaxed) {
            0 => UNKNOWN_FLEET,
            known => known,
        };
        Caps {
            requests_per_minute: caps.requests_per_minute.map(|most| most / fleet),
            tokens_per_minute: caps.tokens_per_minute.map(|most| most / u64::from(fleet)),
            ..caps
        }
    }
}

impl SharedEntry for Entry {
    fn take_events(&self, path: &str) -> Vec<Event> {
        self.quota.redis.take_events(path)
    }

    fn correct(&self, tokens: u64) {
        let mut command = eval(CORRECT, &*self.quota.keys);
        command.arg(&self.name).arg(tokens.min(MOST_TOKENS));
        self.quota.redis.run_later(command);
    }
}
