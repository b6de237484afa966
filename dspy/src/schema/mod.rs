//! The compiled schema that drives prompts, provider dialects and decoding.
//!
//! Every reply takes one route: read -> align and validate -> deserialize.

mod align;
mod choice;
mod compact;
mod compile;
pub(crate) mod const_names;
mod decimal;
mod decode;
mod describe;
mod dialect;
pub(crate) mod draft;
mod echo;
mod finite;
mod format;
mod grounding;
mod identity;
mod names;
pub(crate) mod node;
pub(crate) mod notes;
mod number;
mod pattern;
pub(crate) mod read;
mod rule;
mod unmodelled;
mod validator;

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use bumpalo::Bump;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use self::align::Aligner;
pub(crate) use self::align::Mode;
pub use self::choice::ChoiceField;
use self::compile::SchemaFault;
pub(crate) use self::compile::{HISTORY_KEYWORD, MEDIA_KEYWORD, ONE_OF_KEYWORD, QUOTES_KEYWORD};
pub(crate) use self::describe::one_line;
use self::dialect::DIALECTS;
pub use self::dialect::Dialect;
pub(crate) use self::finite::to_json_text;
pub(crate) use self::grounding::Grounding;
pub(crate) use self::names::{fold, is_misspelling};
use self::node::{Graph, Origin, Unmodelled};
use self::read::{Raw, read_whole};
use self::rule::Rule;
#[doc(hidden)]
pub use self::rule::attach_rule;
use self::validator::Validator;
use crate::error::{Error, ErrorKind, Result};
use crate::record::Failure;

const MAX_REPLY_BYTES: usize = 8 << 20;
pub(crate) const MAX_DEPTH: usize = 100;

/// A JSON Schema, compiled for decoding replies and writing prompts. Cheap to clone.
///
/// ```
/// use dspy::serde_json::json;
///
/// let schema = dspy::Schema::from_json(json!({
///     "type": "object",
///     "properties": {"stars": {"type": "integer", "minimum": 1, "maximum": 5}},
///     "required": ["stars"],
/// }))?;
/// assert_eq!(schema.compact(), "{stars: int (1-5)}");
/// assert_eq!(schema.decode("Sure! {Stars: '4',}")?, json!({"stars": 4}));
/// assert!(schema.decode(r#"{"stars": 4.5}"#).is_err());
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Clone)]
pub struct Schema {
    compiled: Arc<Compiled>,
    /// False once a prompt carries the descriptions, so that they are not sent twice.
    described: bool,
}

struct Compiled {
    json: Value,
    graph: Graph,
    /// Judges the aligned values of a run-time schema, or says why it cannot.
    validator: Result<Validator, String>,
    /// The constraints that only the validator checks, in words for a prompt.
    unmodelled: Vec<String>,
    rules: Vec<Rule>,
    /// The schema with the keywords that place its rules, where it has any.
    with_rules: Option<Value>,
    translations: [[OnceLock<Result<Translation, String>>; DIALECTS]; 2],
    tokens: OnceLock<u64>,
    text: OnceLock<String>,
    is_plain: OnceLock<bool>,
    call_schemas: OnceLock<grounding::CallSchemas>,
}

/// A schema in one dialect, and the same as text, which a request takes without writing it again.
type Translation = (Value, Box<RawValue>);

impl Schema {
    /// The schema of a Rust type.
    pub fn of<T: JsonSchema + ?Sized>() -> Self {
        let generate = || schemars::SchemaGenerator::default().into_root_schema_for::<T>();
        let (schema, rules) = rule::collect(generate);
        // What cannot be compiled in a foreign type's schema is left to its `Deserialize`.
        Self::compile(schema.to_value(), rules, Origin::Derived).0
    }

    /// Compiles a JSON Schema of draft 4 to 2020-12. It never fetches a URL or reads a file.
    ///
    /// The common keywords always work. The others, such as `if`, `not` and `dependentRequired`,
    /// need the feature `jsonschema`.
    ///
    /// # Errors
    /// [`ErrorKind::Schema`] if it is malformed, refers to another document, or has a constraint
    /// that would go unchecked.
    pub fn from_json(json: Value) -> Result<Self> {
        let (schema, faults) = Self::compile(json, Vec::new(), Origin::RunTime);
        let unchecked = schema.graph().nodes.iter().find_map(|node| node.unmodelled.first());
        let reason = match (faults.first(), unchecked, &schema.compiled.validator) {
            (Some(SchemaFault(reason)), ..) => reason.clone(),
            (None, Some(Unmodelled::OneOf), Err(reason)) => {
                format!("a `oneOf` whose members may overlap needs a validator: {reason}")
            }
            (None, Some(Unmodelled::Schema(constraint)), Err(reason)) => {
                format!(
                    "the constraint {} needs a validator: {reason}",
                    read::excerpt(&constraint.to_string())
                )
            }
            _ => return Ok(schema),
        };
        Err(Error::new(ErrorKind::Schema, format!("the schema cannot be used: {reason}")))
    }

    /// The schema of a tool whose server checks the arguments too. It is never refused: a part that
    /// is malformed accepts any value.
    #[cfg(feature = "mcp")]
    pub(crate) fn of_remote_tool(json: Value) -> Self {
        Self::compile(json, Vec::new(), Origin::RunTime).0.sent_as_written()
    }

    /// Marks a schema whose values go on to a server, so that no null is put in place of an omitted
    /// field. For one that has just been compiled.
    pub(crate) fn sent_as_written(mut self) -> Self {
        if let Some(Compiled { graph, .. }) = Arc::get_mut(&mut self.compiled) {
            graph.is_sent_as_written = true;
        }
        self
    }

    fn compile(mut json: Value, rules: Vec<Rule>, origin: Origin) -> (Self, Vec<SchemaFault>) {
        let (graph, faults) = compile::compile(&json, &rules, origin);
        let with_rules = (!rules.is_empty()).then(|| json.clone());
        if with_rules.is_some() {
            rule::strip(&mut json);
        }
        let (validator, unmodelled) = match origin {
            Origin::Derived => (Err("a type checks its own values".into()), Vec::new()),
            Origin::RunTime => {
                let validator = match faults.first() {
                    Some(fault) => Err(fault.0.clone()),
                    None => Validator::new(&json),
                };
                (validator, unmodelled::lines(&graph, &json))
            }
        };
        let compiled = Compiled {
            json,
            graph,
            validator,
            unmodelled,
            rules,
            with_rules,
            translations: Default::default(),
            tokens: OnceLock::new(),
            text: OnceLock::new(),
            is_plain: OnceLock::new(),
            call_schemas: OnceLock::new(),
        };
        (Self { compiled: Arc::new(compiled), described: true }, faults)
    }

    /// A changed copy that keeps its types' rules.
    pub(crate) fn edited(&self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut json = self.compiled.with_rules.as_ref().unwrap_or(&self.compiled.json).clone();
        edit(&mut json);
        Self::compile(json, self.compiled.rules.clone(), self.graph().origin).0
    }

    /// Has the root's rules judge `view` of its JSON. For a schema that is fresh from
    /// [`edited`](Self::edited).
    pub(crate) fn with_rules_on(mut self, view: fn(&str) -> Cow<'_, str>) -> Self {
        if let Some(Compiled { graph, .. }) = Arc::get_mut(&mut self.compiled) {
            for id in graph.forms_of_root() {
                graph.nodes[id].rules.iter_mut().for_each(|rule| rule::judge_view(rule, view));
            }
        }
        self
    }

    /// The JSON Schema, with properties in declaration order.
    pub fn json_schema(&self) -> &Value {
        &self.compiled.json
    }

    /// A short, TypeScript-like rendering for prompts.
    pub fn compact(&self) -> String {
        let mut text = compact::compact(self.graph(), self.described);
        for line in &self.compiled.unmodelled {
            text += &format!("\n// {line}");
        }
        text
    }

    /// The type's description, from its doc comment.
    pub fn description(&self) -> Option<&str> {
        self.graph()[self.graph().root].description.as_deref()
    }

    /// The names and descriptions of an object's fields, or of an enum's or union's variants, in
    /// order.
    pub fn descriptions(&self) -> Vec<(&str, Option<&str>)> {
        let graph = self.graph();
        match &graph[graph.root].kind {
            node::Kind::Enum(choices) | node::Kind::Tagged(node::Tagged { tags: choices, .. }) => {
                choices
                    .list
                    .iter()
                    .filter_map(|choice| {
                        Some((choice.value.as_str()?, choice.description.as_deref()))
                    })
                    .collect()
            }
            _ => graph
                .fields()
                .iter()
                .map(|field| (&field.name[..], field.description.as_deref()))
                .collect(),
        }
    }

    /// Reads a model's reply, if it has exactly one reading that fits.
    ///
    /// # Errors
    /// [`ErrorKind::Decode`] with each [`Failure`] and the raw reply, [`ErrorKind::Contract`] if
    /// only a type's own rule fails, or [`ErrorKind::TooLarge`] past 8 MiB or 100 levels.
    pub fn decode(&self, reply: &str) -> Result<Value> {
        deserialize(&self.align(reply, Mode::default())?)
    }

    /// Like [`decode`](Self::decode), but gives the Rust type that the schema was made from.
    ///
    /// ```
    /// let primes: Vec<u32> = dspy::Schema::of::<Vec<u32>>().decode_as("[2, '3', 5.0]")?;
    /// assert_eq!(primes, [2, 3, 5]);
    /// # Ok::<(), dspy::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`decode`](Self::decode), or if the value does not fit `T`.
    pub fn decode_as<T: DeserializeOwned>(&self, reply: &str) -> Result<T> {
        let json = self.align(reply, Mode { typed: true, ..Mode::default() })?;
        deserialize(&json).map_err(|error| error.with_raw_reply(reply))
    }

    /// The reply's one reading, as JSON that fits the schema.
    pub(crate) fn align(&self, reply: &str, mode: Mode) -> Result<String> {
        let json = decode::decode(self.graph(), reply, self.mode_before_validation(mode))?;
        self.validate(into_string(json), mode)
            .map_err(|failures| Error::unfit(failures).with_raw_reply(reply))
    }

    /// Fits a value that has been read from `len` bytes of text.
    pub(crate) fn fit(&self, raw: &Raw, len: usize, mode: Mode) -> Result<String, Vec<Failure>> {
        let json = Aligner::new(self.graph(), self.mode_before_validation(mode), len).run(raw)?;
        self.validate(into_string(json), mode)
    }

    /// The validator judges what was written, since a default could hide a fault or cause one.
    fn mode_before_validation(&self, mode: Mode) -> Mode {
        Mode { keep_omitted: mode.keep_omitted || self.compiled.validator.is_ok(), ..mode }
    }

    /// Has the validator judge aligned JSON, and then fills in the omitted fields if the value stays
    /// valid with them.
    fn validate(&self, json: String, mode: Mode) -> Result<String, Vec<Failure>> {
        let validator = match &self.compiled.validator {
            Ok(validator) if !mode.partial => validator,
            _ => return Ok(json),
        };
        validator.check(&json).map_err(|failure| vec![failure])?;
        if mode.typed || mode.keep_omitted {
            return Ok(json);
        }
        let exact = Mode { exact: true, ..Mode::default() };
        let filled = read_whole(&json, &Bump::new())
            .ok()
            .and_then(|raw| Aligner::new(self.graph(), exact, json.len()).run(&raw).ok())
            .map(into_string)
            .filter(|filled| *filled != json && validator.check(filled).is_ok());
        Ok(filled.unwrap_or(json))
    }

    /// Whether it is an object of scalars and lists of them, with nothing to check but their types.
    pub(crate) fn is_plain(&self) -> bool {
        use node::Kind::{Bool, Enum, Float, Integer, List, Text};
        let graph = self.graph();
        let is_scalar = |id| match &graph.non_null(id).kind {
            // A range wider than any 64-bit type's stands for a type that may hold more still.
            Integer(integer) => integer.natural.1 - integer.natural.0 <= u64::MAX.into(),
            kind => matches!(kind, Bool | Float(_) | Text(_) | Enum(_)),
        };
        let is_flat = |id| match &graph.non_null(id).kind {
            List(list) => is_scalar(list.item),
            _ => is_scalar(id),
        };
        *self.compiled.is_plain.get_or_init(|| {
            self.compiled.rules.is_empty()
                && graph.has_only_named_fields()
                && graph.fields().iter().all(|field| is_flat(field.node))
                && graph.nodes.iter().all(|node| describe::constraints(&node.kind).is_empty())
        })
    }

    /// What `count` makes of the JSON Schema. It is asked once.
    pub(crate) fn tokens(&self, count: impl FnOnce(&Value) -> u64) -> u64 {
        *self.compiled.tokens.get_or_init(|| count(self.json_schema()))
    }

    /// The JSON Schema as text. It is kept, because a budget measures it before every request.
    pub(crate) fn json_text(&self) -> &str {
        self.compiled.text.get_or_init(|| self.json_schema().to_string())
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.compiled.graph
    }

    /// The descriptions, a line each, and as much more as is asked for.
    pub(crate) fn notes(&self, detail: notes::Detail) -> Vec<String> {
        let mut lines = notes::notes(self.graph(), detail);
        lines.extend_from_slice(&self.compiled.unmodelled);
        lines
    }

    pub(crate) fn without_descriptions(&self) -> Self {
        Self { described: false, ..self.clone() }
    }

    /// The schema in a provider's dialect.
    ///
    /// # Errors
    /// The reason why the dialect cannot express it.
    pub fn translate(&self, dialect: Dialect) -> Result<&Value, &str> {
        self.translation(dialect).map(|(value, _)| value)
    }

    /// Whether it asks anything of a value beyond its shape, such as a range or a whole number.
    pub(crate) fn has_constraints(&self) -> bool {
        dialect::has_constraints(&self.compiled.graph)
    }

    /// Like [`translate`](Self::translate), as JSON text.
    pub(crate) fn translate_to_text(&self, dialect: Dialect) -> Result<&RawValue, &str> {
        self.translation(dialect).map(|(_, text)| &**text)
    }

    fn translation(&self, dialect: Dialect) -> Result<&Translation, &str> {
        let slot = &self.compiled.translations[usize::from(self.described)][dialect as usize];
        let translation = slot.get_or_init(|| {
            let value = self.write_in(dialect)?;
            to_raw_value(&value).map(|text| (value, text)).map_err(|error| error.to_string())
        });
        translation.as_ref().map_err(String::as_str)
    }

    /// Constraints that the graph does not hold go into the description.
    fn write_in(&self, dialect: Dialect) -> Result<Value, String> {
        let lines = &self.compiled.unmodelled;
        if !lines.is_empty() && dialect != Dialect::Plain && unmodelled::concerns_keys(self.graph())
        {
            return Err("the provider cannot enforce the schema's rules on an object's keys".into());
        }
        let mut schema = dialect::translate(self.graph(), dialect, self.described)?;
        if !lines.is_empty() && self.described {
            let own = schema["description"].as_str().map(str::to_owned);
            let all: Vec<_> = own.into_iter().chain(lines.iter().cloned()).collect();
            schema["description"] = all.join("\n").into();
        }
        Ok(schema)
    }
}

/// The aligner writes only what serde_json does, which is UTF-8.
fn into_string(json: Vec<u8>) -> String {
    String::from_utf8(json).unwrap_or_default()
}

/// The last step of decoding, where a foreign type may still refuse its text.
pub(crate) fn deserialize<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        // Tracking the path costs time, so it is done only on a second, failing pass.
        let tracked =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json));
        let path = tracked
            .err()
            .map(|error| error.path().to_string())
            .filter(|path| path != ".")
            .unwrap_or_default();
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&message[..], |(cause, _)| cause);
        Error::unfit(vec![Failure {
            path,
            ..Failure::new("a valid value", format!("one that is not ({cause})"))
        }])
    })
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schema").field(&format_args!("{}", self.compact())).finish()
    }
}

/// A schema serializes as the JSON Schema that a model would be given.
impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.translate(Dialect::Plain).ok().serialize(serializer)
    }
}
