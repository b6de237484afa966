use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// An attachment in a [`Message`](super::Message).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Media {
    /// What it is.
    pub kind: MediaKind,
    /// Its MIME type.
    pub media_type: String,
    /// Where its bytes are.
    pub source: MediaSource,
    /// The user's estimate of the tokens it takes, for budgets.
    pub tokens: Option<u64>,
}

impl Media {
    /// What stands for it in a text, such as `<image 1>`.
    pub(crate) fn label(&self, number: usize) -> String {
        let noun = match self.kind {
            MediaKind::Image => "image",
            MediaKind::Document => "document",
            MediaKind::Audio => "audio",
        };
        format!("<{noun} {number}>")
    }
}

/// The kinds of [`Media`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MediaKind {
    /// A picture.
    Image,
    /// A PDF.
    Document,
    /// A sound recording.
    Audio,
}

/// Where the bytes of [`Media`] are.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MediaSource {
    /// In the request, as base64.
    Base64(Arc<str>),
    /// At a URL that the provider fetches.
    Url(String),
}
