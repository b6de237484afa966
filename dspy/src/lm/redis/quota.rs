//! Requests and tokens a minute, counted across processes.

use std::sync::Arc;
use std::time::Duration;

use super::{Redis, eval, unique_name};
use crate::lm::limits::Caps;
use crate::lm::{EmbedderBuilder, LmBuilder};

const ENTER: &str = include_str!("enter.lua");
const CORRECT: &str = "
local counted = redis.call('HGET', KEYS[2], ARGV[1])
if counted then
  redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
  redis.call('HINCRBY', KEYS[2], 'total', string.format('%d', ARGV[2] - counted))
end";
/// Other processes' corrections make room unannounced, and asking keeps a waiter's place.
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// Lua's numbers are exact only so far, and a server's counts can be anything.
const MOST_TOKENS: u64 = 1 << 40;

#[derive(Clone)]
pub(in crate::lm) struct Quota {
    pub redis: Redis,
    /// The requests of the last minute, their tokens, and who is waiting.
    keys: Arc<[String; 3]>,
}

/// One request in the shared count.
pub(in crate::lm) struct Entry {
    pub quota: Quota,
    name: String,
}

impl LmBuilder {
    /// Counts [`requests_per_minute`](Self::requests_per_minute) and
    /// [`tokens_per_minute`](Self::tokens_per_minute) together with every model, in any process,
    /// that names the same `quota` on this server. While the server is away, each counts alone.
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
    pub fn shared_limits(mut self, redis: &Redis, quota: &str) -> Self {
        let keys = ["requests", "tokens", "waiting"];
        let keys = keys.map(|part| redis.key(format_args!("quota:{{{quota}}}:{part}")));
        self.policy.quota = Some(Quota { redis: redis.clone(), keys: keys.into() });
        self
    }
}

impl EmbedderBuilder {
    /// As [`LmBuilder::shared_limits`].
    pub fn shared_limits(mut self, redis: &Redis, quota: &str) -> Self {
        self.shared = self.shared.shared_limits(redis, quota);
        self
    }
}

impl Quota {
    /// Waits until the quota has room, or Redis is away.
    pub async fn enter(&self, tokens: u64, caps: Caps) -> Entry {
        let name = unique_name();
        let mut command = eval(ENTER, &*self.keys);
        command.arg(&name).arg(tokens.min(MOST_TOKENS));
        command.arg(caps.requests_per_minute.unwrap_or(u32::MAX));
        command.arg(caps.tokens_per_minute.unwrap_or(u64::MAX));
        while let Some(millis @ 1..) = self.redis.run::<u64>(&command).await {
            tokio::time::sleep(Duration::from_millis(millis).min(LONGEST_PAUSE)).await;
        }
        Entry { quota: self.clone(), name }
    }
}

impl Entry {
    pub fn correct(&self, tokens: u64) {
        let mut command = eval(CORRECT, &*self.quota.keys);
        command.arg(&self.name).arg(tokens.min(MOST_TOKENS));
        self.quota.redis.run_later(command);
    }
}
