//! What `#[signature]` and `sig!` generate: the Rust items, their JSON and their schemas.

use dspy::prelude::*;
use dspy::schemars::{JsonSchema, schema_for};
use dspy::serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Debug;

fn schema<T: JsonSchema>() -> Value {
    schema_for!(T).to_value()
}

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

#[track_caller]
fn assert_wire<T: Serialize + DeserializeOwned + PartialEq + Debug + Clone>(value: T, json: Value) {
    assert_eq!(serde_json::to_value(&value).unwrap(), json);
    assert_eq!(serde_json::from_value::<T>(json).unwrap(), value.clone());
}

#[signature]
enum Sentiment {
    Positive,
    /// Any complaint.
    VeryNegative,
    #[serde(alias = "meh")]
    Neutral,
}

/// Classify the sentiment of a sentence.
///
/// # Rules
///   - Be brief.
#[signature]
struct Classify {
    #[input]
    sentence: String,
    #[input(default = "English")]
    language: String,
    #[input]
    limit: u32,
    #[output]
    sentiment: Sentiment,
    /// How sure the answer is.
    #[output(min = 0.0, max = 1.0)]
    confidence: f64,
    #[output]
    aside: Option<String>,
}

#[signature]
struct Node {
    #[field(max_len = 80)]
    value: String,
    #[field(default)]
    children: Vec<Self>,
}

#[signature]
enum Action {
    Refund { amount: f64, note: Option<String> },
    Expand(Box<Node>),
    Ignore,
}

#[test]
fn a_signature_has_a_name_an_instruction_and_two_structs() {
    assert_eq!(Classify::NAME, "Classify");
    assert_eq!(
        Classify::INSTRUCTION,
        "Classify the sentiment of a sentence.\n\n# Rules\n  - Be brief."
    );
    assert_eq!(Classify::PROMPT, None);
    let input = ClassifyInput::new("Fun!", 5);
    assert_wire(input.clone(), json!({"sentence": "Fun!", "language": "English", "limit": 5}));
    assert_eq!(input.with_language("French").language, "French");

    let output = schema::<ClassifyOutput>();
    assert_eq!(keys(&output["properties"]), ["sentiment", "confidence", "aside"]);
    assert_eq!(output["required"], json!(["sentiment", "confidence", "aside"]));
    assert_eq!(output["properties"]["aside"]["type"], json!(["string", "null"]));
    assert_eq!(output["properties"]["confidence"]["description"], "How sure the answer is.");
    assert_eq!(output.get("description"), None);
    assert_eq!(schema::<ClassifyInput>()["properties"]["language"]["default"], "English");
}

#[test]
fn doc_comments_of_every_form_are_text() {
    #[doc = concat!("From ", "a macro.")]
    /// And a line.
    #[signature]
    struct Joined {
        /**
         * # Not a title
         * Second line.
         */
        #[output]
        answer: String,
    }
    assert_eq!(Joined::INSTRUCTION, "From a macro.\nAnd a line.");
    let answer = &schema::<JoinedOutput>()["properties"]["answer"];
    assert_eq!(answer["description"], "# Not a title\nSecond line.");
}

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
fn each_side_takes_the_generics_it_uses() {
    #[signature]
    struct Extract<T, const MOST: usize>
    where
        T: Clone,
    {
        #[input]
        text: String,
        #[output(max_len = MOST, default)]
        items: Vec<T>,
        #[output]
        mood: Sentiment,
    }
    #[signature(check = is_short)]
    struct Page<K: Ord, V> {
        entries: BTreeMap<K, V>,
    }
    #[signature]
    struct Book<T> {
        pages: Vec<Page<u8, T>>,
    }
    fn is_short<K: Ord, V>(page: &Page<K, V>) -> Result<(), String> {
        if page.entries.len() < 10 { Ok(()) } else { Err("too long".into()) }
    }
    #[signature]
    enum Outcome<T> {
        Found(T),
        Missing,
    }

    assert_eq!(ExtractInput::new("a").text, "a");
    let output = schema::<<Extract<Node, 3> as Signature>::Output>();
    assert_eq!(output["properties"]["items"]["maxItems"], 3);
    assert_eq!(output["properties"]["items"]["default"], json!([]));
    assert_eq!(schema::<Book<bool>>()["required"], json!(["pages"]));
    assert_wire(Page { entries: BTreeMap::from([(1, true)]) }, json!({"entries": {"1": true}}));
    assert_eq!(schema::<Page<u8, bool>>()["required"], json!(["entries"]));
    assert_wire(Outcome::<Node>::Missing, json!({"_type": "Missing"}));
}

#[test]
fn standard_traits_behave_as_derived() {
    #[signature]
    struct Pair(Sentiment, u8);
    let node = Node { value: "a".into(), children: vec![] };
    assert_eq!(format!("{node:?}"), r#"Node { value: "a", children: [] }"#);
    assert_eq!(
        format!("{:?} {:?}", Pair(Sentiment::Neutral, 1), Action::Ignore),
        "Pair(Neutral, 1) Ignore"
    );
    assert_ne!(Pair(Sentiment::Neutral, 1), Pair(Sentiment::Neutral, 2));
    assert_ne!(Action::Ignore, Action::Expand(Box::new(node)));
}

#[test]
fn derives_are_merged_or_left_out() {
    #[signature(no_derive(PartialEq))]
    #[derive(Debug, Default, Serialize)]
    struct Loose {
        value: u8,
    }
    impl PartialEq for Loose {
        fn eq(&self, _: &Self) -> bool {
            true
        }
    }
    assert_eq!(Loose::default(), Loose { value: 1 });
}

#[test]
fn fields_that_cfg_turns_off_are_gone() {
    #[signature]
    struct Gated {
        #[cfg(not(test))]
        #[input]
        never: Missing,
        #[cfg_attr(test, input(default = 2))]
        level: u8,
        #[output]
        answer: String,
    }
    assert_wire(<Gated as Signature>::Input::new(), json!({"level": 2}));
}

#[test]
fn the_short_form_matches_the_long_one() {
    sig! {
        /// Answer briefly.
        pub(crate) Qa: question, context: Vec<String> -> answer,
        /// From one to five.
        #[field(min = 1, max = 5)] r#type: u8,
    }
    assert_eq!(Qa::INSTRUCTION, "Answer briefly.");
    assert_wire(QaInput::new("Why?", vec![]), json!({"question": "Why?", "context": []}));
    let rating = &schema::<QaOutput>()["properties"]["type"];
    assert_eq!(
        (&rating["maximum"], &rating["description"]),
        (&json!(5), &json!("From one to five."))
    );
}

#[test]
fn a_prompt_names_inputs_by_their_wire_names() {
    #[signature(prompt = "{{{full_text}}} in {r} words: {full_text}")]
    #[serde(rename_all = "camelCase")]
    struct Summarize {
        #[input]
        full_text: String,
        #[input]
        #[serde(rename = "words")]
        r: u8,
        #[output]
        summary: String,
    }
    assert_eq!(Summarize::PROMPT, Some("{{{fullText}}} in {words} words: {fullText}"));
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
fn other_macros_can_write_signatures() {
    macro_rules! rating {
        ($name:ident, $field:ident: $ty:ty, $most:expr, $text:literal) => {
            #[doc = $text]
            #[signature]
            struct $name {
                #[input(default = $text)]
                $field: String,
                #[output(max = $most)]
                stars: $ty,
            }
        };
    }
    rating!(Rate, review: Option<u8>, 5, "Rate it.");
    assert_eq!((Rate::INSTRUCTION, RateInput::new().review.as_str()), ("Rate it.", "Rate it."));
    assert_eq!(schema::<RateOutput>()["properties"]["stars"]["maximum"], 5);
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
