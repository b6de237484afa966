//! The versioned JSON files that are meant to be checked in and compared.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::error::{Error, ErrorKind, Result};
use crate::util::files::{io_error, write_atomically};

/// Some editors on Windows begin a file with it.
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// What a file says about itself in its first two keys.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Header {
    pub format: &'static str,
    pub version: u64,
}

impl Header {
    pub fn write(self, path: &Path, body: &impl Serialize) -> Result<()> {
        write_json(path, &self.above(body))
    }

    /// One object with these two keys and then those of `body`.
    pub fn above(self, body: impl Serialize) -> impl Serialize {
        #[derive(Serialize)]
        struct Headed<T> {
            #[serde(flatten)]
            header: Header,
            #[serde(flatten)]
            body: T,
        }
        Headed { header: self, body }
    }

    /// The body of the file at `path`, whose contents are `json`.
    pub fn open<T: DeserializeOwned>(self, path: &Path, mut json: Value) -> Result<T> {
        let mut take = |key| json.as_object_mut()?.shift_remove(key);
        if take("format").is_none_or(|format| format != self.format) {
            return Err(refusal(path, format_args!("its `format` is not `{}`", self.format)));
        }
        let version = take("version").and_then(|version| version.as_u64());
        self.check_version(version).map_err(|cause| refusal(path, cause))?;
        parse(path, json)
    }

    /// Says why this release cannot read what has this `version`, if it cannot.
    pub fn check_version(self, version: Option<u64>) -> Result<(), String> {
        let known = self.version;
        match version {
            Some(version) if version == known => Ok(()),
            Some(version) if version > known => Err(format!(
                "it is in format version {version}, and this release reads up to {known}; upgrade the `dspy` crate"
            )),
            _ => Err("it has no valid `version`".into()),
        }
    }
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_atomically(path, serde_json::to_string_pretty(value).map_err(Error::other)? + "\n")
}

pub(crate) fn read_json(path: &Path) -> Result<Value> {
    let unreadable = |cause| io_error("read", path, cause);
    let mut reader = BufReader::new(File::open(path).map_err(unreadable)?);
    let mark = BYTE_ORDER_MARK.as_bytes();
    if reader.fill_buf().map_err(unreadable)?.starts_with(mark) {
        reader.consume(mark.len());
    }
    serde_json::from_reader(reader).map_err(|error| {
        if error.is_io() { unreadable(error.into()) } else { not_json(path, &error) }
    })
}

/// Like [`read_json`], for a file's text. `name` stands for it in errors.
pub(crate) fn json_in(name: &Path, text: &str) -> Result<Value> {
    serde_json::from_str(without_byte_order_mark(text)).map_err(|error| not_json(name, &error))
}

pub(crate) fn without_byte_order_mark(text: &str) -> &str {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

fn not_json(path: &Path, cause: &serde_json::Error) -> Error {
    refusal(path, format_args!("it is not JSON ({cause})"))
}

pub(crate) fn parse<T: DeserializeOwned>(path: &Path, json: Value) -> Result<T> {
    serde_path_to_error::deserialize(json).map_err(|error| refusal(path, error))
}

pub(crate) fn refusal(path: &Path, cause: impl Display) -> Error {
    Error::new(ErrorKind::Load, format!("cannot load {}: {cause}", path.display()))
}

/// Stores text of several lines as a list of them, so that a diff shows the line that changed.
pub(crate) mod as_lines {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
        if text.contains('\n') {
            serializer.collect_seq(text.split('\n'))
        } else {
            serializer.serialize_str(text)
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a string or a list of lines")]
        enum Text {
            Whole(String),
            Lines(Vec<String>),
        }
        Ok(match Text::deserialize(deserializer)? {
            Text::Whole(text) => text,
            Text::Lines(lines) => lines.join("\n"),
        })
    }
}

/// The SHA-256 of `content` in hex, by which a file refers to what it does not hold.
pub(crate) fn digest(content: impl AsRef<[u8]>) -> String {
    sha256(content).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn sha256(content: impl AsRef<[u8]>) -> [u8; 32] {
    Sha256::digest(content).into()
}
