//! A journal as one hash.

use std::time::Duration;

use super::{Redis, eval};
use crate::error::Result;
use crate::journal::{Journal, JournalStore};
use crate::util::options::check_nonzero;
use crate::util::unique::unique_name;

const DEFAULT_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// Redis refuses an expiry that overflows its clock.
const LONGEST_LIFETIME: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// A command may be sent twice if its connection breaks. The mark in front of the entry lets the
/// second see that the first was its own.
const INSERT: &str = "
    redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[2])
    redis.call('PEXPIRE', KEYS[1], ARGV[3])
    return redis.call('HGET', KEYS[1], ARGV[1]) == ARGV[2]";

impl Journal {
    /// The journal of the run with this name, in Redis. Feature `redis`. It is kept for 30 days
    /// after its last entry.
    ///
    /// Unlike a cache, a journal cannot be done without: while the server is away, the run fails
    /// with [`ErrorKind::Connection`](crate::ErrorKind::Connection), and can be run again later.
    /// The server must not evict keys, and needs `appendonly yes` to survive its own crash.
    ///
    /// ```
    /// let redis = dspy::Redis::new("redis://127.0.0.1:6379")?;
    /// let journal = dspy::Journal::redis(&redis, "ticket-4711");
    /// # Ok::<(), dspy::Error>(())
    /// ```
    pub fn redis(redis: &Redis, run: &str) -> Self {
        Self::redis_with_lifetime(redis, run, DEFAULT_LIFETIME)
    }

    /// The same, kept for this long after its last entry.
    pub fn redis_with_lifetime(redis: &Redis, run: &str, lifetime: Duration) -> Self {
        let key = redis.key(format_args!("journal:{run}"));
        Self::new(RedisStore { redis: redis.clone(), key, lifetime })
    }
}

struct RedisStore {
    redis: Redis,
    key: String,
    lifetime: Duration,
}

impl JournalStore for RedisStore {
    async fn get(&self, key: &str) -> Result<Option<String>> {
        let marked: Option<String> =
            self.redis.query(redis::cmd("HGET").arg(&self.key).arg(key)).await?;
        Ok(marked.map(|text| text.split_once(' ').map_or("", |(_, entry)| entry).to_owned()))
    }

    async fn insert(&self, key: &str, entry: &str) -> Result<bool> {
        let millis = self.lifetime.min(LONGEST_LIFETIME).as_millis() as u64;
        check_nonzero("lifetime", millis)?;
        let mut command = eval(INSERT, std::slice::from_ref(&self.key));
        command.arg(key).arg(format!("{} {entry}", unique_name())).arg(millis);
        self.redis.query(&command).await
    }
}
