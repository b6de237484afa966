//! A journal with every reply that a search paid for.
//!
//! It holds no scores and no choices, and each entry is keyed by the request that it answers. A
//! resumed search starts again from its seed and is answered from here. So a changed metric,
//! program or data set can cost calls, but it never gives a stale result.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::context::{CacheStore, FailureStore};
use crate::error::{Error, ErrorKind, Result};
use crate::journal::FileStore;
use crate::lm::Lm;
use crate::program::State;
use crate::util::stored::digest;

// An entry's key is one of these, a dot, and the key of its request.
const REPLY: &str = "reply";
/// A request that was paid for and left no reply to cache, such as one that was cut off.
const FAILED_REQUEST: &str = "failed_request";
/// A whole run that failed in that way. See [`Checkpoint::failed_run`].
const FAILED_RUN: &str = "failure";

#[derive(Serialize, Deserialize)]
struct StoredReply {
    /// A cache entry, in base 64.
    entry: String,
}

#[derive(Serialize, Deserialize)]
struct StoredFailure {
    kind: ErrorKind,
    message: String,
}

#[derive(Clone)]
pub(super) struct Checkpoint {
    store: FileStore,
    /// The error of the first read or write that failed.
    store_error: Arc<OnceLock<Error>>,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { store: FileStore::open_exclusive(path)?, store_error: Arc::default() })
    }

    /// Fails once the file has, as the run could no longer be resumed.
    pub fn check(&self) -> Result<()> {
        self.store_error.get().cloned().map_or(Ok(()), Err)
    }

    /// The error of a run that an older file lists as failed. Such lines are no longer written,
    /// because their key leaves out the program's code and limits, which may have changed since.
    pub fn failed_run(&self, lm: &Lm, state: &State, input: &Value, sample: u32) -> Option<Error> {
        if !self.store.is_old_checkpoint() {
            return None;
        }
        let state_digest = digest(serde_json::to_vec(state).ok()?);
        let run = (lm.identity(), lm.settings(), (state_digest, input, sample));
        self.read_failure(FAILED_RUN, &digest(serde_json::to_vec(&run).ok()?))
    }

    /// Lets the next run in, even if a clone lives on in a task that the program spawned.
    pub fn unlock(&self) {
        self.store.unlock();
    }

    fn read<T: DeserializeOwned>(&self, kind: &str, key: &str) -> Option<T> {
        let entry = self.note_error(self.store.read(&format!("{kind}.{key}")))??;
        serde_json::from_str(&entry).ok()
    }

    fn read_failure(&self, kind: &str, key: &str) -> Option<Error> {
        let StoredFailure { kind, message } = self.read(kind, key)?;
        Some(Error::unspent(kind, message))
    }

    fn write(&self, kind: &str, key: &str, value: &impl Serialize) {
        let entry = serde_json::to_string(value).map_err(Error::from);
        self.note_error(entry.and_then(|entry| self.store.write(&format!("{kind}.{key}"), &entry)));
    }

    fn note_error<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.store_error.get_or_init(|| error)).ok()
    }
}

impl CacheStore for Checkpoint {
    async fn get(&self, key: &str) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.read::<StoredReply>(REPLY, key)?.entry).ok()
    }

    async fn put(&self, key: &str, entry: Vec<u8>) {
        self.write(REPLY, key, &StoredReply { entry: BASE64_STANDARD.encode(entry) });
    }

    /// A search keeps even the replies that were rejected, so nothing is ever removed.
    async fn remove(&self, _: &str) {}
}

impl FailureStore for Checkpoint {
    fn failure(&self, key: &str) -> Option<Error> {
        self.read_failure(FAILED_REQUEST, key)
    }

    fn put_failure(&self, key: String, kind: ErrorKind, message: String) {
        self.write(FAILED_REQUEST, &key, &StoredFailure { kind, message });
    }
}
