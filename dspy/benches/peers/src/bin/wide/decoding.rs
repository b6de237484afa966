//! Schemas and the decoder, with no model.

use std::hint::black_box;

use dspy::prelude::*;
use serde_json::{Map, Value, json};

use crate::table::row;

#[signature]
pub struct Line {
    name: String,
    count: u32,
    is_packed: bool,
}

#[signature]
enum Expression {
    Number { value: f64 },
    Negate { inner: Box<Expression> },
    Sum { terms: Vec<Expression> },
}

sig!(pub Order: text -> lines: Vec<Line>);
sig!(Parse: text -> expression: Expression);

pub fn clean_order(lines: usize) -> String {
    let line = |at| json!({"name": format!("brass hinge {at}"), "count": at, "is_packed": true});
    json!({"lines": Vec::from_iter((0..lines).map(line))}).to_string()
}

fn messy_order(lines: usize) -> String {
    let line =
        |at| format!("  {{Name: 'brass hinge {at}', count: \"{at}\", isPacked: True,}}, // ok\n");
    let lines = String::from_iter((0..lines).map(line));
    format!("Sure! Here it is [1]:\n```json\n{{lines: [\n{lines}]}}\n```\nAnything else?")
}

fn nested(depth: usize, is_tagged: bool) -> String {
    let member = |tag: &str, field: &str, value: Value| match is_tagged {
        true => json!({field: value, "_type": tag}),
        false => json!({field: value}),
    };
    let leaf = member("Number", "value", json!(1));
    let expression = (0..depth).fold(leaf, |inner, _| member("Negate", "inner", inner));
    json!({"expression": expression}).to_string()
}

fn object(fields: impl Iterator<Item = (String, Value)>) -> Value {
    let fields = Map::from_iter(fields);
    json!({"type": "object", "required": Vec::from_iter(fields.keys()), "properties": fields})
}

pub fn text_fields(count: usize) -> Value {
    object((0..count).map(|at| (format!("field_{at}"), json!({"type": "string"}))))
}

/// Members that only their fields tell apart.
fn wide_union(members: usize) -> Schema {
    let member = |at| object([(format!("field_{at}"), json!({"type": "integer"}))].into_iter());
    let list =
        json!({"type": "array", "items": {"anyOf": Vec::from_iter((0..members).map(member))}});
    Schema::from_json(object([("items".into(), list)].into_iter())).unwrap()
}

fn decode(schema: Schema, reply: String) -> impl AsyncFn() -> Result<()> {
    async move || schema.decode(&reply).map(drop)
}

pub async fn rows() {
    let order = Schema::of::<OrderOutput>;
    let parse = Schema::of::<ParseOutput>;
    row("Decode a clean reply of n items", 500, |n| decode(order(), clean_order(n))).await;
    row("Decode a messy reply of n items", 500, |n| decode(order(), messy_order(n))).await;
    row("Decode after n lines of prose with brackets", 500, |n| {
        decode(order(), "As in [2], the set {a, b} isn't it.\n".repeat(n) + &clean_order(3))
    })
    .await;
    row("Decode: refuse a reply of n wrong items", 500, |n| {
        let schema = order();
        let reply = clean_order(n).replace("true", "\"maybe\"");
        async move || {
            assert!(schema.decode(&reply).is_err());
            Ok(())
        }
    })
    .await;
    row("Decode a union n deep", 9, |n| decode(parse(), nested(n, true))).await;
    row("Decode a union n deep, tags missing", 9, |n| decode(parse(), nested(n, false))).await;
    row("Decode 100 values of an untagged union of n", 20, |n| {
        let items = Vec::from_iter((0..100).map(|at| json!({format!("field_{}", at % n): at})));
        decode(wide_union(n), json!({"items": items}).to_string())
    })
    .await;
    row("`Predict::new`, n times", 1, |n| {
        async move || {
            (0..n).for_each(|_| drop(black_box(Predict::<Order>::new())));
            Ok(())
        }
    })
    .await;
    row("Compile a schema of n fields", 100, |n| {
        let json = text_fields(n);
        async move || Schema::from_json(json.clone()).map(drop)
    })
    .await;
}
