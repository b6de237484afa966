//! A journal as a file of JSON lines, which only grows. Memory holds just where each line starts.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::JournalStore;
use crate::error::{Error, Result};
use crate::util::files::io_error;
use crate::util::stored::{Header, refusal};
use crate::util::sync::lock;

const HEADER: Header = Header { format: "dspy-journal", version: 1 };
/// What the optimizers wrote before their checkpoint was a journal.
const CHECKPOINT_HEADER: Header = Header { format: "dspy-checkpoint", version: 1 };
/// Another process holds the lock for one line, unless it has opened the file for itself alone.
const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(2);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    key: Cow<'a, str>,
    #[serde(borrow)]
    entry: &'a RawValue,
}

/// Clones share the file. So may processes, because each takes a lock to add a line.
#[derive(Clone)]
pub(crate) struct FileStore(Arc<Mutex<OpenFile>>);

struct OpenFile {
    path: PathBuf,
    file: Arc<File>,
    /// Where each line starts, by the hash of its key.
    starts: HashMap<u64, u64>,
    hasher: RandomState,
    /// Where the last line that has been read ends.
    end: u64,
    is_old_checkpoint: bool,
    /// Whether the lock is held until the file is closed.
    is_exclusive: bool,
}

impl FileStore {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = OpenFile::new(path)?;
        file.while_locked(OpenFile::read_all)?;
        Ok(Self(Arc::new(Mutex::new(file))))
    }

    /// Opens the file for work that a second process could only pay for twice.
    pub fn open_exclusive(path: &Path) -> Result<Self> {
        let mut file = OpenFile::new(path)?;
        file.take_lock(Duration::ZERO)?;
        file.is_exclusive = true;
        file.read_all()?;
        Ok(Self(Arc::new(Mutex::new(file))))
    }

    /// Lets the next run in, even if a clone lives on in a task that the program spawned.
    pub fn unlock(&self) {
        let mut file = lock(&self.0);
        file.is_exclusive = false;
        // Closing the file unlocks it at the latest.
        let _ = file.file.unlock();
    }

    pub fn is_old_checkpoint(&self) -> bool {
        lock(&self.0).is_old_checkpoint
    }

    pub fn read(&self, key: &str) -> Result<Option<String>> {
        let mut file = lock(&self.0);
        if file.start_of(key).is_none() && !file.is_exclusive && file.length()? != file.end {
            file.while_locked(OpenFile::catch_up)?;
        }
        file.start_of(key).map(|start| file.entry_at(start, key)).transpose()
    }

    pub fn write(&self, key: &str, entry: &str) -> Result<bool> {
        let line = Line { key: key.into(), entry: serde_json::from_str(entry)? };
        let line = serde_json::to_string(&line)? + "\n";
        lock(&self.0).while_locked(|file| {
            file.catch_up()?;
            if file.start_of(key).is_some() {
                return Ok(false);
            }
            let start = file.end;
            file.append(line.as_bytes())?;
            file.starts.insert(file.hasher.hash_one(key), start);
            Ok(true)
        })
    }
}

impl JournalStore for FileStore {
    async fn get(&self, key: &str) -> Result<Option<String>> {
        self.read(key)
    }

    async fn insert(&self, key: &str, entry: &str) -> Result<bool> {
        self.write(key, entry)
    }

    async fn flush(&self) -> Result<()> {
        let file = Arc::clone(&lock(&self.0).file);
        let synced = tokio::task::spawn_blocking(move || file.sync_data()).await;
        synced.map_err(Error::other)?.map_err(|cause| lock(&self.0).failed("write", cause))
    }
}

impl OpenFile {
    fn new(path: &Path) -> Result<Self> {
        let failed = |cause| io_error("open the journal", path, cause);
        let mut options = File::options();
        options.read(true).write(true).create(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.open(path).map_err(failed)?;
        if !file.metadata().map_err(failed)?.is_file() {
            return Err(refusal(path, "a journal has to be a regular file"));
        }
        Ok(Self {
            path: path.into(),
            file: Arc::new(file),
            starts: HashMap::new(),
            hasher: RandomState::new(),
            end: 0,
            is_old_checkpoint: false,
            is_exclusive: false,
        })
    }

    fn while_locked<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.is_exclusive {
            return work(self);
        }
        self.take_lock(LONGEST_LOCK_WAIT)?;
        let result = work(self);
        let _ = self.file.unlock();
        result
    }

    fn take_lock(&self, patience: Duration) -> Result<()> {
        let started = Instant::now();
        // Where the file system has no locks, the run goes on without one.
        while let Err(TryLockError::WouldBlock) = self.file.try_lock() {
            if started.elapsed() >= patience {
                return Err(refusal(&self.path, "another run is using it"));
            }
            std::thread::sleep(LOCK_RETRY_INTERVAL);
        }
        Ok(())
    }

    fn read_all(&mut self) -> Result<()> {
        let line = self.line_at(0)?;
        self.end = line.len() as u64;
        let header = serde_json::to_vec(&HEADER)?;
        let old_header = serde_json::to_vec(&CHECKPOINT_HEADER)?;
        // The file is new, or a process was killed before it had written all of the first line.
        if header.starts_with(&line) || old_header.starts_with(&line) {
            self.cut_at(0)?;
            return self.append(&[&header[..], b"\n"].concat());
        }
        let first: Value = serde_json::from_slice(&line).unwrap_or_default();
        self.is_old_checkpoint = first["format"] == CHECKPOINT_HEADER.format;
        if !self.is_old_checkpoint && first["format"] != HEADER.format {
            let cause = "its `format` is not `dspy-checkpoint` or `dspy-journal`";
            return Err(refusal(&self.path, cause));
        }
        let header = if self.is_old_checkpoint { CHECKPOINT_HEADER } else { HEADER };
        header.open::<IgnoredAny>(&self.path, first)?;
        if !line.ends_with(b"\n") {
            self.append(b"\n")?;
        }
        self.catch_up()
    }

    /// Reads the lines that have been added. The lock has to be held.
    fn catch_up(&mut self) -> Result<()> {
        let length = self.length()?;
        if length == self.end {
            return Ok(());
        }
        if length < self.end {
            return Err(refusal(&self.path, "it was cut short while it was in use"));
        }
        let file = Arc::clone(&self.file);
        let mut reader = BufReader::new(&*file);
        reader.seek(SeekFrom::Start(self.end)).map_err(|cause| self.failed("read", cause))?;
        let mut line = Vec::new();
        while self.end < length {
            line.clear();
            reader.read_until(b'\n', &mut line).map_err(|cause| self.failed("read", cause))?;
            let is_ended = line.ends_with(b"\n");
            match self.parse(&line) {
                Some((key, _)) => drop(self.starts.insert(self.hasher.hash_one(key), self.end)),
                // A process was killed while it wrote this, so nothing was done on its word.
                None if !is_ended => return self.cut_at(self.end),
                // Those files kept such halves of lines.
                None if self.is_old_checkpoint => {}
                // To skip it could run a tool twice.
                None => return Err(self.damaged(self.end)),
            }
            self.end += line.len() as u64;
            if !is_ended {
                return self.append(b"\n");
            }
        }
        Ok(())
    }

    /// A line's key and entry.
    fn parse(&self, line: &[u8]) -> Option<(String, String)> {
        if let Ok(Line { key, entry }) = serde_json::from_slice(line) {
            return Some((key.into(), entry.get().into()));
        }
        // An old checkpoint's line is `{"<kind>": {"key": .., ..}}`.
        let line: Value = serde_json::from_slice(line).ok().filter(|_| self.is_old_checkpoint)?;
        let (kind, entry) = line.as_object()?.iter().next()?;
        Some((format!("{kind}.{}", entry["key"].as_str()?), entry.to_string()))
    }

    fn start_of(&self, key: &str) -> Option<u64> {
        self.starts.get(&self.hasher.hash_one(key)).copied()
    }

    fn entry_at(&self, start: u64, key: &str) -> Result<String> {
        let found = self.parse(&self.line_at(start)?).filter(|(found, _)| found == key);
        found.map(|(_, entry)| entry).ok_or_else(|| self.damaged(start))
    }

    fn line_at(&self, start: u64) -> Result<Vec<u8>> {
        let mut reader = BufReader::new(&*self.file);
        let mut line = Vec::new();
        reader
            .seek(SeekFrom::Start(start))
            .and_then(|_| reader.read_until(b'\n', &mut line))
            .map_err(|cause| self.failed("read", cause))?;
        Ok(line)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let mut file = &*self.file;
        file.seek(SeekFrom::Start(self.end))
            .and_then(|_| file.write_all(bytes))
            .map_err(|cause| self.failed("write", cause))?;
        self.end += bytes.len() as u64;
        Ok(())
    }

    fn cut_at(&mut self, end: u64) -> Result<()> {
        self.end = end;
        self.file.set_len(end).map_err(|cause| self.failed("write", cause))
    }

    fn length(&self) -> Result<u64> {
        Ok(self.file.metadata().map_err(|cause| self.failed("read", cause))?.len())
    }

    fn failed(&self, action: &str, cause: io::Error) -> Error {
        io_error(&format!("{action} the journal"), &self.path, cause)
    }

    fn damaged(&self, start: u64) -> Error {
        refusal(&self.path, format_args!("the line at byte {start} is damaged"))
    }
}
