use dspy::prelude::*;
use dspy::testing::Scripted;
use serde_json::json;

#[test]
fn the_short_form_has_pythons_types() {
    let text = "q -> a: int, b: list[dict[str, float | None]], c: Literal['x, ->', \"y\"], d: tuple[bool, str], e: Optional[set[int]]";
    let predict = Predict::parse(text).unwrap();
    let expected = r#"{a: int, b: {[string]: float|null}[], c: "x, ->"|"y", d: [bool, string], e: int[] (no repeats)|null}"#;
    assert_eq!(predict.named_predictors()[0].1.output_schema().compact(), expected);
}

#[test]
fn a_malformed_signature_says_what_is_wrong() {
    let cases = [
        ("question", "expected `->` at the end"),
        ("a -> ", "expected a field's name at the end"),
        ("a -> b -> c", "expected a comma or the end at `-> c`"),
        ("a -> a", "`a` is both an input and an output"),
        ("a, a -> b", "two fields named `a`"),
        ("a -> b: integer", "`integer` with 0 arguments is not a type"),
        ("a -> b: list[int", "expected `]`"),
        (&format!("a -> b: {}", "list[".repeat(10_000)), "nest more than"),
    ];
    for (text, expected) in cases {
        let error = Predict::parse(text).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Schema && error.to_string().contains(expected),
            "{error}"
        );
    }
}

#[test]
fn any_text_parses_or_is_refused() {
    let pieces = [
        "a", "b", "é", " ", ",", ":", "->", "[", "]", "|", "'", "...", "list", "tuple", "dict",
        "Literal", "int", "None",
    ];
    let mut rng = fastrand::Rng::with_seed(4);
    let mut text =
        || (0..rng.usize(..7)).map(|_| pieces[rng.usize(..pieces.len())]).collect::<String>();
    let results: Vec<_> = (0..5000).map(|_| Predict::parse(&format!("q -> x{}", text()))).collect();
    assert!(results.iter().flatten().count() > 100);
    assert!(
        results
            .iter()
            .filter_map(|result| result.as_ref().err())
            .all(|error| error.kind() == ErrorKind::Schema)
    );
}

#[tokio::test]
async fn inputs_are_checked_by_name_and_type() {
    let model = Scripted::always(r#"{"reasoning": "r", "answer": "4"}"#);
    let predict =
        ChainOfThought::from(Predict::parse("question, limit: int -> answer: int").unwrap());
    for bad in [
        json!({"question": "q"}),
        json!({"question": "q", "limit": "2"}),
        json!({"question": "q", "limit": 2, "extra": 1}),
        json!("q"),
    ] {
        assert_eq!(predict.call(&model.context(), bad).await.unwrap_err().kind(), ErrorKind::Input);
    }
    let out = predict.call(&model.context(), json!({"limit": 2, "question": "q"})).await.unwrap();
    assert_eq!(
        (&*out, out.reasoning(), model.requests().len()),
        (&json!({"answer": 4}), Some("r"), 1)
    );
}

#[tokio::test]
async fn json_schemas_make_a_signature() {
    let input = Schema::from_json(json!({"properties": {"text": {"type": "string"}}})).unwrap();
    let output = json!({
        "description": "Make an outline.",
        "properties": {"level": {"type": "integer", "default": 1}, "parts": {"type": "array", "items": {"$ref": "#"}}},
        "required": ["parts"],
    });
    let outline = ChainOfThought::from(
        Predict::from_schemas(input, Schema::from_json(output).unwrap()).unwrap(),
    );
    let model = Scripted::always("{reasoning: 'r', parts: [{level: 2, parts: []}]}");
    let out = outline.call(&model.context(), json!({"text": "t"})).await.unwrap();
    assert_eq!(*out, json!({"level": 1, "parts": [{"level": 2, "parts": []}]}));
    assert!(model.requests()[0].messages[0].text().starts_with("Make an outline."));
}
