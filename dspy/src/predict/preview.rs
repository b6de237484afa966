//! Follows a reply as it is written, to tell a stream of its text and its fields so far.
//!
//! This is a preview only. The answer comes from decoding the whole reply.

use serde_json::{Map, Value};

use super::chain_of_thought::REASONING;
use crate::context::Context;
use crate::program::{Predictor, Update};
use crate::schema::MAX_DEPTH;
use crate::schema::node::{Graph, Kind, TYPE_KEY};

/// Up to this size, every piece of a reply gives a snapshot. Beyond it, a snapshot waits for the
/// reply to grow by an eighth, which keeps the copying linear.
const EAGER_BYTES: usize = 2048;
const LONGEST_PATH_KEY: usize = 100;
/// Every piece of a string is sent with the string's path, so a short reply with long paths could
/// become a huge queue of updates. A string whose path is longer than this, or would bring all the
/// paths past the allowance below, is shown only in snapshots.
const LONGEST_PATH: usize = 1024;
const BASE_PATH_ALLOWANCE: usize = 64 << 10;
const PATH_ALLOWANCE_PER_REPLY_BYTE: usize = 16;

pub(crate) struct FieldPreview<'a> {
    cx: &'a Context,
    predictor: &'a str,
    graph: &'a Graph,
    /// The name under which the model writes the `reasoning` field, if it is another.
    reasoning_alias: Option<&'a str>,
    /// The containers that are open, outermost first.
    open: Vec<Frame>,
    token: Token,
    /// The end of the text outside JSON, to see reasoning tags by.
    prose: String,
    is_thinking: bool,
    finished: Option<Value>,
    bytes: usize,
    bytes_at_snapshot: usize,
    /// The length of all the paths of the strings that have been shown.
    path_bytes: usize,
    has_changed: bool,
}

#[derive(Clone)]
enum Frame {
    Object(Map<String, Value>, Option<String>),
    List(Vec<Value>),
}

enum Token {
    None,
    Bare(String),
    Quoted {
        quote: char,
        text: String,
        /// The start of an escape whose end is still to come.
        escape: String,
        /// How many bytes of the text have been sent.
        reported: usize,
        /// The path that its pieces are sent with, or `None` if they are not sent.
        path: Option<String>,
    },
}

impl Frame {
    fn add(&mut self, value: Value) {
        match self {
            Self::List(items) => items.push(value),
            Self::Object(fields, key) => fields.extend(key.take().map(|key| (key, value))),
        }
    }

    fn close(self) -> Value {
        match self {
            Self::Object(fields, _) => fields.into(),
            Self::List(items) => items.into(),
        }
    }
}

impl<'a> FieldPreview<'a> {
    pub fn new(
        cx: &'a Context,
        predictor: &'a Predictor,
        reasoning_alias: Option<&'a str>,
    ) -> Self {
        Self {
            cx,
            predictor: predictor.name_in(cx),
            graph: predictor.output_schema().graph(),
            reasoning_alias,
            open: Vec::new(),
            token: Token::None,
            prose: String::new(),
            is_thinking: false,
            finished: None,
            bytes: 0,
            bytes_at_snapshot: 0,
            path_bytes: 0,
            has_changed: false,
        }
    }

    /// Takes the next piece of the reply's text.
    pub fn push(&mut self, text: &str) {
        self.bytes += text.len();
        text.chars().for_each(|c| self.step(c));
        self.report_text();
        let is_due = self.bytes <= EAGER_BYTES
            || self.bytes - self.bytes_at_snapshot >= self.bytes / 8
            || self.finished.is_some();
        if is_due
            && self.has_changed
            && let Some(value) = self.snapshot()
        {
            self.bytes_at_snapshot = self.bytes;
            self.has_changed = false;
            self.cx.send_snapshot(&value, || self.open_path());
            let predictor = self.predictor.to_owned();
            self.cx.send_update(Update::Partial { predictor, value });
        }
    }

    fn step(&mut self, c: char) {
        match &mut self.token {
            _ if self.finished.is_some() => {}
            _ if self.open.is_empty() => self.step_in_prose(c),
            Token::Quoted { text, escape, .. } if c == '\\' || !escape.is_empty() => {
                escape.push(c);
                if let Some(unescaped) = unescape(escape) {
                    text.push_str(&unescaped);
                    escape.clear();
                }
            }
            Token::Quoted { quote, .. } if *quote == c => self.end_token(),
            Token::Quoted { text, .. } => text.push(c),
            Token::Bare(text) if !",:{}[]\"\n".contains(c) => text.push(c),
            _ => {
                self.end_token();
                self.step_between_tokens(c);
            }
        }
    }

    fn step_in_prose(&mut self, c: char) {
        if c == '<' || self.prose.len() > 16 {
            self.prose.clear();
        }
        self.prose.push(c);
        match &self.prose[..] {
            "<think>" | "<thinking>" => self.is_thinking = true,
            "</think>" | "</thinking>" => self.is_thinking = false,
            _ if c == '{' && !self.is_thinking => self.step_between_tokens(c),
            _ => {}
        }
    }

    fn step_between_tokens(&mut self, c: char) {
        match c {
            '{' | '[' if self.open.len() >= MAX_DEPTH => self.finished = self.snapshot(),
            '{' => self.open.push(Frame::Object(Map::new(), None)),
            '[' => self.open.push(Frame::List(Vec::new())),
            '}' | ']' => {
                if let Some(frame) = self.open.pop() {
                    self.add(frame.close());
                }
            }
            '"' | '\'' => {
                self.token = Token::Quoted {
                    quote: c,
                    text: String::new(),
                    escape: String::new(),
                    reported: 0,
                    path: self.path_within_allowance(),
                }
            }
            ',' | ':' => {}
            _ if c.is_whitespace() => {}
            _ => self.token = Token::Bare(c.into()),
        }
    }

    fn end_token(&mut self) {
        self.report_text();
        let (text, is_bare) = match std::mem::replace(&mut self.token, Token::None) {
            Token::None => return,
            Token::Bare(text) => (text.trim().to_owned(), true),
            Token::Quoted { text, .. } => (text, false),
        };
        let field = self.field_named(&text).filter(|_| self.open.len() == 1);
        match self.open.last_mut() {
            Some(Frame::Object(_, key @ None)) => *key = Some(field.map_or(text, str::to_owned)),
            _ if is_bare => self.add(bare_value(text)),
            _ => self.add(text.into()),
        }
    }

    /// The schema's spelling of a top-level key.
    fn field_named(&self, key: &str) -> Option<&'a str> {
        if self.reasoning_alias == Some(key) {
            return Some(REASONING);
        }
        let Kind::Object(object) = &self.graph[self.graph.root].kind else { return None };
        (key.len() <= LONGEST_PATH_KEY)
            .then(|| object.names.find(key))?
            .map(|index| &object.fields[index].name[..])
    }

    fn add(&mut self, value: Value) {
        if let Some(frame) = self.open.last_mut() {
            frame.add(value);
        } else if value
            .as_object()
            .is_some_and(|fields| fields.keys().any(|key| self.field_named(key).is_some()))
        {
            self.finished = Some(value);
        } else {
            // Braces in prose. The answer is still to come.
            return;
        }
        self.has_changed = true;
    }

    fn report_text(&mut self) {
        let Token::Quoted { text, reported, path, .. } = &mut self.token else { return };
        if *reported == text.len() {
            return;
        }
        let start = std::mem::replace(reported, text.len());
        if let Some(field) = path.clone() {
            self.has_changed = true;
            let text = text[start..].to_owned();
            self.cx.send_update(Update::Text { predictor: self.predictor.into(), field, text });
        }
    }

    fn path_within_allowance(&mut self) -> Option<String> {
        let allowance = BASE_PATH_ALLOWANCE + self.bytes * PATH_ALLOWANCE_PER_REPLY_BYTE;
        let path = self.path(LONGEST_PATH.min(allowance - self.path_bytes))?;
        self.path_bytes += path.len();
        Some(path)
    }

    /// The path of the value being written, if it has at most `limit` bytes. A key has none, and
    /// nor has a union's tag.
    fn path(&self, limit: usize) -> Option<String> {
        let mut path = String::new();
        for frame in &self.open {
            match frame {
                Frame::List(items) => path += &format!("[{}]", items.len()),
                Frame::Object(_, key) => {
                    let key = key.as_deref().filter(|key| *key != TYPE_KEY)?;
                    if !path.is_empty() {
                        path.push('.');
                    }
                    path.push_str(&key[..key.floor_char_boundary(LONGEST_PATH_KEY)]);
                }
            }
            if path.len() > limit {
                return None;
            }
        }
        Some(path)
    }

    /// The keys and list positions that lead to the value being written, or `None` after the end.
    fn open_path(&self) -> Option<Vec<String>> {
        let steps = self.open.iter().map_while(|frame| match frame {
            Frame::List(items) => Some(items.len().to_string()),
            Frame::Object(_, key) => key.clone(),
        });
        (!self.open.is_empty()).then(|| steps.collect())
    }

    /// Everything so far, closed up. A number is left out until it ends, as it may yet change.
    fn snapshot(&self) -> Option<Value> {
        let unfinished = if let Token::Quoted { text, .. } = &self.token {
            Some(text.clone().into())
        } else {
            None
        };
        let close = |inner: Option<Value>, mut frame: Frame| {
            inner.into_iter().for_each(|value| frame.add(value));
            Some(frame.close())
        };
        self.finished.clone().or_else(|| self.open.iter().rev().cloned().fold(unfinished, close))
    }
}

/// The value of a word or a number. A number with more digits than a float holds stays text.
fn bare_value(text: String) -> Value {
    let digits =
        text.trim_start_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    match serde_json::from_str::<Value>(&text) {
        Ok(value) if !value.is_f64() || digits <= f64::DIGITS as usize => value,
        Ok(Value::Number(number)) if number.to_string() == text => number.into(),
        _ => text.into(),
    }
}

/// The text of an escape, or `None` while more of it is to come.
fn unescape(escape: &str) -> Option<String> {
    let is_high_surrogate = escape
        .get(2..4)
        .is_some_and(|digits| matches!(&digits.to_lowercase()[..], "d8" | "d9" | "da" | "db"));
    let len = match escape.as_bytes() {
        [_, b'u', ..] if is_high_surrogate => 12,
        [_, b'u', ..] => 6,
        _ => 2,
    };
    let literal = || if escape == "\\'" { "'".into() } else { escape.into() };
    (escape.len() >= len)
        .then(|| serde_json::from_str(&format!("\"{escape}\"")).unwrap_or_else(|_| literal()))
}
