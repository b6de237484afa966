//! Picks the one answer out of everything that a reply holds.

use bumpalo::Bump;

use super::root::{Likeness, Root};
use crate::record::Failure;
use crate::schema::align::{Aligner, Mode, canonical, same_json};
use crate::schema::describe::expectation;
use crate::schema::echo::{
    has_own_name_for_a_value, has_placeholder, is_broken_template, is_schema, is_template,
};
use crate::schema::node::{Graph, Kind};
use crate::schema::read::{Entry, Fault, Found, Raw, Wanted, excerpt, read_whole, unfenced};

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

pub(super) struct Choice<'g> {
    graph: &'g Graph,
    root: &'g Root<'g>,
    aligner: Aligner<'g>,
    /// The answer so far, and whether it may be just the format, repeated with placeholders.
    answer: Option<(Vec<u8>, bool)>,
    /// Fields given apart from any whole answer. They have to agree with it.
    asides: Vec<Vec<u8>>,
    /// Why no answer can be trusted: there is a second one, valid or not.
    conflict: Option<Vec<Failure>>,
    /// What is wrong with a value that has placeholders, and so may be just the format.
    sketch: Option<Vec<Failure>>,
    /// What is wrong with the closest thing to an answer, should there be none.
    miss: Option<Vec<Failure>>,
}

impl<'g> Choice<'g> {
    pub fn new(graph: &'g Graph, root: &'g Root<'g>, mode: Mode, len: usize) -> Self {
        let aligner = Aligner::new(graph, mode, len);
        let (answer, asides, conflict, sketch, miss) = Default::default();
        Self { graph, root, aligner, answer, asides, conflict, sketch, miss }
    }

    /// With no brackets to mark where it starts and ends, the answer has to be the whole reply.
    pub fn scalar(&mut self, text: &str) -> Result<Reading, Fault> {
        let text = match text.strip_prefix("<think>") {
            Some(rest) => rest.split_once("</think>").ok_or(Fault::CutOff)?.1,
            None => text,
        };
        Ok(self.aligner.run(&read_whole(unfenced(text), &Bump::new())?))
    }

    pub fn among(&mut self, found: &Found) -> Reading {
        for value in &found.values {
            self.consider(value, 0);
        }
        // Words in code are variables, unless they name variants.
        for value in &found.code {
            match self.aligner.run(value) {
                Ok(_) => self.consider(value, 0),
                Err(failures) => _ = self.miss.get_or_insert(failures),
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
            self.miss.get_or_insert_with(failures);
        }
        if let Some(failures) = self.conflict.take() {
            return Err(failures);
        }
        if let Some(failures) = self.doubt(found.body) {
            return Err(failures);
        }
        match (self.answer.take(), self.miss.take()) {
            (Some((json, _)), _) if self.agrees_with_asides(&json) => Ok(json),
            (Some(_), _) => Err(two_answers()),
            (None, Some(failures)) => Err(failures),
            (None, None) => self.whole_reply(unfenced(found.body)),
        }
    }

    /// Why the answer may be the echoed format, or no more of an answer than what was taken for that.
    fn doubt(&mut self, body: &str) -> Option<Vec<Failure>> {
        let (json, is_template) = self.answer.as_ref()?;
        let is_quoted = *is_template && !unfenced(body).starts_with(['{', '[']);
        if !is_quoted && self.sketch.is_none() {
            return None;
        }
        let arena = Bump::new();
        let answer = read_whole(str::from_utf8(json).ok()?, &arena).ok()?;
        if is_quoted && has_own_name_for_a_value(&answer) {
            return Some(vec![Failure::new("an answer", "the format, with its placeholders")]);
        }
        self.sketch.take().filter(|_| has_placeholder(&answer))
    }

    fn elements(&mut self, elements: &[Entry]) {
        // In `<answer>{"answer": 1}</answer>` the tag is a wrapper that has a field's name.
        if let [(_, Raw::Text(text))] = elements
            && let Ok(inner @ Raw::Object(_)) = read_whole(unfenced(text), &Bump::new())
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
            self.miss.get_or_insert_with(|| vec![Failure::new("an answer", "a schema")]);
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
            self.sketch.get_or_insert_with(|| failures.clone());
            self.miss.get_or_insert(failures);
        } else if likeness == Likeness::Whole || wrappers > 0 {
            self.conflict = Some(failures);
        } else {
            // Before the answer, an object with other keys too is more likely a quoted input.
            let is_aside = |(key, value): &Entry| {
                (self.answer.is_some() || self.root.has_field(key))
                    && !matches!(value, Raw::Text(_))
            };
            if matches!(raw, Raw::Object(entries) if entries.iter().all(is_aside)) {
                self.asides.push(self.aligner.run_partial(raw).unwrap_or_default());
            }
            self.miss = Some(failures);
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
            Raw::Object(entries) => {
                let may_hold_answer =
                    |key: &str| !NOT_ANSWERS.iter().any(|it| it.eq_ignore_ascii_case(key));
                for (_, value) in entries.iter().filter(|(key, _)| may_hold_answer(key)) {
                    self.consider(value, wrappers + 1);
                }
            }
            _ => {
                let encoded = raw.text().map(unfenced).filter(|it| it.starts_with(['{', '[', '"']));
                if let Some(text) = encoded
                    && let Ok(inner) = read_whole(text, &Bump::new())
                {
                    self.consider(&inner, wrappers + 1);
                }
            }
        }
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

    fn agrees_with_asides(&self, json: &[u8]) -> bool {
        if self.asides.is_empty() {
            return true;
        }
        let answer = canonical(json).unwrap_or_default();
        self.asides.iter().all(|aside| {
            let fields = canonical(aside).and_then(|it| it.as_object().cloned());
            fields.is_some_and(|it| it.iter().all(|(name, value)| answer.get(name) == Some(value)))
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
        let raw = match (read_whole(text, &arena), only_field) {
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
