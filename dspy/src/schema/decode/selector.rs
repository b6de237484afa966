//! Picks the one answer out of everything that a reply holds.

use bumpalo::Bump;

use super::root::{Likeness, Root};
use crate::record::Failure;
use crate::schema::align::{Aligner, Mode, canonical, is_remark, same_json};
use crate::schema::describe::expectation;
use crate::schema::echo::{
    has_own_name_for_a_value, has_placeholder, is_broken_template, is_schema, is_template,
};
use crate::schema::node::{Graph, Kind};
use crate::schema::read::{
    Entry, Fault, Found, Raw, Wanted, after_leading_block, excerpt, read_reply, read_whole,
    unfenced,
};

/// How many wrappers, such as `{"result": ..}`, may be around an answer.
const MAX_WRAPPERS: usize = 3;

/// Keys that say that what is under them is not the answer.
const NOT_ANSWERS: [&str; 12] = [
    "error",
    "errors",
    "exception",
    "refusal",
    "example",
    "examples",
    "schema",
    "input",
    "inputs",
    "draft",
    "request",
    "$defs",
];

type Reading = Result<Vec<u8>, Vec<Failure>>;

pub(super) struct Selector<'g> {
    graph: &'g Graph,
    root: &'g Root<'g>,
    aligner: Aligner<'g>,
    /// The answer so far, and whether it may be just the format, repeated with placeholders.
    answer: Option<(Vec<u8>, bool)>,
    /// Fields given apart from any whole answer. They have to agree with it.
    partial_answers: Vec<Vec<u8>>,
    /// Why no answer can be trusted: there is a second one, valid or not.
    conflict: Option<Vec<Failure>>,
    /// What is wrong with a value that has placeholders, and so may be just the format.
    template_failures: Option<Vec<Failure>>,
    /// What is wrong with the closest thing to an answer, should there be none.
    closest_failures: Option<Vec<Failure>>,
}

impl<'g> Selector<'g> {
    pub fn new(graph: &'g Graph, root: &'g Root<'g>, mode: Mode, len: usize) -> Self {
        let mut aligner = Aligner::new(graph, mode, len);
        aligner.is_reply = true;
        Self {
            graph,
            root,
            aligner,
            answer: None,
            partial_answers: Vec::new(),
            conflict: None,
            template_failures: None,
            closest_failures: None,
        }
    }

    /// With no brackets to mark where it starts and ends, the answer has to be the whole reply.
    pub fn scalar(&mut self, text: &str) -> Result<Reading, Fault> {
        let text = unfenced(after_leading_block(text)?);
        Ok(self.aligner.run(&read_reply(text, &Bump::new())?))
    }

    /// The answer, where the whole reply is a scalar that fits. A string is then never searched for
    /// a list or an object.
    pub fn fitting_scalar(&mut self, text: &str) -> Option<Reading> {
        let text = unfenced(after_leading_block(text).ok()?);
        if text.starts_with(['{', '[']) || !self.root.may_be_scalar() {
            return None;
        }
        match read_reply(text, &Bump::new()) {
            Ok(raw) => self.aligner.run(&raw).ok().map(Ok),
            Err(_) if serde_json::from_str::<String>(text).is_ok() => {
                Some(Err(vec![Failure::new("every backslash to be escaped", excerpt(text))]))
            }
            Err(_) => None,
        }
    }

    pub fn among(&mut self, found: &Found) -> Reading {
        for value in &found.values {
            self.consider(value, 0);
        }
        // Words in code are variables, unless they name variants.
        for value in &found.code {
            match self.aligner.run(value) {
                Ok(_) => self.consider(value, 0),
                Err(failures) => _ = self.closest_failures.get_or_insert(failures),
            }
        }
        if !found.markers.is_empty() {
            self.consider(&Raw::Object(&found.markers), 0);
        }
        self.elements(&found.elements);
        for &(text, at, expected) in &found.broken {
            let failures = || vec![Failure::new(expected, format!("{:?}", excerpt(at)))];
            if self.conflict.is_none()
                && self.root.is_mentioned_in(text)
                && !is_broken_template(text)
            {
                self.conflict = Some(failures());
            }
            self.closest_failures.get_or_insert_with(failures);
        }
        if found.bracketed.iter().any(|list| self.may_correct_the_answer(list)) {
            self.conflict.get_or_insert_with(two_answers);
        }
        if let Some(failures) = self.conflict.take() {
            return Err(failures);
        }
        if let Some(failures) = self.doubt(found.body) {
            return Err(failures);
        }
        match (self.answer.take(), self.closest_failures.take()) {
            (Some((json, _)), _) if self.agrees_with_partial_answers(&json) => Ok(json),
            (Some(_), _) => Err(two_answers()),
            (None, Some(failures)) => Err(failures),
            (None, None) => self.whole_reply(unfenced(found.body)),
        }
    }

    /// Brackets in prose are never taken for the answer, but they may be a second one.
    fn may_correct_the_answer(&mut self, list: &Raw) -> bool {
        let Some((answer, _)) = &self.answer else { return false };
        let has_numbers = matches!(list, Raw::List([Raw::Number(_), ..]));
        if self.root.likeness(list) == Likeness::None
            || has_numbers && !self.root.may_list_numbers()
        {
            return false;
        }
        match self.aligner.run(list) {
            Ok(json) => !same_json(answer, &json),
            Err(_) => has_numbers,
        }
    }

    /// Why the answer may be the echoed format, or no more of an answer than what was taken for that.
    fn doubt(&mut self, body: &str) -> Option<Vec<Failure>> {
        let (json, is_template) = self.answer.as_ref()?;
        let is_quoted = *is_template && !unfenced(body).starts_with(['{', '[']);
        if !is_quoted && self.template_failures.is_none() {
            return None;
        }
        let arena = Bump::new();
        let answer = read_whole(str::from_utf8(json).ok()?, &arena).ok()?;
        if is_quoted && has_own_name_for_a_value(&answer) {
            return Some(vec![Failure::new("an answer", "the format, with its placeholders")]);
        }
        self.template_failures.take().filter(|_| has_placeholder(&answer))
    }

    fn elements(&mut self, elements: &[Entry]) {
        // In `<answer>{"answer": 1}</answer>` the tag is a wrapper that has a field's name.
        if let [(_, Raw::Text(text))] = elements
            && let Ok(inner @ Raw::Object(_)) = read_reply(unfenced(text), &Bump::new())
            && self.root.likeness(&inner) == Likeness::Whole
        {
            if let Ok(json) = self.aligner.run(&Raw::Object(elements)) {
                self.accept(json, false);
            }
            self.consider(&inner, 1);
        } else if !elements.is_empty() {
            self.consider(&Raw::Object(elements), 0);
        }
    }

    fn consider(&mut self, raw: &Raw, wrappers: usize) {
        if self.conflict.is_some() {
            return;
        }
        if is_schema(raw) && self.root.object().is_some() && !self.root.has_field("properties") {
            self.closest_failures
                .get_or_insert_with(|| vec![Failure::new("an answer", "a schema")]);
            return;
        }
        let likeness = self.root.likeness(raw);
        if likeness == Likeness::None {
            return self.unwrap(raw, wrappers);
        }
        let failures = match self.aligner.run(raw) {
            Ok(json) => return self.accept(json, is_template(raw)),
            Err(_) if self.is_wrapper_with_a_fields_name(raw) => return self.unwrap(raw, wrappers),
            Err(failures) => failures,
        };
        if has_placeholder(raw) {
            self.template_failures.get_or_insert_with(|| failures.clone());
            self.closest_failures.get_or_insert(failures);
        } else if likeness == Likeness::Whole || wrappers > 0 {
            self.conflict = Some(failures);
        } else {
            // Before the answer, an object with other keys too is more likely a quoted input.
            let is_partial_answer = |(key, value): &Entry| {
                (self.answer.is_some() || self.root.has_field(key))
                    && !matches!(value, Raw::Text(_))
            };
            if matches!(raw, Raw::Object(entries) if entries.iter().all(is_partial_answer)) {
                self.partial_answers.push(self.aligner.run_partial(raw).unwrap_or_default());
            }
            self.closest_failures = Some(failures);
        }
    }

    fn accept(&mut self, json: Vec<u8>, is_template: bool) {
        match &self.answer {
            Some((first, _)) if same_json(first, &json) => {}
            Some((_, was_template)) if is_template || !was_template => {
                self.conflict = Some(two_answers())
            }
            _ => self.answer = Some((json, is_template)),
        }
    }

    fn unwrap(&mut self, raw: &Raw, wrappers: usize) {
        match raw {
            _ if wrappers == MAX_WRAPPERS => {}
            Raw::List(items) => items.iter().for_each(|item| self.consider(item, wrappers + 1)),
            Raw::Object(entries) if self.root.is_list() && !self.may_wrap_a_list(entries) => {}
            Raw::Object(entries) => {
                let may_hold_answer =
                    |key: &str| !NOT_ANSWERS.iter().any(|known| known.eq_ignore_ascii_case(key));
                for (_, value) in entries.iter().filter(|(key, _)| may_hold_answer(key)) {
                    self.consider(value, wrappers + 1);
                }
            }
            _ => {
                let encoded =
                    raw.text().map(unfenced).filter(|text| text.starts_with(['{', '[', '"']));
                if let Some(text) = encoded
                    && let Ok(inner) = read_reply(text, &Bump::new())
                {
                    self.consider(&inner, wrappers + 1);
                }
            }
        }
    }

    /// Nothing in a list says that it is the answer, so an object around it may hold no other data.
    fn may_wrap_a_list(&self, entries: &[Entry]) -> bool {
        let is_count = |key: &str| matches!(key, "count" | "total");
        let data = entries.iter().filter(|(key, value)| !is_count(key) && !is_remark(key, value));
        data.count() == 1 && !self.root.is_like_an_item(entries)
    }

    /// As in `{"answer": {"answer": 1}}`, where the field itself cannot be an object.
    fn is_wrapper_with_a_fields_name(&self, raw: &Raw) -> bool {
        let (Some(object), Raw::Object(entries)) = (self.root.object(), raw) else { return false };
        let [(key, inner @ Raw::Object(_))] = &entries[..] else { return false };
        let holds_objects = |at: usize| {
            let mut kind = &self.graph.non_null(object.fields[at].node).kind;
            if let Kind::List(list) = kind {
                kind = &self.graph.non_null(list.item).kind;
            }
            kind.is_container() || matches!(kind, Kind::Union(_) | Kind::Any)
        };
        self.root.likeness(inner) == Likeness::Whole
            && object.names.find(key).is_some_and(|at| !holds_objects(at))
    }

    fn agrees_with_partial_answers(&self, json: &[u8]) -> bool {
        if self.partial_answers.is_empty() {
            return true;
        }
        let answer = canonical(json).unwrap_or_default();
        self.partial_answers.iter().all(|partial| {
            let fields = canonical(partial).and_then(|value| value.as_object().cloned());
            fields.is_some_and(|fields| {
                fields.iter().all(|(name, value)| answer.get(name) == Some(value))
            })
        })
    }

    /// With no field named anywhere, the reply can still be `{}`, or the value of the only field.
    /// A string is left out, because a refusal would fit it.
    fn whole_reply(&mut self, text: &str) -> Reading {
        let only_field = self.root.object().and_then(|object| match &object.fields[..] {
            [field] if field.required => Some((field, &self.graph[field.node].kind)),
            _ => None,
        });
        let arena = Bump::new();
        let raw = match (read_reply(text, &arena), only_field) {
            (
                Ok(raw @ (Raw::Null | Raw::Bool(_) | Raw::Number(_) | Raw::Word(_) | Raw::Str(_))),
                Some((field, Kind::Bool | Kind::Integer(_) | Kind::Float(_) | Kind::Enum(_))),
            )
            | (Ok(raw @ Raw::List([_, ..])), Some((field, Kind::List(_)))) => {
                Some(Raw::Object(arena.alloc([(&field.name[..], raw)])))
            }
            (Ok(Raw::Word(_)), _) | (Err(_), _) => None,
            (Ok(raw), _) => Some(raw),
        };
        let found = if text.is_empty() { "nothing".into() } else { format!("{:?}", excerpt(text)) };
        match raw {
            Some(raw) => self.aligner.run(&raw),
            None => Err(vec![Failure::new(expectation(self.graph, self.graph.root), found)]),
        }
    }
}

fn two_answers() -> Vec<Failure> {
    vec![Failure::new("one answer", "two that differ")]
}
