//! Enums, unions, recursion, maps and serde's attributes, in JSON and in the schema.

use dspy::prelude::*;
use dspy::serde::Deserialize;
use dspy::serde::de::value::{Error, U32Deserializer};
use serde_json::json;
use std::collections::{BTreeMap, HashMap};

use super::{Action, Node, Sentiment, assert_wire, keys, schema};

#[test]
fn fieldless_enums_are_snake_case_strings_in_declared_order() {
    #[signature]
    #[allow(clippy::upper_case_acronyms)]
    enum Code {
        USD,
        HTTPError,
        V2Beta,
        #[serde(rename = "n/a")]
        Missing,
    }
    assert_eq!(schema::<Code>()["enum"], json!(["usd", "http_error", "v2_beta", "n/a"]));
    assert_wire(Sentiment::VeryNegative, json!("very_negative"));
    assert_eq!(
        schema::<Sentiment>()["oneOf"],
        json!([
            {"type": "string", "const": "positive"},
            {"type": "string", "const": "very_negative", "description": "Any complaint."},
            {"type": "string", "const": "neutral", "x-aliases": ["meh"]},
        ])
    );
    let counts = schema::<HashMap<Sentiment, u8>>();
    assert_eq!(keys(&counts["properties"]), ["neutral", "positive", "very_negative"]);
    let copied = Sentiment::Neutral;
    assert_eq!(HashMap::from([(copied, 1)])[&copied], 1);
}

#[test]
fn labels_are_read_as_serdes_derive_reads_them() {
    macro_rules! read_all {
        ($($derive:path)?) => {{
            #[signature]
            #[derive($($derive)?)]
            enum Code {
                HTTPError,
                #[serde(rename(serialize = "out", deserialize = "in"))]
                Port,
            }
            let texts = [r#""http_error""#, r#""in""#, r#""out""#, r#"{"in": null}"#, r#"{"in": 1}"#, "1"];
            let from_json = texts.map(|text| serde_json::from_str::<Code>(text).ok());
            let by_position = [1_u32, 2].map(|at| Code::deserialize(U32Deserializer::<Error>::new(at)).ok());
            format!("{from_json:?} {by_position:?}")
        }};
    }
    let expected = "[Some(HTTPError), Some(Port), None, Some(Port), None, None] [Some(Port), None]";
    assert_eq!([read_all!(), read_all!(Deserialize)], [expected; 2]);
}

#[test]
fn unions_are_objects_with_a_required_type() {
    let refund = Action::Refund { amount: 3.5, note: None };
    assert_wire(refund, json!({"_type": "Refund", "amount": 3.5, "note": null}));
    assert_wire(Action::Ignore, json!({"_type": "Ignore"}));
    let node = Box::new(Node { value: "a".into(), children: vec![] });
    assert_wire(Action::Expand(node), json!({"_type": "Expand", "value": "a", "children": []}));

    let action = schema::<Action>();
    assert_eq!(action["oneOf"][0]["required"], json!(["_type", "amount", "note"]));
    let wrapper = &action["oneOf"][1];
    assert_eq!(wrapper["properties"]["_type"]["const"], "Expand");
    assert_eq!(wrapper["required"], json!(["_type", "value"]));
    assert_eq!(wrapper.get("$ref"), None, "the struct's own constant would apply too");
    assert_eq!(action["$defs"]["Node"]["properties"]["_type"], json!({"const": "Node"}));
}

#[test]
fn types_may_be_mutually_recursive() {
    #[signature]
    enum Expr {
        Sum(Box<Sum>),
        Number { value: i64 },
    }
    #[signature]
    struct Sum {
        left: Expr,
        right: Option<Expr>,
    }
    let sum = Expr::Sum(Box::new(Sum { left: Expr::Number { value: 1 }, right: None }));
    assert_wire(
        sum,
        json!({"_type": "Sum", "left": {"_type": "Number", "value": 1}, "right": null}),
    );
    assert_eq!(schema::<Expr>()["oneOf"][0]["properties"]["left"], json!({"$ref": "#"}));
}

#[test]
fn flattening_never_leaves_two_type_constants() {
    #[signature]
    struct Tagged {
        id: u32,
        #[serde(flatten)]
        node: Node,
        last: Option<bool>,
    }
    #[signature]
    struct Decision {
        #[serde(flatten)]
        node: Node,
        #[serde(flatten)]
        action: Action,
    }
    sig!(Grow: seed -> #[serde(flatten)] node: Node);

    let tagged = schema::<Tagged>();
    assert_eq!(keys(&tagged["properties"]), ["id", "value", "children", "last", "_type"]);
    assert_eq!(tagged["properties"]["_type"]["const"], "Tagged");
    assert_eq!(tagged["required"], json!(["id", "value", "last"]));
    assert_eq!(keys(&schema::<Decision>()["properties"]), ["value", "children"]);
    assert_eq!(keys(&schema::<<Grow as Signature>::Output>()["properties"]), ["value", "children"]);
    let node = Node { value: "a".into(), children: vec![] };
    let decision = Decision { node, action: Action::Ignore };
    assert_wire(decision, json!({"value": "a", "children": [], "_type": "Ignore"}));
}

#[test]
fn any_key_that_is_text_is_accepted() {
    #[signature]
    #[derive(Eq, Hash)]
    struct Sku(String);
    #[signature]
    struct Tables {
        by_sku: HashMap<Sku, u8>,
        by_number: BTreeMap<i64, u8>,
        by_address: HashMap<std::net::Ipv4Addr, u8>,
        by_path: Vec<HashMap<std::path::PathBuf, u8>>,
    }
    let json = json!({
        "by_sku": {"a": 1}, "by_number": {"-2": 1}, "by_address": {"127.0.0.1": 1}, "by_path": [{"a/b": 1}],
    });
    let decoded = dspy::Schema::of::<Tables>().decode(&json.to_string()).unwrap();
    assert_wire(serde_json::from_value::<Tables>(decoded).unwrap(), json);
}

mod as_text {
    use dspy::serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(value: &u128, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(value)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u128, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

#[test]
fn serde_attributes_keep_their_meaning() {
    #[signature]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Account {
        #[serde(alias = "login")]
        user_name: Id,
        #[serde(with = "as_text")]
        #[schemars(with = "String")]
        #[field(default, max_len = 39)]
        balance: u128,
        #[serde(skip)]
        cached: Option<std::time::Instant>,
    }
    #[signature]
    #[serde(transparent)]
    struct Id {
        #[field(min_len = 1)]
        text: String,
    }
    #[signature]
    #[serde(tag = "kind", content = "data", rename_all = "lowercase")]
    enum Adjacent {
        Pair(u8, u8),
        Named { id: Option<Id> },
    }
    #[signature]
    #[serde(untagged)]
    enum Either {
        Number(i64),
        Text(String),
    }

    let account = Account { user_name: Id { text: "ann".into() }, balance: 7, cached: None };
    assert_wire(account, json!({"userName": "ann", "balance": "7"}));
    let account = schema::<Account>();
    assert_eq!(keys(&account["properties"]), ["userName", "balance", "_type"]);
    assert_eq!(account["properties"]["userName"]["x-aliases"], json!(["login"]));
    assert_eq!(
        account["properties"]["balance"],
        json!({"type": "string", "default": "0", "maxLength": 39})
    );
    assert_eq!(account["additionalProperties"], false);
    assert_eq!(schema::<Id>()["minLength"], 1);
    assert_wire(Adjacent::Pair(1, 2), json!({"kind": "pair", "data": [1, 2]}));
    assert_eq!(schema::<Adjacent>()["oneOf"][1]["properties"]["data"]["required"], json!(["id"]));
    assert_wire(vec![Either::Number(1), Either::Text("a".into())], json!([1, "a"]));
}

#[test]
fn an_alias_may_be_deeper_than_the_checks_look() {
    type Four<T> = Vec<Vec<Vec<Vec<T>>>>;
    type Deep = Four<Four<Four<u8>>>;
    #[signature]
    struct Tensor {
        cells: Deep,
    }
    assert_wire(Tensor { cells: vec![vec![]] }, json!({"cells": [[]]}));
}
