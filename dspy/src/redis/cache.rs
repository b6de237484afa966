//! Cache entries in Redis, and the leases by which processes share a request in flight.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Redis, eval, unique_name};
use crate::context::{Cache, CacheClaim, CacheStore, Context};

const DEFAULT_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// A larger one would hold up the one connection.
const LARGEST_ENTRY: usize = 4 << 20;
/// How long a process that has died can keep the others waiting.
const LEASE_MILLIS: u64 = 3000;
const RENEWAL_INTERVAL: Duration = Duration::from_millis(LEASE_MILLIS / 3);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Gives the entry if there is one, and whether the lease is now the caller's.
const CLAIM: &str = "
local entry = redis.call('GET', KEYS[1])
if entry then return {entry, 0} end
if (redis.call('GET', KEYS[2]) or ARGV[1]) ~= ARGV[1] then return {false, 0} end
redis.call('SET', KEYS[2], ARGV[1], 'PX', ARGV[2])
return {false, 1}";
const RELEASE: &str =
    "if redis.call('GET', KEYS[2]) == ARGV[1] then redis.call('DEL', KEYS[2]) end";

impl Cache {
    /// A cache that processes share, whose entries last a week. Feature `redis`.
    ///
    /// Identical requests in flight share one call across processes too.
    pub fn redis(redis: &Redis) -> Self {
        Self::redis_with_lifetime(redis, DEFAULT_LIFETIME)
    }

    /// Like [`redis`](Self::redis), with entries that last for `lifetime`.
    pub fn redis_with_lifetime(redis: &Redis, lifetime: Duration) -> Self {
        // Redis refuses an expiry of zero, and one that overflows its clock.
        let millis = lifetime.as_millis().clamp(1, 1 << 50) as u64;
        Self::new(Store { redis: redis.clone(), millis })
    }
}

struct Store {
    redis: Redis,
    millis: u64,
}

impl Store {
    fn entry_key(&self, key: &str) -> String {
        self.redis.key(format_args!("cache:{{{key}}}"))
    }
}

impl CacheStore for Store {
    async fn get(&self, key: &str) -> Option<Vec<u8>> {
        self.redis.run(redis::cmd("GET").arg(self.entry_key(key))).await?
    }

    async fn put(&self, key: &str, entry: Vec<u8>) {
        if entry.len() > LARGEST_ENTRY {
            return self.remove(key).await;
        }
        let command = redis::Cmd::pset_ex(self.entry_key(key), entry, self.millis);
        self.redis.run::<()>(&command).await;
    }

    async fn remove(&self, key: &str) {
        self.redis.run::<()>(&redis::Cmd::del(self.entry_key(key))).await;
    }

    async fn claim(&self, key: &str, patience: Duration) -> CacheClaim {
        let keys = [self.entry_key(key), self.redis.key(format_args!("lease:{{{key}}}"))];
        let redis = self.redis.clone();
        let mut lease = Lease { redis, keys, holder: unique_name(), may_be_held: false };
        let started = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            match lease.ask().await {
                Some((_, true)) => return CacheClaim::Lease(Box::pin(lease.keep())),
                Some((Some(entry), false)) => return CacheClaim::Hit(entry),
                Some((None, false)) if started.elapsed() < patience => sleep(pause).await,
                _ => return CacheClaim::Miss,
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn report(&self, cx: &Context) {
        cx.emit_pending(|path| self.redis.take_events(path));
    }
}

/// The right to make the request for an entry. Dropping it lets the next process try.
struct Lease {
    redis: Redis,
    keys: [String; 2],
    holder: String,
    may_be_held: bool,
}

impl Lease {
    async fn ask(&mut self) -> Option<(Option<Vec<u8>>, bool)> {
        let mut command = eval(CLAIM, &self.keys);
        // If this is cancelled, the server may still grant it.
        self.may_be_held = true;
        let answer = self.redis.run(command.arg(&self.holder).arg(LEASE_MILLIS)).await;
        self.may_be_held = matches!(answer, Some((_, true)));
        answer
    }

    /// Renews only while polled, so that a call that nobody drives holds up no other process.
    async fn keep(mut self) -> Infallible {
        loop {
            sleep(RENEWAL_INTERVAL).await;
            self.ask().await;
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.may_be_held {
            let mut command = eval(RELEASE, &self.keys);
            command.arg(&self.holder);
            self.redis.run_later(command);
        }
    }
}
