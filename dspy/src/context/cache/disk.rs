//! One file an entry, put in place by a rename. That needs no lock, so neither a killed process
//! nor a second one can leave the folder unusable.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::CacheStore;
use crate::error::Result;
use crate::util::files::io_error;
use crate::util::sync::lock;

/// Only files that end in this are ever deleted, as the folder may hold others.
const SUFFIX: &str = ".dspy-reply";

/// Common file systems give each file whole blocks of this size.
const BLOCK_BYTES: u64 = 4096;
/// About what a file's name takes in its folder.
const NAME_BYTES: u64 = 128;

pub(super) struct Disk(Arc<CacheFolder>);

struct CacheFolder {
    path: PathBuf,
    max_bytes: u64,
    /// How much this process may write before it measures the folder again.
    allowance: Mutex<u64>,
}

impl Disk {
    pub fn open(path: &Path, max_bytes: u64) -> Result<Self> {
        // Writes fail silently later, so a folder that cannot take them is reported now.
        let probe = fs::create_dir_all(path)
            .and_then(|()| tempfile::tempfile_in(path))
            .and_then(|_| path.canonicalize());
        let path = probe.map_err(|cause| io_error("keep a cache in", path, cause))?;
        Ok(Self(Arc::new(CacheFolder { path, max_bytes, allowance: Mutex::new(0) })))
    }

    async fn with_file<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&CacheFolder, &Path) -> io::Result<T> + Send + 'static,
    ) -> Option<T> {
        let folder = Arc::clone(&self.0);
        let file = folder.path.join(format!("{key}{SUFFIX}"));
        tokio::task::spawn_blocking(move || work(&folder, &file)).await.ok()?.ok()
    }
}

impl CacheStore for Disk {
    async fn get(&self, key: &str) -> Option<Vec<u8>> {
        let read = |_: &CacheFolder, path: &Path| {
            let mut file = File::open(path)?;
            let mut entry = Vec::new();
            file.read_to_end(&mut entry)?;
            // The time only decides which entries go first.
            let _ = file.set_modified(SystemTime::now());
            Ok(entry)
        };
        self.with_file(key, read).await
    }

    async fn put(&self, key: &str, entry: Vec<u8>) {
        self.with_file(key, move |folder, path| folder.write(path, &entry)).await;
    }

    async fn remove(&self, key: &str) {
        self.with_file(key, |_, path| fs::remove_file(path)).await;
    }
}

impl CacheFolder {
    fn write(&self, path: &Path, entry: &[u8]) -> io::Result<()> {
        let size = space_taken(entry.len() as u64);
        if size > self.max_bytes {
            return Ok(());
        }
        self.make_room(size)?;
        // With the suffix, a file that a killed process left behind ages out like an entry.
        let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.path)?;
        file.write_all(entry)?;
        file.persist(path)?;
        Ok(())
    }

    /// Measures the folder once for each tenth of the limit written, which keeps a write's cost
    /// constant, and frees a fifth so that a second process has room too.
    fn make_room(&self, size: u64) -> io::Result<()> {
        let mut allowance = lock(&self.allowance);
        if let Some(left) = allowance.checked_sub(size) {
            *allowance = left;
            return Ok(());
        }
        let mut files: Vec<_> = fs::read_dir(&self.path)?
            .flatten()
            .filter(|file| file.file_name().as_encoded_bytes().ends_with(SUFFIX.as_bytes()))
            .filter_map(|file| {
                let metadata = file.metadata().ok()?;
                Some((metadata.modified().ok(), space_taken(metadata.len()), file.path()))
            })
            .collect();
        files.sort_unstable();
        let mut total = size + files.iter().map(|(_, space, _)| space).sum::<u64>();
        for (_, space, path) in files {
            if total <= self.max_bytes - self.max_bytes / 5 {
                break;
            }
            // Another process may have deleted it first.
            let _ = fs::remove_file(path);
            total -= space;
        }
        *allowance = (self.max_bytes / 10).min(self.max_bytes.saturating_sub(total));
        Ok(())
    }
}

/// The disk space of a file of this length.
fn space_taken(length: u64) -> u64 {
    length.next_multiple_of(BLOCK_BYTES) + NAME_BYTES
}
