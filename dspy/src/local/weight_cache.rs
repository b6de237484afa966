//! Keeps a model's quantized weights in a file, so that a later start only has to map it, and so
//! that processes share one copy in memory.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use dspy_kernels::{Precision, Quantized};
use memmap2::{Mmap, MmapMut};

use super::files::io_error;
use super::linear::Layout;
use super::peft::Adapter;
use crate::error::Result;
use crate::hub::Hub;
use crate::lm::Lora;
use crate::lm::builder::files_stamp;
use crate::util::stored::{digest, sha256};

/// Smaller weights are quantized in a moment, and are not worth a file.
const MIN_CACHED_BYTES: usize = 32 << 20;
/// Beyond this, the files that were used longest ago are deleted. The newest always stays.
const MAX_FOLDER_BYTES: u64 = 16 << 30;
const LOCK_FILE: &str = "lock";

/// The file of one checkpoint, precision and adapter. It has the buffer, and then the stamp.
pub(super) struct CachedWeights {
    path: PathBuf,
    /// It changes with the checkpoint's files and with the layout, and then the file is replaced.
    stamp: [u8; 32],
}

impl CachedWeights {
    /// It is `None` where there is no cache folder.
    pub fn of(checkpoint: &Path, precision: Precision, lora: Option<&Lora>) -> Option<Self> {
        let cache = Hub::from_env().own_cache?.join("quantized");
        Some(Self::in_folder(&cache, checkpoint, &format!("{precision:?} {lora:?}")))
    }

    fn in_folder(cache: &Path, checkpoint: &Path, variant: &str) -> Self {
        let name = digest(format!("{} {variant}", checkpoint.display()));
        let stamp = sha256(format!("{} {}", Quantized::LAYOUT_VERSION, files_stamp(checkpoint)));
        Self { path: cache.join(name), stamp }
    }

    fn open_or_write(&self, bytes: usize, fill: impl Fn(&mut File) -> Result<()>) -> Result<Mmap> {
        let file = match self.open(bytes) {
            Some(file) => file,
            None => self.write(bytes, fill)?,
        };
        // The time tells which files to keep. A cache that is read-only cannot record it.
        file.set_modified(SystemTime::now()).ok();
        #[expect(unsafe_code, reason = "mapping a file has no safe API")]
        // SAFETY: The file is never changed once it has its name. A new one is renamed over it.
        unsafe { Mmap::map(&file) }.map_err(io_error(&self.path))
    }

    /// The file, if it is there and up to date.
    fn open(&self, bytes: usize) -> Option<File> {
        let mut file = File::open(&self.path).ok()?;
        let mut stamp = [0; 32];
        file.seek(SeekFrom::Start(bytes as u64)).ok()?;
        file.read_exact(&mut stamp).ok()?;
        (stamp == self.stamp).then_some(file)
    }

    fn write(&self, bytes: usize, fill: impl Fn(&mut File) -> Result<()>) -> Result<File> {
        let folder = self.path.parent().unwrap_or(&self.path);
        fs::create_dir_all(folder)?;
        let lock = File::create(folder.join(LOCK_FILE))?;
        lock.lock()?;
        // Another process may have written it while this one waited.
        if let Some(file) = self.open(bytes) {
            return Ok(file);
        }
        shrink(folder, MAX_FOLDER_BYTES.saturating_sub(bytes as u64))?;
        // Under the lock all processes use one name, so killed ones leave at most one such file.
        let partial = folder.join("partial");
        let write = || {
            let mut file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(true)
                .open(&partial)?;
            fill(&mut file)?;
            file.write_all(&self.stamp)?;
            file.sync_all()?;
            fs::rename(&partial, &self.path)?;
            Ok(file)
        };
        write().inspect_err(|_| drop(fs::remove_file(&partial)))
    }
}

/// Deletes the files that were used longest ago, until the rest fit. A process that has one of them
/// mapped can still read it.
fn shrink(folder: &Path, max_bytes: u64) -> Result<()> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name() != LOCK_FILE {
            let metadata = entry.metadata()?;
            files.push((metadata.modified()?, metadata.len(), entry.path()));
        }
    }
    files.sort();
    let mut total = 0;
    for (_, bytes, path) in files.into_iter().rev() {
        total += bytes;
        if total > max_bytes {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// The buffer of a layout, with the adapter merged into it.
pub(super) fn quantized(
    layout: &Layout,
    cache: Option<CachedWeights>,
    adapter: Option<&Adapter>,
) -> Result<Mmap> {
    if let Some(cache) = cache.filter(|_| layout.bytes() >= MIN_CACHED_BYTES) {
        match cache.open_or_write(layout.bytes(), |file| layout.write(adapter, file)) {
            Ok(buffer) => return Ok(buffer),
            Err(error) => tracing::warn!("the quantized weights could not be cached: {error}"),
        }
    }
    let mut buffer = MmapMut::map_anon(layout.bytes())?;
    layout.write(adapter, &mut &mut buffer[..])?;
    Ok(buffer.make_read_only()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    #[test]
    fn the_file_is_used_until_the_checkpoint_changes_or_it_is_cut_short() {
        let [cache, checkpoint] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let entry = |variant| CachedWeights::in_folder(cache.path(), checkpoint.path(), variant);
        let open = |variant, text: &str| {
            let buffer =
                entry(variant).open_or_write(3, |file| Ok(file.write_all(text.as_bytes())?));
            String::from_utf8_lossy(&buffer.unwrap()[..3]).into_owned()
        };
        assert!(entry("8 bits").open_or_write(3, |_| Err(Error::other("full"))).is_err());
        assert_eq!(open("8 bits", "one"), "one");
        assert_eq!(open("8 bits", "two"), "one");
        assert_eq!(open("4 bits", "two"), "two");

        fs::write(checkpoint.path().join("model.safetensors"), "new").unwrap();
        assert_eq!(open("8 bits", "six"), "six");
        fs::write(entry("8 bits").path, "six").unwrap();
        assert_eq!(open("8 bits", "ten"), "ten");
    }

    #[test]
    fn the_files_that_were_used_longest_ago_are_deleted_first() {
        let [cache, checkpoint] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let entries = ["a", "b", "c"]
            .map(|variant| CachedWeights::in_folder(cache.path(), checkpoint.path(), variant));
        for index in [0, 1, 2, 0] {
            entries[index].open_or_write(8, |file| Ok(file.write_all(&[0; 8])?)).unwrap();
        }
        shrink(cache.path(), 2 * (8 + 32)).unwrap();
        assert_eq!(entries.map(|entry| entry.path.exists()), [true, false, true]);
    }
}
