//! Defaults, constraints and `check`.

use dspy::prelude::*;
use serde_json::json;
use std::collections::{BTreeSet, HashMap};

use super::{ClassifyOutput, Sentiment, assert_wire, schema};

#[test]
fn only_a_default_permits_omission() {
    type Maybe = Option<u8>;
    #[signature]
    struct Row {
        aliased: Maybe,
        #[field(default = 2 + 1)]
        computed: u8,
        #[field(default = "x")]
        text: Option<String>,
        #[field(default = Sentiment::Neutral)]
        mood: Sentiment,
        #[serde(default)]
        plain: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        absent: Option<u8>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        empty: Vec<u8>,
    }
    #[signature]
    #[derive(Default)]
    #[serde(default)]
    struct Lenient {
        #[input]
        count: Option<u8>,
        #[output]
        total: u8,
    }

    let row = schema::<Row>();
    assert_eq!(row["required"], json!(["aliased"]));
    assert_eq!(row["properties"]["mood"]["default"], "neutral");
    let read: Row = serde_json::from_value(json!({"aliased": null})).unwrap();
    assert_wire(
        read,
        json!({"aliased": null, "computed": 3, "text": "x", "mood": "neutral", "plain": false}),
    );
    assert_eq!(schema::<<Lenient as Signature>::Input>().get("required"), None);
    assert_eq!(LenientInput::new().with_count(2).count, Some(2));
}

#[test]
fn constraints_follow_the_real_type() {
    const MOST: usize = 5;
    const TENTH: f32 = 0.1;
    type Tags = Option<Box<Vec<String>>>;
    #[signature]
    struct Limits {
        #[field(min_len = 1, max_len = MOST, unique)]
        tags: Tags,
        #[field(max_len = 3, pattern = "^[A-Z]+$")]
        code: Option<String>,
        #[field(min_len = 1)]
        counts: HashMap<Sentiment, u8>,
        #[field(max_len = 2)]
        set: BTreeSet<u8>,
        #[field(min = 9_007_199_254_740_993, max = u64::MAX - 1)]
        exact: u64,
        #[field(min = -5, max = 300)]
        narrow: u8,
        #[field(min = TENTH, max = 1)]
        share: f32,
    }
    let properties = &schema::<Limits>()["properties"];
    for (field, keyword, expected) in [
        ("tags", "minItems", json!(1)),
        ("tags", "maxItems", json!(5)),
        ("tags", "uniqueItems", json!(true)),
        ("code", "maxLength", json!(3)),
        ("code", "pattern", json!("^[A-Z]+$")),
        ("counts", "minProperties", json!(1)),
        ("set", "maxItems", json!(2)),
        ("exact", "minimum", json!(9_007_199_254_740_993_u64)),
        ("exact", "maximum", json!(u64::MAX - 1)),
        ("narrow", "minimum", json!(0)),
        ("narrow", "maximum", json!(255)),
        ("share", "minimum", json!(0.1)),
        ("share", "maximum", json!(1)),
    ] {
        assert_eq!(properties[field][keyword], expected, "{keyword} of {field}");
    }
}

#[test]
fn a_signature_runs_its_check() {
    fn is_shorter(input: &ShortenInput, output: &ShortenOutput) -> Result<(), String> {
        if output.short.len() < input.long.len() { Ok(()) } else { Err("shorten it".into()) }
    }
    sig!(#[signature(check = is_shorter)] Shorten: long -> short);
    let check = |short: &str| {
        Shorten::check(&ShortenInput::new("abc"), &ShortenOutput { short: short.into() })
    };
    assert_eq!((check("a"), check("abcd")), (Ok(()), Err("shorten it".into())));
}

#[test]
fn a_types_own_rule_runs_wherever_the_type_is() {
    #[signature(check = is_ordered)]
    #[serde(deny_unknown_fields)]
    struct Span {
        start: u32,
        end: u32,
    }
    fn is_ordered(span: &Span) -> Result<(), String> {
        if span.start <= span.end { Ok(()) } else { Err("start is after end".into()) }
    }
    #[signature]
    enum Mark {
        Highlight(Span),
        Spans { all: Vec<Option<Span>> },
    }

    let schema = dspy::Schema::of::<Mark>();
    for reply in [
        r#"{"_type": "Highlight", "start": START, "end": 2}"#,
        r#"{"_type": "Spans", "all": [null, {"_type": "Span", "start": START, "end": 2}]}"#,
    ] {
        let sound = schema.decode(&reply.replace("START", "1")).unwrap();
        serde_json::from_value::<Mark>(sound).unwrap();
        let error = schema.decode(&reply.replace("START", "3")).unwrap_err();
        assert!(error.to_string().contains("start is after end"), "{error}");
    }
}

#[test]
fn the_decoder_holds_replies_to_the_contract() {
    let schema = dspy::Schema::of::<ClassifyOutput>();
    let decoded = schema.decode(r#"{"sentiment": "meh", "confidence": 1, "aside": null}"#).unwrap();
    assert_eq!(decoded["sentiment"], "neutral");
    for (reply, culprit) in [
        (r#"{"sentiment": "neutral", "confidence": 1.5, "aside": null}"#, "confidence"),
        (r#"{"sentiment": "neutral", "confidence": 1}"#, "aside"),
    ] {
        let error = schema.decode(reply).unwrap_err();
        assert!(error.to_string().contains(culprit), "{error}");
    }
}
