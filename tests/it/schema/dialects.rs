//! Each provider's subset of JSON Schema, over a zoo of awkward types.

use std::collections::{BTreeMap, BTreeSet};

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Enforcement, Request, ToolSpec};
use dspy_tests::{MockServer, Response};
use serde_json::{Value, json};

#[signature]
#[derive(PartialOrd, Ord)]
pub enum Size {
    /// Fits in a pocket.
    Small,
    Medium,
    Large,
    Huge,
}

#[signature]
pub struct Address {
    #[field(pattern = "^[A-Z]{2}$", min_len = 2)]
    country: String,
    #[field(default)]
    floor: Option<i8>,
}

#[signature]
pub enum Payment {
    /// Sent by post.
    Cheque(Address),
    Card {
        last_digits: u16,
    },
    Cash,
}

#[signature]
pub struct Tree {
    #[field(max_len = 12)]
    name: String,
    #[field(default, max_len = 2)]
    children: Vec<Tree>,
}

#[signature]
pub enum Expr {
    Number { value: i64 },
    Negate { inner: Box<Expr> },
}

#[signature]
pub struct Zoo {
    /// Where it goes.
    to: Address,
    from: Option<Address>,
    payment: Option<Payment>,
    #[field(min = 1, max = 5)]
    stars: u8,
    #[field(min = 0.0, max = 1.0)]
    share: f32,
    id: u64,
    #[field(default = 3)]
    retries: u32,
    #[field(min_len = 2, max_len = 3)]
    sizes: BTreeSet<Size>,
    point: (f64, bool),
    #[field(max_len = 2)]
    by_name: BTreeMap<String, u32>,
    by_number: BTreeMap<u32, bool>,
    by_size: BTreeMap<Size, u32>,
}

sig!(pub Flat: text -> zoo: Zoo);
sig!(pub Outline: text -> tree: Tree);
sig!(pub Formula: text -> expr: Expr);
sig!(Free: text -> value: Value);

/// The schema in the provider's request, or `None` if it goes in the prompt instead.
async fn sent(prefix: &str, schema: Schema) -> Option<Value> {
    let server = MockServer::start([Response::error(400, "enough")]).await;
    let lm = server.lm_named(&format!("{prefix}/model")).api_key("test-key").build().unwrap();
    if matches!(lm.enforcement(&schema), Enforcement::Prompt { .. }) {
        return None;
    }
    let mut request = Request::new([Message::user("Go")]);
    request.schema = Some(schema);
    Context::new(lm).chat(request).await.unwrap_err();
    let places = [
        "/response_format/json_schema/schema",
        "/text/format/schema",
        "/output_config/format/schema",
        "/generationConfig/responseJsonSchema",
        "/format",
    ];
    let body = &server.requests()[0].body;
    Some(places.iter().find_map(|place| body.pointer(place)).unwrap().clone())
}

fn subschemas(schema: &Value) -> Vec<&Value> {
    let named = ["properties", "$defs"]
        .into_iter()
        .filter_map(|key| schema[key].as_object())
        .flat_map(|members| members.values());
    let listed =
        ["anyOf", "prefixItems"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let single = ["items", "additionalProperties"]
        .map(|key| &schema[key])
        .into_iter()
        .filter(|child| child.is_object());
    [schema].into_iter().chain(named.chain(listed).chain(single).flat_map(subschemas)).collect()
}

#[tokio::test]
async fn each_provider_gets_only_keywords_that_it_takes() {
    let common =
        "type properties required additionalProperties items anyOf enum description $ref $defs";
    let providers = [
        ("openai", "", true),
        ("openrouter", "", true),
        ("anthropic", "", true),
        ("gemini", "minItems maxItems prefixItems propertyOrdering", false),
        ("openai-compatible", "", true),
        ("ollama", "", true),
    ];
    for (prefix, own, is_strict) in providers {
        let mut schemas = vec![sent(prefix, Schema::of::<FlatOutput>()).await.unwrap()];
        schemas.extend(sent(prefix, Schema::of::<OutlineOutput>()).await);
        schemas.extend(sent(prefix, Schema::of::<FormulaOutput>()).await);
        for root in &schemas {
            assert_eq!(root["type"], "object");
            for schema in subschemas(root) {
                let keys: Vec<_> = schema.as_object().unwrap().keys().collect();
                assert!(
                    keys.iter().all(|key| common
                        .split(' ')
                        .chain(own.split(' '))
                        .any(|known| known == *key)),
                    "{prefix}: {schema}"
                );
                if let Some(target) = schema["$ref"].as_str() {
                    assert!(
                        keys.len() == 1 && root.pointer(&target[1..]).is_some(),
                        "{prefix}: {schema}"
                    );
                }
                assert!(
                    schema.get("anyOf").is_none() || schema.get("type").is_none(),
                    "{prefix}: {schema}"
                );
                if is_strict && schema["type"] == "object" {
                    let names: Value =
                        schema["properties"].as_object().unwrap().keys().cloned().collect();
                    assert_eq!(
                        (&schema["required"], &schema["additionalProperties"]),
                        (&names, &json!(false)),
                        "{prefix}"
                    );
                }
            }
        }
    }
}

#[tokio::test]
async fn order_is_kept_and_dropped_constraints_are_described() {
    let schema = sent("anthropic", Schema::of::<Zoo>()).await.unwrap();
    assert_eq!(schema["required"].as_array().unwrap()[..4], ["to", "from", "payment", "stars"]);
    assert_eq!(
        schema["properties"]["stars"],
        json!({"type": "number", "description": "integer\n1-5"})
    );
    assert_eq!(schema["properties"]["sizes"]["description"], "2-3 items\nno repeats");
    assert_eq!(
        schema["properties"]["payment"]["anyOf"][0]["required"],
        json!(["_type", "country", "floor"])
    );
    assert!(schema["$defs"]["Address"]["properties"].get("_type").is_none());
}

#[tokio::test]
async fn what_a_provider_cannot_express_goes_in_the_prompt() {
    let many = |count, field: Value| {
        let fields: serde_json::Map<_, _> =
            (0..count).map(|at| (format!("f{at}"), field.clone())).collect();
        Schema::from_json(json!({"properties": fields})).unwrap()
    };
    let labels: Vec<_> = (0..1001).map(|at| at.to_string()).collect();
    let cases = [
        (Schema::of::<OutlineOutput>(), [true, false, true]),
        (Schema::of::<FormulaOutput>(), [true, false, false]),
        (Schema::of::<FreeOutput>(), [false, false, false]),
        (many(17, json!({"type": ["string", "null"]})), [true, false, true]),
        (many(1, json!({"enum": labels})), [false, true, true]),
    ];
    for (schema, expected) in cases {
        for (prefix, is_native) in ["openai", "anthropic", "gemini"].into_iter().zip(expected) {
            assert_eq!(
                sent(prefix, schema.clone()).await.is_some(),
                is_native,
                "{prefix}: {schema:?}"
            );
        }
    }

    let server = MockServer::start([Response::chat("{\"value\": [1]}")]).await;
    let cx = Context::new(server.lm_named("openrouter/model").api_key("test-key").build().unwrap());
    let out = Predict::<Free>::new().call(&cx, FreeInput::new("x")).await.unwrap();
    assert!(
        matches!(&out.attempts()[0].enforcement, Enforcement::Prompt { reason } if reason.contains("free-form"))
    );
    let body = &server.requests()[0].body;
    assert!(
        body.get("response_format").is_none()
            && body["messages"].to_string().contains("{value: any}")
    );
}

#[tokio::test]
async fn a_strict_reply_reads_back_as_the_original_type_and_is_still_checked() {
    let mut zoo = json!({
        "to": {"country": "NO", "floor": null}, "from": null, "payment": {"_type": "Cheque", "country": "SE", "floor": 2},
        "stars": 5, "share": 0.5, "id": u64::MAX, "retries": null, "sizes": ["small", "huge"], "point": {"0": 1.5, "1": true},
        "by_name": [{"key": "a", "value": 1}], "by_number": [{"key": "7", "value": true}],
        "by_size": {"small": null, "medium": 2, "large": null, "huge": null},
    });
    let call = async |zoo: &Value| {
        let lm = Scripted::always(json!({"zoo": zoo}).to_string())
            .builder("strict")
            .enforcement(Enforcement::Native);
        Predict::<Flat>::new().call(&Context::new(lm.build().unwrap()), FlatInput::new("x")).await
    };
    let out = call(&zoo).await.unwrap().into_inner().zoo;
    assert_eq!((out.retries, out.point, out.id), (3, (1.5, true), u64::MAX));
    assert_eq!(
        (out.by_name, out.by_number, out.by_size),
        ([("a".into(), 1)].into(), [(7, true)].into(), [(Size::Medium, 2)].into())
    );
    assert_eq!(
        out.payment,
        Some(Payment::Cheque(Address { country: "SE".into(), floor: Some(2) }))
    );

    zoo["stars"] = 6.into();
    zoo["by_name"] = json!([{"key": "a", "value": 1}, {"key": "a", "value": 2}]);
    let error = call(&zoo).await.unwrap_err();
    assert_eq!(
        error.failures().iter().map(|failure| &failure.path[..]).collect::<Vec<_>>(),
        ["zoo.stars", "zoo.by_name[\"a\"]"]
    );
}

const PREFIXES: [&str; 6] =
    ["openai", "openrouter", "anthropic", "gemini", "openai-compatible", "ollama"];

/// Fields whose keywords would steer a model to another value, with the words that replace them.
fn constrained_fields() -> Vec<(Value, &'static str)> {
    let texts = json!({"type": "string"});
    vec![
        (json!({"type": "integer", "minimum": 18}), "integer\nat least 18"),
        (json!({"type": "integer", "multipleOf": 5}), "integer\na multiple of 5"),
        (json!({"type": "number", "exclusiveMinimum": 0, "maximum": 1}), "above 0 and at most 1"),
        (json!({"enum": [1, 2, 3]}), "one of 1, 2, 3"),
        (json!({"type": "string", "minLength": 2, "maxLength": 9}), "2-9 characters"),
        (json!({"type": "string", "pattern": "^[0-9]{5000}$"}), "matching ^[0-9]{5000}$"),
        (json!({"type": "string", "format": "date"}), "YYYY-MM-DD"),
        (json!({"type": "array", "items": texts, "minItems": 1, "maxItems": 960}), "1-960 items"),
    ]
}

fn with_field(field: &Value) -> Schema {
    Schema::from_json(json!({"type": "object", "properties": {"a": field}, "required": ["a"]}))
        .unwrap()
}

fn assert_shape_and_words(field: &Value, words: &str) {
    let keywords = field.as_object().unwrap().keys();
    let others: Vec<_> =
        keywords.filter(|key| !["type", "items", "description"].contains(&key.as_str())).collect();
    assert!(others.is_empty() && field["type"] != "integer", "{field}");
    assert_eq!(field["description"], words);
}

#[tokio::test]
async fn a_server_gets_the_shape_and_the_constraints_in_words() {
    for prefix in PREFIXES {
        for (field, words) in constrained_fields() {
            let schema = sent(prefix, with_field(&field)).await.unwrap();
            assert_shape_and_words(&schema["properties"]["a"], words);
        }
    }
}

#[tokio::test]
async fn tool_parameters_have_no_constraint_as_a_keyword() {
    let mut properties = serde_json::Map::new();
    for (index, (field, _)) in constrained_fields().into_iter().enumerate() {
        properties.insert(format!("f{index}"), field);
    }
    let required: Vec<_> = properties.keys().cloned().collect();
    let strict = json!({"type": "object", "properties": properties, "required": required});
    // No hosted API has a strict form of a free-form value.
    let mut loose = strict.clone();
    loose["properties"]["free"] = json!({});
    let places = [
        "/tools/0/function/parameters",
        "/tools/0/parameters",
        "/tools/0/input_schema",
        "/tools/0/functionDeclarations/0/parametersJsonSchema",
    ];
    for prefix in PREFIXES {
        for parameters in [&strict, &loose] {
            let server = MockServer::start([Response::error(400, "enough")]).await;
            let lm = server.lm_named(&format!("{prefix}/model")).api_key("test-key");
            let mut request = Request::new([Message::user("Go")]);
            let parameters = Schema::from_json(parameters.clone()).unwrap();
            request.tools =
                vec![ToolSpec { name: "act".into(), description: "Acts.".into(), parameters }];
            Context::new(lm.build().unwrap()).chat(request).await.unwrap_err();
            let body = &server.requests()[0].body;
            let schema = places.iter().find_map(|place| body.pointer(place)).unwrap();
            for (index, (_, words)) in constrained_fields().into_iter().enumerate() {
                assert_shape_and_words(&schema["properties"][format!("f{index}")], words);
            }
        }
    }
}

#[tokio::test]
async fn a_list_can_ask_for_its_length_to_be_enforced() {
    #[signature]
    struct Suggest {
        #[input]
        topic: String,
        #[output(max_len = 3)]
        #[schemars(extend("x-enforce-length" = true))]
        ideas: Vec<String>,
    }
    for prefix in PREFIXES {
        let schema = sent(prefix, Schema::of::<SuggestOutput>()).await.unwrap();
        let expected = (prefix != "anthropic").then_some(3);
        assert_eq!(schema["properties"]["ideas"]["maxItems"].as_u64(), expected, "{prefix}");
    }
}

#[tokio::test]
async fn a_hosted_model_is_told_the_constraints_when_the_prompt_has_the_descriptions() {
    sig!(Rate: text -> #[field(min = 1, max = 5)] stars: u8);
    let server = MockServer::start([Response::chat("{\"stars\": 4}")]).await;
    let cx = Context::new(server.lm().enforcement(Enforcement::Native).build().unwrap());
    let rate = Predict::<Rate>::new().schema_format(SchemaFormat::Notes);
    rate.call(&cx, RateInput::new("Good")).await.unwrap();
    assert!(server.requests()[0].body.to_string().contains("1-5"));
}
