//! Writes a file, or a line of one, whole or not at all.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Replaces the file at `path`, so that a reader or a crash finds the old bytes or the new ones.
///
/// An existing file keeps its permissions, and a symbolic link is followed.
pub(crate) fn write_atomically(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
    let path = path.as_ref();
    replace(path, bytes.as_ref()).map_err(|cause| io_error("write", path, cause))
}

/// Adds a whole line or nothing. It is one write, so the lines of several writers do not mix.
pub(crate) fn append_line(path: &Path, line: &str) -> io::Result<()> {
    let mut file = fs::File::options().read(true).append(true).create(true).open(path)?;
    // Without the lock, undoing a failed write could also remove another process's line.
    let is_locked = file.lock().is_ok();
    let old_len = file.metadata()?.len();
    let mut last = [b'\n'];
    if file.seek(SeekFrom::End(-1)).is_ok() {
        file.read_exact(&mut last)?;
    }
    let gap = if last == [b'\n'] { "" } else { "\n" };
    let written = file.write_all(format!("{gap}{line}\n").as_bytes());
    if written.is_err() && is_locked {
        // If this fails too, the torn line stays, for the file's reader to report.
        let _ = file.set_len(old_len);
    }
    written
}

/// An error that names the path, and from which the `io::Error` can be downcast.
pub(crate) fn io_error(action: &str, path: &Path, cause: io::Error) -> Error {
    Error::from(cause).context(format_args!("cannot {action} {}", path.display()))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let permissions = match fs::metadata(path) {
        // A pipe or a device has no contents to protect, and a rename would remove it.
        Ok(old) if !old.is_file() => return fs::write(path, bytes),
        Ok(old) if old.permissions().readonly() => {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
        }
        Ok(old) => Some(old.permissions()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let target = link_target(path);
    let folder =
        target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Opened here, because tempfile's own files are private whatever the umask says.
    let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(target).map(drop).map_err(|failure| failure.error)
}

/// Unlike `canonicalize`, this also follows a link to a file that does not exist yet.
fn link_target(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), follow);
    chain.take(MAX_LINKS + 1).last().unwrap_or_default()
}
