//! The hosts that serve Chat Completions, each with its own departures from it.

use dspy::{Context, Embedder, Enforcement, Message};
use dspy_tests::{MockServer, Response};
use serde_json::json;

use super::{any_host, assert_is_full_reply, body_of, last_request, lm_on};
use crate::lm::providers::fixtures::{city, follow_up, with_tool};
use crate::lm::providers::{ask, hello, one_try};

#[tokio::test]
async fn each_host_answers_and_the_hosted_ones_have_prices() {
    let server = any_host().await;
    for (model, is_priced) in [
        ("groq/openai/gpt-oss-120b", true),
        ("deepseek/deepseek-v4-pro", true),
        ("mistral/mistral-large-latest", true),
        ("xai/grok-4.3", true),
        ("together/zai-org/GLM-5.3-Flash", true),
        ("fireworks/accounts/fireworks/models/qwen3p7-plus", true),
        ("cerebras/gpt-oss-120b", true),
        ("lmstudio/openai/gpt-oss-20b", false),
        ("vllm/openai/gpt-oss-20b", false),
    ] {
        for stream in [false, true] {
            let reply = ask(&one_try(lm_on(&server, model)), hello(), stream).await.unwrap();
            assert_is_full_reply(&reply);
            assert_eq!(reply.cost().is_some_and(|usd| usd > 0.0), is_priced, "{model}");
            assert_eq!(last_request(&server).body["model"], model.split_once('/').unwrap().1);
        }
    }
}

#[tokio::test]
async fn schemas_and_forced_calls_go_only_to_models_that_take_them() {
    let server = any_host().await;
    for (model, takes_schema, forces_tools) in [
        ("groq/openai/gpt-oss-120b", true, true),
        ("groq/llama-3.3-70b-versatile", false, true),
        ("deepseek/deepseek-v4-pro", false, false),
        ("together/deepseek-ai/DeepSeek-V4-Pro", true, false),
        ("together/Qwen/Qwen3-32B", true, true),
        ("lmstudio/qwen3", true, false),
    ] {
        let lm = one_try(lm_on(&server, model));
        let in_prompt = matches!(lm.enforcement(&city()), Enforcement::Prompt { .. });
        assert_eq!((!in_prompt, lm.forces_tools()), (takes_schema, forces_tools), "{model}");
    }
}

#[tokio::test]
async fn a_turn_from_another_host_is_fitted_to_mistral_and_deepseek() {
    let server = any_host().await;
    let reply = ask(&one_try(lm_on(&server, "anthropic/m")), hello(), false).await.unwrap();
    let mut request = follow_up(with_tool(hello()), &reply);
    request.messages.push(Message::user("Go on."));

    ask(&one_try(lm_on(&server, "mistral/m").seed(7)), request.clone(), true).await.unwrap();
    let body = last_request(&server).body;
    assert_eq!(body["random_seed"], 7);
    assert_eq!((body.get("seed"), body.get("stream_options")), (None, None));
    let messages = body["messages"].as_array().unwrap();
    let roles: Vec<_> = messages.iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "tool", "assistant", "user"]);
    let ids = [0, 1].map(|index| messages[1]["tool_calls"][index]["id"].as_str().unwrap());
    assert_eq!([&messages[2]["tool_call_id"], &messages[3]["tool_call_id"]], ids);
    assert!(ids[0] != ids[1] && ids.iter().all(|id| id.len() == 9));

    let body = body_of(&server, lm_on(&server, "deepseek/m"), request).await;
    assert_eq!(body["messages"][1]["reasoning_content"], "");
    assert_eq!(body["messages"][0].get("reasoning_content"), None);
}

#[tokio::test]
async fn a_stop_sequence_is_applied_here_for_xai() {
    let server = MockServer::start([Response::chat("one. two")]).await;
    let reply = ask(&one_try(lm_on(&server, "xai/grok-4.3").stop(["."])), hello(), false).await;
    assert_eq!(reply.unwrap().text(), "one");
    assert_eq!(last_request(&server).body.get("stop"), None);
}

#[tokio::test]
async fn embeddings_follow_the_host() {
    let server =
        MockServer::start([Response::json(json!({"data": [{"embedding": [1, 0]}]}))]).await;
    let on_server = |model| Embedder::builder(model).base_url(server.base_url()).api_key("k");
    let embedder = on_server("mistral/codestral-embed").dimensions(2).build().unwrap();
    embedder.embed_query(&Context::new(one_try(server.lm())), "a").await.unwrap();
    let body = last_request(&server).body;
    assert_eq!((&body["output_dimension"], body.get("dimensions")), (&json!(2), None));
    for model in ["groq/m", "bedrock/m", "vertex/m"] {
        assert!(on_server(model).build().unwrap_err().message().contains("no embeddings"));
    }
}
