//! Reads a folder of text documents, and says what it left out.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use super::error::{LoadError, listing};
use super::text::decode;
use crate::error::Result;
use crate::record::Passage;
use crate::util::files::io_error;

const EXTENSIONS: [&str; 5] = ["txt", "text", "md", "markdown", "rst"];

/// A folder of text files, with its subfolders, to read as documents.
///
/// ```no_run
/// let folder = dspy::data::Folder::new("notes").read()?;
/// for skipped in &folder.skipped {
///     eprintln!("left out {skipped}");
/// }
/// let index = dspy::Index::bm25(folder.passages(800)?)?;
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Folder {
    path: PathBuf,
    extensions: Vec<String>,
}

/// What a [`Folder`] holds. Each of its files is in one of the two lists, in order of path.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FolderContents {
    /// The files that were read.
    pub documents: Vec<Document>,
    /// The files and subfolders that were left out.
    pub skipped: Vec<Skipped>,
}

/// A text file in a [`Folder`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Document {
    /// Its path within the folder, with `/` between the names on every platform.
    pub source: String,
    /// Its text.
    pub text: String,
}

/// A file or subfolder that was left out. It prints as its path and the reason.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// Its path within the folder, with `/` between the names on every platform.
    pub source: String,
    /// Why it was left out.
    pub reason: SkipReason,
}

/// Why something in a [`Folder`] was left out.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum SkipReason {
    /// Its name starts with `.`, or with `~$` as an office program's lock file does.
    Hidden,
    /// Its extension is not one of those that are read.
    Extension,
    /// It has only white space.
    Empty,
    /// A link leads to it, and it was read under another path.
    Duplicate,
    /// It cannot be opened or is not text, for the cause given.
    Unreadable(String),
}

impl Folder {
    /// The `.txt`, `.text`, `.md`, `.markdown` and `.rst` files under `path`, in any case.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().into(), extensions: EXTENSIONS.map(String::from).into() }
    }

    /// Reads the files with these extensions, such as `["rs", "toml"]`, in place of the usual ones.
    pub fn extensions(mut self, extensions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let extensions = extensions.into_iter();
        self.extensions =
            extensions.map(|end| end.as_ref().trim_start_matches('.').into()).collect();
        self
    }

    /// Reads the documents, and follows links. It blocks.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if the folder itself cannot be read, and
    /// [`Load`](crate::ErrorKind::Load) if it has no document.
    pub fn read(&self) -> Result<FolderContents> {
        let mut walk =
            FolderWalk { folder: self, seen: HashSet::new(), contents: FolderContents::default() };
        let unreadable = |cause| io_error("read", &self.path, cause);
        walk.seen.insert(fs::canonicalize(&self.path).map_err(unreadable)?);
        walk.read_folder(&self.path, "").map_err(unreadable)?;
        let contents = walk.contents;
        if contents.documents.is_empty() {
            let cause = format!(
                "it has no text in a file with one of the extensions {} (left out: {})",
                listing(self.extensions.iter().map(String::as_str)),
                listing(contents.skipped.iter().map(|skipped| skipped.source.as_str()))
            );
            return Err(LoadError::new(cause).into_error(&self.path.display().to_string()));
        }
        Ok(contents)
    }
}

impl FolderContents {
    /// Cuts every document into passages of at most `max_chars` characters, with
    /// [`Passage::split`].
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if `max_chars` is zero.
    pub fn passages(&self, max_chars: usize) -> Result<Vec<Passage>> {
        let mut passages = Vec::new();
        for document in &self.documents {
            passages.extend(Passage::split(&document.source, &document.text, max_chars)?);
        }
        Ok(passages)
    }
}

struct FolderWalk<'f> {
    folder: &'f Folder,
    /// The real path of everything read so far, so that a link cannot repeat a file or make a loop.
    seen: HashSet<PathBuf>,
    contents: FolderContents,
}

impl FolderWalk<'_> {
    fn read_folder(&mut self, path: &Path, prefix: &str) -> io::Result<()> {
        let mut entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let name = entry.file_name().to_string_lossy().into_owned();
            let source = format!("{prefix}{name}");
            let outcome = if name.starts_with('.') || name.starts_with("~$") {
                Err(SkipReason::Hidden)
            } else {
                self.read_entry(&entry.path(), &source)
            };
            if let Err(reason) = outcome {
                self.contents.skipped.push(Skipped { source, reason });
            }
        }
        Ok(())
    }

    fn read_entry(&mut self, path: &Path, source: &str) -> Result<(), SkipReason> {
        let unreadable = |cause: io::Error| SkipReason::Unreadable(cause.to_string());
        let metadata = fs::metadata(path).map_err(unreadable)?;
        let extension = path.extension().unwrap_or_default();
        let is_wanted =
            self.folder.extensions.iter().any(|end| extension.eq_ignore_ascii_case(end));
        if !metadata.is_dir() && !is_wanted {
            return Err(SkipReason::Extension);
        }
        if !self.seen.insert(fs::canonicalize(path).map_err(unreadable)?) {
            return Err(SkipReason::Duplicate);
        }
        if metadata.is_dir() {
            return self.read_folder(path, &format!("{source}/")).map_err(unreadable);
        }
        // Reading a pipe or a device might never end.
        if !metadata.is_file() {
            return Err(SkipReason::Unreadable("it is not a regular file".into()));
        }
        let text = decode(fs::read(path).map_err(unreadable)?);
        let text = text.map_err(|error| SkipReason::Unreadable(error.into_cause()))?;
        if text.trim().is_empty() {
            return Err(SkipReason::Empty);
        }
        self.contents.documents.push(Document { source: source.into(), text });
        Ok(())
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = match &self.reason {
            SkipReason::Hidden => "it is hidden",
            SkipReason::Extension => "files with its extension are not read",
            SkipReason::Empty => "it is empty",
            SkipReason::Duplicate => "it was read under another path",
            SkipReason::Unreadable(cause) => cause,
        };
        write!(f, "{}: {reason}", self.source)
    }
}
