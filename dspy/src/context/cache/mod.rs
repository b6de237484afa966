//! The response cache.

mod disk;
mod flight;
mod layers;
mod memory;
mod store;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

pub(super) use self::flight::Caller;
use self::flight::Flights;
use self::store::DynStore;
pub use self::store::{CacheClaim, CacheStore};
use super::Context;
use crate::embed::Embedder;
use crate::error::Result;
use crate::lm::{Lm, Reply, Request};
use crate::record::Usage;
use crate::schema::Schema;
use crate::util::floats;
use crate::util::stored::sha256;

/// Part of every key, so that entries in another format are never read.
const FORMAT_VERSION: u32 = 1;
const CONSTRAINED_VERSION: u32 = 2;
const DEFAULT_MEMORY_BYTES: usize = 64 << 20;
const DEFAULT_DISK_BYTES: u64 = 1 << 30;

impl Context {
    pub(super) fn report_cache_health(&self) {
        if let Some(cache) = &self.env.cache {
            cache.store.report_to(self);
        }
    }
}

/// Answers a repeated request without calling the model. Clones share their entries.
///
/// A hit is marked, uses no tokens and costs nothing. Identical requests in flight share one call.
///
/// ```
/// # use dspy::prelude::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::replies(["Hi"]).context();
/// let cx = cx.with_cache(Cache::memory());
/// assert!(!cx.chat([Message::user("Hello")]).await?.is_cached());
/// assert!(cx.chat([Message::user("Hello")]).await?.is_cached());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Cache {
    store: Arc<dyn DynStore>,
    flights: Arc<Flights>,
    pub(super) keeps_rejected: bool,
}

impl Cache {
    /// Keeps replies that failed their contract, so that repeating a failed call fails again at no
    /// cost. By default they are dropped, and the next call reaches the model.
    #[must_use]
    pub fn keep_rejected(self) -> Self {
        Self { keeps_rejected: true, ..self }
    }

    /// A cache in memory, of at most 64 MiB.
    pub fn memory() -> Self {
        Self::memory_with_limit(DEFAULT_MEMORY_BYTES)
    }

    /// A cache in memory that drops the least recently used entries past `max_bytes`.
    pub fn memory_with_limit(max_bytes: usize) -> Self {
        Self::new(memory::Memory::new(max_bytes))
    }

    /// A cache in a folder, of at most 1 GiB. Several processes may share it.
    ///
    /// # Errors
    /// [`ErrorKind::Io`](crate::ErrorKind::Io) if the folder cannot be made or written to.
    pub fn disk(folder: impl AsRef<Path>) -> Result<Self> {
        Self::disk_with_limit(folder, DEFAULT_DISK_BYTES)
    }

    /// A cache in a folder that drops the least recently used entries past `max_bytes` of disk
    /// space. Each entry takes whole blocks of 4 KiB.
    ///
    /// # Errors
    /// As [`disk`](Self::disk).
    pub fn disk_with_limit(folder: impl AsRef<Path>, max_bytes: u64) -> Result<Self> {
        disk::Disk::open(folder.as_ref(), max_bytes).map(Self::new)
    }

    /// A cache in a store of your own.
    pub fn new(store: impl CacheStore) -> Self {
        Self { store: Arc::new(store), flights: Arc::default(), keeps_rejected: false }
    }

    /// Gives the stored reply, or that of an identical call in flight, or else runs `call`.
    pub(super) async fn get_or_call(
        &self,
        key: Key,
        caller: Caller<'_>,
        call: impl Future<Output = Result<Reply>>,
    ) -> Result<Reply> {
        self.flights.share(key, caller, self.read_or_call(key, caller.lm.patience(), call)).await
    }

    async fn read_or_call(
        &self,
        key: Key,
        patience: Duration,
        call: impl Future<Output = Result<Reply>>,
    ) -> Result<Reply> {
        let name = key.to_string();
        let claim = self.store.read_or_claim(&name, patience).await;
        if let CacheClaim::Hit(entry) = &claim
            && let Some(json) = unseal(key, entry)
            && let Ok(reply) = serde_json::from_slice(json)
        {
            return Ok(as_hit(reply));
        }
        // The lease is held until the entry is written, so that no other process misses it.
        let mut lease = match claim {
            CacheClaim::Lease(lease) => lease,
            _ => Box::pin(std::future::pending()),
        };
        let reply = tokio::select! {
            biased;
            result = call => result?,
            never = &mut lease => match never {},
        };
        if let Ok(json) = serde_json::to_vec(&reply) {
            self.store.write(&name, seal(key, json)).await;
        }
        Ok(reply)
    }

    pub(super) async fn vector(&self, key: Key) -> Option<Vec<f32>> {
        let entry = self.store.read(&key.to_string()).await?;
        floats::from_bytes(unseal(key, &entry)?)
    }

    pub(super) async fn keep_vector(&self, key: Key, vector: &[f32]) {
        let bytes = floats::to_bytes(vector);
        self.store.write(&key.to_string(), seal(key, bytes)).await;
    }

    /// This cache with `front` asked first.
    pub(crate) fn behind(&self, front: impl CacheStore) -> Self {
        Self::new(layers::Layers { front, back: Arc::clone(&self.store) })
    }

    pub(super) async fn remove(&self, key: Key) {
        self.store.delete(&key.to_string()).await;
        self.flights.forget(key);
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").finish_non_exhaustive()
    }
}

/// A hash of the endpoint, the model and the whole request, with no credential in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key([u8; 32]);

impl Key {
    pub fn of(lm: &Lm, request: &Request) -> Self {
        // Version 1 of the keys is from when servers were told to enforce a schema's constraints,
        // which could bend a value to fit. Such replies must not be served again.
        let tool_schemas = request.tools.iter().map(|tool| &tool.parameters);
        let is_constrained = request.schema.iter().chain(tool_schemas).any(Schema::has_constraints);
        let version = if is_constrained { CONSTRAINED_VERSION } else { FORMAT_VERSION };
        Self::digest(&(version, lm.identity(), request))
    }

    pub fn of_text(embedder: &Embedder, text: &str) -> Self {
        Self::digest(&(FORMAT_VERSION, "embedding", embedder.identity(), text))
    }

    fn digest(parts: &impl Serialize) -> Self {
        // The parts are strings, numbers and JSON values, which always serialize.
        Self(sha256(serde_json::to_vec(parts).unwrap_or_default()))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// A reply that was paid for by another call.
pub(super) fn as_hit(mut reply: Reply) -> Reply {
    reply.cached = true;
    reply.usage = Usage::default();
    reply.cost = Some(0.0);
    reply
}

fn checksum(key: Key, body: &[u8]) -> [u8; 32] {
    sha256([&key.0[..], body].concat())
}

/// The body and then a checksum, so that damage that leaves it readable is still a miss.
fn seal(key: Key, mut body: Vec<u8>) -> Vec<u8> {
    body.extend(checksum(key, &body));
    body
}

fn unseal(key: Key, entry: &[u8]) -> Option<&[u8]> {
    let (body, sum) = entry.split_last_chunk()?;
    (checksum(key, body) == *sum).then_some(body)
}
