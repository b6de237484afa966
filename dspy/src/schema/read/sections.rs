//! Replies that give each field its own section: `[[ ## name ## ]]` markers and XML tags.

use super::{Entry, Fault, Raw};

/// A name is never longer, so no search for the end of a tag goes further.
const MAX_TAG_LEN: usize = 120;

/// Whether `text` starts like a marker, whole or not.
pub(super) fn starts_marker(text: &str) -> bool {
    text.strip_prefix("[[")
        .is_some_and(|inside| inside.strip_prefix(' ').unwrap_or(inside).starts_with("##"))
}

/// The name in the marker that `text` starts with, and the text after it.
pub(super) fn marker(text: &str) -> Option<(&str, &str)> {
    let end = head(text).find("]]")?;
    let name = text.get(2..end)?.trim().strip_prefix("##")?.strip_suffix("##")?;
    Some((name.trim(), &text[end + 2..]))
}

/// Splits `text` where the next marker starts.
fn until_marker(text: &str) -> (&str, &str) {
    let mut brackets = memchr::memchr_iter(b'[', text.as_bytes());
    text.split_at(brackets.find(|&at| starts_marker(&text[at..])).unwrap_or(text.len()))
}

/// How a reply dresses its markers, going by the first. That is no part of any field's text.
#[derive(Clone, Copy)]
pub(super) struct MarkerStyle<'a> {
    /// The Markdown before a marker on its line, such as `**` or `###`.
    prefix: &'a str,
    is_fenced: bool,
    /// Whether a marker has a line to itself.
    pub is_alone: bool,
}

impl<'a> MarkerStyle<'a> {
    pub fn of(before: &'a str, after: &str) -> Self {
        let is_markup = |text: &str| text.chars().all(|c| "#*_`>-: \t\r".contains(c));
        Self {
            prefix: Some(last_line(before).trim())
                .filter(|line| is_markup(line))
                .unwrap_or_default(),
            is_fenced: has_open_fence(before),
            is_alone: after.lines().next().is_none_or(is_markup),
        }
    }

    /// The text of the section that starts after a marker, and the reply from the next marker on.
    pub fn section(self, after: &'a str) -> Result<(&'a str, &'a str), Fault> {
        let emphasis = self.prefix.trim_start_matches(['#', '>', '-', ' ']);
        let after = after.strip_prefix(emphasis).unwrap_or(after);
        let after = after
            .strip_prefix(':')
            .filter(|rest| rest.starts_with([' ', '\r', '\n']))
            .unwrap_or(after);
        let (text, rest) = until_marker(after);
        let end = last_line(text).trim();
        let text = if !rest.is_empty() {
            text.trim_end().strip_suffix(self.prefix).unwrap_or(text)
        } else if !end.is_empty() && ["[[ ##", "[[##"].iter().any(|start| start.starts_with(end)) {
            return Err(Fault::CutOff);
        } else if self.is_fenced && has_open_fence(text) {
            text.rsplit_once("```").map_or(text, |(inside, _)| inside)
        } else {
            text
        };
        Ok((text.trim(), rest))
    }
}

fn last_line(text: &str) -> &str {
    text.rsplit('\n').next().unwrap_or(text)
}

fn has_open_fence(text: &str) -> bool {
    text.matches("```").count() % 2 == 1
}

/// Whether a section holds only the `{name}` that stands for it in a prompt's template.
pub(super) fn is_unfilled(name: &str, section: &str) -> bool {
    let rest =
        section.strip_prefix('{').and_then(|inside| inside.strip_prefix(name)?.strip_prefix('}'));
    rest.is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with("# note:"))
}

/// In an element, `&amp;` may be an escape or part of the text. In JSON there, it is text.
pub(super) fn has_xml_escapes(content: &str) -> bool {
    let escapes = ["&amp;", "&lt;", "&gt;", "&quot;", "&apos;", "<![CDATA["];
    !content.starts_with(['{', '[']) && escapes.iter().any(|escape| content.contains(escape))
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
        children.push((tag.name, content));
        text = after.trim_start();
    }
    Some(children)
}
