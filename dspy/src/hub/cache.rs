//! One repository's folder in the hub's shared cache, laid out as `huggingface_hub` does it.
//!
//! ```text
//! models--<owner>--<name>/
//!     blobs/<etag>                  a file's content
//!     snapshots/<commit>/<file>     a link to the blob, or the content itself
//!     refs/<branch or tag>          the commit
//!     .no_exist/<commit>/<file>     an empty mark that the commit has no such file
//! .locks/models--<owner>--<name>/<etag>.lock
//! ```

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;

use super::RepoKind;
use crate::error::Result;
use crate::util::files::{io_error, write_atomically};

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(super) fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) struct RepoCache {
    folder: PathBuf,
    locks: PathBuf,
}

impl RepoCache {
    pub fn new(root: &Path, kind: RepoKind, id: &str) -> Self {
        let prefix = match kind {
            RepoKind::Model => "models",
            RepoKind::DataSet => "datasets",
        };
        let name = format!("{prefix}--{}", id.replace('/', "--"));
        Self { folder: root.join(&name), locks: root.join(".locks").join(name) }
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// The commit that a revision stood for at its latest download.
    pub fn commit_of(&self, revision: &str) -> Option<String> {
        if is_commit(revision) {
            return Some(revision.into());
        }
        let commit = fs::read_to_string(self.folder.join("refs").join(revision)).ok()?;
        Some(commit.trim().to_owned()).filter(|commit| is_commit(commit))
    }

    pub fn set_commit(&self, revision: &str, commit: &str) -> Result<()> {
        if is_commit(revision) || self.commit_of(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        let path = self.folder.join("refs").join(revision);
        create_parent(&path).map_err(|cause| io_error("write", &path, cause))?;
        write_atomically(path, commit)
    }

    #[cfg(feature = "local")]
    pub fn is_absent(&self, commit: &str, name: &str) -> bool {
        self.folder.join(".no_exist").join(commit).join(name).is_file()
    }

    /// A failure is ignored, since the mark only saves a request and the cache may be read-only.
    #[cfg(feature = "local")]
    pub fn mark_absent(&self, commit: &str, name: &str) {
        let path = self.folder.join(".no_exist").join(commit).join(name);
        let _ = create_parent(&path).and_then(|()| File::create(&path));
    }

    /// Puts a file in a snapshot. `write` is called for its content unless the cache has that.
    ///
    /// The file gets its name only once it is whole, so one that exists can be trusted.
    pub async fn store<Written: Future<Output = Result<()>>>(
        &self,
        commit: &str,
        name: &str,
        etag: Option<&str>,
        write: impl FnOnce(File) -> Written,
    ) -> Result<()> {
        let path = self.snapshot(commit).join(name);
        let unwritten = |cause| io_error("write", &path, cause);
        let _lock = match etag {
            Some(etag) => Some(self.lock(etag).await.map_err(unwritten)?),
            None => None,
        };
        // Links need privileges on Windows, where the snapshot holds the content itself.
        let blob = etag.filter(|_| cfg!(unix));
        let content = blob.map_or_else(|| path.clone(), |etag| self.blobs().join(etag));
        // Another process may have stored it while this one waited for the lock.
        if !content.is_file() {
            let partial = self.partial_file(etag).map_err(unwritten)?;
            write(partial.as_file().try_clone().map_err(unwritten)?).await?;
            partial.as_file().sync_all().map_err(unwritten)?;
            create_parent(&content).map_err(unwritten)?;
            partial.persist(&content).map_err(|failure| unwritten(failure.error))?;
        }
        #[cfg(unix)]
        if let Some(etag) = blob {
            link_to_blob(&path, name, etag).map_err(unwritten)?;
        }
        Ok(())
    }

    fn blobs(&self) -> PathBuf {
        self.folder.join("blobs")
    }

    /// Waits until no other process is downloading this content. It polls, so that the wait blocks
    /// no thread and can be cancelled.
    async fn lock(&self, etag: &str) -> io::Result<File> {
        fs::create_dir_all(&self.locks)?;
        let file = File::create(self.locks.join(format!("{etag}.lock")))?;
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL_INTERVAL).await,
                // On a file system without locks, the worst that happens is a second download.
                Ok(()) | Err(TryLockError::Error(_)) => return Ok(file),
            }
        }
    }

    /// A file that is deleted when dropped. The caller holds the lock of `etag`, so any earlier
    /// partial file of that content was left by a process that was killed.
    fn partial_file(&self, etag: Option<&str>) -> io::Result<NamedTempFile> {
        let blobs = self.blobs();
        fs::create_dir_all(&blobs)?;
        let prefix = format!("{}.dspy-", etag.unwrap_or("unknown"));
        for entry in fs::read_dir(&blobs)?.flatten() {
            if etag.is_some() && entry.file_name().to_string_lossy().starts_with(&prefix) {
                let _ = fs::remove_file(entry.path());
            }
        }
        // It is opened here, because tempfile's own files are private whatever the umask says.
        tempfile::Builder::new()
            .prefix(&prefix)
            .suffix(".incomplete")
            .make_in(blobs, |path| File::create_new(path))
    }
}

/// The link is relative, so that the cache can be moved or mounted elsewhere.
#[cfg(unix)]
fn link_to_blob(path: &Path, name: &str, etag: &str) -> io::Result<()> {
    if path.is_file() {
        return Ok(());
    }
    if path.is_symlink() {
        fs::remove_file(path)?;
    }
    create_parent(path)?;
    let up = "../".repeat(name.split('/').count() + 1);
    std::os::unix::fs::symlink(format!("{up}blobs/{etag}"), path)
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
