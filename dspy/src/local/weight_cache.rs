//! Keeps a model's quantized weights in a file, so that a later start only has to map it, and so
//! that processes share one copy in memory.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use dspy_kernels::{Precision, Quantized};
use memmap2::{Mmap, MmapMut};

use super::files::io_error;
use super::linear::Layout;
use super::peft::Adapter;
use crate::error::Result;
use crate::hub::Hub;
use crate::lm::builder::files_stamp;
use crate::util::stored::{digest, sha256};

/// Smaller weights are quantized in a moment, and are not worth a file.
const MIN_CACHED_BYTES: usize = 32 << 20;

/// The file of one checkpoint in one precision. It has the buffer, and then the stamp.
pub(super) struct CachedWeights {
    path: PathBuf,
    /// It changes with the checkpoint's files and with the layout, and then the file is replaced.
    stamp: [u8; 32],
}

impl CachedWeights {
    /// It is `None` where there is no cache folder.
    pub fn of(checkpoint: &Path, precision: Precision) -> Option<Self> {
        let cache = Hub::from_env().own_cache?.join("quantized");
        Some(Self::in_folder(&cache, checkpoint, precision))
    }

    fn in_folder(cache: &Path, checkpoint: &Path, precision: Precision) -> Self {
        let name = digest(format!("{} {precision:?}", checkpoint.display()));
        let stamp = sha256(format!("{} {}", Quantized::LAYOUT_VERSION, files_stamp(checkpoint)));
        Self { path: cache.join(name), stamp }
    }

    fn open_or_write(&self, bytes: usize, fill: impl Fn(&mut File) -> Result<()>) -> Result<Mmap> {
        let file = match File::open(&self.path) {
            Ok(file) if self.is_current(&file, bytes) => file,
            _ => self.write(fill)?,
        };
        #[expect(unsafe_code, reason = "mapping a file has no safe API")]
        // SAFETY: The file is never changed once it has its name. A new one is renamed over it.
        unsafe { Mmap::map(&file) }.map_err(io_error(&self.path))
    }

    fn is_current(&self, mut file: &File, bytes: usize) -> bool {
        let mut stamp = [0; 32];
        file.seek(SeekFrom::Start(bytes as u64)).is_ok()
            && file.read_exact(&mut stamp).is_ok()
            && stamp == self.stamp
    }

    fn write(&self, fill: impl Fn(&mut File) -> Result<()>) -> Result<File> {
        let folder = self.path.parent().unwrap_or(&self.path);
        fs::create_dir_all(folder)?;
        // The lock lets processes use one name, so a killed one leaves no second file behind.
        let lock = File::create(self.path.with_extension("lock"))?;
        lock.lock()?;
        let partial = self.path.with_extension("partial");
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

/// The buffer of a layout. Weights that have an adapter merged into them are not kept.
pub(super) fn quantized(
    layout: &Layout,
    cache: Option<CachedWeights>,
    adapter: Option<&Adapter>,
) -> Result<Mmap> {
    if let Some(cache) = cache.filter(|_| adapter.is_none() && layout.bytes() >= MIN_CACHED_BYTES) {
        match cache.open_or_write(layout.bytes(), |file| layout.write(None, file)) {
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
        let entry =
            |precision| CachedWeights::in_folder(cache.path(), checkpoint.path(), precision);
        let open = |precision, text: &str| {
            let buffer =
                entry(precision).open_or_write(3, |file| Ok(file.write_all(text.as_bytes())?));
            String::from_utf8_lossy(&buffer.unwrap()[..3]).into_owned()
        };
        assert!(entry(Precision::Bits8).open_or_write(3, |_| Err(Error::other("full"))).is_err());
        assert_eq!(open(Precision::Bits8, "one"), "one");
        assert_eq!(open(Precision::Bits8, "two"), "one");
        assert_eq!(open(Precision::Bits4, "two"), "two");

        fs::write(checkpoint.path().join("model.safetensors"), "new").unwrap();
        assert_eq!(open(Precision::Bits8, "six"), "six");
        fs::write(entry(Precision::Bits8).path, "six").unwrap();
        assert_eq!(open(Precision::Bits8, "ten"), "ten");
    }
}
