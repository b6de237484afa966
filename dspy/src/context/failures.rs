//! Remembers the requests that a model could not answer, which no cache keeps.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::Context;
use super::cache::Key;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::Reply;
use crate::util::sync::lock;

/// Keeps failures by the cache key of their request.
pub(crate) trait FailureStore: Send + Sync + 'static {
    fn failure(&self, key: &str) -> Option<Error>;
    fn put_failure(&self, key: String, kind: ErrorKind, message: String);
}

#[derive(Default)]
pub(crate) struct MemoryFailureStore(Mutex<HashMap<String, Error>>);

impl FailureStore for MemoryFailureStore {
    fn failure(&self, key: &str) -> Option<Error> {
        lock(&self.0).get(key).cloned()
    }

    fn put_failure(&self, key: String, kind: ErrorKind, message: String) {
        lock(&self.0).insert(key, Error::unspent(kind, message));
    }
}

impl Context {
    /// A context in which a cached request whose reply was cut off, refused or the like is not
    /// sent a second time. It fails again in the same way, at no cost.
    pub(crate) fn with_failure_store(&self, store: impl FailureStore) -> Self {
        self.with_value::<Arc<dyn FailureStore>>(Arc::new(store))
    }

    /// Awaits `call`, unless the request with this key is known to fail.
    pub(super) async fn unless_known_to_fail(
        &self,
        key: Key,
        call: impl Future<Output = Result<Reply>>,
    ) -> Result<Reply> {
        let Some(store) = self.value::<Arc<dyn FailureStore>>() else { return call.await };
        let key = key.to_string();
        if let Some(error) = store.failure(&key) {
            return Err(error);
        }
        let result = call.await;
        if let Err(error) = &result
            && error.is_bad_answer()
        {
            store.put_failure(key, error.kind(), error.to_string());
        }
        result
    }
}
