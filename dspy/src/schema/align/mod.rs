//! Fits a [`Raw`] value to a schema, checks it, and writes it as the JSON that serde expects.

mod collection;
mod equal;
mod object;
mod scalar;
mod union;
mod unknown_keys;
mod untagged;

use bumpalo::Bump;
use serde::Serialize;
use serde_json::Value;

pub(super) use self::equal::{canonical, same_json};
pub(super) use self::unknown_keys::is_remark;
use super::MAX_DEPTH;
use super::describe::expectation;
use super::node::{Graph, Id, Kind};
use super::read::{Fault, Raw, read_reply, read_whole, unfenced, xml_children};
use crate::record::Failure;

/// More failures than this help neither a person nor a model.
const MAX_FAILURES: usize = 10;

/// How a value is to be read.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Mode {
    /// The value goes to a Rust type, so serde fills in defaults: one may be the time of day.
    pub typed: bool,
    /// A provider's dialect made every field required, so `null` stands for leaving one out.
    pub null_omits: bool,
    /// No conversions, such as `"5"` to `5`.
    pub exact: bool,
    /// Any field may be left out.
    pub partial: bool,
    /// A field that was left out stays out, where it would get its default or null.
    pub keep_omitted: bool,
    /// A key that names no field is refused, where it would be dropped.
    pub closed: bool,
    /// The types' own rules are not run.
    pub skip_rules: bool,
}

pub(super) struct Aligner<'g> {
    graph: &'g Graph,
    mode: Mode,
    out: Vec<u8>,
    failures: Vec<Failure>,
    /// How many more steps may be taken. Trying union members would otherwise be exponential.
    steps_left: usize,
    depth: usize,
    /// Whether a model wrote the text, so that an escape in it may not be meant as one.
    pub is_reply: bool,
    /// Whether keys that name no field are written, where they would be dropped.
    keeps_unknown_keys: bool,
    /// Whether values are written only to be compared, in the one spelling that equal values share.
    writes_identities: bool,
}

impl<'g> Aligner<'g> {
    /// An aligner for the values in a text of `len` bytes.
    pub fn new(graph: &'g Graph, mode: Mode, len: usize) -> Self {
        let steps_left = len.saturating_mul(16).saturating_add(20_000);
        Self {
            graph,
            mode,
            out: Vec::with_capacity(len),
            failures: Vec::new(),
            steps_left,
            depth: 0,
            is_reply: false,
            keeps_unknown_keys: false,
            writes_identities: false,
        }
    }

    /// The value as JSON, or what is wrong with it.
    pub fn run(&mut self, raw: &Raw) -> Result<Vec<u8>, Vec<Failure>> {
        self.out.clear();
        self.align(self.graph.root, raw);
        if self.steps_left == 0 {
            self.failures = vec![Failure::new(
                "union members that say their `_type`",
                "too many ways to read them",
            )];
        }
        if self.failures.is_empty() {
            Ok(std::mem::take(&mut self.out))
        } else {
            Err(std::mem::take(&mut self.failures))
        }
    }

    /// Like [`run`](Self::run), but any field may be left out.
    pub fn run_partial(&mut self, raw: &Raw) -> Result<Vec<u8>, Vec<Failure>> {
        let mode = self.mode;
        self.mode.partial = true;
        let result = self.run(raw);
        self.mode = mode;
        result
    }

    /// Whether the value fits this node.
    pub fn fits(mut self, id: Id, raw: &Raw) -> bool {
        self.align(id, raw);
        self.failures.is_empty()
    }

    /// A value that has been parsed already, as it is once aligned to this node, if it fits.
    pub fn fit_value(graph: &Graph, id: Id, value: &Value, mode: Mode) -> Option<Value> {
        let json = value.to_string();
        let arena = Bump::new();
        let mut aligner = Aligner::new(graph, mode, json.len());
        aligner.align(id, &read_whole(&json, &arena).ok()?);
        aligner.failures.is_empty().then(|| serde_json::from_slice(&aligner.out).ok())?
    }

    fn align(&mut self, id: Id, raw: &Raw) {
        self.checked(id, raw, |this| this.align_kind(id, raw));
    }

    /// Runs `write`, and then the node's rules on what it wrote.
    fn checked(&mut self, id: Id, raw: &Raw, write: impl FnOnce(&mut Self)) {
        if !self.take_steps(raw) {
            return self.fail(id, raw);
        }
        let start = self.out.len();
        let failures = self.failures.len();
        write(self);
        let rules = &self.graph[id].rules;
        if !rules.is_empty() && !self.mode.skip_rules && self.fits_since(failures) {
            let broken = rules.iter().filter_map(|rule| rule(&self.out[start..]).err());
            self.failures.extend(broken.map(Failure::rule));
        }
    }

    fn take_steps(&mut self, raw: &Raw) -> bool {
        let steps = match raw {
            Raw::Object(entries) => entries.len(),
            Raw::Number(digits) => digits.len() / 8,
            _ => raw.text().map_or(0, |text| text.len() / 8),
        };
        self.steps_left = self.steps_left.saturating_sub(1 + steps);
        self.steps_left > 0
    }

    fn align_kind(&mut self, id: Id, raw: &Raw) {
        let graph = self.graph;
        let kind = &graph[id].kind;
        let may_hold_more =
            matches!(raw, Raw::Text(_)) || matches!(raw, Raw::Str(_)) && kind.is_container();
        if may_hold_more && self.reread(id, kind, raw) {
            return;
        }
        match (kind, raw) {
            (Kind::Nullable(inner), _) if !self.means_null(*inner, raw) => self.align(*inner, raw),
            (Kind::Nullable(_), _) | (Kind::Null, Raw::Null) => self.write(&()),
            (Kind::Any | Kind::Media | Kind::History, _) => self.any(raw),
            (Kind::Bool, _) => self.boolean(id, raw),
            (Kind::Integer(integer), _) => self.integer(id, integer, raw),
            (Kind::Float(float), _) => self.float(id, float, raw),
            (Kind::Text(text), _) => self.text(id, text, raw),
            (Kind::Enum(choices), _) => self.choice(id, choices, raw),
            (Kind::List(list), _) => self.list(id, list, raw),
            (Kind::Tuple(items), _) => self.tuple(id, items, raw),
            (Kind::Map(map), _) => self.map(id, map, raw),
            (Kind::Object(object), Raw::Object(entries)) => self.object(object, entries, None),
            (Kind::Tagged(tagged), _) => self.tagged(id, tagged, raw),
            (Kind::Union(members), _) => self.union(id, members, raw),
            _ => self.fail(id, raw),
        }
    }

    /// Aligns what is written inside a section or a string, where the type calls for more than
    /// text. Returns whether it did.
    fn reread(&mut self, id: Id, kind: &Kind, raw: &Raw) -> bool {
        let takes_any_shape = matches!(kind, Kind::Any | Kind::Union(_));
        let text = match raw {
            _ if self.mode.exact => return false,
            Raw::Text(text) if !matches!(kind, Kind::Text(_) | Kind::Nullable(_)) => unfenced(text),
            Raw::Str(text) if kind.is_container() && !starts_with_label(text) => unfenced(text),
            _ => return false,
        };
        let is_section = matches!(raw, Raw::Text(_));
        let arena = Bump::new();
        let inner = if text.starts_with(['{', '[']) || is_section && text.starts_with(['"', '\'']) {
            if self.is_reply { read_reply(text, &arena) } else { read_whole(text, &arena) }
        } else if is_section && kind.is_container() && text.starts_with('<') {
            let children = xml_children(text).ok_or(Fault::CutOff);
            children.map(|children| match kind {
                Kind::List(_) | Kind::Tuple(_)
                    if children.iter().all(|child| child.0 == children[0].0) =>
                {
                    Raw::List(arena.alloc_slice_fill_iter(children.iter().map(|(_, item)| *item)))
                }
                _ => Raw::Object(arena.alloc_slice_copy(&children)),
            })
        } else if is_section && takes_any_shape && !matches!(Raw::bare(text), Raw::Word(_)) {
            Ok(Raw::bare(text))
        } else {
            return false;
        };
        match inner {
            Ok(inner) => self.align_kind(id, &inner),
            Err(Fault::CutOff) => {
                self.fail_with(id, format!("{}, which is cut off", raw.summary()))
            }
            Err(Fault::Expected(expected)) if is_section => {
                self.fail_with(id, format!("{}, which needs {expected}", raw.summary()))
            }
            Err(_) => self.fail(id, raw),
        }
        true
    }

    fn means_null(&self, inner: Id, raw: &Raw) -> bool {
        let Some(text) = raw.text().filter(|_| !self.mode.exact) else {
            return matches!(raw, Raw::Null);
        };
        let is_section = matches!(raw, Raw::Text(_));
        match &self.graph[inner].kind {
            Kind::Enum(choices) if choices.names.find(text).is_some() => false,
            Kind::Text(_) | Kind::Any | Kind::Union(_) => {
                is_section && matches!(text, "null" | "None")
            }
            _ => text == "null" || is_section && Raw::bare(text) == Raw::Null,
        }
    }

    /// Writes a container whose content `write` gives as items that each end in a comma.
    fn container(&mut self, brackets: [u8; 2], write: impl FnOnce(&mut Self)) {
        if self.depth >= MAX_DEPTH {
            let expected = format!("at most {MAX_DEPTH} levels of nesting");
            return self.failures.push(Failure::new(expected, "more"));
        }
        self.depth += 1;
        self.out.push(brackets[0]);
        write(self);
        self.out.pop_if(|last| *last == b',');
        self.out.push(brackets[1]);
        self.depth -= 1;
    }

    /// Runs `write`, and puts a step before the path of each failure in it.
    #[inline]
    fn under(&mut self, step: impl Fn() -> String, write: impl FnOnce(&mut Self)) {
        let known = self.failures.len();
        if known >= MAX_FAILURES && !self.fits_since(0) {
            return;
        }
        write(self);
        if self.failures.len() > known {
            self.locate(known, &step());
        }
    }

    #[cold]
    fn locate(&mut self, known: usize, step: &str) {
        for failure in &mut self.failures[known..] {
            let dot =
                if failure.path.is_empty() || failure.path.starts_with('[') { "" } else { "." };
            failure.path = format!("{step}{dot}{}", failure.path);
        }
        if self.failures.len() > MAX_FAILURES {
            // A broken rule must not crowd out a value that does not fit at all.
            self.failures[known..].sort_by_key(|failure| failure.found.is_none());
            let keep = known + usize::from(known < MAX_FAILURES || !self.fits_since(known));
            self.failures.truncate(keep.max(MAX_FAILURES));
        }
    }

    /// Whether everything since the first `known` failures fits its type, rules aside.
    fn fits_since(&self, known: usize) -> bool {
        self.failures[known..].iter().all(|failure| failure.found.is_none())
    }

    fn write(&mut self, value: &(impl Serialize + ?Sized)) {
        // Strings, numbers and `Value`s always serialize, and a `Vec` always takes them.
        let _ = serde_json::to_writer(&mut self.out, value);
    }

    fn fail(&mut self, id: Id, raw: &Raw) {
        self.fail_with(id, raw.summary());
    }

    fn fail_with(&mut self, id: Id, found: String) {
        self.failures.push(Failure::new(expectation(self.graph, id), found));
    }
}

/// Whether the brackets in `[draft] budget` or `{name} joined` belong to the text, not to JSON.
fn starts_with_label(text: &str) -> bool {
    let parts = text.strip_prefix(['[', '{']).and_then(|inside| inside.split_once([']', '}']));
    parts.is_some_and(|(label, rest)| {
        label.starts_with(char::is_alphabetic)
            && label.chars().all(|c| c.is_alphanumeric() || matches!(c, ' ' | '_' | '-'))
            && matches!(Raw::bare(label), Raw::Word(_))
            && rest.contains(char::is_alphanumeric)
            && !rest.contains(['[', ']', '{', '}'])
    })
}
