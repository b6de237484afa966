//! JSON, and the near misses that have one reading. Nothing is ever closed up or left out.

use std::borrow::Cow;

use bumpalo::Bump;
use smallvec::SmallVec;

use super::{Entry, Raw, string};
use crate::schema::MAX_DEPTH;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    /// The text ends inside the value.
    CutOff,
    TooDeep,
    /// What should have come at this point.
    Expected(&'static str),
}

pub(super) struct Reader<'a> {
    text: &'a str,
    arena: &'a Bump,
    /// What the open containers hold so far. A list's items have no key.
    held: SmallVec<[Entry<'a>; 16]>,
    pub at: usize,
    /// Whether a model wrote the text, so that valid JSON may not be what it meant.
    pub is_reply: bool,
    /// Whether a key and its colon were read, which prose in brackets rarely has.
    pub saw_key: bool,
    /// How many containers are open. After a fault, how many were.
    pub depth: usize,
}

/// Reads text that is one value and nothing else.
pub(crate) fn read_whole<'a>(text: &'a str, arena: &'a Bump) -> Result<Raw<'a>, Fault> {
    read_to_end(Reader::new(text, arena))
}

/// Like [`read_whole`], for text that a model wrote.
pub(in crate::schema) fn read_reply<'a>(text: &'a str, arena: &'a Bump) -> Result<Raw<'a>, Fault> {
    read_to_end(Reader { is_reply: true, ..Reader::new(text, arena) })
}

fn read_to_end(mut reader: Reader<'_>) -> Result<Raw<'_>, Fault> {
    let value = reader.value(b'}')?;
    match reader.peek() {
        Err(Fault::CutOff) => Ok(value),
        _ => Err(Fault::Expected("nothing after the value")),
    }
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, arena: &'a Bump) -> Self {
        Self {
            text,
            arena,
            held: SmallVec::new(),
            at: 0,
            is_reply: false,
            saw_key: false,
            depth: 0,
        }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// The next byte that is not space or a comment.
    #[inline]
    fn peek(&mut self) -> Result<u8, Fault> {
        match self.text.as_bytes().get(self.at) {
            Some(&byte @ (b'"' | b',' | b'0'..=b'}')) => Ok(byte),
            _ => self.skip_to_token(),
        }
    }

    fn skip_to_token(&mut self) -> Result<u8, Fault> {
        loop {
            match self.text.as_bytes()[self.at..] {
                [] => return Err(Fault::CutOff),
                [b' ' | b'\n' | b'\t' | b'\r', ..] => self.at += 1,
                // `#ff0000` and `#rust` are values that lack their quotes.
                [b'#', next, ..] if next.is_ascii_alphanumeric() || !next.is_ascii() => {
                    return Ok(b'#');
                }
                [b'/', b'*', ..] => self.skip_comment("*/")?,
                [b'/', b'/', ..] | [b'#', ..] => self.skip_comment("\n")?,
                [byte @ 0x80..=0xFF, ..] => match self.rest().chars().next() {
                    Some('，') => return Ok(b','),
                    Some('：') => return Ok(b':'),
                    Some(c) if c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}') => {
                        self.at += c.len_utf8()
                    }
                    _ => return Ok(byte),
                },
                [byte, ..] => return Ok(byte),
            }
        }
    }

    /// A comment such as `// ... 20 more` stands for items that were left out.
    fn skip_comment(&mut self, end: &str) -> Result<(), Fault> {
        let rest = self.rest();
        let comment = &rest[..rest.find(end).map_or(rest.len(), |at| at + end.len())];
        let words = comment.trim_start_matches(['/', '*', '#', ' ']);
        if self.depth > 0 && ["...", "…", "etc."].iter().any(|sign| words.starts_with(sign)) {
            return Err(Fault::Expected("every item, with none left out"));
        }
        self.at += comment.len();
        Ok(())
    }

    /// Moves past the comma or colon at hand, which may be a full-width one.
    fn skip_separator(&mut self) {
        self.at += if self.text.as_bytes()[self.at].is_ascii() { 1 } else { '，'.len_utf8() };
    }

    /// Reads one value of a container that ends with `closer`.
    #[inline(always)]
    pub fn value(&mut self, closer: u8) -> Result<Raw<'a>, Fault> {
        match self.peek()? {
            b'{' => self.object().map(Raw::Object),
            b'[' => self.list(b']').map(Raw::List),
            b'(' => self.list(b')').map(Raw::List),
            _ if self.is_at_string() => self.string().map(Raw::Str),
            _ => self.bare(closer).map(Raw::bare).ok_or(Fault::Expected("a value")),
        }
    }

    #[inline(always)]
    fn is_at_string(&self) -> bool {
        self.text.as_bytes().get(self.at) == Some(&b'"') || string::opens(self.rest())
    }

    #[inline(always)]
    fn string(&mut self) -> Result<&'a str, Fault> {
        Ok(match string::read(self.text, &mut self.at, self.is_reply)? {
            Cow::Borrowed(text) => text,
            Cow::Owned(text) => self.arena.alloc_str(&text),
        })
    }

    #[inline(never)]
    fn object(&mut self) -> Result<&'a [Entry<'a>], Fault> {
        let start = self.held.len();
        self.items(b'}', Self::key)?;
        let entries = self.arena.alloc_slice_copy(&self.held[start..]);
        self.held.truncate(start);
        Ok(entries)
    }

    #[inline(never)]
    fn list(&mut self, closer: u8) -> Result<&'a [Raw<'a>], Fault> {
        let start = self.held.len();
        self.items(closer, |_| Ok(""))?;
        Ok(self.arena.alloc_slice_fill_iter(self.held.drain(start..).map(|(_, item)| item)))
    }

    /// Reads a container's content into `held`.
    fn items(
        &mut self,
        closer: u8,
        key: impl Fn(&mut Self) -> Result<&'a str, Fault>,
    ) -> Result<(), Fault> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Fault::TooDeep);
        }
        self.at += 1;
        while self.peek()? != closer {
            let entry = (key(self)?, self.value(closer)?);
            self.held.push(entry);
            let end = self.at;
            match self.peek()? {
                b',' => self.skip_separator(),
                byte if byte == closer => break,
                // A quoted key on a new line needs no comma to be understood.
                b'"' if closer == b'}' && self.text[end..self.at].contains('\n') => {}
                _ => return Err(Fault::Expected("a comma or a closing bracket")),
            }
        }
        self.at += 1;
        self.depth -= 1;
        Ok(())
    }

    #[inline(always)]
    fn key(&mut self) -> Result<&'a str, Fault> {
        let key = if self.is_at_string() {
            self.string()?
        } else {
            let rest = self.rest();
            let in_key = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '$' | ' ');
            let key = rest[..rest.find(|c| !in_key(c)).unwrap_or(rest.len())].trim_end();
            if key.is_empty() {
                return Err(Fault::Expected("a key"));
            }
            self.at += key.len();
            key
        };
        if self.peek()? != b':' {
            return Err(Fault::Expected("a colon after the key"));
        }
        self.skip_separator();
        self.saw_key = true;
        Ok(key)
    }

    fn bare(&mut self, closer: u8) -> Option<&'a str> {
        let rest = self.rest();
        let mut len = 0;
        loop {
            match rest.as_bytes()[len..] {
                [b'0'..=b'9' | b'a'..=b'z' | b'.', ..] => len += 1,
                // As in `string[]`, when a model repeats the format it was given.
                [b'[', b']', ..] => len += 2,
                [] | [b',' | b':' | b'{' | b'}' | b'[' | b']' | b'"' | b'\n', ..] => break,
                // The `#` of `C#` starts no comment. The three bytes are a full-width comma.
                [b' ' | b'\t', b'#', ..] | [0xEF, 0xBC, 0x8C, ..] => break,
                // `7//2` is a division.
                [b'/', b'/', b'0'..=b'9', ..] if len > 0 => len += 2,
                [b'/', b'/' | b'*', ..] => break,
                [byte, ..] if byte == closer => break,
                _ => len += 1,
            }
        }
        let word = rest[..len].trim_end();
        self.at += word.len();
        (!word.is_empty()).then_some(word)
    }
}
