//! Replies that give each field its own section: `[[ ## name ## ]]` markers and XML tags.

use super::{Entry, Raw};

/// A name is never longer, so no search for the end of a tag goes further.
const MAX_TAG_LEN: usize = 120;

/// Whether `text` starts like a marker, whole or not.
pub(super) fn starts_marker(text: &str) -> bool {
    text.strip_prefix("[[").is_some_and(|it| it.strip_prefix(' ').unwrap_or(it).starts_with("##"))
}

/// The name in the marker that `text` starts with, and the text after it.
pub(super) fn marker(text: &str) -> Option<(&str, &str)> {
    let end = head(text).find("]]")?;
    let name = text.get(2..end)?.trim().strip_prefix("##")?.strip_suffix("##")?;
    Some((name.trim(), &text[end + 2..]))
}

/// Splits `text` where the next marker starts.
pub(super) fn until_marker(text: &str) -> (&str, &str) {
    let mut brackets = memchr::memchr_iter(b'[', text.as_bytes());
    text.split_at(brackets.find(|&at| starts_marker(&text[at..])).unwrap_or(text.len()))
}

fn head(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TAG_LEN)]
}

/// The tag that some text starts with.
pub(super) struct Tag<'a> {
    pub name: &'a str,
    pub is_closing: bool,
    is_empty: bool,
    pub after: &'a str,
}

impl<'a> Tag<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let inside = head(text).strip_prefix('<')?.split_once('>')?.0;
        let name = inside.trim_start_matches('/').trim_end_matches('/').trim_end();
        let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | ' '));
        is_name.then(|| Self {
            name,
            is_closing: inside.starts_with('/'),
            is_empty: inside.ends_with('/'),
            after: &text[inside.len() + 2..],
        })
    }

    /// The element's content and the text after it, or `None` if it never closes.
    pub fn element(&self) -> Option<(Raw<'a>, &'a str)> {
        if self.is_empty {
            return Some((Raw::Null, self.after));
        }
        let mut open = 1;
        for at in memchr::memchr_iter(b'<', self.after.as_bytes()) {
            let Some(tag) = Tag::parse(&self.after[at..]) else { continue };
            if tag.name.eq_ignore_ascii_case(self.name) && !tag.is_empty {
                open += if tag.is_closing { -1 } else { 1 };
                if open == 0 {
                    return Some((Raw::Text(self.after[..at].trim()), tag.after));
                }
            }
        }
        None
    }
}

/// The elements of text that holds nothing else.
pub(in crate::schema) fn xml_children(mut text: &str) -> Option<Vec<Entry<'_>>> {
    let mut children = Vec::new();
    while !text.is_empty() {
        let tag = Tag::parse(text).filter(|tag| !tag.is_closing)?;
        let (content, after) = tag.element()?;
        children.push((tag.name.into(), content));
        text = after.trim_start();
    }
    Some(children)
}
