//! The trait behind every journal.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;

use crate::error::Result;
use crate::util::sync::{catch_panic, lock};

/// Where a [`Journal`](super::Journal) keeps the entries of one run. Implement it for a store of
/// your own, such as a table whose primary key is the run and the key.
///
/// An entry is JSON text, is written once, and never changes. A key has at most 64 ASCII
/// characters. If a method fails, the run stops with that error before it does anything more.
///
/// ```
/// use std::collections::HashMap;
/// use std::sync::Mutex;
///
/// #[derive(Default)]
/// struct Table(Mutex<HashMap<String, String>>);
///
/// impl dspy::JournalStore for Table {
///     async fn get(&self, key: &str) -> dspy::Result<Option<String>> {
///         Ok(self.0.lock().unwrap().get(key).cloned())
///     }
///
///     async fn insert(&self, key: &str, entry: &str) -> dspy::Result<bool> {
///         let mut rows = self.0.lock().unwrap();
///         let is_new = !rows.contains_key(key);
///         rows.entry(key.into()).or_insert(entry.into());
///         Ok(is_new)
///     }
/// }
///
/// let journal = dspy::Journal::new(Table::default());
/// ```
pub trait JournalStore: Send + Sync + 'static {
    /// The entry under `key`.
    fn get(&self, key: &str) -> impl Future<Output = Result<Option<String>>> + Send;

    /// Stores `entry` unless `key` has one, and tells whether it did.
    ///
    /// This has to be atomic. It is what stops two processes from running the same tool call.
    fn insert(&self, key: &str, entry: &str) -> impl Future<Output = Result<bool>> + Send;

    /// Makes the entries so far survive a power cut. It is called before a side effect. The default
    /// does nothing, which suits a store that commits each insert.
    fn flush(&self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// [`JournalStore`] in a form that can be boxed.
pub(super) trait DynStore: Send + Sync {
    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<String>>>;
    fn write<'a>(&'a self, key: &'a str, entry: &'a str) -> BoxFuture<'a, Result<bool>>;
    fn sync(&self) -> BoxFuture<'_, Result<()>>;
}

impl<S: JournalStore> DynStore for S {
    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(catch_panic(store_name, async { self.get(key).await }))
    }

    fn write<'a>(&'a self, key: &'a str, entry: &'a str) -> BoxFuture<'a, Result<bool>> {
        Box::pin(catch_panic(store_name, async { self.insert(key, entry).await }))
    }

    fn sync(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(catch_panic(store_name, async { self.flush().await }))
    }
}

fn store_name() -> String {
    "the journal's store".into()
}

/// Entries in memory. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct MemoryStore(Arc<Mutex<BTreeMap<String, String>>>);

impl MemoryStore {
    pub fn of(entries: BTreeMap<String, String>) -> Self {
        Self(Arc::new(Mutex::new(entries)))
    }

    pub fn entries(&self) -> BTreeMap<String, String> {
        lock(&self.0).clone()
    }
}

impl JournalStore for MemoryStore {
    async fn get(&self, key: &str) -> Result<Option<String>> {
        Ok(lock(&self.0).get(key).cloned())
    }

    async fn insert(&self, key: &str, entry: &str) -> Result<bool> {
        let mut entries = lock(&self.0);
        let is_new = !entries.contains_key(key);
        if is_new {
            entries.insert(key.into(), entry.into());
        }
        Ok(is_new)
    }
}
