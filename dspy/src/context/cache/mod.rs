//! The response cache.

mod disk;
mod layers;
mod memory;

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;
use tokio::sync::OnceCell;

use super::Context;
use crate::error::{ErrorKind, Result};
use crate::lm::{Embedder, Lm, Reply, Request};
use crate::record::Usage;
use crate::util::stored::sha256;
use crate::util::sync::lock;

/// Part of every key, so that entries in another format are never read.
const FORMAT_VERSION: u32 = 1;
const DEFAULT_MEMORY_BYTES: usize = 64 << 20;
const DEFAULT_DISK_BYTES: u64 = 1 << 30;

/// Where a [`Cache`] keeps its entries. Implement it for a store of your own.
///
/// Keys are 64 hex digits. A store that fails should act as if it were empty: a cache never fails
/// a call.
pub trait CacheStore: Send + Sync + 'static {
    /// The entry under `key`.
    fn get(&self, key: &str) -> impl Future<Output = Option<Vec<u8>>> + Send;
    /// Keeps `entry` under `key`, for as long as there is room.
    fn put(&self, key: &str, entry: Vec<u8>) -> impl Future<Output = ()> + Send;
    /// Drops the entry under `key`.
    fn remove(&self, key: &str) -> impl Future<Output = ()> + Send;
}

pub(crate) trait DynStore: Send + Sync {
    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Option<Vec<u8>>>;
    fn write<'a>(&'a self, key: &'a str, entry: Option<Vec<u8>>) -> BoxFuture<'a, ()>;

    /// Like `read`, but may wait for up to `patience` for another process to write the entry.
    fn claim<'a>(&'a self, key: &'a str, _patience: Duration) -> BoxFuture<'a, Claim> {
        Box::pin(async { Claim::Entry(self.read(key).await) })
    }

    fn report_to(&self, _cx: &Context) {}
}

pub(crate) enum Claim {
    Entry(Option<Vec<u8>>),
    /// There is no entry, and other processes wait for ours for as long as this is polled.
    #[cfg_attr(not(feature = "redis"), expect(dead_code, reason = "only Redis has leases"))]
    Lease(BoxFuture<'static, Infallible>),
}

impl Context {
    pub(super) fn report_cache_health(&self) {
        self.env.cache.iter().for_each(|cache| cache.store.report_to(self));
    }
}

impl<S: CacheStore> DynStore for S {
    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Option<Vec<u8>>> {
        Box::pin(self.get(key))
    }

    fn write<'a>(&'a self, key: &'a str, entry: Option<Vec<u8>>) -> BoxFuture<'a, ()> {
        match entry {
            Some(entry) => Box::pin(self.put(key, entry)),
            None => Box::pin(self.remove(key)),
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

type Flights = Mutex<HashMap<Key, Weak<Flight>>>;

/// One request in flight, which all who ask the same wait for.
struct Flight {
    key: Key,
    outcome: OnceCell<Result<Reply>>,
    flights: Arc<Flights>,
}

impl Drop for Flight {
    fn drop(&mut self) {
        let mut flights = lock(&self.flights);
        if flights.get(&self.key).is_some_and(|flight| std::ptr::eq(flight.as_ptr(), self)) {
            flights.remove(&self.key);
        }
    }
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
    /// [`ErrorKind::Io`] if the folder cannot be made or written to.
    pub fn disk(folder: impl AsRef<Path>) -> Result<Self> {
        Self::disk_with_limit(folder, DEFAULT_DISK_BYTES)
    }

    /// A cache in a folder that drops the least recently used entries past `max_bytes`.
    ///
    /// # Errors
    /// As [`disk`](Self::disk).
    pub fn disk_with_limit(folder: impl AsRef<Path>, max_bytes: u64) -> Result<Self> {
        disk::Disk::open(folder.as_ref(), max_bytes).map(Self::new)
    }

    /// A cache in a store of your own.
    pub fn new(store: impl CacheStore) -> Self {
        Self::of(store)
    }

    pub(crate) fn of(store: impl DynStore + 'static) -> Self {
        Self { store: Arc::new(store), flights: Arc::default(), keeps_rejected: false }
    }

    pub(super) async fn get_or_call(
        &self,
        key: Key,
        patience: Duration,
        call: impl Future<Output = Result<Reply>>,
    ) -> Result<Reply> {
        let flight = self.join(key);
        let mut paid = false;
        // If the caller who is paying gives up or runs out of budget, the next one takes over.
        let outcome = flight.outcome.get_or_try_init(|| async {
            let name = key.to_string();
            let read = |entry: Vec<u8>| serde_json::from_slice(unseal(key, &entry)?).ok();
            let mut lease = match self.store.claim(&name, patience).await {
                Claim::Entry(entry) => match entry.and_then(read) {
                    Some(reply) => return Ok(Ok(reply)),
                    None => Box::pin(std::future::pending()),
                },
                Claim::Lease(lease) => lease,
            };
            paid = true;
            let result = tokio::select! {
                biased;
                result = call => result,
                never = &mut lease => match never {},
            };
            if let Ok(reply) = &result {
                let entry = serde_json::to_vec(reply).ok().map(|json| seal(key, json));
                self.store.write(&name, entry).await;
            }
            lock(&self.flights).remove(&key);
            match result {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::Budget | ErrorKind::Auth | ErrorKind::Quota
                    ) =>
                {
                    Err(error)
                }
                result => Ok(result),
            }
        });
        let mut result = outcome.await?.clone();
        match &mut result {
            _ if paid => {}
            Ok(reply) => {
                (reply.cached, reply.usage, reply.cost) = (true, Usage::default(), Some(0.0))
            }
            Err(error) => *error = error.clone().with_usage(Usage::default()).with_cost(0.0),
        }
        result
    }

    pub(super) async fn vector(&self, key: Key) -> Option<Vec<f32>> {
        let entry = self.store.read(&key.to_string()).await?;
        Some(unseal(key, &entry)?.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }

    pub(super) async fn keep_vector(&self, key: Key, vector: &[f32]) {
        let bytes = vector.iter().flat_map(|number| number.to_le_bytes()).collect();
        self.store.write(&key.to_string(), Some(seal(key, bytes))).await;
    }

    /// This cache with `front` asked first.
    pub(crate) fn behind(&self, front: impl CacheStore) -> Self {
        Self::of(layers::Layers(Box::new(front), Arc::clone(&self.store)))
    }

    fn join(&self, key: Key) -> Arc<Flight> {
        let mut flights = lock(&self.flights);
        flights.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let flight = Arc::new(Flight {
                key,
                outcome: OnceCell::new(),
                flights: Arc::clone(&self.flights),
            });
            flights.insert(key, Arc::downgrade(&flight));
            flight
        })
    }

    pub(super) async fn remove(&self, key: Key) {
        self.store.write(&key.to_string(), None).await;
        lock(&self.flights).remove(&key);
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
        Self::digest(&(FORMAT_VERSION, lm.identity(), request))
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
