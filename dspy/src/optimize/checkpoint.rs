//! A file of JSON lines with every reply that a search paid for.
//!
//! It holds no scores and no choices, and each line is keyed by the request that it answers. A
//! resumed search starts again from its seed and is answered from here. So a changed metric,
//! program or data set can cost calls, but it never gives a stale result.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::context::{CacheStore, FailureStore};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::Lm;
use crate::program::State;
use crate::util::files::io_error;
use crate::util::stored::{Header, digest, refusal};
use crate::util::sync::lock;

const HEADER: Header = Header { format: "dspy-checkpoint", version: 1 };

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    /// A cache entry, in base 64.
    Reply { key: String, entry: String },
    /// A request that was paid for and left no reply to cache, such as one that was cut off.
    FailedRequest { key: String, kind: ErrorKind, message: String },
    /// A whole run that failed in that way. See [`Checkpoint::failed_run`].
    #[serde(rename = "failure")]
    FailedRun { key: String, kind: ErrorKind, message: String },
}

#[derive(Clone)]
pub(super) struct Checkpoint(Arc<Mutex<Contents>>);

struct Contents {
    path: PathBuf,
    file: File,
    replies: HashMap<String, Vec<u8>>,
    failed_requests: HashMap<String, Error>,
    failed_runs: HashMap<String, Error>,
    /// The error of the first write that failed.
    write_error: Option<Error>,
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
        let mut contents = Contents {
            path: path.into(),
            file,
            replies: HashMap::new(),
            failed_requests: HashMap::new(),
            failed_runs: HashMap::new(),
            write_error: None,
        };
        let mut line = Vec::new();
        reader.read_until(b'\n', &mut line).map_err(failed)?;
        // The file is new, or a process was killed before it had written all of the first line.
        let header = serde_json::to_vec(&HEADER).map_err(Error::other)?;
        if let Some(rest) = header.strip_prefix(line.as_slice()) {
            contents.file.write_all(&[rest, b"\n"].concat()).map_err(failed)?;
        } else {
            HEADER.open::<IgnoredAny>(path, serde_json::from_slice(&line).unwrap_or_default())?;
            let mut ends_with_newline = line.ends_with(b"\n");
            line.clear();
            while reader.read_until(b'\n', &mut line).map_err(failed)? > 0 {
                // A killed process may leave half a line. That reply is simply paid for again.
                if let Ok(line) = serde_json::from_slice(&line) {
                    contents.insert(line);
                }
                ends_with_newline = line.ends_with(b"\n");
                line.clear();
            }
            if !ends_with_newline {
                contents.file.write_all(b"\n").map_err(failed)?;
            }
        }
        let checkpoint = Self(Arc::new(Mutex::new(contents)));
        checkpoint.check()?;
        Ok(checkpoint)
    }

    /// Fails once anything could not be written, as the run could no longer be resumed.
    pub fn check(&self) -> Result<()> {
        lock(&self.0).write_error.clone().map_or(Ok(()), Err)
    }

    /// The error of a run that an older file lists as failed. Such lines are no longer written,
    /// because their key leaves out the program's code and limits, which may have changed since.
    pub fn failed_run(&self, lm: &Lm, state: &State, input: &Value, sample: u32) -> Option<Error> {
        let contents = lock(&self.0);
        if contents.failed_runs.is_empty() {
            return None;
        }
        let state_digest = digest(serde_json::to_vec(state).ok()?);
        let run = (lm.identity(), lm.settings(), (state_digest, input, sample));
        contents.failed_runs.get(&digest(serde_json::to_vec(&run).ok()?)).cloned()
    }

    /// Lets the next run in, even if a clone lives on in a task that the program spawned.
    pub fn unlock(&self) {
        let _ = lock(&self.0).file.unlock();
    }

    fn record(&self, line: Line) {
        let mut contents = lock(&self.0);
        contents.append(&line);
        contents.insert(line);
    }
}

impl Contents {
    fn append(&mut self, line: &impl Serialize) {
        let line = serde_json::to_string(line).map_err(io::Error::from);
        if let Err(cause) = line.and_then(|line| self.file.write_all((line + "\n").as_bytes())) {
            self.write_error.get_or_insert(io_error("write the checkpoint", &self.path, cause));
        }
    }

    fn insert(&mut self, line: Line) {
        match line {
            Line::Reply { key, entry } => {
                if let Ok(entry) = BASE64_STANDARD.decode(entry) {
                    self.replies.insert(key, entry);
                }
            }
            Line::FailedRequest { key, kind, message } => {
                self.failed_requests.insert(key, Error::unspent(kind, message));
            }
            Line::FailedRun { key, kind, message } => {
                self.failed_runs.insert(key, Error::unspent(kind, message));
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

impl FailureStore for Checkpoint {
    fn failure(&self, key: &str) -> Option<Error> {
        lock(&self.0).failed_requests.get(key).cloned()
    }

    fn put_failure(&self, key: String, kind: ErrorKind, message: String) {
        self.record(Line::FailedRequest { key, kind, message });
    }
}
