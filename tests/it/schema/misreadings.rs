//! Replies that could pass for a value which the model did not mean.

use std::collections::BTreeMap;
use std::fmt::Debug;

use dspy::prelude::*;
use dspy::schemars::JsonSchema;
use dspy::serde::de::DeserializeOwned;
use serde_json::json;

fn decode<T: JsonSchema + DeserializeOwned>(reply: &str) -> Result<T> {
    Schema::of::<T>().decode_as(reply)
}

#[track_caller]
fn refuses<T: JsonSchema + DeserializeOwned + Debug>(replies: &[&str]) {
    for reply in replies {
        assert_eq!(decode::<T>(reply).expect_err(reply).kind(), ErrorKind::Decode);
    }
}

#[signature]
struct Cat {
    name: String,
}

#[signature]
struct Dog {
    name: String,
    #[field(default)]
    tricks: Vec<String>,
}

#[signature]
struct Count {
    kind: String,
    #[field(min = 0)]
    n: i32,
}

#[test]
fn serde_never_gets_to_pick_another_variant() {
    #[signature]
    #[serde(untagged)]
    enum Pet {
        Cat(Cat),
        Dog(Dog),
        Count(Count),
    }
    refuses::<Pet>(&[r#"{"_type": "Dog", "name": "x"}"#, r#"{"name": "x", "tricks": ["sit"]}"#]);
    assert!(matches!(decode(r#"{"_type": "Cat", "name": "x"}"#), Ok(Pet::Cat(_))));
    assert!(matches!(decode(r#"{"_type": "Count", "kind": "x", "n": 1}"#), Ok(Pet::Count(_))));

    #[signature]
    #[serde(untagged)]
    enum Size {
        Small {
            #[field(max = 5)]
            n: u8,
        },
        Noted {
            a: u8,
            note: Option<String>,
        },
        Pair {
            a: u8,
            b: u8,
        },
        Large {
            n: u32,
        },
    }
    refuses::<Size>(&["{n: 9}", "{n: '9'}", "{a: 1, b: 2}"]);
    assert_eq!(decode::<Size>("{n: 2}").unwrap(), Size::Small { n: 2 });
    assert_eq!(decode::<Size>("{n: 300}").unwrap(), Size::Large { n: 300 });
    assert_eq!(decode::<Result<Option<u8>, u8>>("{Err: 1}").unwrap(), Err(1));
}

#[test]
fn a_faulty_correction_is_not_taken_for_an_echo_of_the_format() {
    refuses::<Count>(&[
        r#"{"kind": "list", "n": 1} Correction: {"kind": "list", "n": -5}"#,
        r#"{"kind": "a", "n": 1} Correction: {"kind": "well... b" "n": 2}"#,
        r#"{"kind": "a", "n": 1} Correction: {"kind": "to do: list it" "n": 2}"#,
        r#"{"kind": "a", "n": 1} Correction: {"kind": "b", "m": 2}"#,
        r#"Format: {"kind": "<text>", "n": 0} Answer: {"kind": "object", "n": -5}"#,
        r#"The format is {"kind": "<kind>", "n": 0}, but I cannot answer."#,
    ]);
    for (reply, kind) in [
        (r#"Sure: {"kind": "list", "n": 1}"#, "list"),
        (r#"{"kind": "<kind>", "n": 1}"#, "<kind>"),
        (r#"In the form {"kind": string, "n": int}: {"kind": "a", "n": 1}"#, "a"),
    ] {
        assert_eq!(decode::<Count>(reply).unwrap().kind, kind);
    }
}

#[test]
fn no_part_of_a_value_is_lost_or_left_encoded() {
    refuses::<Count>(&["{kind: 'a', n: 7//2\n}"]);
    refuses::<Cat>(&["<name>Tom &amp; Jerry</name>", "<name><![CDATA[Tom]]></name>"]);
    refuses::<Dog>(&[
        "{'name': 'x'}, 'tricks': ['sit']}",
        "{name: 'x', tricks: ['sit', // etc.\n]}",
        "{name: 'x', tricks: '• sit • stay'}",
        "{name: 'x', tricks: '坐；停'}",
    ]);
    let reserved = r#"{"$serde_json::private::RawValue": "[1]"}"#;
    assert!(Schema::of::<BTreeMap<String, String>>().decode(reserved).is_err());
}

#[test]
fn an_enum_is_held_to_the_keywords_beside_it() {
    for (schema, good, bad) in [
        (json!({"enum": [1, 5], "minimum": 3}), "5", "1"),
        (json!({"allOf": [{"enum": ["a", "bb"]}, {"minLength": 2}]}), "bb", "a"),
        (json!({"enum": ["a", "b"], "pattern": "b"}), "b", "a"),
    ] {
        let schema = Schema::from_json(schema).unwrap();
        assert!(schema.decode(good).is_ok() && schema.decode(bad).is_err(), "{schema:?}");
    }
    assert!(Schema::from_json(json!({"const": 1, "enum": [2]})).unwrap().decode("1").is_err());
}

#[test]
fn latex_never_turns_into_control_characters() {
    refuses::<Cat>(&[r#"{"name": "\boxed{5}"}"#, r#"{"name": "2 \times \frac{1}{2}"}"#]);
    let cat: Cat = decode(r#"{"name": "\\frac{1}{2}\ttime\fBar"}"#).unwrap();
    assert_eq!(cat.name, "\\frac{1}{2}\ttime\u{c}Bar");
}

#[test]
fn a_draft_between_any_familys_reasoning_marks_is_not_the_answer() {
    for (start, end) in [
        ("◁think▷", "◁/think▷"),
        ("<seed:think>", "</seed:think>"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
        ("<|channel|>analysis<|message|>", "<|end|>"),
    ] {
        let draft = format!(r#"{start}Perhaps {{"name": "Tom"}}"#);
        refuses::<Cat>(&[&draft, &format!("{draft}{end}I cannot tell.")]);
        assert_eq!(
            decode::<Cat>(&format!(r#"{draft}{end}◁ {{"name": "Kit"}}"#)).unwrap().name,
            "Kit"
        );
    }
}
