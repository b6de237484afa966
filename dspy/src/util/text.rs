//! Shortening and hashing text.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

/// The first `chars` characters, with an ellipsis if there were more.
pub(crate) fn clip(text: &str, chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// A quick hash for tables in memory. It may change between Rust versions, so it is never stored.
pub(crate) fn hash_of(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}
