//! What goes on the wire.

use dspy::{Enforcement, ErrorKind, Lm, LmBuilder, MediaKind, Message, Price, Reasoning};
use dspy::{Request, Schema, ToolChoice, reqwest};
use dspy_tests::MockServer;
use serde_json::{Value, json};

use super::fixtures::{any_api, attachment, city, follow_up, with_tool};
use super::{MODELS, ask, hello, one_try};

pub(super) async fn sent(server: &MockServer, lm: LmBuilder, request: Request) -> Value {
    ask(&one_try(lm), request, false).await.unwrap();
    server.requests().pop().unwrap().body
}

#[tokio::test]
async fn only_what_was_set_is_sent() {
    let server = any_api().await;
    let user = json!([{"role": "user", "content": "Hello"}]);
    let blocks = json!([{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]);
    let input = json!([{"type": "message", "role": "user", "content": "Hello"}]);
    for (prefix, path, body) in [
        ("openai", "/v1/responses", json!({"model": "m", "input": input, "store": false})),
        (
            "anthropic",
            "/v1/messages",
            json!({"model": "m", "max_tokens": 16000, "messages": blocks}),
        ),
        (
            "gemini",
            "/v1/models/m:generateContent",
            json!({"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}),
        ),
        ("openrouter", "/v1/chat/completions", json!({"model": "m", "messages": user})),
        (
            "ollama",
            "/v1/api/chat",
            json!({"model": "m", "messages": user, "truncate": false, "shift": false, "stream": false}),
        ),
    ] {
        assert_eq!(sent(&server, server.lm_named(&format!("{prefix}/m")), hello()).await, body);
        assert_eq!(server.requests().pop().unwrap().path, path);
    }
}

#[tokio::test]
async fn the_schema_goes_once_in_each_apis_own_field() {
    let server = any_api().await;
    let chat = "/response_format/json_schema/schema";
    let responses = "/text/format/schema";
    let fields = [
        responses,
        responses,
        "/output_config/format/schema",
        "/generationConfig/responseJsonSchema",
        chat,
        "/format",
        chat,
    ];
    for (model, field) in MODELS.into_iter().zip(fields) {
        let mut request = hello();
        request.schema = Some(city());
        let body = sent(&server, server.lm_named(model), request).await;
        assert_eq!(body.pointer(field).unwrap()["required"], json!(["city"]), "{model}");
        assert_eq!(body.to_string().matches("properties").count(), 1, "{model}");
        assert_eq!(body["provider"]["require_parameters"] == true, model.starts_with("openrouter"));
    }
}

#[tokio::test]
async fn reasoning_takes_the_form_that_the_model_knows() {
    use Reasoning::{Budget, High, Low, Max, Off};
    let server = any_api().await;
    let thinking = "/generationConfig/thinkingConfig";
    for (model, reasoning, field, expected) in [
        (
            "openai/gpt-6-luna",
            Budget(5000),
            "/reasoning",
            json!({"effort": "medium", "summary": "auto"}),
        ),
        ("openai-compatible/m", Off, "/reasoning_effort", json!("none")),
        ("openrouter/a/b", Budget(5000), "/reasoning", json!({"max_tokens": 5000})),
        ("anthropic/claude-sonnet-5-5", Max, "/output_config", json!({"effort": "max"})),
        (
            "anthropic/claude-opus-4-7",
            Budget(2000),
            "/thinking",
            json!({"type": "adaptive", "display": "summarized"}),
        ),
        ("anthropic/claude-opus-4-20250514", Low, "/thinking/budget_tokens", json!(1024)),
        ("anthropic/claude-haiku-4-5", High, "/max_tokens", json!(24000)),
        ("gemini/gemini-2.5-flash", Off, thinking, json!({"thinkingBudget": 0})),
        (
            "gemini/gemini-3.8-flash",
            Budget(500),
            thinking,
            json!({"thinkingLevel": "LOW", "includeThoughts": true}),
        ),
        ("ollama/qwen3", High, "/think", json!(true)),
        ("ollama/gpt-oss:20b", High, "/think", json!("high")),
    ] {
        let body = sent(&server, server.lm_named(model).reasoning(reasoning), hello()).await;
        assert_eq!(body.pointer(field), Some(&expected), "{body}");
    }
    let tight = server.lm_named("anthropic/claude-haiku-4-5").reasoning(High).max_tokens(4000);
    assert_eq!(sent(&server, tight, hello()).await["thinking"]["budget_tokens"], 2000);
}

#[tokio::test]
async fn parallel_results_share_one_turn() {
    let server = any_api().await;
    for (model, turns, parts) in
        [("anthropic/m", "messages", "content"), ("gemini/m", "contents", "parts")]
    {
        let reply = ask(&one_try(server.lm_named(model)), hello(), false).await.unwrap();
        let body =
            sent(&server, server.lm_named(model), follow_up(with_tool(hello()), &reply)).await;
        assert_eq!(body[turns][2][parts].as_array().unwrap().len(), 2, "{body}");
        assert!(!body.to_string().contains("dspy_call"), "{body}");
    }
}

#[tokio::test]
async fn what_a_provider_cannot_take_is_refused_before_the_call() {
    let server = any_api().await;
    // An image, a document and audio, each as bytes and by URL.
    let support = ["yyyy--", "yyyy--", "yyyy--", "yyyyyy", "yyy-y-", "y-----", "yyy-y-"];
    for (model, support) in MODELS.into_iter().zip(support) {
        let kinds = [MediaKind::Image, MediaKind::Document, MediaKind::Audio];
        let requests =
            kinds.into_iter().flat_map(|kind| [attachment(kind, false), attachment(kind, true)]);
        for (request, supported) in requests.zip(support.chars()) {
            let before = server.requests().len();
            let outcome = ask(&one_try(server.lm_named(model)), request, false).await;
            if supported == 'y' {
                assert!(server.requests()[before].body.to_string().contains("QUJD"), "{model}");
            } else {
                assert_eq!(
                    (outcome.unwrap_err().kind(), server.requests().len()),
                    (ErrorKind::Unsupported, before)
                );
            }
        }
    }
    let mut forced = with_tool(hello());
    forced.tool_choice = ToolChoice::Required;
    for lm in [server.lm().supports_tools(false), server.lm_named("ollama/m")] {
        assert_eq!(
            ask(&one_try(lm), forced.clone(), false).await.unwrap_err().kind(),
            ErrorKind::Unsupported
        );
    }
}

#[tokio::test]
async fn only_long_repeated_prefixes_are_marked_for_caching() {
    let server = any_api().await;
    let long = "word ".repeat(2000);
    let marks = async |lm, messages: &[Message]| {
        let body = sent(&server, lm, Request::new(messages.to_vec())).await;
        body.to_string().matches("cache_control").count()
    };
    for model in ["anthropic/m", "openrouter/anthropic/m"] {
        let lm = || server.lm_named(model);
        let instructed = [Message::system(&long), Message::user("Hello")];
        assert_eq!(marks(lm(), &instructed).await, 1);
        assert_eq!(marks(lm().prompt_caching(false), &instructed).await, 0);
        assert_eq!(marks(lm(), &[Message::system("Be brief."), Message::user(&long)]).await, 0);
        let demo = [Message::user(&long), Message::assistant("Hi"), Message::user("Hello")];
        assert_eq!(marks(lm(), &demo).await, 1);
    }
}

#[tokio::test]
async fn headers_extra_fields_and_an_own_client_are_used() {
    let server = any_api().await;
    let lm = server
        .lm_named("ollama/m")
        .base_url(format!("{}/?tenant=a", server.base_url()))
        .temperature(0.5)
        .header("X-Title", "tests")
        .extra_body("options", json!({"num_ctx": 8192}))
        .extra_body("shift", Value::Null)
        .http_client(reqwest::Client::builder().no_proxy().user_agent("mine"));
    let body = sent(&server, lm, hello()).await;
    assert_eq!(
        (&body["options"], body.get("shift")),
        (&json!({"temperature": 0.5, "num_ctx": 8192}), None)
    );
    let request = server.requests().pop().unwrap();
    assert_eq!(request.path, "/v1/api/chat?tenant=a");
    assert_eq!([&request.headers["x-title"], &request.headers["user-agent"]], ["tests", "mine"]);
}

#[tokio::test]
async fn enforcement_follows_the_prefix_the_schema_and_the_declaration() {
    let server = any_api().await;
    let of = |lm: LmBuilder, schema: &Schema| lm.build().unwrap().enforcement(schema);
    assert_eq!(of(server.lm(), &city()), Enforcement::Grammar);
    assert_eq!(of(server.lm().enforcement(Enforcement::Native), &city()), Enforcement::Native);
    assert_eq!(of(server.lm_named("anthropic/m"), &city()), Enforcement::Native);
    assert!(matches!(of(server.lm_named("ollama/m:cloud"), &city()), Enforcement::Prompt { .. }));
    let properties = json!({"children": {"type": "array", "items": {"$ref": "#"}}});
    let tree = Schema::from_json(json!({"type": "object", "properties": properties})).unwrap();
    assert!(matches!(of(server.lm_named("anthropic/m"), &tree), Enforcement::Prompt { .. }));
}

#[test]
fn mistaken_options_are_refused_by_name() {
    let lm = || Lm::builder("openai-compatible/m").base_url("http://127.0.0.1:1/v1");
    for (lm, name) in [
        (lm().temperature(f64::NAN), "temperature"),
        (lm().top_p(2.0), "top_p"),
        (lm().max_tokens(0), "max_tokens"),
        (lm().extra_body("n", 4), "`n`"),
        (lm().concurrency(0), "concurrency"),
        (lm().max_reply_bytes(0), "max_reply_bytes"),
        (Lm::builder("local").base_url("http://127.0.0.1:1/v1"), "base_url"),
        (dspy::testing::Scripted::new().builder("own").api_key("hush"), "api_key"),
        (lm().price(Price::new(-1.0, 0.0)), "price"),
        (lm().base_url("localhost:8080/v1?key=hush"), "base URL"),
        (lm().api_key("hush\nhush"), "key"),
        (lm().header("x-key: hush", ""), "header"),
    ] {
        let error = lm.build().unwrap_err();
        let text = error.to_string();
        assert!(
            error.kind() == ErrorKind::Config && text.contains(name) && !text.contains("hush"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn a_seed_is_sent_or_refused_but_never_dropped() {
    let server = any_api().await;
    let mut seeded = hello();
    seeded.settings.seed = Some(4242);
    for (model, takes_one) in MODELS.into_iter().zip([false, false, false, true, true, true, true])
    {
        let lm = server.lm_named(model);
        if takes_one {
            let body = sent(&server, lm, seeded.clone()).await;
            assert!(body.to_string().contains(r#""seed":4242"#), "{body}");
            let is_required = body["provider"]["require_parameters"] == true;
            assert_eq!(is_required, model.starts_with("openrouter"));
            continue;
        }
        assert_eq!(lm.clone().seed(1).build().unwrap_err().kind(), ErrorKind::Config);
        let error = ask(&one_try(lm), seeded.clone(), false).await.unwrap_err();
        assert_eq!((error.kind(), error.cost()), (ErrorKind::Unsupported, Some(0.0)));
    }
    assert_eq!(server.requests().len(), 4);
}

#[tokio::test]
async fn the_listed_price_is_not_applied_to_audio_or_another_tier() {
    let server = any_api().await;
    let cost = async |lm, request| ask(&one_try(lm), request, false).await.unwrap().cost();
    let (lm, audio) = (server.lm_named(MODELS[3]), attachment(MediaKind::Audio, false));
    assert!(cost(lm.clone(), hello()).await.is_some());
    assert_eq!(cost(lm.clone(), audio.clone()).await, None);
    assert!(cost(lm.price(Price::new(1.0, 1.0)), audio).await.is_some());
    let priority = server.lm_named(MODELS[0]).extra_body("service_tier", "priority");
    assert_eq!(cost(priority, hello()).await, None);
    let another = server.lm_named(MODELS[0]).extra_body("model", "a-larger-one");
    assert_eq!(cost(another, hello()).await, None);
}

#[tokio::test]
async fn extra_fields_cannot_lift_the_limit_that_a_budget_sets() {
    let server = any_api().await;
    let nested =
        |object, field: &str| (object, json!({ field: 9999 }), format!("/{object}/{field}"));
    let flat = |field, value| (field, value, format!("/{field}"));
    let sent = async |lm: LmBuilder| {
        let cx = dspy::Context::new(lm.build().unwrap()).with_budget(dspy::Budget::tokens(900));
        cx.chat(hello()).await.unwrap();
        server.requests().pop().unwrap().body
    };
    for (model, (field, value, place)) in [
        ("openai/m", flat("max_output_tokens", json!(9999))),
        ("anthropic/m", flat("max_tokens", json!(9999))),
        ("gemini/m", nested("generationConfig", "maxOutputTokens")),
        ("ollama/m", nested("options", "num_predict")),
        ("ollama/m", ("options", Value::Null, "/options/num_predict".into())),
        ("openai-compatible/m", flat("max_tokens", Value::Null)),
        ("openai-compatible/m", flat("max_completion_tokens", json!(9999))),
        ("openai-compatible/m", flat("n_predict", json!(-1))),
    ] {
        let body = sent(server.lm_named(model).extra_body(field, value)).await;
        let limit = body.pointer(&place).and_then(Value::as_u64);
        assert!(limit.is_some_and(|tokens| (500..900).contains(&tokens)), "{body}");
    }
    let renamed =
        server.lm().extra_body("max_tokens", Value::Null).extra_body("max_completion_tokens", 7);
    let body = sent(renamed).await;
    assert_eq!((body.get("max_tokens"), &body["max_completion_tokens"]), (None, &json!(7)));
}
