//! Turns a JSON Schema into a [`Graph`].
//!
//! The graph holds what aligning a reply needs. A constraint that it has no place for is noted on
//! its node as [`Unmodelled`], and the node then accepts more than the schema does.

mod link;
mod merge;
mod object;
mod one_of;
mod references;
mod resolve;
mod scalar;

use std::collections::{HashMap, HashSet};

use bumpalo::Bump;
use serde_json::{Value, json};

use self::merge::{is_annotation, listed, take_unmodelled};
pub(crate) use self::references::{ONE_OF_KEYWORD, QUOTES_KEYWORD};
use self::resolve::Resolver;
use super::align::{Aligner, Mode};
use super::decimal;
use super::node::{Graph, Id, Kind, List, Node, Origin, Reference, Text, Unmodelled};
use super::pattern::Pattern;
use super::read::read_whole;
use super::rule::{self, Rule};
use crate::record::Quote;

type Keywords = serde_json::Map<String, Value>;

/// Marks the schema of an attachment.
pub(crate) const MEDIA_KEYWORD: &str = "x-media";
/// Marks the schema of a conversation's earlier turns.
pub(crate) const HISTORY_KEYWORD: &str = "x-history";

const MAX_DEPTH: usize = 128;
const MAX_NODES: usize = 100_000;
const ANY: Id = 0;
const ROOT: Id = 1;

/// Why a part of a schema cannot be compiled.
pub(super) struct SchemaFault(pub String);

pub(super) fn compile(
    document: &Value,
    rules: &[Rule],
    origin: Origin,
) -> (Graph, Vec<SchemaFault>) {
    let mut compiler = Compiler {
        resolver: Resolver::new(document),
        rules,
        origin,
        nodes: vec![Kind::Any.into()],
        references: HashMap::from([(json!({ "$ref": "#" }).to_string(), ROOT)]),
        patterns: HashMap::new(),
        untyped: HashSet::new(),
        faults: Vec::new(),
        depth: 0,
    };
    let root = compiler.new_node(document);
    let Compiler { nodes, untyped, mut faults, .. } = compiler;
    let has_several_spellings = nodes.iter().any(|node| match &node.kind {
        Kind::Text(text) => text.format.is_some(),
        Kind::Float(float) => float.single_precision,
        _ => false,
    });
    let mut graph = Graph {
        nodes,
        root,
        any: ANY,
        origin,
        has_several_spellings,
        is_sent_as_written: false,
        refers_to_inputs: false,
    };
    one_of::settle(&mut graph, &untyped);
    link::link(&mut graph, &mut faults);
    match origin {
        Origin::RunTime => drop_unfit_defaults(&mut graph),
        Origin::Derived => references::mark(&mut graph),
    }
    (graph, faults)
}

/// JSON Schema does not ask a default to be valid, and many are not, such as `"false"` for a boolean.
fn drop_unfit_defaults(graph: &mut Graph) {
    let fits = |id: Id, default: &Value| {
        let json = default.to_string();
        let mode = Mode { exact: true, closed: true, keep_omitted: true, ..Mode::default() };
        read_whole(&json, &Bump::new())
            .is_ok_and(|raw| Aligner::new(graph, mode, json.len()).fits(id, &raw))
    };
    let mut unfit = Vec::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        let Kind::Object(object) = &node.kind else { continue };
        for (index, field) in object.fields.iter().enumerate() {
            if field.default.as_ref().is_some_and(|default| !fits(field.node, default)) {
                unfit.push((id, index));
            }
        }
    }
    for (id, index) in unfit {
        if let Kind::Object(object) = &mut graph.nodes[id].kind {
            object.fields[index].default = None;
        }
    }
}

struct Compiler<'a> {
    resolver: Resolver<'a>,
    rules: &'a [Rule],
    origin: Origin,
    nodes: Vec<Node>,
    references: HashMap<String, Id>,
    /// Keywords beside a union are compiled once for each member, and a pattern is slow to compile.
    patterns: HashMap<String, Option<Pattern>>,
    /// The nodes whose type is not stated, but taken from their other keywords.
    untyped: HashSet<Id>,
    faults: Vec<SchemaFault>,
    depth: usize,
}

impl Compiler<'_> {
    /// The node of a schema. All uses of one reference share a node, which lets a type recur.
    fn node(&mut self, schema: &Value) -> Id {
        if *schema == true {
            return ANY;
        }
        let reference = schema["$ref"].as_str();
        // Draft 7 allows nothing beside a reference, so it is often wrapped in `allOf`.
        let parts = schema.get("allOf").map(listed).unwrap_or_default();
        if reference.is_none() && parts.iter().all(|part| part.get("$ref").is_none()) {
            return self.new_node(schema);
        }
        let mut schema = schema.clone();
        if let (Some(_), Value::Object(keywords)) = (reference, &mut schema) {
            // What is said beside a reference describes that use of it, and not the type.
            keywords.retain(|key, _| !is_annotation(key));
        }
        let next = self.nodes.len();
        let id = *self.references.entry(schema.to_string()).or_insert(next);
        if id == next {
            self.new_node(&schema);
            if let Some((_, name)) = reference.and_then(|pointer| pointer.rsplit_once('/')) {
                self.nodes[id].name = Some(name.to_owned());
            }
        }
        id
    }

    fn new_node(&mut self, schema: &Value) -> Id {
        let id = self.nodes.len();
        self.nodes.push(Kind::Any.into());
        self.depth += 1;
        let kind = match schema {
            Value::Object(keywords) => self.build(id, keywords.clone()),
            Value::Bool(true) => Ok(Kind::Any),
            Value::Bool(false) => Ok(Kind::Never("no value".into())),
            other => Err(SchemaFault(format!("{other} is not a schema"))),
        };
        self.depth -= 1;
        self.nodes[id].kind = kind.unwrap_or_else(|fault| {
            // Only a tool's server gets to use a run-time schema with a fault, and it checks the
            // arguments itself.
            let kind = match self.origin {
                Origin::RunTime => Kind::Any,
                Origin::Derived => Kind::Never(format!("a valid schema ({})", fault.0)),
            };
            self.faults.push(fault);
            kind
        });
        id
    }

    /// Fills in what the node says about itself, and returns its kind.
    fn build(&mut self, id: Id, keywords: Keywords) -> Result<Kind, SchemaFault> {
        if self.depth > MAX_DEPTH || self.nodes.len() > MAX_NODES {
            return Err(SchemaFault(format!("it is past {MAX_DEPTH} levels or {MAX_NODES} parts")));
        }
        let mut keywords = self.resolver.resolve(keywords)?;
        let rules = keywords.keys().filter_map(|key| key.strip_prefix(rule::KEYWORD_PREFIX));
        let rules = rules.filter_map(|number| self.rules.get(number.parse::<usize>().ok()?));
        self.nodes[id] = Node {
            name: text(&keywords, "title"),
            description: text(&keywords, "description"),
            aliases: strings(keywords.get("x-aliases")),
            rules: rules.cloned().collect(),
            ..Kind::Any.into()
        };
        keywords.retain(|key, _| !key.starts_with(rule::KEYWORD_PREFIX));
        self.kind(id, keywords)
    }

    /// Notes a constraint for the validator. In a derived schema it is left to the type's own
    /// `Deserialize`.
    fn note(&mut self, id: Id, constraint: Unmodelled) {
        if self.origin == Origin::RunTime {
            self.nodes[id].unmodelled.push(constraint);
        }
    }

    /// Notes these keywords, if the first of them is there.
    fn leave_unmodelled(&mut self, id: Id, keywords: &Keywords, keys: &[&str]) {
        if keys.first().is_some_and(|key| keywords.contains_key(*key)) {
            let present = keys.iter().filter_map(|&key| Some((key, keywords.get(key)?.clone())));
            self.note(id, Unmodelled::Schema(present.collect()));
        }
    }

    fn kind(&mut self, id: Id, mut keywords: Keywords) -> Result<Kind, SchemaFault> {
        if keywords.contains_key(MEDIA_KEYWORD) {
            return Ok(Kind::Media);
        }
        if keywords.contains_key(HISTORY_KEYWORD) {
            return Ok(Kind::History);
        }
        if let Some(kind) = self.decimal(&keywords)? {
            return Ok(kind);
        }
        for key in ["anyOf", "oneOf"] {
            let members = match keywords.shift_remove(key) {
                Some(Value::Array(members)) => members,
                Some(_) => return Err(SchemaFault(format!("`{key}` takes a list"))),
                None => continue,
            };
            if key == "oneOf" {
                self.note(id, Unmodelled::OneOf);
            }
            return Ok(self.union(keywords, members));
        }
        let is_enum = keywords.contains_key("const") || keywords.contains_key("enum");
        if let Some(Value::Array(names)) = keywords.get("type").filter(|_| !is_enum) {
            let members = names.iter().map(|name| json!({ "type": name })).collect();
            keywords.shift_remove("type");
            return Ok(self.union(keywords, members));
        }
        for schema in take_unmodelled(&mut keywords) {
            self.note(id, Unmodelled::Schema(schema));
        }
        if is_enum {
            return self.choices(id, &keywords);
        }
        let name = match keywords.get("type") {
            Some(Value::String(name)) => name,
            Some(other) => return Err(SchemaFault(format!("{other} is not a type"))),
            None => {
                self.untyped.insert(id);
                match keywords.keys().find_map(|key| type_constrained_by(key)) {
                    Some(name) => name,
                    None => return Ok(Kind::Any),
                }
            }
        };
        Ok(match name {
            "null" => Kind::Null,
            "boolean" => Kind::Bool,
            "integer" => Kind::Integer(scalar::integer(&keywords)?),
            "number" => Kind::Float(scalar::float(&keywords)?),
            "string" => Kind::Text(self.string(id, &keywords)?),
            "array" => self.array(id, &keywords)?,
            "object" => self.object(id, &keywords)?,
            other => return Err(SchemaFault(format!("`{other}` is not a type"))),
        })
    }

    /// The kind of a decimal type or an `Option` of one, if these are its keywords.
    fn decimal(&mut self, keywords: &Keywords) -> Result<Option<Kind>, SchemaFault> {
        let types = keywords.get("type").map(listed).unwrap_or_default();
        let has_type = |name: &str| types.iter().any(|known| known == name);
        let is_decimal = self.origin == Origin::Derived
            && keywords.get("pattern").is_some_and(|pattern| pattern == decimal::PATTERN)
            && has_type("number");
        if !is_decimal {
            return Ok(None);
        }
        let range = Some(scalar::float(keywords)?);
        let format = Some(decimal::FORMAT.into());
        let kind = Kind::Text(Text { format, decimal: range, ..Text::default() });
        if !has_type("null") {
            return Ok(Some(kind));
        }
        self.nodes.push(kind.into());
        Ok(Some(Kind::Nullable(self.nodes.len() - 1)))
    }

    fn choices(&mut self, id: Id, keywords: &Keywords) -> Result<Kind, SchemaFault> {
        let choices = scalar::choices(keywords, &self.string(id, keywords)?)?;
        if choices.list.iter().any(|choice| choice.value.is_object() || choice.value.is_array()) {
            for key in keywords.keys() {
                if matches!(type_constrained_by(key), Some("object" | "array")) {
                    self.leave_unmodelled(id, keywords, &[key]);
                }
            }
        }
        Ok(Kind::Enum(choices))
    }

    fn string(&mut self, id: Id, keywords: &Keywords) -> Result<Text, SchemaFault> {
        let compile = match self.origin {
            Origin::Derived => Pattern::rust,
            Origin::RunTime => Pattern::json_schema,
        };
        let mut patterns = Vec::new();
        for source in keywords.get("pattern").map(listed).unwrap_or_default() {
            let pattern = source.as_str().and_then(|source| {
                self.patterns.entry(source.to_owned()).or_insert_with(|| compile(source)).clone()
            });
            match pattern {
                Some(pattern) => patterns.push(pattern),
                None => self.note(id, Unmodelled::Schema(json!({ "pattern": source }))),
            }
        }
        let len = scalar::length(keywords, "minLength", "maxLength")?;
        let is_quote = self.origin == Origin::Derived && keywords.contains_key(Quote::KEYWORD);
        let refers_to = is_quote.then(|| Reference::Quote(Vec::new()));
        Ok(Text { len, patterns, format: text(keywords, "format"), refers_to, decimal: None })
    }

    /// Keywords beside a union hold for each of its members.
    fn union(&mut self, mut common: Keywords, members: Vec<Value>) -> Kind {
        common.retain(|key, _| !is_annotation(key));
        let members = members.into_iter().map(|member| {
            // The constraints of a derived `Option` are about the value inside it.
            let is_none = self.origin == Origin::Derived && member == json!({ "type": "null" });
            if common.is_empty() || is_none {
                return self.node(&member);
            }
            let mut member = match member {
                Value::Object(member) => member,
                other => Keywords::from_iter([("allOf".into(), vec![other].into())]),
            };
            if let Value::Array(all) = member.entry("allOf").or_insert(json!([])) {
                all.push(common.clone().into());
            }
            self.node(&member.into())
        });
        Kind::Union(members.collect())
    }

    fn array(&mut self, id: Id, keywords: &Keywords) -> Result<Kind, SchemaFault> {
        let len = scalar::length(keywords, "minItems", "maxItems")?;
        let unique = keywords.get("uniqueItems") == Some(&Value::Bool(true));
        // Before draft 2020-12, a tuple's positions were listed under `items`.
        let [first, rest] = if keywords.contains_key("prefixItems") {
            ["prefixItems", "items"]
        } else {
            ["items", "additionalItems"]
        };
        let item = match keywords.get(first) {
            Some(Value::Array(positions)) => {
                let has_more = keywords.get(rest).is_some_and(|more| *more != false);
                if !has_more && !unique && len.allows(positions.len()) {
                    return Ok(Kind::Tuple(positions.iter().map(|item| self.node(item)).collect()));
                }
                self.leave_unmodelled(id, keywords, &[first, rest]);
                ANY
            }
            Some(item) => self.node(item),
            None => ANY,
        };
        let enforce_length = keywords.get("x-enforce-length") == Some(&Value::Bool(true));
        Ok(Kind::List(List { item, len, enforce_length, unique }))
    }
}

/// The type of value that a keyword is about. A schema without `type` is taken to mean that type.
fn type_constrained_by(key: &str) -> Option<&'static str> {
    match key {
        "properties"
        | "additionalProperties"
        | "patternProperties"
        | "unevaluatedProperties"
        | "required"
        | "propertyNames"
        | "minProperties"
        | "maxProperties" => Some("object"),
        "items" | "prefixItems" | "minItems" | "maxItems" | "uniqueItems" => Some("array"),
        "pattern" | "minLength" | "maxLength" => Some("string"),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
            Some("number")
        }
        _ => None,
    }
}

fn text(keywords: &Keywords, key: &str) -> Option<String> {
    keywords.get(key)?.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn strings(list: Option<&Value>) -> Vec<String> {
    let items = list.and_then(Value::as_array).into_iter().flatten();
    items.filter_map(Value::as_str).map(str::to_owned).collect()
}
