//! Made-up replies, whole and streamed.

use dspy::{ErrorKind, Part, Price, Usage};
use dspy_tests::{MockServer, Response};
use serde_json::{Value, json};

use super::fixtures::{
    ARGUMENTS, SIGNATURE, TEXT, THOUGHT, any_api, follow_up, full_reply, with_tool,
};
use super::{MODELS, ask, hello, one_try};

#[tokio::test]
async fn any_split_of_a_stream_gives_the_plain_reply() {
    for bytes in [1, 2, 7, 64, usize::MAX] {
        let server = MockServer::answering(move |request| full_reply(request).split(bytes)).await;
        for model in MODELS {
            let lm = one_try(server.lm_named(model));
            let plain = ask(&lm, with_tool(hello()), false).await.unwrap();
            assert_eq!((plain.text(), plain.reasoning()), (TEXT, Some(THOUGHT)), "{model}");
            assert_eq!(plain.usage(), Usage::new(100, 20), "{model}");
            let [first, second] = plain.tool_calls() else { panic!("{plain:?}") };
            assert_eq!([&first.arguments, &second.arguments], ARGUMENTS, "{model}");
            assert_ne!(first.id, second.id, "{model}");
            assert_eq!(ask(&lm, with_tool(hello()), true).await.unwrap(), plain, "{model}");
        }
    }
}

#[tokio::test]
async fn a_stream_that_stops_early_is_an_error_wherever_it_stops() {
    for model in MODELS {
        for events in 0.. {
            let server =
                MockServer::answering(move |request| full_reply(request).first_chunks(events))
                    .await;
            match ask(&one_try(server.lm_named(model)), hello(), true).await {
                Err(error) => assert_eq!(error.kind(), ErrorKind::Connection, "{model}: {error}"),
                Ok(reply) => {
                    assert_eq!((reply.text(), reply.tool_calls().len()), (TEXT, 2));
                    // Chat Completions reports its usage only after the reply has ended.
                    assert!(matches!(reply.usage().total_tokens(), 0 | 120), "{model}");
                    break;
                }
            }
        }
    }
}

#[tokio::test]
async fn a_broken_stream_keeps_its_text_and_usage() {
    let server =
        MockServer::answering(|request| full_reply(request).first_chunks(8).then_drop()).await;
    let lm = one_try(server.lm_named("anthropic/m").price(Price::new(1e6, 0.0)));
    let error = ask(&lm, hello(), true).await.unwrap_err();
    assert_eq!((error.kind(), error.raw_reply()), (ErrorKind::Connection, Some(TEXT)));
    assert_eq!((error.usage().input_tokens, error.cost()), (100, Some(100.0)));
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_still_read() {
    let server = MockServer::start([Response::chat("Hi").split(3)]).await;
    assert_eq!(ask(&one_try(server.lm()), hello(), true).await.unwrap().text(), "Hi");
}

#[tokio::test]
async fn signed_turns_go_back_only_to_their_provider_and_only_unedited() {
    let server = any_api().await;
    let last_body = || server.requests().pop().unwrap().body.to_string();
    for from in MODELS {
        let reply = ask(&one_try(server.lm_named(from)), with_tool(hello()), true).await.unwrap();
        let request = follow_up(with_tool(hello()), &reply);
        let signed = if from.starts_with("ollama") { THOUGHT } else { SIGNATURE };
        for to in MODELS {
            ask(&one_try(server.lm_named(to)), request.clone(), false).await.unwrap();
            let body = last_body();
            assert_eq!(body.contains(signed), from == to, "{from} to {to}: {body}");
            assert!(
                [TEXT, "Oslo", "Lima", "sunny", "offline"].iter().all(|text| body.contains(text)),
                "{body}"
            );
        }
        let mut edited = request;
        edited.messages[1].parts[0] = Part::Text("Edited".into());
        ask(&one_try(server.lm_named(from)), edited, false).await.unwrap();
        assert!(last_body().contains("Edited") && !last_body().contains(TEXT), "{from}");
    }
}

#[tokio::test]
async fn calls_that_share_an_index_are_told_apart_by_id() {
    let call = |id: &str| {
        let call = json!({"index": 0, "id": id, "function": {"name": "now", "arguments": ""}});
        json!({"choices": [{"delta": {"tool_calls": [call]}}]}).to_string()
    };
    let server =
        MockServer::start([Response::events([call("a"), call("b"), "[DONE]".into()])]).await;
    let reply = ask(&one_try(server.lm()), hello(), true).await.unwrap();
    let calls: Vec<_> =
        reply.tool_calls().iter().map(|call| [&call.id, &call.name, &call.arguments]).collect();
    assert_eq!(calls, [["a", "now", "{}"], ["b", "now", "{}"]]);
}

#[tokio::test]
async fn an_unfinished_reply_is_never_a_value() {
    use ErrorKind::{Blocked, EmptyReply, Refusal, Server, Truncated};
    let chat = |text: &str, reason: &str| json!({"choices": [{"message": {"content": text}, "finish_reason": reason}]});
    let claude = |reason: &str| json!({"content": [{"type": "text", "text": "part"}], "stop_reason": reason});
    let gemini = |reason: &str| json!({"candidates": [{"content": {"parts": [{"text": "part"}]}, "finishReason": reason}]});
    let output = json!([{"type": "message", "content": [{"type": "output_text", "text": "part"}]}]);
    let incomplete = |reason: &str| json!({"status": "incomplete", "incomplete_details": {"reason": reason}, "output": output});
    let cases: Vec<(&str, Value, ErrorKind)> = vec![
        ("openai-compatible/m", chat("part", "length"), Truncated),
        ("openai-compatible/m", chat("part", "content_filter"), Blocked),
        ("openai-compatible/m", chat("part", "abort"), Server),
        ("openai-compatible/m", chat(" \n", "stop"), EmptyReply),
        ("openai/m", incomplete("max_output_tokens"), Truncated),
        (
            "openai/m",
            json!({"status": "completed", "output": output, "usage": {"output_tokens": 50}}),
            Truncated,
        ),
        ("azure/m", incomplete("content_filter"), Blocked),
        (
            "openai/m",
            json!({"status": "failed", "output": output, "error": {"code": "server_error"}}),
            Server,
        ),
        ("anthropic/m", claude("refusal"), Refusal),
        ("anthropic/m", claude("pause_turn"), Truncated),
        ("anthropic/m", claude("model_context_window_exceeded"), Truncated),
        ("anthropic/m", claude("schema_enforcement_failed"), Server),
        ("gemini/m", gemini("RECITATION"), Blocked),
        ("gemini/m", gemini("MALFORMED_FUNCTION_CALL"), Server),
        (
            "ollama/m",
            json!({"message": {"content": "part"}, "done": true, "done_reason": "length"}),
            Truncated,
        ),
    ];
    for (model, body, kind) in cases {
        let server = MockServer::start([Response::json(body.clone())]).await;
        let error =
            ask(&one_try(server.lm_named(model).max_tokens(50)), hello(), false).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{body}");
        assert!(kind == EmptyReply || error.raw_reply() == Some("part"), "{body}: {error:?}");
    }
}

#[tokio::test]
async fn a_body_of_another_shape_is_an_error() {
    for body in [
        "",
        "<html>Welcome</html>",
        "{}",
        "[]",
        "null",
        r#"{"choices": 1, "output": 1, "content": 1, "candidates": 1}"#,
    ] {
        let server = MockServer::start([Response::bytes(body)]).await;
        for model in MODELS {
            let lm = one_try(server.lm_named(model));
            assert_eq!(
                ask(&lm, hello(), false).await.unwrap_err().kind(),
                ErrorKind::Protocol,
                "{model} {body}"
            );
            ask(&lm, hello(), true).await.unwrap_err();
        }
    }
}

#[tokio::test]
async fn a_damaged_body_never_panics() {
    let mut rng = fastrand::Rng::with_seed(3);
    let server = MockServer::answering(move |request| {
        let body = String::from_utf8(full_reply(request).body()).unwrap();
        let mut words: Vec<_> = body.split_inclusive([':', ',']).map(str::to_owned).collect();
        let at = rng.usize(1..words.len());
        let value =
            rng.choice(["null", "-1", "18446744073709551615", "\"\"", "[1]", "{}"]).unwrap();
        // The old value moves to another key, so the JSON mostly stays well formed.
        words[at].insert_str(0, &format!("{value},\"moved\":"));
        Response::bytes(words.concat())
    })
    .await;
    let mut replies = 0;
    for model in MODELS {
        let cx = dspy::Context::new(one_try(server.lm_named(model)));
        for _ in 0..40 {
            replies += usize::from(cx.chat(hello()).await.is_ok());
            futures_util::StreamExt::count(cx.chat_stream(hello())).await;
        }
    }
    assert!((1..280).contains(&replies), "{replies}");
}

#[tokio::test]
async fn cost_is_listed_stated_own_or_unknown() {
    let server = any_api().await;
    let cost = async |lm| {
        ask(&one_try(lm), hello(), false).await.unwrap().cost().map(|usd| (usd * 1e6).round())
    };
    assert_eq!(cost(server.lm_named("anthropic/claude-haiku-4-5")).await, Some(200.0));
    assert_eq!(cost(server.lm_named("anthropic/not-in-the-list")).await, None);
    assert_eq!(cost(server.lm_named("openai-compatible/gpt-6-luna")).await, None);
    assert_eq!(cost(server.lm().price(Price::new(2.0, 10.0))).await, Some(400.0));

    let choices = json!([{"message": {"content": "Hi"}}]);
    let stated = json!({"choices": choices, "usage": {"prompt_tokens": 1, "cost": 0.000_07}});
    let server = MockServer::start([stated, json!({"choices": choices})].map(Response::json)).await;
    assert_eq!(cost(server.lm_named("openrouter/a/b")).await, Some(70.0));
    assert_eq!(cost(server.lm().price(Price::new(2.0, 10.0))).await, None);
}
