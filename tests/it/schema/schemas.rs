use std::collections::BTreeMap;

use dspy::prelude::*;
use serde_json::json;

#[signature]
enum Action {
    /// Give money back.
    Refund {
        amount: f64,
    },
    Ignore,
}

#[signature]
struct Node {
    #[field(max_len = 80)]
    value: String,
    #[field(default)]
    children: Vec<Node>,
}

#[test]
fn the_compact_rendering_shows_types_limits_and_descriptions() {
    #[signature]
    struct Report {
        /// How sure
        /// it is.
        #[field(min = 0.0, max = 1.0)]
        confidence: f64,
        action: Option<Action>,
        counts: BTreeMap<String, (u8, bool)>,
        outline: Node,
    }
    let expected = r#"{
confidence: float (0-1), // How sure it is.
action: 
| {_type: "Refund", amount: float} // Give money back.
| {_type: "Ignore"}
|null,
counts: {[string]: [int, bool]},
outline: Node,
}
Node = {value: string (at most 80 characters), children?: Node[]}"#;
    assert_eq!(Schema::of::<Report>().compact(), expected);
}

#[test]
fn descriptions_can_be_read_from_code() {
    assert_eq!(
        Schema::of::<Action>().descriptions(),
        [("Refund", Some("Give money back.")), ("Ignore", None)]
    );
}

#[test]
fn a_schema_that_would_go_unchecked_is_refused() {
    let schemas = [
        json!(5),
        json!({"type": "text"}),
        json!({"allOf": {"minimum": 1}}),
        json!({"$ref": "#/$defs/Missing"}),
        json!({"$ref": "https://example.com/schema.json"}),
        json!({"$ref": "#"}),
        json!({"anyOf": [{"$ref": "#"}, {"type": "string"}]}),
        json!({"type": "string", "pattern": "("}),
        json!({"type": "integer", "minimum": "1"}),
    ];
    for schema in schemas {
        assert_eq!(
            Schema::from_json(schema.clone()).unwrap_err().kind(),
            ErrorKind::Schema,
            "{schema}"
        );
    }
}

#[test]
fn each_keyword_is_enforced() {
    let cases = [
        (json!({"type": "number", "exclusiveMinimum": 0}), "0.1", "0"),
        (json!({"type": "integer", "exclusiveMaximum": 3}), "2", "3"),
        (json!({"type": "number", "multipleOf": 0.1}), "0.3", "0.35"),
        (json!({"type": "string", "maxLength": 2}), "'éé'", "'abc'"),
        (json!({"type": "string", "pattern": "^a+$"}), "'aa'", "'ab'"),
        (json!({"type": "string", "format": "date"}), "'2024-02-29'", "'2023-02-29'"),
        (
            json!({"type": "string", "format": "date-time"}),
            "'2024-02-29T10:00:00.5+01:00'",
            "'2024-02-29T25:00:00Z'",
        ),
        (json!({"type": "array", "uniqueItems": true}), "[1, 2]", "[{a: 1, b: 2}, {b: 2.0, a: 1}]"),
        (json!({"type": "object", "maxProperties": 1}), "{a: 1, a: 1}", "{a: 1, b: 1}"),
        (
            json!({"properties": {"a": true}, "additionalProperties": false}),
            "{a: 1, _type: 'X'}",
            "{a: 1, b: 1}",
        ),
        (json!({"type": "object", "propertyNames": {"maxLength": 1}}), "{a: 1}", "{ab: 1}"),
        (
            json!({"allOf": [{"type": "number", "minimum": 1}, {"type": "integer", "minimum": 2}]}),
            "2",
            "1",
        ),
        (json!({"type": "string", "format": "duration"}), "'P1DT2.5S'", "'2 days'"),
        (json!({"type": "string", "format": "hostname"}), "'a-1.example'", "'a b.example'"),
        (json!({"minProperties": 1}), "{a: 1}", "{}"),
        (json!({"enum": [1, true, null]}), "'1.0'", "2"),
        (json!({"type": ["integer", "string"], "minimum": 5, "minLength": 2}), "'ab'", "4"),
    ];
    for (field, good, bad) in cases {
        let schema =
            Schema::from_json(json!({"properties": {"it": field}, "required": ["it"]})).unwrap();
        assert!(schema.decode(&format!("{{it: {good}}}")).is_ok(), "{field}: {good}");
        assert!(schema.decode(&format!("{{it: {bad}}}")).is_err(), "{field}: {bad}");
    }
}

#[test]
fn a_computed_default_is_computed_for_each_value() {
    use std::sync::atomic::{AtomicU32, Ordering};
    static NEXT: AtomicU32 = AtomicU32::new(0);
    #[signature]
    struct Ticket {
        #[field(default = NEXT.fetch_add(1, Ordering::Relaxed))]
        id: u32,
    }
    let schema = Schema::of::<Ticket>();
    assert_ne!(
        schema.decode_as::<Ticket>("{}").unwrap(),
        schema.decode_as::<Ticket>("{}").unwrap()
    );
}

#[test]
fn a_reference_wrapped_in_all_of_may_recur() {
    let next = json!({"allOf": [{"$ref": "#"}], "description": "The rest."});
    let schema = Schema::from_json(json!({"properties": {"n": {"type": "integer"}, "next": next}}));
    assert_eq!(schema.unwrap().decode("{n: 1, next: {n: '2'}}").unwrap()["next"]["n"], 2);
}

#[test]
fn a_name_that_is_required_twice_is_one_field() {
    let schema =
        Schema::from_json(json!({"allOf": [{"required": ["a"]}, {"required": ["a", "b"]}]}));
    assert_eq!(schema.unwrap().decode("{b: 2, a: 1}").unwrap(), json!({"a": 1, "b": 2}));
}
