//! The subsets of JSON Schema that the vendors take.

use serde_json::Value;

use super::{Checked, items, only_fields, require};

/// Applies `check` to a schema and to every schema inside it.
fn each_node(schema: &Value, check: &impl Fn(&Value) -> Checked) -> Checked {
    if !schema.is_object() {
        return Ok(());
    }
    check(schema)?;
    let maps = ["properties", "$defs"].into_iter().filter_map(|name| schema[name].as_object());
    let lists = ["anyOf", "prefixItems"].into_iter().flat_map(|name| items(&schema[name]));
    let singles = [&schema["items"], &schema["additionalProperties"]];
    let mut inner = maps.flat_map(|map| map.values()).chain(lists).chain(singles);
    inner.try_for_each(|node| each_node(node, check))
}

fn check_closed(node: &Value) -> Checked {
    let is_open = node["type"] == "object" && node["additionalProperties"] != false;
    require(!is_open, "`additionalProperties` must be false")
}

/// A tool's parameters on OpenAI, Azure and LM Studio. Source: everruns/everruns#984.
pub fn check_parameters(schema: &Value) -> Checked {
    require(schema["type"] == "object", "a tool's parameters must be an object")?;
    require(schema["properties"].is_object(), "object schema missing properties")
}

/// Source: OpenAI's structured outputs guide, "Supported schemas".
pub fn check_openai_strict(schema: &Value) -> Checked {
    require(schema["type"] == "object", "the root of a strict schema must be an object")?;
    each_node(schema, &|node| {
        only_fields(
            node,
            "type description title enum const anyOf $ref $defs properties required \
             additionalProperties items minItems maxItems pattern format minimum maximum \
             exclusiveMinimum exclusiveMaximum multipleOf",
        )?;
        check_closed(node)?;
        let is_typed = ["type", "anyOf", "$ref"].iter().any(|name| node.get(name).is_some());
        require(is_typed, "schema must have a `type` key")?;
        let mut names = node["properties"].as_object().into_iter().flat_map(|fields| fields.keys());
        let are_required =
            names.all(|name| items(&node["required"]).iter().any(|listed| listed == name));
        require(are_required, "`required` must list every property")
    })
}

/// Source: Anthropic's structured outputs guide, "JSON Schema limitations".
pub fn check_anthropic(schema: &Value) -> Checked {
    each_node(schema, &|node| {
        only_fields(
            node,
            "type description title enum const anyOf allOf $ref $defs properties required \
             additionalProperties items minItems pattern format default",
        )?;
        require(node["minItems"].as_u64().unwrap_or(0) <= 1, "`minItems` must be 0 or 1")?;
        check_closed(node)
    })
}

/// Source: the description of `response_json_schema` in the google-genai SDK.
pub fn check_gemini(schema: &Value) -> Checked {
    each_node(schema, &|node| {
        only_fields(
            node,
            "$id $defs $ref $anchor type format title description enum items prefixItems minItems \
             maxItems minimum maximum anyOf oneOf properties additionalProperties required \
             propertyOrdering",
        )
    })
}
