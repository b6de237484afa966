//! Bedrock's Converse API and its binary streams.

use dspy::prelude::*;
use dspy::{Enforcement, ErrorKind, MediaKind, Message, Reasoning, Reply, Request, ToolChoice};
use dspy_tests::{MockServer, Response};
use serde_json::{Value, json};

use super::converse_server::{delta, event, frame, full_content, full_stream, whole};
use super::{BEDROCK_CLAUDE, BEDROCK_LLAMA};
use super::{any_host, assert_is_full_reply, body_of, last_request, lm_on};
use crate::common::{Qa, answer, question};
use crate::lm::providers::fixtures::{attachment, city, follow_up, with_tool};
use crate::lm::providers::{ask, hello, one_try};

async fn read(response: Response, stream: bool) -> dspy::Result<Reply> {
    let server = MockServer::start([response]).await;
    ask(&one_try(lm_on(&server, BEDROCK_CLAUDE)), hello(), stream).await
}

#[tokio::test]
async fn a_typed_call_sends_its_schema_and_is_priced() {
    let server = MockServer::start([whole(json!([{"text": answer("Oslo")}]), "end_turn")]).await;
    let cx = Context::new(one_try(lm_on(&server, BEDROCK_CLAUDE)));
    let out = Predict::<Qa>::new().call(&cx, question()).await.unwrap();
    assert_eq!(out.answer, "Oslo");

    let sent = last_request(&server);
    assert_eq!(sent.path, "/v1/model/us.anthropic.claude-haiku-4-5-20251001-v1%3A0/converse");
    assert_eq!(sent.headers["authorization"], "Bearer test-key-0123456789");
    let schema = &sent.body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"];
    let schema: Value = serde_json::from_str(schema.as_str().unwrap()).unwrap();
    assert_eq!(schema["required"], json!(["answer"]));

    // A regional profile costs a tenth more than Haiku 4.5's $1 and $5.
    let expected = 1.1 * (70.0 + 20.0 * 0.1 + 10.0 * 1.25 + 20.0 * 5.0) / 1e6;
    let cost = cx.chat(hello()).await.unwrap().cost().unwrap();
    assert!((cost - expected).abs() < 1e-12, "{cost}");
}

#[tokio::test]
async fn a_turn_is_read_whole_and_goes_back_with_its_signature() {
    let server = any_host().await;
    let lm = lm_on(&server, BEDROCK_CLAUDE);
    for stream in [false, true] {
        let reply = ask(&one_try(lm.clone()), with_tool(hello()), stream).await.unwrap();
        assert_is_full_reply(&reply);
        let body = body_of(&server, lm.clone(), follow_up(with_tool(hello()), &reply)).await;
        assert_eq!(body["messages"][1]["content"], full_content());
        let result =
            |id, text| json!({"toolResult": {"toolUseId": id, "content": [{"text": text}]}});
        let results = json!([result("c0", "sunny"), result("c1", "Error: offline")]);
        assert_eq!(body["messages"][2], json!({"role": "user", "content": results}));
    }
}

#[tokio::test]
async fn other_models_get_only_what_they_take() {
    let server = any_host().await;
    let reply = ask(&one_try(lm_on(&server, BEDROCK_CLAUDE)), hello(), false).await.unwrap();
    let llama = lm_on(&server, BEDROCK_LLAMA);
    let mut request = follow_up(with_tool(hello()), &reply);
    request.messages.push(Message::user("Go on."));

    let body = body_of(&server, llama.clone(), request.clone()).await;
    assert!(!body.to_string().contains("reasoningContent"));
    assert_eq!(body["messages"][4], json!({"role": "user", "content": [{"text": "Go on."}]}));

    request.tool_choice = ToolChoice::None;
    let body = body_of(&server, llama.clone(), request.clone()).await.to_string();
    assert!(!body.contains("\"tool") && body.contains("sunny"), "{body}");
    let body = body_of(&server, lm_on(&server, BEDROCK_CLAUDE), request).await;
    assert_eq!(body["additionalModelRequestFields"]["tool_choice"], json!({"type": "none"}));
    assert!(body["toolConfig"]["tools"].is_array());

    assert!(matches!(one_try(llama.clone()).enforcement(&city()), Enforcement::Prompt { .. }));
    let error = ask(&one_try(llama.reasoning(Reasoning::Low)), hello(), false).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[tokio::test]
async fn claude_gets_its_thinking_and_a_cached_prefix() {
    let server = any_host().await;
    let request = Request::new([Message::system("Be brief. ".repeat(3000)), Message::user("Hi")]);
    let lm = lm_on(&server, BEDROCK_CLAUDE).reasoning(Reasoning::Budget(2000)).max_tokens(3000);
    let body =
        body_of(&server, lm.extra_body("inferenceConfig", json!({"maxTokens": 9000})), request)
            .await;
    assert_eq!(body["additionalModelRequestFields"]["thinking"]["budget_tokens"], 2000);
    assert_eq!(body["inferenceConfig"], json!({"maxTokens": 3000}));
    assert_eq!(body["system"][1], json!({"cachePoint": {"type": "default"}}));
}

#[tokio::test]
async fn an_attachment_by_url_is_refused_unsent() {
    let server = any_host().await;
    let lm = one_try(lm_on(&server, BEDROCK_CLAUDE));
    let error = ask(&lm, attachment(MediaKind::Image, true), false).await.unwrap_err();
    assert_eq!((error.kind(), server.requests().len()), (ErrorKind::Unsupported, 0));
}

#[tokio::test]
async fn only_a_finished_reply_is_a_success() {
    for (reason, kind) in [
        ("max_tokens", Some(ErrorKind::Truncated)),
        ("model_context_window_exceeded", Some(ErrorKind::Truncated)),
        ("guardrail_intervened", Some(ErrorKind::Blocked)),
        ("content_filtered", Some(ErrorKind::Blocked)),
        ("malformed_tool_use", None),
        ("malformed_model_output", None),
        ("not_invented_yet", None),
        ("", None),
    ] {
        let error = read(whole(json!([{"text": "Os"}]), reason), false).await.unwrap_err();
        assert!(kind.is_none_or(|kind| kind == error.kind()), "{reason}: {error}");
        assert_eq!(error.usage().output_tokens, 20);
    }
    for unreadable in [json!({"text": 5}), json!({"video": {}}), json!({"text": "a", "image": {}})]
    {
        let response = whole(json!([{"text": "Oslo"}, unreadable]), "end_turn");
        assert_eq!(read(response, false).await.unwrap_err().kind(), ErrorKind::Protocol);
    }
}

#[tokio::test]
async fn an_exception_in_a_stream_has_its_kind() {
    let exception = |name| {
        frame(&[(":message-type", "exception"), (":exception-type", name)], r#"{"message":"No."}"#)
    };
    for (failure, kind) in [
        (exception("throttlingException"), ErrorKind::RateLimited),
        (exception("validationException"), ErrorKind::BadRequest),
        (exception("modelStreamErrorException"), ErrorKind::Server),
        (frame(&[(":message-type", "error"), (":error-message", "No.")], ""), ErrorKind::Server),
    ] {
        let stop = event("messageStop", json!({"stopReason": "end_turn"}));
        let frames = [delta(0, json!({"text": "Os"})), failure, stop];
        let error = read(Response::chunks(frames), true).await.unwrap_err();
        assert_eq!((error.kind(), error.raw_reply()), (kind, Some("Os")));
        assert!(error.message().ends_with("No."), "{error}");
    }
}

#[tokio::test]
async fn a_stream_may_be_split_anywhere_but_not_cut_or_changed() {
    let frames = full_stream();
    let bytes = frames.concat();
    let before_stop = frames[..frames.len() - 2].concat().len();
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..40 {
        let split = Response::bytes(bytes.clone()).split(rng.usize(1..200));
        assert_is_full_reply(&read(split, true).await.unwrap());

        let cut = Response::bytes(&bytes[..rng.usize(..before_stop)]);
        assert_eq!(read(cut, true).await.unwrap_err().kind(), ErrorKind::Connection);

        let mut changed = bytes.clone();
        changed[rng.usize(..bytes.len())] ^= 1 << rng.u8(..8);
        let error = read(Response::bytes(changed), true).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Protocol);
    }
}
