//! Walks a whole reply once and collects everything in it that could be the answer.

use bumpalo::Bump;

use super::json::Reader;
use super::sections::{MarkerStyle, Tag, has_xml_escapes, is_unfilled, marker, starts_marker};
use super::{Entry, Fault, Raw, reasoning};

/// Words that present what follows them as the answer, as in `The primes are [2, 3]`.
const PRESENTING_WORDS: [&str; 8] = ["is", "are", "was", "were", "be", "gives", "get", "answer"];

/// Labels that a citation follows, as in `Source: [3]`.
const CITING_WORDS: [&str; 8] =
    ["source", "sources", "reference", "references", "ref", "citation", "citations", "see"];

const CODE_LANGUAGES: [&str; 16] = [
    "sh",
    "bash",
    "shell",
    "console",
    "jq",
    "js",
    "javascript",
    "jsx",
    "ts",
    "typescript",
    "tsx",
    "py",
    "python",
    "ruby",
    "rust",
    "go",
];

/// What the scanner needs to know about the schema.
pub(in crate::schema) trait Wanted {
    /// Whether the answer has a field of this name.
    fn has_field(&self, name: &str) -> bool;
    /// Whether the answer is a list.
    fn is_list(&self) -> bool;
}

#[derive(Default)]
pub(in crate::schema) struct Found<'a> {
    pub values: Vec<Raw<'a>>,
    /// Objects of nothing but unquoted words within a line of code, as in `return {total: sum}`.
    pub code: Vec<Raw<'a>>,
    /// Brackets in prose that may be a citation, a link or an index, as in `the report [3] says`.
    pub bracketed: Vec<Raw<'a>>,
    pub markers: Vec<Entry<'a>>,
    pub elements: Vec<Entry<'a>>,
    /// JSON that does not parse: its text, its text from the fault on, and what was expected.
    pub broken: Vec<(&'a str, &'a str, &'static str)>,
    /// The reply after its last reasoning block.
    pub body: &'a str,
}

/// Fails where no part of the reply can be trusted: it was cut off, or is past a limit.
pub(in crate::schema) fn scan<'a>(
    text: &'a str,
    arena: &'a Bump,
    wanted: &dyn Wanted,
) -> Result<Found<'a>, Fault> {
    let found = Found { body: text, ..Found::default() };
    let rereads = 4 * text.len() + 4096;
    let mut scanner =
        Scanner { text, arena, rest: text, wanted, found, style: None, in_code: false, rereads };
    while let Some(at) = scanner.rest.find(['{', '[', '<', '"', '`', '◁']) {
        scanner.rest = &scanner.rest[at..];
        scanner.step()?;
    }
    Ok(scanner.found)
}

/// The text inside a code fence, where `text` is one.
pub(crate) fn unfenced(text: &str) -> &str {
    let text = text.trim();
    match text.strip_prefix("```").and_then(|inside| inside.split_once('\n')) {
        Some((language, code)) if language.trim().chars().all(char::is_alphanumeric) => {
            code.strip_suffix("```").unwrap_or(code).trim()
        }
        _ => text,
    }
}

struct Scanner<'a, 'w> {
    text: &'a str,
    arena: &'a Bump,
    rest: &'a str,
    wanted: &'w dyn Wanted,
    found: Found<'a>,
    style: Option<MarkerStyle<'a>>,
    /// Whether the last code fence opened a block in a programming language.
    in_code: bool,
    /// How many more bytes may be read in vain. It keeps the scan linear on any input.
    rereads: usize,
}

impl<'a> Scanner<'a, '_> {
    fn before(&self) -> &'a str {
        &self.text[..self.text.len() - self.rest.len()]
    }

    fn starts_line(&self) -> bool {
        self.before().trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|c| c == '\n')
    }

    fn step(&mut self) -> Result<(), Fault> {
        let rest = self.rest;
        if let Some(after) = reasoning::after_marked_block(rest)? {
            self.after_reasoning(after);
            return Ok(());
        }
        let closes_field = || Tag::parse(rest).is_some_and(|tag| self.wanted.has_field(tag.name));
        if let Some(after) = reasoning::after_closing_mark(rest).filter(|_| !closes_field()) {
            self.discard_draft(after);
            return Ok(());
        }
        match rest.as_bytes() {
            [b'<', ..] => match Tag::parse(rest) {
                Some(tag) => self.tag(&tag),
                None => self.pass(0),
            },
            [b'"', ..] if starts_encoded_json(rest) => self.json(),
            [b'`', b'`', b'`', ..] => {
                self.rest = rest.trim_start_matches('`');
                let language = self.rest.split(|c: char| !c.is_alphanumeric()).next();
                self.in_code = language.is_some_and(|name| CODE_LANGUAGES.contains(&name));
                Ok(())
            }
            _ if starts_marker(rest) => self.marker(),
            [b'{' | b'[', ..] => self.json(),
            _ => self.pass(0),
        }
    }

    /// Takes the character at hand for prose, after `read` bytes were looked at.
    fn pass(&mut self, read: usize) -> Result<(), Fault> {
        self.rest = &self.rest[self.rest.ceil_char_boundary(1)..];
        let left = self.rereads.checked_sub(read);
        self.rereads = left.ok_or(Fault::Expected("fewer brackets and tags that never close"))?;
        Ok(())
    }

    fn after_reasoning(&mut self, rest: &'a str) {
        self.rest = rest;
        self.found.body = rest;
    }

    /// Some chat templates open the reasoning block themselves, so all before its end was a draft.
    fn discard_draft(&mut self, rest: &'a str) {
        self.found = Found::default();
        self.after_reasoning(rest);
    }

    /// Where reasoning ends within the next `len` bytes, which are JSON that does not parse. JSON at
    /// the start of a reply or in a code fence is the answer, whatever it holds.
    fn end_of_draft(&self, len: usize) -> Option<&'a str> {
        let before = self.before().trim_end();
        let is_in_prose = !before.is_empty() && !before.trim_end_matches("json").ends_with("```");
        let is_first_block = self.found.body.len() == self.text.len();
        if !is_in_prose || !is_first_block {
            return None;
        }
        reasoning::after_closing_mark(
            &self.rest[reasoning::find_closing_mark(&self.rest[..len])?..],
        )
    }

    fn marker(&mut self) -> Result<(), Fault> {
        let (name, after) = marker(self.rest).ok_or(Fault::CutOff)?;
        let before = self.before();
        let style = *self.style.get_or_insert_with(|| MarkerStyle::of(before, after));
        let is_field = self.wanted.has_field(name);
        let is_in_sentence = before.trim_end_matches([' ', '`']).ends_with(char::is_alphanumeric)
            && after.trim_start_matches([' ', '`']).starts_with(char::is_alphanumeric);
        if style.is_alone && is_in_sentence && !is_field {
            return Err(Fault::Expected("no marker inside a field's text"));
        }
        self.rest = after;
        let is_end = name.eq_ignore_ascii_case("completed");
        if is_end && !is_field {
            return Ok(());
        }
        let (section, rest) = style.section(after)?;
        self.rest = rest;
        if is_unfilled(name, section) {
            return Err(Fault::Expected("a value in place of each placeholder"));
        }
        if !is_end || !section.is_empty() {
            self.found.markers.push((name, Raw::Text(section)));
        }
        Ok(())
    }

    fn tag(&mut self, tag: &Tag<'a>) -> Result<(), Fault> {
        let is_field = self.wanted.has_field(tag.name);
        if !is_field && !reasoning::is_tag(tag.name) {
            return self.pass(0);
        }
        if tag.is_closing {
            if !is_field {
                self.discard_draft(tag.after);
                return Ok(());
            }
            return self.pass(0);
        }
        match tag.element() {
            Some((Raw::Text(text), _)) if is_field && is_unfilled(tag.name, text) => {
                return Err(Fault::Expected("a value in place of each placeholder"));
            }
            Some((Raw::Text(text), _)) if is_field && has_xml_escapes(text) => {
                return Err(Fault::Expected("JSON, or text with no XML escapes"));
            }
            Some((content, rest)) if is_field => {
                self.found.elements.push((tag.name, content));
                self.rest = rest;
            }
            Some((_, rest)) => self.after_reasoning(rest),
            None if is_field && !self.starts_line() && self.found.elements.is_empty() => {
                return self.pass(tag.after.len());
            }
            None => return Err(Fault::CutOff),
        }
        Ok(())
    }

    fn json(&mut self) -> Result<(), Fault> {
        let rest = self.rest;
        let mut reader = Reader::new(rest, self.arena);
        reader.is_reply = true;
        let result = reader.value(b'}');
        let (read, after) = rest.split_at(reader.at);
        let inside = rest[1..].trim_start();
        let is_json = reader.saw_key
            || rest.starts_with('"')
            || rest.starts_with('{')
                && inside.strip_prefix('"').is_some_and(|key| {
                    key.is_empty() || key.starts_with(|c: char| c.is_alphanumeric() || c == '_')
                });
        // Prose in brackets, such as `[Source: almanac]`, starts with a word and has no comma.
        let is_list = self.wanted.is_list()
            && rest.starts_with('[')
            && (!inside.starts_with(char::is_alphabetic) || read.contains(','));
        match result {
            Ok(_) if self.is_fragment(after) && is_json => {
                return Err(Fault::Expected("one object around all the fields"));
            }
            Ok(Raw::Object(entries))
                if self.in_code
                    && !self.starts_line()
                    && entries.iter().all(|(_, value)| matches!(value, Raw::Word(_))) =>
            {
                self.found.code.push(Raw::Object(entries));
                self.rest = after;
            }
            Ok(list @ Raw::List(items)) if self.may_be_citation(items, after) => {
                self.found.bracketed.push(list);
                self.rest = after;
            }
            Ok(value) => {
                self.found.values.push(value);
                self.rest = after;
            }
            Err(Fault::TooDeep) => return Err(Fault::TooDeep),
            Err(Fault::CutOff)
                if is_json
                    || inside.is_empty()
                    || self.wanted.is_list()
                    || unfenced(self.before()).is_empty() =>
            {
                self.discard_draft(self.end_of_draft(rest.len()).ok_or(Fault::CutOff)?);
            }
            Err(Fault::Expected(expected)) if is_json || is_list => {
                // What is nested in broken JSON is a part of it, never an answer of its own.
                let end = match balanced_len(rest) {
                    Some(len) => len.max(read.len()),
                    None if reader.depth == 1 && !inside.starts_with(['"', '\'']) => {
                        self.pass(rest.len())?;
                        read.len()
                    }
                    None => rest.len(),
                };
                if let Some(answer) = self.end_of_draft(end) {
                    self.discard_draft(answer);
                } else {
                    self.found.broken.push((&rest[..end], after, expected));
                    self.rest = &rest[end..];
                }
            }
            Err(_) => self.pass(read.len())?,
        }
        Ok(())
    }

    /// Whether the list just read has no quoted item, and stands in a sentence that does not
    /// present it as the answer.
    fn may_be_citation(&self, items: &[Raw], after: &str) -> bool {
        if !items.iter().all(|item| matches!(item, Raw::Number(_) | Raw::Word(_))) {
            return false;
        }
        let is_markup = |c: char| matches!(c, ' ' | '\t' | '*' | '`' | '$');
        let before = self.before().trim_end_matches(is_markup);
        let is_link = after.starts_with(['(', ':']);
        if before.is_empty() || before.ends_with('\n') || self.found.body.len() == self.rest.len() {
            // A list of references has a title after each number.
            return is_link
                || after.trim_start_matches(is_markup).starts_with(char::is_alphanumeric);
        }
        let label = before.trim_end_matches([':', '：']).trim_end_matches(is_markup);
        let word = label.rsplit(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
        let is_one_of = |words: &[&str]| words.iter().any(|known| known.eq_ignore_ascii_case(word));
        let is_presented = before.ends_with([':', '：', '=', '>'])
            || before.ends_with("```json")
            || is_one_of(&PRESENTING_WORDS);
        is_link || !is_presented || is_one_of(&CITING_WORDS)
    }

    /// Whether the value just read belongs to an object that lost its first brace or closed early.
    fn is_fragment(&self, after: &str) -> bool {
        let is_field = |name: &str| name.len() < 200 && self.wanted.has_field(name);
        let quotes = ['"', '\''];
        let key_before = self.before().trim_end().strip_suffix(':');
        let key_before = key_before.and_then(|text| text.strip_suffix(quotes)?.rsplit_once(quotes));
        let key_after =
            after.trim_start().trim_start_matches(',').trim_start().strip_prefix(quotes);
        let key_after = key_after
            .and_then(|text| text.split_once(quotes))
            .filter(|(_, text)| text.starts_with(':'));
        key_before.is_some_and(|(_, key)| is_field(key))
            || key_after.is_some_and(|(key, _)| is_field(key))
            || after.starts_with('"') && !self.before().ends_with('"')
    }
}

/// Whether a string starts here whose content is JSON with escaped quotes.
fn starts_encoded_json(text: &str) -> bool {
    let inside = &text[1..];
    inside.starts_with(['{', '['])
        && inside.bytes().take(16).find(|byte| !b"{[ ".contains(byte)) == Some(b'\\')
}

/// The length of `text` up to the bracket that closes its first one.
fn balanced_len(text: &str) -> Option<usize> {
    let mut open = 0;
    let closes = |byte| {
        open += i32::from(matches!(byte, b'{' | b'[')) - i32::from(matches!(byte, b'}' | b']'));
        open == 0 && matches!(byte, b'}' | b']')
    };
    text.bytes().position(closes).map(|at| at + 1)
}
