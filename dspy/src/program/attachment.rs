//! Images, documents and audio as input fields.

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use base64::Engine;
use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Media, MediaKind, MediaSource, Part};
use crate::schema::MEDIA_KEYWORD;

/// No provider takes a larger request.
const MAX_BYTES: u64 = 32 << 20;

/// The formats that providers take: kind, MIME type, file extensions, and how a file starts.
type MediaFormat = (MediaKind, &'static str, &'static [&'static str], fn(&[u8]) -> bool);

const FORMATS: [MediaFormat; 9] = [
    (MediaKind::Image, "image/jpeg", &["jpg", "jpeg"], |bytes| bytes.starts_with(b"\xFF\xD8\xFF")),
    (MediaKind::Image, "image/png", &["png"], |bytes| bytes.starts_with(b"\x89PNG")),
    (MediaKind::Image, "image/gif", &["gif"], |bytes| bytes.starts_with(b"GIF8")),
    (MediaKind::Image, "image/webp", &["webp"], |bytes| bytes.get(8..12) == Some(b"WEBP")),
    (MediaKind::Document, "application/pdf", &["pdf"], |bytes| {
        bytes.windows(5).take(1024).any(|window| window == b"%PDF-")
    }),
    (MediaKind::Audio, "audio/mpeg", &["mp3"], |bytes| {
        matches!(
            bytes,
            [b'I', b'D', b'3', ..] | [0xFF, 0xE2 | 0xE3 | 0xF2 | 0xF3 | 0xFA | 0xFB, ..]
        )
    }),
    (MediaKind::Audio, "audio/wav", &["wav"], |bytes| bytes.get(8..12) == Some(b"WAVE")),
    (MediaKind::Audio, "audio/ogg", &["ogg"], |bytes| bytes.starts_with(b"OggS")),
    (MediaKind::Audio, "audio/flac", &["flac"], |bytes| bytes.starts_with(b"fLaC")),
];

fn formats(kind: MediaKind) -> impl Iterator<Item = &'static MediaFormat> {
    FORMATS.iter().filter(move |format| format.0 == kind)
}

fn check_size(bytes: u64) -> Result<()> {
    if bytes <= MAX_BYTES {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::TooLarge,
        format!("the attachment has {bytes} bytes; at most {MAX_BYTES} are taken"),
    ))
}

fn from_bytes(kind: MediaKind, bytes: &[u8]) -> Result<Media> {
    check_size(bytes.len() as u64)?;
    let Some((_, media_type, ..)) = formats(kind).find(|format| format.3(bytes)) else {
        let known: Vec<_> = formats(kind).map(|format| format.2[0]).collect();
        return Err(Error::new(
            ErrorKind::Input,
            format!("the content is not one of: {}", known.join(", ")),
        ));
    };
    let source = MediaSource::Base64(base64::prelude::BASE64_STANDARD.encode(bytes).into());
    Ok(Media { kind, media_type: (*media_type).into(), source, tokens: None })
}

fn from_path(kind: MediaKind, path: &Path) -> Result<Media> {
    let read = || {
        check_size(path.metadata()?.len())?;
        // A pipe or a device has no length to check first.
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        from_bytes(kind, &bytes)
    };
    read().map_err(|error| Error::new(error.kind(), format!("{}: {error}", path.display())))
}

fn from_url(kind: MediaKind, url: &str) -> Result<Media> {
    let parsed =
        reqwest::Url::parse(url).ok().filter(|url| !matches!(url.scheme(), "file" | "data"));
    let parsed = parsed.ok_or_else(|| Error::new(ErrorKind::Input, "not a URL that a provider can fetch; use `from_path` or `from_bytes` for local content"))?;
    let extension = parsed.path().rsplit('.').next().unwrap_or_default().to_lowercase();
    let format =
        formats(kind).find(|format| format.2.contains(&&extension[..])).or(formats(kind).next());
    let media_type = format.map(|format| format.1).unwrap_or_default().into();
    Ok(Media { kind, media_type, source: MediaSource::Url(url.into()), tokens: None })
}

macro_rules! attachment {
    ($name:ident, $formats:literal, $file:literal) => {
        #[doc = concat!("An attachment, at any depth of an input or of a tool's result: ", $formats, ".")]
        ///
        /// ```no_run
        /// # use dspy::prelude::*;
        #[doc = concat!("sig!(Describe: item: ", stringify!($name), " -> summary);")]
        ///
        #[doc = concat!("let input = DescribeInput::new(", stringify!($name), "::from_path(\"", $file, "\")?);")]
        /// # Ok::<(), dspy::Error>(())
        /// ```
        #[derive(Clone, PartialEq, Serialize, Deserialize)]
        // JSON leaves this name out. It is how an attachment is found in a tool's result.
        #[serde(rename = "DspyAttachment")]
        pub struct $name(Media);

        impl $name {
            /// Reads a file of at most 32 MiB. Its content, not its name, gives the format.
            ///
            /// # Errors
            /// [`ErrorKind::Io`] if it cannot be read, or as for [`from_bytes`](Self::from_bytes).
            pub fn from_path(path: impl AsRef<Path>) -> Result<Self> {
                from_path(MediaKind::$name, path.as_ref()).map(Self)
            }

            /// Takes a file's content, of at most 32 MiB.
            ///
            /// # Errors
            /// [`ErrorKind::TooLarge`] past that, and [`ErrorKind::Input`] for another format.
            pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Result<Self> {
                from_bytes(MediaKind::$name, bytes.as_ref()).map(Self)
            }

            /// Refers to a URL, which the provider fetches. This library never does.
            ///
            /// # Errors
            /// [`ErrorKind::Input`] if it is no URL, or a `file:` or `data:` one.
            pub fn from_url(url: impl AsRef<str>) -> Result<Self> {
                from_url(MediaKind::$name, url.as_ref()).map(Self)
            }

            /// Gives the most input tokens that it takes, which a limit on tokens or cost needs.
            #[must_use]
            pub fn with_tokens(mut self, tokens: u64) -> Self {
                self.0.tokens = Some(tokens);
                self
            }
        }

        impl From<$name> for Part {
            fn from(attachment: $name) -> Self {
                Self::Media(attachment.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.0.media_type).finish()
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
                json_schema!({ "type": "object", MEDIA_KEYWORD: stringify!($name) })
            }
        }
    };
}

attachment!(Image, "JPEG, PNG, GIF or WebP", "chart.png");
attachment!(Document, "a PDF", "invoice.pdf");
attachment!(Audio, "MP3, WAV, Ogg or FLAC", "call.wav");
