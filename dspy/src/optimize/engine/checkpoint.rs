//! A file of JSON lines with every reply that a search paid for.
//!
//! It holds no scores and no choices. A resumed search starts again from its seed and is answered
//! from here, so a changed metric, program or data set can cost calls but never gives a stale result.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::context::CacheStore;
use crate::error::{Error, ErrorKind, Result};
use crate::util::files::io_error;
use crate::util::stored::{Header, refusal};
use crate::util::sync::lock;

const HEADER: Header = Header { format: "dspy-checkpoint", version: 1 };

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    /// A cache entry, in base 64.
    Reply { key: String, entry: String },
    /// Work that was paid for and ended in a way that no cache keeps, such as a cut-off reply.
    Failure { key: String, kind: ErrorKind, message: String },
}

#[derive(Clone)]
pub(super) struct Checkpoint(Arc<Mutex<Journal>>);

struct Journal {
    path: PathBuf,
    file: File,
    replies: HashMap<String, Vec<u8>>,
    failures: HashMap<String, Error>,
    /// The first write that failed.
    fault: Option<Error>,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause| io_error("open the checkpoint", path, cause);
        let file = File::options().read(true).append(true).create(true).open(path);
        let file = file.map_err(failed)?;
        if !file.metadata().map_err(failed)?.is_file() {
            return Err(refusal(path, "a checkpoint has to be a regular file"));
        }
        // Where the file system has no locks, the run goes on without one.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(refusal(path, "another run is using it"));
        }
        let mut reader = BufReader::new(file.try_clone().map_err(failed)?);
        let (replies, failures) = Default::default();
        let mut journal = Journal { path: path.into(), file, replies, failures, fault: None };
        let mut line = Vec::new();
        if reader.read_until(b'\n', &mut line).map_err(failed)? == 0 {
            journal.append(&HEADER);
        } else {
            HEADER.open::<IgnoredAny>(path, serde_json::from_slice(&line).unwrap_or_default())?;
            let mut is_ended = line.ends_with(b"\n");
            line.clear();
            while reader.read_until(b'\n', &mut line).map_err(failed)? > 0 {
                // A line that a kill tore is only a reply to pay for again.
                if let Ok(line) = serde_json::from_slice(&line) {
                    journal.keep(line);
                }
                is_ended = line.ends_with(b"\n");
                line.clear();
            }
            if !is_ended {
                journal.file.write_all(b"\n").map_err(failed)?;
            }
        }
        let checkpoint = Self(Arc::new(Mutex::new(journal)));
        checkpoint.check().map(|()| checkpoint)
    }

    /// Fails once anything could not be written, as the run could no longer be resumed.
    pub fn check(&self) -> Result<()> {
        lock(&self.0).fault.clone().map_or(Ok(()), Err)
    }

    pub fn failure(&self, key: &str) -> Option<Error> {
        lock(&self.0).failures.get(key).cloned()
    }

    /// Whether an error is the model's own doing and left no reply to keep.
    pub fn keeps(error: &Error) -> bool {
        error.is_bad_answer() && !error.is_misfit()
    }

    pub fn note_failure(&self, key: &str, error: &Error) {
        if Self::keeps(error) {
            let (key, kind, message) = (key.into(), error.kind(), error.to_string());
            self.record(Line::Failure { key, kind, message });
        }
    }

    /// Lets the next run in, even if a clone lives on in a task that the program spawned.
    pub fn release(&self) {
        let _ = lock(&self.0).file.unlock();
    }

    fn record(&self, line: Line) {
        let mut journal = lock(&self.0);
        journal.append(&line);
        journal.keep(line);
    }
}

impl Journal {
    fn append(&mut self, line: &impl Serialize) {
        let line = serde_json::to_string(line).map_err(io::Error::from);
        if let Err(cause) = line.and_then(|line| self.file.write_all((line + "\n").as_bytes())) {
            self.fault.get_or_insert(io_error("write the checkpoint", &self.path, cause));
        }
    }

    fn keep(&mut self, line: Line) {
        match line {
            Line::Reply { key, entry } => {
                self.replies.extend(BASE64_STANDARD.decode(entry).map(|entry| (key, entry)));
            }
            Line::Failure { key, kind, message } => {
                self.failures.insert(key, Error::unspent(kind, message));
            }
        }
    }
}

impl CacheStore for Checkpoint {
    async fn get(&self, key: &str) -> Option<Vec<u8>> {
        lock(&self.0).replies.get(key).cloned()
    }

    async fn put(&self, key: &str, entry: Vec<u8>) {
        self.record(Line::Reply { key: key.into(), entry: BASE64_STANDARD.encode(entry) });
    }

    async fn remove(&self, key: &str) {
        lock(&self.0).replies.remove(key);
    }
}
