//! Where a contract's schema differs from schemars' own: required options, `_type` and labels.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};
use std::borrow::Cow;
use std::marker::PhantomData;

const TYPE: &str = "_type";

/// The schema of `T`, as a property that must be present even when `T` is an `Option`.
pub type Required<T> = SchemaOf<T, false>;

/// The schema of `T` written out, so that a variant's `_type` replaces the struct's own. Beside a
/// `$ref`, both constants would apply and no value would be valid.
pub type Payload<T> = SchemaOf<T, true>;

#[derive(Debug)]
pub struct SchemaOf<T, const WRITTEN_OUT: bool>(PhantomData<T>);

impl<T: JsonSchema, const WRITTEN_OUT: bool> JsonSchema for SchemaOf<T, WRITTEN_OUT> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        // With `T`'s own id, a generator that inlines would take `T` for a recursive type.
        format!("dspy::SchemaOf<{}>", T::schema_id()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        if WRITTEN_OUT { T::json_schema(generator) } else { generator.subschema_for::<T>() }
    }
}

/// The transform that gives a contract struct its optional `_type` constant.
pub fn type_name(name: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        no_type_name(schema);
        // The members of a flattened union have a `_type` of their own.
        if ["oneOf", "anyOf", "allOf", "$ref"].into_iter().any(|key| schema.get(key).is_some()) {
            return;
        }
        let properties = schema.ensure_object().entry("properties").or_insert_with(|| json!({}));
        if let Some(properties) = properties.as_object_mut() {
            properties.entry(TYPE).or_insert_with(|| json!({ "const": name }));
        }
    }
}

/// The transform for the arguments of a tool that has none. Without `properties`, the schema would
/// be that of a map, which takes any key.
pub fn no_fields(schema: &mut Schema) {
    schema.insert("properties".into(), json!({}));
}

/// The transform that removes the optional `_type` which a flattened struct brought along.
pub fn no_type_name(schema: &mut Schema) {
    let required = schema.get("required").and_then(Value::as_array);
    if !required.is_some_and(|names| names.iter().any(|name| name == TYPE))
        && let Some(Value::Object(properties)) = schema.get_mut("properties")
    {
        properties.shift_remove(TYPE);
    }
}

/// The transform that lists an enum's described labels under `enum` too. Schemars looks only there
/// for the keys of a map.
pub fn list_labels(schema: &mut Schema) {
    let Some(Value::Array(members)) = schema.get("oneOf") else { return };
    let labels: Option<Vec<Value>> =
        members.iter().map(|member| member.get("const").cloned()).collect();
    if let Some(labels) = labels {
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), labels.into());
    }
}
