//! Writes a graph as JSON Schema, with only the keywords that the dialect takes.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde_json::{Map as Keywords, Value, json};

use super::Dialect;
use crate::schema::describe::{self, of_field};
use crate::schema::node::{
    Choice, Choices, Field, Float, Graph, Id, Integer, Kind, Length, List, Map, Object, Others,
    Text,
};

pub(super) fn write(graph: &Graph, dialect: Dialect, described: bool) -> Value {
    let writer = Writer { graph, dialect, described, shared: graph.shared() };
    let mut schema = writer.body(graph.root);
    let definitions: Keywords<_, _> =
        writer.shared.iter().map(|(id, name)| (name.clone(), writer.body(*id))).collect();
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
    schema
}

struct Writer<'g> {
    graph: &'g Graph,
    dialect: Dialect,
    described: bool,
    shared: BTreeMap<Id, String>,
}

impl Writer<'_> {
    fn schema(&self, id: Id) -> Value {
        match self.shared.get(&id) {
            Some(name) => json!({ "$ref": format!("#/$defs/{name}") }),
            None => self.body(id),
        }
    }

    fn body(&self, id: Id) -> Value {
        let kind = &self.graph[id].kind;
        // Constraints that the dialect has no keyword for.
        let mut unsent = Vec::from_iter(describe::step(kind));
        let mut sent_bounds = true;
        let schema = match kind {
            Kind::Any | Kind::Media | Kind::History => json!({}),
            Kind::Never(_) => json!({ "not": {} }),
            Kind::Null => json!({ "type": "null" }),
            Kind::Bool => json!({ "type": "boolean" }),
            Kind::Integer(integer) => self.integer(integer, &mut sent_bounds),
            Kind::Float(float) => self.float(float, &mut sent_bounds),
            Kind::Text(text) => self.text(text, &mut sent_bounds),
            Kind::Enum(choices) => enumeration(choices),
            Kind::List(list) => self.list(list, &mut sent_bounds),
            Kind::Tuple(items) => self.tuple(items),
            Kind::Map(map) => self.map(map, &mut unsent),
            Kind::Object(object) => self.object(object, None),
            Kind::Tagged(union) => {
                any_of(union.members.iter().zip(&union.tags.list).filter_map(|(&id, tag)| {
                    let Kind::Object(object) = &self.graph[id].kind else { return None };
                    let member = self.object(object, Some((&union.key, &tag.value)));
                    Some(self.describe(member, tag.description.clone()))
                }))
            }
            Kind::Union(members) => any_of(members.iter().map(|&id| self.item(id))),
            Kind::Nullable(inner) => nullable(self.schema(*inner)),
        };
        if !sent_bounds || matches!(kind, Kind::Map(_) | Kind::Object(_)) {
            unsent.extend(describe::bounds(kind));
        }
        unsent.extend(describe::uniqueness(kind));
        unsent.extend(describe::format(kind).filter(|_| schema.get("format").is_none()));
        unsent.extend(
            describe::patterns(kind).into_iter().filter(|_| schema.get("pattern").is_none()),
        );
        if let Kind::Enum(choices) = kind {
            let described =
                choices.list.iter().filter_map(|it| Some((&it.value, it.description.as_ref()?)));
            unsent.extend(described.map(|(value, text)| format!("{value}: {text}")));
        }
        self.describe(schema, (!unsent.is_empty()).then(|| unsent.join("\n")))
    }

    /// The schema of a node that no field describes.
    fn item(&self, id: Id) -> Value {
        self.describe(self.schema(id), self.graph.non_null(id).description.clone())
    }

    /// Puts `text` before any description that the schema has.
    fn describe(&self, mut schema: Value, text: Option<String>) -> Value {
        let Some(text) = text.filter(|_| self.described) else { return schema };
        if schema.get("$ref").is_some() {
            // No provider takes a keyword beside a reference.
            schema = json!({ "anyOf": [schema] });
        }
        schema["description"] = match schema.get("description").and_then(Value::as_str) {
            Some(rest) => format!("{text}\n{rest}").into(),
            None => text.into(),
        };
        schema
    }

    fn integer(&self, integer: &Integer, sent: &mut bool) -> Value {
        let mut schema = json!({ "type": "integer" });
        let bounds = [
            ("minimum", integer.min, integer.natural.0),
            ("maximum", integer.max, integer.natural.1),
        ];
        for (keyword, bound, natural) in bounds {
            let is_declared = bound != natural;
            let is_worth_sending = is_declared
                || bound.abs() <= u16::MAX.into()
                || self.dialect == Dialect::Llguidance;
            if is_worth_sending && self.dialect.takes_number_bound(bound as f64) {
                schema[keyword] =
                    serde_json::Number::from_i128(bound).map_or(json!(bound as f64), Value::Number);
            } else if is_declared {
                *sent = false;
            }
        }
        schema
    }

    fn float(&self, float: &Float, sent: &mut bool) -> Value {
        let mut schema = json!({ "type": "number" });
        for (inclusive, exclusive, bound) in
            [("minimum", "exclusiveMinimum", float.min), ("maximum", "exclusiveMaximum", float.max)]
        {
            let (keyword, limit) = match bound {
                Bound::Included(limit) => (inclusive, limit),
                Bound::Excluded(limit) => (exclusive, limit),
                Bound::Unbounded => continue,
            };
            if self.dialect.takes_number_bound(limit)
                && (keyword == inclusive || self.dialect != Dialect::Gemini)
            {
                // `1` is two tokens shorter than `1.0`.
                let whole = Some(limit as i32).filter(|&whole| f64::from(whole) == limit);
                schema[keyword] = whole.map_or(limit.into(), Value::from);
            } else {
                *sent = false;
            }
        }
        schema
    }

    fn text(&self, text: &Text, sent: &mut bool) -> Value {
        let mut schema = json!({ "type": "string" });
        *sent = set_length(&mut schema, ["minLength", "maxLength"], text.len, |len| {
            self.dialect.takes_string_length(len)
        });
        // A grammar closes a string at its limit, where a cut-off text would pass for a whole one.
        // With room for one more character, the decoder can tell.
        if let Some(max) = schema["maxLength"].as_u64().filter(|_| self.dialect != Dialect::Plain) {
            (schema["maxLength"], *sent) = ((max + 1).into(), false);
        }
        if let [pattern] = &text.patterns[..]
            && self.dialect.takes_pattern(pattern.as_str())
        {
            schema["pattern"] = pattern.as_str().into();
        }
        if let Some(format) = text.format.as_deref().filter(|it| self.dialect.takes_format(it)) {
            schema["format"] = format.into();
        }
        schema
    }

    fn list(&self, list: &List, sent: &mut bool) -> Value {
        let mut schema = json!({ "type": "array", "items": self.item(list.item) });
        *sent = set_length(&mut schema, ["minItems", "maxItems"], list.len, |count| {
            self.dialect.takes_item_count(count)
        });
        if self.dialect == Dialect::Anthropic && list.len.min > 0 {
            schema["minItems"] = 1.into();
        }
        schema
    }

    fn tuple(&self, items: &[Id]) -> Value {
        let schemas = items.iter().map(|&id| self.item(id));
        if self.dialect.is_strict() {
            return closed(
                schemas.enumerate().map(|(at, schema)| (at.to_string(), schema)).collect(),
            );
        }
        json!({ "type": "array", "prefixItems": schemas.collect::<Value>(), "minItems": items.len(), "maxItems": items.len() })
    }

    fn map(&self, map: &Map, unsent: &mut Vec<String>) -> Value {
        let value = self.item(map.value);
        if self.dialect.is_strict() {
            let entry = closed(
                [("key".into(), self.item(map.key)), ("value".into(), value)].into_iter().collect(),
            );
            return json!({ "type": "array", "items": entry });
        }
        if self.dialect == Dialect::Llguidance
            && let Some(pattern) = self.body(map.key)["pattern"].as_str()
        {
            return json!({ "type": "object", "patternProperties": { pattern: value }, "additionalProperties": false });
        }
        let keys = describe::expectation(self.graph, map.key);
        unsent.extend((keys != "a string").then(|| format!("each key is {keys}")));
        json!({ "type": "object", "additionalProperties": value })
    }

    fn object(&self, object: &Object, tag: Option<(&String, &Value)>) -> Value {
        let tag =
            tag.map(|(key, value)| (key.clone(), json!({ "type": "string", "enum": [value] })));
        let fields = object.fields.iter().map(|field| (field.name.clone(), self.field(field)));
        let mut schema = closed(tag.into_iter().chain(fields).collect());
        if self.dialect == Dialect::Gemini {
            schema["propertyOrdering"] = schema["required"].clone();
        }
        if !self.dialect.is_strict()
            && let Some(required) = schema["required"].as_array_mut()
        {
            required.retain(|name| {
                let at = name.as_str().and_then(|name| object.names.exact(name));
                at.is_none_or(|at| object.fields[at].required)
            });
        }
        if let Others::Kept(id) = object.others {
            schema["additionalProperties"] = self.item(id);
        }
        schema
    }

    fn field(&self, field: &Field) -> Value {
        let mut schema = self.schema(field.node);
        let is_empty = |default: &Value| default.is_null() || *default == json!([]);
        // A model that must write every field leaves one out with `null`, or with `[]` if that is the default.
        if self.dialect.is_strict()
            && !field.required
            && !self.graph.allows_null(field.node)
            && !field.default.as_ref().is_some_and(is_empty)
        {
            schema = nullable(schema);
        }
        let default =
            field.default.as_ref().filter(|it| !is_empty(it)).map(|it| format!("default: {it}"));
        self.describe(
            self.describe(schema, default),
            of_field(self.graph, field).map(str::to_owned),
        )
    }
}

fn closed(properties: Keywords<String, Value>) -> Value {
    let required: Vec<_> = properties.keys().cloned().collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

/// Nested unions are written as one, which providers count as one.
fn any_of(members: impl IntoIterator<Item = Value>) -> Value {
    let flatten = |member: Value| match (member.get("anyOf"), member.as_object().map(Keywords::len))
    {
        (Some(Value::Array(inner)), Some(1)) => inner.clone(),
        _ => vec![member],
    };
    json!({ "anyOf": members.into_iter().flat_map(flatten).collect::<Value>() })
}

fn nullable(schema: Value) -> Value {
    any_of([schema, json!({ "type": "null" })])
}

fn enumeration(choices: &Choices) -> Value {
    let type_of = |value: &Value| match value {
        Value::String(_) => "string",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::Bool(_) => "boolean",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
        Value::Null => "null",
    };
    let runs = choices.list.chunk_by(|a, b| type_of(&a.value) == type_of(&b.value));
    let values = |run: &[Choice]| run.iter().map(|it| it.value.clone()).collect::<Value>();
    let mut schemas: Vec<_> =
        runs.map(|run| json!({ "type": type_of(&run[0].value), "enum": values(run) })).collect();
    if schemas.len() == 1 { schemas.remove(0) } else { any_of(schemas) }
}

/// Sets the limits that the dialect takes, and returns whether that was all of them.
fn set_length(
    schema: &mut Value,
    keywords: [&str; 2],
    len: Length,
    takes: impl Fn(usize) -> bool,
) -> bool {
    let mut all = true;
    for (keyword, limit) in keywords.into_iter().zip([(len.min > 0).then_some(len.min), len.max]) {
        match limit {
            Some(limit) if takes(limit) => schema[keyword] = limit.into(),
            Some(_) => all = false,
            None => {}
        }
    }
    all
}
