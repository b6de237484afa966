//! Turns a JSON Schema into a [`Graph`].

mod link;
mod merge;
mod scalar;

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use self::merge::{is_annotation, listed, merge};
use super::node::{Field, Graph, Id, Kind, List, Map, Node, Object, Others};
use super::rule::{self, Rule};

type Keywords = serde_json::Map<String, Value>;

/// Marks the schema of an attachment.
pub(crate) const MEDIA_KEYWORD: &str = "x-media";
/// Marks the schema of a conversation's earlier turns.
pub(crate) const HISTORY_KEYWORD: &str = "x-history";

const MAX_DEPTH: usize = 128;
const MAX_NODES: usize = 100_000;
const ANY: Id = 0;

const UNCHECKED_KEYWORDS: [&str; 9] = [
    "not",
    "if",
    "contains",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "unevaluatedItems",
    "$dynamicRef",
    "$recursiveRef",
];

/// The graph, and everything in the schema that it does not enforce.
pub(super) fn compile(document: &Value, rules: &[Rule]) -> (Graph, Vec<String>) {
    let mut compiler = Compiler {
        document,
        rules,
        nodes: vec![Kind::Any.into()],
        references: HashMap::new(),
        faults: Vec::new(),
        depth: 0,
    };
    let root = compiler.node(&serde_json::json!({ "$ref": "#" }));
    let mut graph = Graph { nodes: compiler.nodes, root, any: ANY };
    link::link(&mut graph, &mut compiler.faults);
    (graph, compiler.faults)
}

struct Compiler<'a> {
    document: &'a Value,
    rules: &'a [Rule],
    nodes: Vec<Node>,
    references: HashMap<String, Id>,
    faults: Vec<String>,
    depth: usize,
}

impl Compiler<'_> {
    fn node(&mut self, schema: &Value) -> Id {
        let id = self.nodes.len();
        let mut keywords = match schema {
            Value::Object(keywords) => keywords.clone(),
            Value::Bool(true) => return ANY,
            Value::Bool(false) => return self.push(Kind::Never("no value".into())),
            other => {
                let kind = self.fault(format!("{other} is not a schema"));
                return self.push(kind);
            }
        };
        let reference = keywords.get("$ref").and_then(Value::as_str).map(str::to_owned);
        if reference.is_some() {
            // What is said beside a reference is about that use, so all uses share one node.
            keywords.retain(|key, _| !is_annotation(key));
        }
        // Draft 7 allows nothing beside a reference, so it is often wrapped in `allOf`.
        let parts = keywords.get("allOf").map(listed).unwrap_or_default();
        if reference.is_some() || parts.iter().any(|part| part.get("$ref").is_some()) {
            let known =
                *self.references.entry(Value::from(keywords.clone()).to_string()).or_insert(id);
            if known != id {
                return known;
            }
        }
        self.push(Kind::Any);
        self.depth += 1;
        let mut node = self.build(keywords).unwrap_or_else(|fault| self.fault(fault).into());
        self.depth -= 1;
        if let Some((_, name)) = reference.as_deref().and_then(|it| it.rsplit_once('/')) {
            node.name = Some(name.to_owned());
        }
        self.nodes[id] = node;
        id
    }

    fn push(&mut self, kind: Kind) -> Id {
        self.nodes.push(kind.into());
        self.nodes.len() - 1
    }

    fn fault(&mut self, fault: String) -> Kind {
        self.faults.push(fault.clone());
        Kind::Never(format!("a valid schema ({fault})"))
    }

    fn build(&mut self, keywords: Keywords) -> Result<Node, String> {
        if self.depth > MAX_DEPTH || self.nodes.len() > MAX_NODES {
            return Err(format!("it is past {MAX_DEPTH} levels or {MAX_NODES} parts"));
        }
        let mut keywords = self.resolve(keywords, &mut MAX_DEPTH.clone())?;
        let unchecked = UNCHECKED_KEYWORDS.iter().filter(|key| keywords.contains_key(**key));
        self.faults.extend(unchecked.map(|key| format!("the keyword `{key}` is not supported")));

        let rules = keywords.keys().filter_map(|key| key.strip_prefix(rule::KEYWORD_PREFIX));
        let rules = rules.filter_map(|number| self.rules.get(number.parse::<usize>().ok()?));
        let mut node = Node {
            kind: Kind::Any,
            name: text(&keywords, "title"),
            description: text(&keywords, "description"),
            aliases: strings(keywords.get("x-aliases")),
            rules: rules.cloned().collect(),
        };
        keywords.retain(|key, _| !key.starts_with(rule::KEYWORD_PREFIX));
        node.kind = self.kind(keywords)?;
        Ok(node)
    }

    /// Merges in what `$ref` and `allOf` point to.
    fn resolve(&self, mut keywords: Keywords, steps: &mut usize) -> Result<Keywords, String> {
        let mut parts = Vec::new();
        if let Some(reference) = keywords.shift_remove("$ref") {
            let pointer = reference.as_str().and_then(|it| it.strip_prefix('#'));
            let pointer =
                pointer.map(|it| percent_encoding::percent_decode_str(it).decode_utf8_lossy());
            let target = pointer.and_then(|pointer| self.document.pointer(&pointer));
            parts.push(target.ok_or(format!("the reference {reference} points nowhere"))?.clone());
        }
        match keywords.shift_remove("allOf") {
            Some(Value::Array(all)) => parts.extend(all),
            Some(_) => return Err("`allOf` takes a list".into()),
            None => {}
        }
        let mut merged = Keywords::new();
        for part in parts {
            *steps = steps.checked_sub(1).ok_or("its references go round in a circle")?;
            match part {
                Value::Object(part) => merge(&mut merged, self.resolve(part, steps)?)?,
                Value::Bool(true) => {}
                other => return Err(format!("{other} is not a schema that a value can meet")),
            }
        }
        merge(&mut merged, keywords)?;
        Ok(merged)
    }

    fn kind(&mut self, mut keywords: Keywords) -> Result<Kind, String> {
        if keywords.contains_key(MEDIA_KEYWORD) {
            return Ok(Kind::Media);
        }
        if keywords.contains_key(HISTORY_KEYWORD) {
            return Ok(Kind::History);
        }
        if let Some(members) =
            keywords.shift_remove("anyOf").or_else(|| keywords.shift_remove("oneOf"))
        {
            let Value::Array(members) = members else {
                return Err("`anyOf` and `oneOf` take a list".into());
            };
            return Ok(self.union(keywords, members));
        }
        if let Some(kind) = scalar::choices(&keywords, &mut self.faults)? {
            return Ok(kind);
        }
        let name = match keywords.shift_remove("type") {
            Some(Value::String(name)) => name,
            Some(Value::Array(names)) => {
                let members = names.into_iter().map(|name| serde_json::json!({ "type": name }));
                return Ok(self.union(keywords, members.collect()));
            }
            Some(other) => return Err(format!("{other} is not a type")),
            None => implied_type(&keywords).to_owned(),
        };
        Ok(match name.as_str() {
            "" => Kind::Any,
            "null" => Kind::Null,
            "boolean" => Kind::Bool,
            "integer" => Kind::Integer(scalar::integer(&keywords)?),
            "number" => Kind::Float(scalar::float(&keywords)?),
            "string" => Kind::Text(scalar::string(&keywords, &mut self.faults)?),
            "array" => self.array(&keywords)?,
            "object" => self.object(&keywords)?,
            other => return Err(format!("`{other}` is not a type")),
        })
    }

    /// Keywords beside a union hold for each of its members.
    fn union(&mut self, mut common: Keywords, members: Vec<Value>) -> Kind {
        common.retain(|key, _| !is_annotation(key));
        let members = members.into_iter().map(|member| {
            if common.is_empty() || member == serde_json::json!({ "type": "null" }) {
                return self.node(&member);
            }
            let mut member = match member {
                Value::Object(member) => member,
                other => Keywords::from_iter([("allOf".into(), vec![other].into())]),
            };
            let all = member.entry("allOf").or_insert(Value::Array(Vec::new()));
            all.as_array_mut().into_iter().for_each(|all| all.push(common.clone().into()));
            self.node(&member.into())
        });
        Kind::Union(members.collect())
    }

    fn array(&mut self, keywords: &Keywords) -> Result<Kind, String> {
        let items = keywords.get("items");
        let len = scalar::length(keywords, "minItems", "maxItems")?;
        if let Some(Value::Array(positions)) = keywords.get("prefixItems").or(items) {
            if items.is_some_and(Value::is_object) || !len.allows(positions.len()) {
                return Err("a tuple must have one schema for each of its items".into());
            }
            if keywords.get("uniqueItems") == Some(&Value::Bool(true)) {
                self.faults.push("`uniqueItems` is not supported on a tuple".into());
            }
            return Ok(Kind::Tuple(positions.iter().map(|it| self.node(it)).collect()));
        }
        let item = items.map_or(ANY, |item| self.node(item));
        let unique = keywords.get("uniqueItems") == Some(&Value::Bool(true));
        let enforce_length = keywords.get("x-enforce-length") == Some(&Value::Bool(true));
        Ok(Kind::List(List { item, len, enforce_length, unique }))
    }

    fn object(&mut self, keywords: &Keywords) -> Result<Kind, String> {
        let others = keywords.get("additionalProperties").or(keywords.get("unevaluatedProperties"));
        let closed = others == Some(&Value::Bool(false));
        let patterns = keywords.get("patternProperties").and_then(Value::as_object);
        let patterns: Vec<_> = patterns.into_iter().flatten().collect();
        let required = strings(keywords.get("required"));
        let len = scalar::length(keywords, "minProperties", "maxProperties")?;
        let (mut key, value) = match (&patterns[..], others) {
            ([], others) => (serde_json::json!({}), others.filter(|_| !closed)),
            (&[(pattern, value)], None | Some(Value::Bool(false))) => {
                (serde_json::json!({ "pattern": pattern }), Some(value))
            }
            _ => return Err("`patternProperties` takes one pattern and no other keys".into()),
        };
        let value = value.map(|value| self.node(value));

        let properties = match keywords.get("properties") {
            Some(Value::Object(properties)) => properties,
            Some(other) => return Err(format!("`properties` takes an object, not {other}")),
            None if required.is_empty() && (value.is_some() || !closed) => {
                key["type"] = "string".into();
                key["allOf"] = keywords.get("propertyNames").into_iter().cloned().collect();
                return Ok(Kind::Map(Map {
                    key: self.node(&key),
                    value: value.unwrap_or(ANY),
                    len,
                }));
            }
            None => &Keywords::new(),
        };
        if value.is_some() && (!patterns.is_empty() || keywords.contains_key("propertyNames")) {
            self.faults.push("a rule on keys is not supported beside named fields".into());
        }
        let is_required: HashSet<_> = required.iter().collect();
        let mut seen: HashSet<_> = properties.keys().collect();
        let undeclared = required.iter().filter(|name| seen.insert(name));
        let undeclared = undeclared.map(|name| (name, &Value::Bool(true)));
        let fields = properties.iter().chain(undeclared).map(|(name, schema)| Field {
            name: name.clone(),
            label: format!("{}:", Value::from(&name[..])),
            node: self.node(schema),
            required: is_required.contains(name),
            default: schema.get("default").cloned(),
            description: schema.as_object().and_then(|it| text(it, "description")),
            aliases: strings(schema.get("x-aliases")),
        });
        let others =
            value.map_or(if closed { Others::Refused } else { Others::Dropped }, Others::Kept);
        Ok(Kind::Object(Object { len, ..Object::new(fields.collect(), others) }))
    }
}

/// The type that a schema without `type` is plainly about.
fn implied_type(keywords: &Keywords) -> &'static str {
    let type_of = |key: &String| match key.as_str() {
        "properties"
        | "additionalProperties"
        | "patternProperties"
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
    };
    keywords.keys().find_map(type_of).unwrap_or_default()
}

fn text(keywords: &Keywords, key: &str) -> Option<String> {
    keywords.get(key)?.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn strings(list: Option<&Value>) -> Vec<String> {
    let items = list.and_then(Value::as_array).into_iter().flatten();
    items.filter_map(Value::as_str).map(str::to_owned).collect()
}
