use std::sync::Arc;
use std::time::Duration;

use super::store::{CacheClaim, CacheStore, DynStore};
use crate::context::Context;

/// Reads from the first store that has a key, and keeps the front one complete.
pub(super) struct Layers<S> {
    pub front: S,
    pub back: Arc<dyn DynStore>,
}

impl<S: CacheStore> CacheStore for Layers<S> {
    async fn get(&self, key: &str) -> Option<Vec<u8>> {
        if let Some(entry) = self.front.get(key).await {
            return Some(entry);
        }
        let entry = self.back.read(key).await?;
        self.front.put(key, entry.clone()).await;
        Some(entry)
    }

    async fn put(&self, key: &str, entry: Vec<u8>) {
        self.front.put(key, entry.clone()).await;
        self.back.write(key, entry).await;
    }

    async fn remove(&self, key: &str) {
        self.front.remove(key).await;
        self.back.delete(key).await;
    }

    async fn claim(&self, key: &str, patience: Duration) -> CacheClaim {
        if let Some(entry) = self.front.get(key).await {
            return CacheClaim::Hit(entry);
        }
        let claim = self.back.read_or_claim(key, patience).await;
        if let CacheClaim::Hit(entry) = &claim {
            self.front.put(key, entry.clone()).await;
        }
        claim
    }

    fn report(&self, cx: &Context) {
        self.back.report_to(cx);
    }
}
