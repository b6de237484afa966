//! Puts streamed tool calls together.
//!
//! By the API, a call's pieces share an `index`, and only the first has an id and a name. Real
//! servers give all calls one index, shift it, change or repeat the id, or send none. So a piece is
//! also placed by whether the arguments so far are whole.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use super::message::{Object, merge};
use crate::error::Result;
use crate::lm::wire::format::StreamState;
use crate::lm::wire::json::text_of;
use crate::lm::wire::reading::unreadable;

/// A tool call, or a piece of one.
#[derive(Default)]
pub(super) struct Call {
    index: Option<u64>,
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// The server's own fields, such as a signature.
    pub extra: Object,
    nesting: Nesting,
    /// Whether it began with the index and the name of an earlier call that has arguments.
    may_be_echo: bool,
}

impl Call {
    fn read(item: Value) -> Result<Self> {
        // A few servers put the name and the arguments beside the id.
        let function = item.get("function").filter(|function| !function.is_null()).unwrap_or(&item);
        if !function.is_object() {
            return Err(unreadable("a tool call that is not an object"));
        }
        let kind = text_of(&item, "type");
        if !matches!(kind, "" | "function") && item.get("function").is_none() {
            return Err(unreadable(format_args!("a tool call of type `{kind}`")));
        }
        let mut call = Self {
            index: item["index"].as_u64(),
            id: written(&item["id"]),
            name: text_of(function, "name").into(),
            arguments: written(&function["arguments"]),
            ..Self::default()
        };
        if let Value::Object(mut extra) = item {
            let known = ["index", "id", "type", "function", "name", "arguments"];
            extra.retain(|name, _| !known.contains(&name.as_str()));
            call.extra = extra;
        }
        Ok(call)
    }

    /// The call as it goes back to the server, with this id and these arguments.
    pub fn into_item(self, id: &str, arguments: &str) -> Value {
        let function = json!({"name": self.name, "arguments": arguments});
        let mut item = self.extra;
        item.insert("id".into(), id.into());
        item.insert("type".into(), "function".into());
        item.insert("function".into(), function);
        item.into()
    }

    fn has_arguments(&self) -> bool {
        !self.arguments.trim_start().is_empty()
    }

    /// Whether the arguments are the `{}` that some servers send ahead of the real ones.
    fn has_placeholder(&self) -> bool {
        self.arguments == "{}"
    }

    /// Whether `piece`, which has a name and is labelled as this call, belongs to it.
    fn is_continued_by(&self, piece: &Self) -> bool {
        let has_same_id = !self.id.is_empty() && self.id == piece.id;
        let has_new_id = !self.id.is_empty() && !piece.id.is_empty() && !has_same_id;
        if self.name.is_empty() {
            true
        } else if self.name != piece.name {
            // The name itself may come in pieces.
            !self.has_arguments() && !self.id.is_empty() && !has_new_id
        } else if !self.nesting.is_closed() {
            !has_new_id || self.has_arguments() || piece.has_arguments()
        } else if has_same_id {
            !piece.has_arguments() || self.has_placeholder() || self.arguments == piece.arguments
        } else {
            !self.id.is_empty() && piece.id.is_empty() && !piece.has_arguments()
        }
    }

    fn extend(&mut self, piece: Self) {
        if self.id.is_empty() {
            self.id.clone_from(&piece.id);
        }
        if self.name != piece.name {
            self.name.push_str(&piece.name);
        }
        if self.has_placeholder() && piece.has_arguments() {
            self.arguments.clear();
            self.nesting = Nesting::default();
        }
        let adds_nothing = self.nesting.is_closed()
            && (piece.has_placeholder() || piece.arguments == self.arguments);
        if !adds_nothing {
            self.nesting.scan(&piece.arguments);
            self.arguments.push_str(&piece.arguments);
        }
        for (name, value) in piece.extra {
            merge(&mut self.extra, name, value);
        }
    }
}

fn written(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        value => value.to_string(),
    }
}

/// Follows JSON as it arrives, to tell when its outermost bracket has closed.
#[derive(Default)]
struct Nesting {
    depth: usize,
    has_opened: bool,
    in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    fn scan(&mut self, text: &str) {
        for byte in text.bytes() {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => {
                    self.depth += 1;
                    self.has_opened = true;
                }
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }

    fn is_closed(&self) -> bool {
        self.has_opened && self.depth == 0
    }
}

#[derive(Default)]
pub(super) struct Calls {
    calls: Vec<Call>,
    /// The position of the latest call with each index.
    by_index: HashMap<u64, usize>,
    /// The position of the latest call with each id.
    by_id: HashMap<String, usize>,
    /// The positions of the calls whose arguments are not whole yet.
    open: BTreeSet<usize>,
}

impl Calls {
    pub fn len(&self) -> usize {
        self.calls.len()
    }

    /// Adds a call that was not streamed, whatever its labels say.
    pub fn add_whole(&mut self, item: Value) -> Result<()> {
        self.calls.push(Call::read(item)?);
        Ok(())
    }

    pub fn add_piece(&mut self, item: Value, stream: &StreamState<'_>) -> Result<()> {
        let piece = Call::read(item)?;
        let position = self.owner_of(&piece).unwrap_or_else(|| {
            let earlier = self.at_index(piece.index).map(|position| &self.calls[position]);
            let may_be_echo = earlier.is_some_and(|earlier| {
                earlier.name == piece.name && earlier.has_arguments() && !earlier.has_placeholder()
            });
            self.calls.push(Call { may_be_echo, ..Call::default() });
            self.calls.len() - 1
        });
        if let Some(index) = piece.index {
            self.by_index.insert(index, position);
        }
        if !piece.id.is_empty() {
            self.by_id.insert(piece.id.clone(), position);
        }
        let call = &mut self.calls[position];
        let shown = if call.has_placeholder() { 0 } else { call.arguments.len() };
        call.extend(piece);
        if !call.has_placeholder() {
            stream.arguments(&call.name, call.arguments.get(shown..).unwrap_or_default());
        }
        if call.nesting.is_closed() {
            self.open.remove(&position);
        } else {
            self.open.insert(position);
        }
        Ok(())
    }

    fn at_index(&self, index: Option<u64>) -> Option<usize> {
        match index {
            Some(index) => self.by_index.get(&index).copied(),
            None => self.calls.len().checked_sub(1),
        }
    }

    /// The position of the call that `piece` continues, if it does not begin one.
    fn owner_of(&self, piece: &Call) -> Option<usize> {
        let by_id = self.by_id.get(&piece.id).copied();
        let by_index = self.at_index(piece.index);
        let labelled = match by_index {
            Some(position) if self.calls[position].id == piece.id => by_index,
            // Calls may share an id, so a name under a new index begins another.
            None if !piece.name.is_empty() => None,
            _ => by_id.or(by_index),
        };
        if !piece.name.is_empty() {
            return labelled.filter(|&position| self.calls[position].is_continued_by(piece));
        }
        let is_misplaced = piece.has_arguments()
            && by_id.is_none()
            && labelled.is_none_or(|position| {
                let call = &self.calls[position];
                call.nesting.is_closed() && !call.has_placeholder() && !piece.has_placeholder()
            });
        // Arguments that have no place by their labels can belong only to an unfinished call.
        let only_open = self.open.first().copied().filter(|_| self.open.len() == 1);
        if is_misplaced { only_open.or(labelled) } else { labelled }
    }

    /// The calls, without the empty entries and repeated labels that some servers end with.
    pub fn finish(mut self) -> Vec<Call> {
        self.calls
            .retain(|call| call.has_arguments() || !(call.name.is_empty() || call.may_be_echo));
        self.calls
    }
}
