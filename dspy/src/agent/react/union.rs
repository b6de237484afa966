//! Tool calls as a typed reply, for a model without native ones:
//! `{"calls": [{"_type": "check_stock", "item": "mug"}]}`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::lm::ToolSpec;
use crate::record::Failure;
use crate::schema::node::TYPE_KEY;
use crate::schema::{Dialect, Schema};

// Under a grammar, a small model may go on until something stops it.
const MOST_CALLS: usize = 4;

/// A reply with its calls not yet checked. Each goes to its tool's own schema, as a native call
/// does, so that one bad call is an observation and spares the others.
#[derive(Deserialize, JsonSchema)]
struct Envelope {
    /// Read but not asked for: it costs tokens, and led a small model to worse calls.
    thought: Option<String>,
    /// The arguments stay text, so that no digit is lost.
    #[schemars(with = "Vec<Map<String, Value>>", length(min = 1))]
    calls: Vec<BTreeMap<String, Box<RawValue>>>,
}

/// Each call's tool and arguments.
pub(super) type Calls = Vec<(String, String)>;

/// The schema that a reply is held to.
pub(super) fn schema(tools: &[ToolSpec]) -> Result<Schema> {
    let mut definitions = Map::new();
    let mut members = Vec::new();
    for (index, tool) in tools.iter().enumerate() {
        let mut member = plain(&tool.parameters).clone();
        let prefix = format!("t{index}_");
        prefix_references(&mut member, &prefix);
        if let Some(Value::Object(own)) =
            member.as_object_mut().and_then(|keywords| keywords.remove("$defs"))
        {
            definitions.extend(
                own.into_iter().map(|(name, definition)| (format!("{prefix}{name}"), definition)),
            );
        }
        let mut properties = Map::from_iter([(TYPE_KEY.into(), json!({ "const": tool.name }))]);
        let own = member["properties"].as_object().cloned().unwrap_or_default();
        properties.extend(own.into_iter().filter(|(name, _)| name != TYPE_KEY));
        let mut required = member["required"].as_array().cloned().unwrap_or_default();
        required.insert(0, TYPE_KEY.into());
        member["properties"] = properties.into();
        member["required"] = required.into();
        // The schema's own description may state rules that no keyword of it can.
        member["description"] = match member["description"].as_str() {
            Some(own) if own != tool.description => format!("{}\n{own}", tool.description).into(),
            _ => tool.description[..].into(),
        };
        members.push(member);
    }
    let schema = Schema::from_json(json!({
        "type": "object",
        "properties": {
            "calls": {
                "type": "array",
                "items": { "anyOf": members },
                "minItems": 1,
                "maxItems": MOST_CALLS,
                "x-enforce-length": true,
            },
        },
        "required": ["calls"],
        "$defs": definitions,
    }))?;
    let keeps_omissions =
        tools.iter().any(|tool| tool.parameters.graph().tells_null_from_omitted());
    Ok(if keeps_omissions { schema.sent_as_written() } else { schema })
}

/// The schema written out afresh, with every reference in the form `#/$defs/Name`.
pub(super) fn plain(schema: &Schema) -> &Value {
    schema.translate(Dialect::Plain).unwrap_or(schema.json_schema())
}

/// Two tools may each have a type of the same name.
fn prefix_references(schema: &mut Value, prefix: &str) {
    match schema {
        Value::Object(keywords) => {
            if let Some(Value::String(target)) = keywords.get_mut("$ref") {
                *target = target.replacen("#/$defs/", &format!("#/$defs/{prefix}"), 1);
            }
            keywords.values_mut().for_each(|inner| prefix_references(inner, prefix));
        }
        Value::Array(items) => items.iter_mut().for_each(|inner| prefix_references(inner, prefix)),
        _ => {}
    }
}

/// A reply's thought and calls.
pub(super) fn read(reply: &str) -> Result<(Option<String>, Calls)> {
    static ENVELOPE: LazyLock<Schema> = LazyLock::new(Schema::of::<Envelope>);
    let Envelope { thought, calls } = ENVELOPE.decode_as(reply)?;
    let calls = calls.into_iter().enumerate().map(|(index, mut call)| {
        let Some(Ok(tool)) = call.remove(TYPE_KEY).map(|name| serde_json::from_str(name.get()))
        else {
            let failure = Failure::new("a tool's name", "none");
            let path = format!("calls[{index}].{TYPE_KEY}");
            return Err(Error::unfit(vec![Failure { path, ..failure }]));
        };
        Ok((tool, serde_json::to_string(&call).map_err(Error::other)?))
    });
    Ok((thought, calls.collect::<Result<_>>()?))
}

/// The reply that makes these calls.
pub(super) fn write<'a>(calls: impl Iterator<Item = (&'a str, Map<String, Value>)>) -> String {
    let calls = calls.map(|(tool, arguments)| {
        let arguments = arguments.into_iter().filter(|(name, _)| name != TYPE_KEY);
        Value::from_iter([(TYPE_KEY.to_owned(), tool.into())].into_iter().chain(arguments))
    });
    json!({ "calls": Vec::from_iter(calls) }).to_string()
}
