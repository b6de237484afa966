//! Writes a graph as JSON Schema, with only the keywords that the dialect takes.

use std::collections::BTreeMap;

use serde_json::{Map as Keywords, Value, json};

use super::{Dialect, constraints};
use crate::schema::describe::{self, of_field};
use crate::schema::node::{Choice, Choices, Field, Graph, Id, Kind, List, Map, Object, Others};

pub(super) fn write(graph: &Graph, dialect: Dialect, described: bool) -> Value {
    let writer = DialectWriter { graph, dialect, described, shared: graph.shared() };
    let mut schema = writer.body(graph.root);
    if dialect == Dialect::Tool && matches!(graph[graph.root].kind, Kind::Map(_) | Kind::Any) {
        // OpenAI, Azure and LM Studio refuse parameters that have no `properties`.
        schema["type"] = "object".into();
        schema["properties"] = json!({});
    }
    let definitions: Keywords<_, _> =
        writer.shared.iter().map(|(id, name)| (name.clone(), writer.body(*id))).collect();
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
    schema
}

struct DialectWriter<'g> {
    graph: &'g Graph,
    dialect: Dialect,
    described: bool,
    shared: BTreeMap<Id, String>,
}

impl DialectWriter<'_> {
    fn schema(&self, id: Id) -> Value {
        match self.shared.get(&id) {
            Some(name) => json!({ "$ref": format!("#/$defs/{name}") }),
            None => self.body(id),
        }
    }

    fn body(&self, id: Id) -> Value {
        let kind = &self.graph[id].kind;
        let mut schema = self.shape(kind);
        let mut notes = Vec::from_iter(self.note_on_keys(kind));
        // A server's schema states the constraints even where the prompt has the descriptions,
        // since the prompt for a hosted model leaves them out.
        let states_constraints = match self.dialect {
            Dialect::Plain => {
                notes.extend(constraints::add_keywords(&mut schema, kind));
                self.described
            }
            Dialect::Llguidance => false,
            _ => {
                notes.extend(constraints::in_words(kind));
                true
            }
        };
        if self.described
            && let Kind::Enum(choices) = kind
        {
            notes.extend(choices.list.iter().filter_map(|choice| {
                Some(format!("{}: {}", choice.value, choice.description.as_ref()?))
            }));
        }
        if states_constraints && !notes.is_empty() {
            schema["description"] = notes.join("\n").into();
        }
        schema
    }

    fn shape(&self, kind: &Kind) -> Value {
        match kind {
            Kind::Any | Kind::Media | Kind::History => json!({}),
            Kind::Never(_) => json!({ "not": {} }),
            Kind::Null => json!({ "type": "null" }),
            Kind::Bool => json!({ "type": "boolean" }),
            Kind::Integer(_) | Kind::Float(_) => json!({ "type": "number" }),
            Kind::Text(_) => json!({ "type": "string" }),
            // Held to the choices 1, 2 and 3, a model that means 25 would write 2.
            Kind::Enum(_)
                if self.dialect != Dialect::Plain && describe::numeric_choices(kind).is_some() =>
            {
                json!({ "type": "number" })
            }
            Kind::Enum(choices) => enumeration(choices),
            Kind::List(list) => self.list(list),
            Kind::Tuple(items) => self.tuple(items),
            Kind::Map(map) => self.map(map),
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
        }
    }

    /// What a map's keys must be, in the dialects where they have no schema of their own.
    fn note_on_keys(&self, kind: &Kind) -> Option<String> {
        let Kind::Map(map) = kind else { return None };
        let keys = describe::expectation(self.graph, map.key);
        (!self.dialect.is_strict() && keys != "a string").then(|| format!("each key is {keys}"))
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

    fn list(&self, list: &List) -> Value {
        let mut schema = json!({ "type": "array", "items": self.item(list.item) });
        // Anthropic refuses a schema that has item counts.
        if list.enforce_length && self.dialect != Dialect::Anthropic {
            constraints::add_item_counts(&mut schema, list.len);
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

    fn map(&self, map: &Map) -> Value {
        let value = self.item(map.value);
        if self.dialect.is_strict() {
            let entry = closed(
                [("key".into(), self.item(map.key)), ("value".into(), value)].into_iter().collect(),
            );
            return json!({ "type": "array", "items": entry });
        }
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
        let default = field
            .default
            .as_ref()
            .filter(|value| !is_empty(value))
            .map(|value| format!("default: {value}"));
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
    let values = |run: &[Choice]| run.iter().map(|choice| choice.value.clone()).collect::<Value>();
    let mut schemas: Vec<_> =
        runs.map(|run| json!({ "type": type_of(&run[0].value), "enum": values(run) })).collect();
    if schemas.len() == 1 { schemas.remove(0) } else { any_of(schemas) }
}
