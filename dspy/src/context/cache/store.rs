//! The trait behind every cache.

use std::convert::Infallible;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::context::Context;

/// Where a [`Cache`](super::Cache) keeps its entries. Implement it for a store of your own.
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

    /// Looks for the reply to a model call, which is sent if there is none. The default calls
    /// [`get`](Self::get).
    ///
    /// A store that several processes share can keep them from sending the same request at once. It
    /// gives one process a [lease](CacheClaim::Lease), and makes the others wait up to `patience`
    /// for that process to store the reply.
    fn claim(&self, key: &str, patience: Duration) -> impl Future<Output = CacheClaim> + Send {
        let _ = patience;
        async { self.get(key).await.map_or(CacheClaim::Miss, CacheClaim::Hit) }
    }

    /// Runs after each call that used the cache, so that the store can tell the subscribers of
    /// `cx` about its health. The default does nothing.
    fn report(&self, cx: &Context) {
        let _ = cx;
    }
}

/// What [`CacheStore::claim`] found.
#[derive(Default)]
#[non_exhaustive]
pub enum CacheClaim {
    /// The entry.
    Hit(Vec<u8>),
    /// There is no entry.
    #[default]
    Miss,
    /// There is no entry, and other processes wait for this one's. The future is polled while the
    /// request runs, so that it can renew the lease, and is dropped when the request has ended.
    Lease(BoxFuture<'static, Infallible>),
}

impl fmt::Debug for CacheClaim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hit(_) => "Hit(..)",
            Self::Miss => "Miss",
            Self::Lease(_) => "Lease(..)",
        })
    }
}

/// [`CacheStore`] in a form that can be boxed.
pub(super) trait DynStore: Send + Sync {
    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Option<Vec<u8>>>;
    fn write<'a>(&'a self, key: &'a str, entry: Vec<u8>) -> BoxFuture<'a, ()>;
    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()>;
    fn read_or_claim<'a>(&'a self, key: &'a str, patience: Duration) -> BoxFuture<'a, CacheClaim>;
    fn report_to(&self, cx: &Context);
}

impl<S: CacheStore> DynStore for S {
    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Option<Vec<u8>>> {
        empty_on_panic(async { self.get(key).await })
    }

    fn write<'a>(&'a self, key: &'a str, entry: Vec<u8>) -> BoxFuture<'a, ()> {
        empty_on_panic(async { self.put(key, entry).await })
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()> {
        empty_on_panic(async { self.remove(key).await })
    }

    fn read_or_claim<'a>(&'a self, key: &'a str, patience: Duration) -> BoxFuture<'a, CacheClaim> {
        empty_on_panic(async move { self.claim(key, patience).await })
    }

    fn report_to(&self, cx: &Context) {
        self.report(cx);
    }
}

/// A store that panics acts as an empty one. The panic hook has already reported the panic.
fn empty_on_panic<'a, T: Default + 'a>(
    work: impl Future<Output = T> + Send + 'a,
) -> BoxFuture<'a, T> {
    Box::pin(AssertUnwindSafe(work).catch_unwind().map(Result::unwrap_or_default))
}
