//! What is wrong with a data file, and where.

use crate::error::{Error, ErrorKind};
use crate::schema::read::excerpt;

pub(super) type LoadResult<T = ()> = Result<T, LoadError>;

#[derive(Debug)]
pub(super) struct LoadError {
    place: Option<String>,
    column: Option<String>,
    cause: String,
}

impl LoadError {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { place: None, column: None, cause: cause.into() }
    }

    pub fn too_large(limit: u64) -> Self {
        Self::new(format!(
            "it unpacks to more than {limit} bytes; raise the limit with \
             `Loader::max_unpacked_bytes`"
        ))
    }

    pub fn into_cause(self) -> String {
        self.cause
    }

    pub fn in_column(self, name: &str) -> Self {
        Self { column: Some(format!("column `{}`", excerpt(name))), ..self }
    }

    pub fn at(self, place: String) -> Self {
        Self { place: Some(place), ..self }
    }

    /// Places the error on the line that holds this byte of `text`.
    pub fn at_byte(self, text: &str, offset: usize) -> Self {
        self.at(format!("line {}", line_of(text, offset)))
    }

    pub fn into_error(self, file: &str) -> Error {
        let place: Vec<_> =
            [Some(file.to_owned()), self.place, self.column].into_iter().flatten().collect();
        Error::new(ErrorKind::Load, format!("cannot load {}: {}", place.join(", "), self.cause))
    }
}

/// Runs a step of another crate's reader. Those panic on some damaged files.
#[cfg(any(feature = "parquet", feature = "xlsx"))]
pub(super) fn catch_damage<T, E: std::fmt::Display>(
    format: &str,
    read: impl FnOnce() -> Result<T, E>,
) -> LoadResult<T> {
    let cause = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(read)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "its reader gave up".into(),
    };
    Err(LoadError::new(format!("it is damaged, or is not {format} ({cause})")))
}

/// Counts lines as an editor does, whichever of LF, CRLF and CR ends them.
pub(super) fn line_of(text: &str, offset: usize) -> usize {
    let bytes = text.as_bytes();
    let ends = memchr::memchr2_iter(b'\n', b'\r', bytes).take_while(|&at| at < offset);
    1 + ends.filter(|&at| !bytes[at..].starts_with(b"\r\n")).count()
}

/// Names for a message, shortened if there are many.
pub(super) fn listing<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter().map(|name| format!("`{}`", excerpt(name)));
    let mut shown: Vec<_> = names.by_ref().take(20).collect();
    shown.extend(names.next().map(|_| "…".into()));
    if shown.is_empty() { "none".into() } else { shown.join(", ") }
}
