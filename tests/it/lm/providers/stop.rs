//! Stop sequences on each wire format.

use dspy::Settings;
use dspy_tests::MockServer;
use serde_json::json;

use super::fixtures::{TEXT, full_reply};
use super::*;

#[tokio::test]
async fn each_api_gets_them_in_its_own_field() {
    for (model, field) in [
        ("anthropic/claude-haiku-5-5", "/stop_sequences"),
        ("gemini/gemini-3.8-flash", "/generationConfig/stopSequences"),
        ("openrouter/openai/gpt-6-luna", "/stop"),
        ("ollama/qwen3", "/options/stop"),
        ("openai-compatible/any", "/stop"),
    ] {
        let server = MockServer::answering(full_reply).await;
        ask(&one_try(server.lm_named(model).stop(["END"])), hello(), false).await.unwrap();
        ask(&one_try(server.lm_named(model)), hello(), false).await.unwrap();
        let sent: Vec<_> =
            server.requests().iter().map(|request| request.body.pointer(field).cloned()).collect();
        assert_eq!(sent, [Some(json!(["END"])), None], "{model}");
    }
}

#[tokio::test]
async fn a_reply_of_the_responses_api_is_cut_here() {
    let server = MockServer::answering(full_reply).await;
    for stream in [false, true] {
        for (stop, text) in [(", 世界", "Olá"), ("🌍!", TEXT)] {
            let lm = one_try(server.lm_named("openai/gpt-6-luna").stop([stop]));
            assert_eq!(ask(&lm, hello(), stream).await.unwrap().text(), text);
        }
    }
    assert!(server.requests().iter().all(|request| request.body.get("stop").is_none()));
}

#[test]
fn an_empty_sequence_is_refused_and_an_empty_list_is_not_written() {
    let error = Lm::builder("ollama/m").stop([""]).build().unwrap_err();
    assert_eq!(error.kind(), dspy::ErrorKind::Config);
    assert_eq!(json!(Settings::default()).get("stop"), None);
}
