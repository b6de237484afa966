use dspy::prelude::*;
use serde_json::json;

sig!(Qa: question -> answer, notes: Vec<String>);

#[test]
fn size_and_depth_are_limited() {
    let schema = Schema::of::<serde_json::Value>();
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(schema.decode(&nested(100)).is_ok());
    assert_eq!(schema.decode(&nested(101)).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(schema.decode(&" ".repeat((8 << 20) + 1)).unwrap_err().kind(), ErrorKind::TooLarge);
}

/// At this size a quadratic reader would run for many minutes.
#[test]
fn hostile_shapes_are_refused_in_linear_time() {
    let schema = Schema::of::<QaOutput>();
    let units = [
        "{",
        "[",
        "{\"",
        "{a:",
        "['",
        "{a: 1 x\n",
        "\"{\\",
        "x <answer>",
        "<think>",
        "</think>",
        "[[ ## ",
        "[[ ## answer ## ]]x",
        "{}",
        "[/*",
        "{\"answer\": 1}",
        "\" \"a",
        "<",
        "<notes><notes>",
        "{a: 1} \"",
        "[] ",
        " \t<answer></answer>",
        "{\"x\": 1}        ",
        "[THINK]",
    ];
    for unit in units {
        let reply = format!("So {}", unit.repeat(300_000 / unit.len()));
        assert!(schema.decode(&reply).is_err(), "{unit}");
    }
}

#[test]
fn look_alike_union_members_cannot_take_exponential_time() {
    let member = |leaf| json!({"properties": {"next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}, "leaf": {"type": leaf}}, "required": ["next", "leaf"]});
    let schema =
        Schema::from_json(json!({"anyOf": [member("integer"), member("boolean")]})).unwrap();
    let reply = |depth| "{next: ".repeat(depth) + "null" + &", leaf: true}".repeat(depth);
    assert!(schema.decode(&reply(5)).is_ok());
    assert_eq!(schema.decode(&reply(90)).unwrap_err().kind(), ErrorKind::Decode);
}

#[test]
fn only_the_first_failures_are_listed() {
    let reply = format!("[{}]", "true,".repeat(1000));
    assert_eq!(Schema::of::<Vec<u8>>().decode(&reply).unwrap_err().failures().len(), 10);
}

#[test]
fn a_small_schema_cannot_take_all_the_memory_or_stack() {
    let doubling = (0..40).fold(
        json!({"anyOf": [true, true]}),
        |inner, _| json!({"allOf": [{"anyOf": [{"minimum": 1}, {"maximum": 0}]}, inner]}),
    );
    let link = |at: usize| {
        let before = json!({"$ref": format!("#/properties/{}", at - 1)});
        (at.to_string(), json!({"anyOf": [before, {"type": "null"}]}))
    };
    let mut chain: serde_json::Map<_, _> = (1..3000).map(link).collect();
    chain.insert("0".into(), json!({"type": "integer"}));
    for schema in [doubling, json!({"properties": chain})] {
        assert_eq!(Schema::from_json(schema).err().unwrap().kind(), ErrorKind::Schema);
    }
}
