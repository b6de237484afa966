//! What each model is sent, by the rules that go with its name.

use dspy::ErrorKind;
use dspy::lm::{Effort, ImageDetail, MediaKind, MediaSource, Message, ModelRules, Part, Reasoning};
use dspy::lm::{Request, Role, Sampling, Thinking, ToolCall};
use dspy_tests::{MockServer, Response};
use serde_json::{Value, json};

use super::fixtures::{any_api, attachment, full_reply};
use super::requests::sent;
use super::{ask, hello, one_try};

#[test]
fn a_model_has_the_same_rules_under_every_hosts_id() {
    for (own_name, other_names) in [
        (
            "claude-haiku-4-5",
            &[
                "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0",
                "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-haiku-4-5-v1:0",
                "vertex/claude-haiku-4-5@20251001",
                "openrouter/anthropic/claude-haiku-4.5:nitro",
                "openai-compatible/Claude-4.5-Haiku",
                "anthropic/claude-opus-4-20250514",
                "anthropic/claude-3-7-sonnet-latest",
            ][..],
        ),
        ("gpt-6.1-terra", &["azure/prod-gpt-6-1-terra", "openai.gpt-6.1-terra", "gpt6_1_terra"]),
        ("gpt-4o", &["azure/gpt-35-turbo", "ft:gpt-4.1-mini:acme::a1", "chatgpt-4o-latest"]),
        ("gpt-5", &["openai/gpt-5-2025-08-07", "openrouter/openai/gpt-5-mini"]),
        ("gpt-oss", &["ollama/gpt-oss:20b", "openai.gpt-oss-120b-1:0"]),
        ("o3", &["openai/o4-mini-2025-04-16"]),
        ("gemini-2.5-pro", &["gemini/models/gemini-2.5-pro", "openrouter/google/gemini-2.5-pro"]),
    ] {
        assert_ne!(ModelRules::of(own_name), ModelRules::of("unheard-of"), "{own_name}");
        for name in other_names {
            assert_eq!(ModelRules::of(name), ModelRules::of(own_name), "{name}");
        }
    }
}

#[test]
fn an_unknown_version_gets_its_familys_newest_rules() {
    for (unknown, newest) in [
        ("claude-haiku-6", "claude-opus-5-6"),
        ("claude-saga-5", "claude-fable-5-2"),
        ("claude-mythos-preview", "claude-fable-5-2"),
        ("gpt-7-luna", "gpt-6.3-astra"),
        ("gpt-10", "gpt-6.3-astra"),
        ("gemini-5-flash", "gemini-4-neon"),
    ] {
        assert_eq!(ModelRules::of(unknown), ModelRules::of(newest), "{unknown}");
    }
}

#[test]
fn a_name_that_only_resembles_a_familys_gets_no_rules_of_it() {
    for name in [
        "ollama/Qwen3-14B-Claude-4.5-Opus-Distill",
        "openai-compatible/gpt4all-falcon",
        "EleutherAI/gpt-j-6b",
        "azure/gpt-production",
        "openai-compatible/olmo-3",
        "local/models/claude-5",
        "",
    ] {
        assert_eq!(ModelRules::of(name), ModelRules::of("unheard-of"), "{name}");
    }
}

#[test]
fn a_prefix_and_a_date_never_change_the_rules() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..2000 {
        let family = random.choice(["claude-opus", "gpt", "gemini", "grok"]).unwrap();
        let name = format!("{family}-{}-{}", random.u8(..12), random.u8(..12));
        let prefix = random.choice(["eu.maker.", "Gateway/É/", "team_", ""]).unwrap();
        let date = random.choice(["@20261201", "-2026-12-01", "-20261201-v1:0", ":é"]).unwrap();
        let spelled = format!("{prefix}{}{date}", name.to_uppercase());
        assert_eq!(ModelRules::of(&spelled), ModelRules::of(&name), "{spelled}");
    }
}

#[tokio::test]
async fn off_and_max_are_the_least_and_the_most_that_the_model_takes() {
    let server = any_api().await;
    let claude = "/output_config/effort";
    let level = "/generationConfig/thinkingConfig/thinkingLevel";
    let budget = "/generationConfig/thinkingConfig/thinkingBudget";
    for (model, field, least, most) in [
        ("openai/gpt-6-luna", "/reasoning/effort", json!("none"), json!("max")),
        ("openai/gpt-6-astra", "/reasoning/effort", json!("low"), json!("max")),
        ("openai/gpt-6.1-sol", "/reasoning/effort", json!("low"), json!("max")),
        ("openai/gpt-5.4", "/reasoning/effort", json!("none"), json!("xhigh")),
        ("openai/gpt-5-mini", "/reasoning/effort", json!("minimal"), json!("high")),
        ("openai/o3", "/reasoning/effort", json!("low"), json!("high")),
        ("openrouter/openai/gpt-6.2-sol", "/reasoning/effort", json!("low"), json!("xhigh")),
        ("openai-compatible/gpt-6.2-sol", "/reasoning_effort", json!("low"), json!("xhigh")),
        ("openai-compatible/claude-opus-4-6", "/reasoning_effort", json!("none"), json!("high")),
        ("anthropic/claude-haiku-5-5", "/thinking/type", json!("disabled"), json!("adaptive")),
        (
            "anthropic/claude-sonnet-5-5",
            "/thinking/type",
            json!("between_tools"),
            json!("adaptive"),
        ),
        ("anthropic/claude-haiku-4-5", "/thinking/type", json!("disabled"), json!("enabled")),
        ("anthropic/claude-opus-5-5", claude, json!("low"), json!("max")),
        ("anthropic/claude-sonnet-5-6", claude, json!("low"), json!("max")),
        ("anthropic/claude-fable-5", claude, json!("low"), json!("max")),
        ("gemini/gemini-3.5-flash", level, json!("MINIMAL"), json!("HIGH")),
        ("gemini/gemini-3.8-flash", level, json!("LOW"), json!("HIGH")),
        ("gemini/gemini-3.1-pro-preview", level, json!("LOW"), json!("HIGH")),
        ("gemini/gemini-4-neon", level, json!("LOW"), json!("XHIGH")),
        ("gemini/gemini-2.5-flash", budget, json!(0), json!(24_000)),
        ("gemini/gemini-2.5-pro", budget, json!(128), json!(24_000)),
        ("ollama/gpt-oss:20b", "/think", json!("low"), json!("high")),
        ("mistral/mistral-large-latest", "/reasoning_effort", json!("low"), json!("high")),
        ("ollama/mistral-small", "/think", json!(false), json!(true)),
        ("ollama/qwen3", "/think", json!(false), json!(true)),
    ] {
        for (reasoning, expected) in [(Reasoning::Off, least), (Reasoning::Max, most)] {
            let body = sent(&server, server.lm_named(model).reasoning(reasoning), hello()).await;
            assert_eq!(body.pointer(field), Some(&expected), "{model}: {body}");
        }
    }
}

#[tokio::test]
async fn an_effort_that_the_model_lacks_becomes_its_next_one() {
    let server = any_api().await;
    let lm = server.lm_named("mistral/mistral-small-latest").reasoning(Reasoning::Low);
    assert_eq!(sent(&server, lm, hello()).await["reasoning_effort"], "high");
}

#[tokio::test]
async fn a_setting_that_the_model_cannot_honour_is_refused_unsent() {
    let server = any_api().await;
    let named = |model| server.lm_named(model);
    for (lm, setting) in [
        (named("openai/gpt-4o").reasoning(Reasoning::Low), "`reasoning`"),
        (named("openai/gpt-5.5-pro").reasoning(Reasoning::Off), "`Reasoning::Off`"),
        (named("gemini/gemini-3.8-flash").temperature(0.0), "`temperature`"),
        (named("anthropic/claude-haiku-5-5").top_p(0.5), "`top_p`"),
    ] {
        let error = lm.build().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Config && error.to_string().contains(setting),
            "{error}"
        );
    }
    let cold = named("openai/gpt-6-luna").temperature(0.0);
    let error = ask(&one_try(cold.clone()), hello(), false).await.unwrap_err();
    assert_eq!((error.kind(), server.requests().len()), (ErrorKind::Unsupported, 0));

    let mut unthinking = hello();
    unthinking.settings.reasoning = Some(Reasoning::Off);
    assert_eq!(sent(&server, cold, unthinking.clone()).await["temperature"], 0.0);
    assert_eq!(sent(&server, named("openai/gpt-4o"), unthinking).await.get("reasoning"), None);
}

#[tokio::test]
async fn the_users_rules_replace_the_tables_in_variants_too() {
    let server = any_api().await;
    let mut rules = ModelRules::of("gpt-6-astra");
    rules.thinking = Thinking::Efforts(&[Effort::High, Effort::Minimal]);
    rules.sampling = Sampling::Always;
    rules.forces_tools = false;
    let lm = server.lm_named("openai/gpt-6-astra").rules(rules).build().unwrap();
    assert!(lm.rules() == rules && !lm.forces_tools());
    let variant = lm.to_builder().temperature(0.5).reasoning(Reasoning::Off);
    let body = sent(&server, variant, hello()).await;
    assert_eq!(
        (&body["reasoning"]["effort"], &body["temperature"]),
        (&json!("minimal"), &json!(0.5))
    );
}

#[tokio::test]
async fn a_self_hosted_models_template_is_told_how_to_think() {
    let server = any_api().await;
    let switch = |is_on: bool| json!({ "enable_thinking": is_on, "thinking": is_on });
    for (model, reasoning, arguments, budget) in [
        ("openai-compatible/qwen3", Reasoning::Off, switch(false), json!(0)),
        ("openai-compatible/qwen3", Reasoning::Low, switch(true), json!(1024)),
        ("openai-compatible/qwen3", Reasoning::Max, switch(true), Value::Null),
        ("openai/smollm3", Reasoning::Off, switch(false), json!(0)),
        ("anthropic/smollm3", Reasoning::Off, switch(false), Value::Null),
        (
            "openai-compatible/gpt-oss",
            Reasoning::Off,
            json!({"reasoning_effort": "low"}),
            Value::Null,
        ),
        ("openai-compatible/gpt-6-luna", Reasoning::Off, Value::Null, Value::Null),
        ("openrouter/qwen/qwen3", Reasoning::Off, Value::Null, Value::Null),
    ] {
        let body = sent(&server, server.lm_named(model).reasoning(reasoning), hello()).await;
        assert_eq!(body["chat_template_kwargs"], arguments, "{model}");
        assert_eq!(body["thinking_budget_tokens"], budget, "{model}");
        assert_eq!(body["reasoning_budget_message"].is_string(), budget == 1024, "{model}");
    }
}

#[tokio::test]
async fn an_optional_field_that_the_server_refuses_is_sent_only_once() {
    for (model, optional, kept) in [
        ("openai-compatible/m", "/chat_template_kwargs", "/reasoning_effort"),
        ("openai/gpt-6-luna", "/reasoning/summary", "/reasoning/effort"),
        ("azure/invoices", "/include", "/reasoning/effort"),
    ] {
        let server = MockServer::answering(move |request| match request.body.pointer(optional) {
            Some(_) => Response::error(400, "Invalid request."),
            None => full_reply(request),
        })
        .await;
        let lm = one_try(server.lm_named(model).reasoning(Reasoning::Low));
        for stream in [false, true] {
            ask(&lm, hello(), stream).await.unwrap();
        }
        let requests = server.requests();
        assert_eq!(requests.len(), 3, "{model}");
        assert_eq!(requests[2].body.pointer(kept).unwrap(), "low");
    }
}

#[tokio::test]
async fn a_refusal_for_another_reason_does_not_cost_the_optional_fields() {
    let refusal = || Response::error(400, "No such image.");
    let server = MockServer::start([refusal(), refusal(), refusal(), Response::chat("Hi")]).await;
    ask(&one_try(server.lm()), hello(), false).await.unwrap_err();
    assert_eq!(server.requests().len(), 1);

    let lm = one_try(server.lm().reasoning(Reasoning::Off));
    assert_eq!(ask(&lm, hello(), false).await.unwrap_err().kind(), ErrorKind::BadRequest);
    ask(&lm, hello(), false).await.unwrap();
    assert_eq!(server.requests()[3].body["chat_template_kwargs"]["enable_thinking"], false);
}

fn weather_call(arguments: &str) -> ToolCall {
    ToolCall { id: "call_1".into(), name: "weather".into(), arguments: arguments.into() }
}

fn tool_step(arguments: &str) -> [Message; 2] {
    let call = weather_call(arguments);
    let result = Message::tool_result(&call, "sunny");
    [Message::new(Role::Assistant, [Part::ToolCall(call)]), result]
}

#[tokio::test]
async fn gemini_gets_function_responses_in_a_turn_of_their_own() {
    let server = any_api().await;
    let mut request = hello();
    request.messages.extend(tool_step("{}"));
    request.messages.push(Message::user("Answer now."));
    let body = sent(&server, server.lm_named("gemini/gemini-3.8-flash"), request).await;
    let response = json!({"id": "call_1", "name": "weather", "response": {"output": "sunny"}});
    assert_eq!(
        body["contents"][2],
        json!({"role": "user", "parts": [{"functionResponse": response}]})
    );
    assert_eq!(body["contents"][3], json!({"role": "user", "parts": [{"text": "Answer now."}]}));
}

#[tokio::test]
async fn broken_arguments_are_replayed_as_an_empty_object() {
    let server = any_api().await;
    let mut request = hello();
    request.messages.extend(tool_step(r#"{"city": "#));
    for (model, field) in [
        ("openai/m", "/input/1/arguments"),
        ("openai-compatible/m", "/messages/1/tool_calls/0/function/arguments"),
    ] {
        let body = sent(&server, server.lm_named(model), request.clone()).await;
        assert_eq!(body.pointer(field).unwrap(), "{}");
    }
}

#[tokio::test]
async fn openai_caches_the_demos_and_not_the_input() {
    let server = any_api().await;
    let long = "word ".repeat(2000);
    let mut with_demos = vec![Message::system(&long)];
    for number in 0..3 {
        with_demos.extend([Message::user(format!("Demo {number}")), Message::assistant("Yes")]);
    }
    with_demos.push(Message::user("The input"));
    let in_tool_loop = [with_demos.clone(), tool_step("{}").into()].concat();
    // The messages that are marked, and whether caching is confined to the marks.
    let marks = async |lm, messages: &[Message]| {
        let body = sent(&server, lm, Request::new(messages.to_vec())).await;
        let turns = body.get("input").unwrap_or(&body["messages"]).as_array().unwrap();
        let is_marked = |&index: &usize| {
            turns[index]["content"][0]["prompt_cache_breakpoint"] == json!({"mode": "explicit"})
        };
        let marked: Vec<_> = (0..turns.len()).filter(is_marked).collect();
        (marked, body["prompt_cache_options"] == json!({"mode": "explicit"}))
    };
    for model in ["openai/gpt-6-luna", "azure/gpt-5.6", "openrouter/openai/gpt-6-luna"] {
        let lm = || server.lm_named(model);
        assert_eq!(marks(lm(), &with_demos).await, (vec![0, 3, 5], true), "{model}");
        assert_eq!(marks(lm(), &in_tool_loop).await, (vec![0, 3, 5], false));
        assert_eq!(marks(lm().prompt_caching(false), &in_tool_loop).await, (vec![], true));
        assert_eq!(marks(lm(), &[Message::user(&long)]).await, (vec![], true));
        assert_eq!(marks(lm(), &hello().messages).await, (vec![], false));
    }
    for model in ["openai/gpt-5.5", "openai-compatible/gpt-6-luna"] {
        assert_eq!(marks(server.lm_named(model), &with_demos).await, (vec![], false));
    }
}

#[tokio::test]
async fn media_follow_the_models_rules() {
    let server = any_api().await;
    let image = || attachment(MediaKind::Image, false);
    let mut full_size = ModelRules::of("gpt-6-luna");
    full_size.image_detail = ImageDetail::Original;
    for (lm, detail) in [
        (server.lm_named("openai/gpt-6-luna"), "high"),
        (server.lm_named("openai/gpt-6-luna").rules(full_size), "original"),
        (server.lm_named("openai/gpt-4o"), "auto"),
    ] {
        assert_eq!(sent(&server, lm, image()).await["input"][0]["content"][1]["detail"], detail);
    }

    let audio = attachment(MediaKind::Audio, false);
    let body = sent(&server, server.lm_named("openai/gpt-6.3-astra"), audio).await;
    let part = json!({"type": "input_audio", "audio_url": "data:audio/wav;base64,QUJD"});
    assert_eq!(body["input"][0]["content"][1], part);

    // This is under 10 MB once decoded, but Anthropic's limit is on the base64.
    let mut large = image();
    let Part::Media(media) = &mut large.messages[0].parts[1] else { unreachable!() };
    media.source = MediaSource::Base64("A".repeat(11 << 20).into());
    let error = ask(&one_try(server.lm_named("anthropic/m")), large, false).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}
