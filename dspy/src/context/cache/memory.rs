use std::sync::Mutex;

use lru::LruCache;

use super::CacheStore;
use crate::util::sync::lock;

/// About what a key and its place in the table take.
const ENTRY_OVERHEAD: usize = 160;

pub(super) struct Memory {
    max_bytes: usize,
    entries: Mutex<Entries>,
}

struct Entries {
    by_key: LruCache<String, Box<[u8]>>,
    bytes: usize,
}

impl Memory {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, entries: Mutex::new(Entries { by_key: LruCache::unbounded(), bytes: 0 }) }
    }
}

fn size(entry: &[u8]) -> usize {
    entry.len() + ENTRY_OVERHEAD
}

impl CacheStore for Memory {
    async fn get(&self, key: &str) -> Option<Vec<u8>> {
        lock(&self.entries).by_key.get(key).map(|entry| entry.to_vec())
    }

    async fn put(&self, key: &str, entry: Vec<u8>) {
        if size(&entry) > self.max_bytes {
            return;
        }
        let mut entries = lock(&self.entries);
        entries.bytes += size(&entry);
        entries.bytes -= entries.by_key.put(key.into(), entry.into()).map_or(0, |old| size(&old));
        while entries.bytes > self.max_bytes
            && let Some((_, old)) = entries.by_key.pop_lru()
        {
            entries.bytes -= size(&old);
        }
    }

    async fn remove(&self, key: &str) {
        let mut entries = lock(&self.entries);
        entries.bytes -= entries.by_key.pop(key).map_or(0, |old| size(&old));
    }
}
