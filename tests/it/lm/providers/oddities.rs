//! Made-up responses that stray from their API. Each is read whole, or is an error.

use dspy::ErrorKind::{self, *};
use dspy::{Reply, Result};
use dspy_tests::{MockServer, Response};
use serde_json::{Value, json};

use super::fixtures::{TEXT, full_reply};
use super::{MODELS, ask, hello, one_try};

const CHAT: &str = "openai-compatible/m";

async fn read(model: &str, response: Response, stream: bool) -> Result<Reply> {
    let server = MockServer::start([response]).await;
    ask(&one_try(server.lm_named(model)), hello(), stream).await
}

async fn read_whole(model: &str, body: &Value) -> Result<Reply> {
    read(model, Response::json(body.clone()), false).await
}

/// A whole reply with the text "Hi" in each format, which ends for `reason` and has this `extra` part.
fn replies(reason: &str, extra: &Value) -> [(&'static str, Value); 4] {
    let text = json!({"type": "text", "text": "Hi"});
    let message = json!({"type": "message", "content": [{"type": "output_text", "text": "Hi"}]});
    [
        (
            CHAT,
            json!({"choices": [{"message": {"content": [text, extra]}, "finish_reason": reason}]}),
        ),
        ("anthropic/m", json!({"content": [text, extra], "stop_reason": reason})),
        (
            "gemini/m",
            json!({"candidates": [{"content": {"parts": [{"text": "Hi"}, extra]}, "finishReason": reason}]}),
        ),
        ("openai/m", json!({"output": [message, extra], "status": reason})),
    ]
}

#[tokio::test]
async fn an_unknown_finish_reason_is_an_error_that_keeps_the_text() {
    let ollama = json!({"message": {"content": "Hi"}, "done": true, "done_reason": "tired"});
    for (model, body) in replies("tired", &json!({})).into_iter().chain([("ollama/m", ollama)]) {
        let error = read_whole(model, &body).await.unwrap_err();
        assert_eq!((error.kind(), error.raw_reply()), (Protocol, Some("Hi")), "{model}");
        assert!(error.message().contains("tired"), "{error}");
    }
}

#[tokio::test]
async fn a_gateway_may_use_the_finish_reasons_of_another_api() {
    for (reason, kind) in [
        ("end_turn", None),
        ("eos", None),
        ("STOP", None),
        ("MAX_TOKENS", Some(Truncated)),
        ("guardrail_intervened", Some(Blocked)),
        ("sensitive", Some(Blocked)),
        ("server_timeout", Some(Server)),
    ] {
        for (model, body) in &replies(reason, &json!({}))[..3] {
            let outcome = read_whole(model, body).await;
            assert_eq!(outcome.err().map(|error| error.kind()), kind, "{body}");
        }
    }
}

#[tokio::test]
async fn a_part_that_could_only_be_dropped_is_an_error() {
    for extra in [
        json!({"type": "more_text", "words": "there"}),
        json!({"type": "text", "text": ["there"]}),
        json!({"inlineData": {"mimeType": "image/png", "data": "QUJD"}}),
    ] {
        for (model, body) in replies("completed", &extra) {
            assert_eq!(read_whole(model, &body).await.unwrap_err().kind(), Protocol, "{body}");
        }
    }
    let saying = |text: &str| json!({"message": {"content": text}});
    let with_audio = json!({"message": {"content": "Hi", "audio": {"data": "QUJD"}}});
    for choices in [json!([saying("Hi"), saying("there")]), json!([with_audio])] {
        let error = read_whole(CHAT, &json!({"choices": choices})).await.unwrap_err();
        assert_eq!(error.kind(), Protocol, "{choices}");
    }
}

#[tokio::test]
async fn what_the_server_did_by_itself_is_no_part_of_the_answer() {
    for (position, extra) in [
        json!({"type": "reference", "reference_ids": [1]}),
        json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}}),
        json!({"executableCode": {"code": "1 + 1"}}),
        json!({"type": "web_search_call", "action": {"type": "search"}}),
    ]
    .iter()
    .enumerate()
    {
        let (model, body) = &replies("completed", extra)[position];
        let reply = read_whole(model, body).await.unwrap();
        assert_eq!((reply.text(), reply.tool_calls().len()), ("Hi", 0), "{model}");
    }
}

/// The usual stream of any API, with `frame` after its first event.
async fn interrupted(model: &str, frame: &str) -> Result<Reply> {
    let frame = frame.to_owned();
    let server = MockServer::answering(move |request| {
        let body = String::from_utf8(full_reply(request).body()).unwrap();
        Response::bytes(body.replacen("\n\n", &format!("\n\n{frame}\n\n"), 1)).split(9)
    })
    .await;
    ask(&one_try(server.lm_named(model)), hello(), true).await
}

fn models_with_events() -> impl Iterator<Item = &'static str> {
    MODELS.into_iter().filter(|model| !model.starts_with("ollama"))
}

#[tokio::test]
async fn harmless_events_are_passed_over() {
    for frame in [
        "data: null",
        "data: {}",
        ": waiting",
        "event: ping\ndata: still here",
        r#"data: {"type": "notice", "message": "still here"}"#,
        r#"data: {"error": null}"#,
        r#"data: {"error": {"code": 0, "message": ""}}"#,
        r#"data: {"base_resp": {"status_code": 0, "status_msg": "success"}}"#,
    ] {
        for model in models_with_events() {
            let outcome = interrupted(model, frame).await;
            assert_eq!(outcome.as_ref().map(Reply::text).ok(), Some(TEXT), "{frame}: {outcome:?}");
        }
    }
}

#[tokio::test]
async fn an_error_in_any_form_is_reported_in_a_body_and_in_a_stream() {
    let reports: [(Value, ErrorKind); 8] = [
        (json!({"error": "no luck"}), Server),
        (json!({"error": {"code": "429", "message": "no luck"}}), RateLimited),
        (json!({"object": "error", "message": "no luck", "code": 400}), BadRequest),
        (json!({"error_type": "BadRequestError", "error_message": "no luck"}), BadRequest),
        (json!({"base_resp": {"status_code": 1008, "status_msg": "no luck"}}), Quota),
        (json!({"code": 401, "msg": "no luck", "success": false}), Auth),
        (json!({"errors": [{"message": "no luck"}]}), Server),
        (json!({"detail": "no luck"}), Server),
    ];
    let check = |outcome: Result<Reply>, kind: ErrorKind, case: String| {
        let error = outcome.expect_err(&case);
        assert!(error.kind() == kind && error.message().contains("no luck"), "{case}: {error:?}");
    };
    for (report, kind) in reports {
        for model in MODELS {
            check(read_whole(model, &report).await, kind, format!("{model} {report}"));
        }
        for model in models_with_events() {
            for frame in [format!("data: {report}"), report.to_string()] {
                check(interrupted(model, &frame).await, kind, format!("{model} {frame}"));
            }
        }
    }
    for frame in ["event: error\ndata: no luck", r#"error: {"code": 500, "message": "no luck"}"#] {
        check(interrupted(CHAT, frame).await, Server, frame.into());
    }
}

#[tokio::test]
async fn a_token_that_was_sent_as_json_is_taken_as_written() {
    let deltas = ["1.50", "3", r#"" is ""#, "true", "123456789012345678901234567890"];
    let events =
        deltas.map(|json| format!(r#"{{"choices": [{{"delta": {{"content": {json}}}}}]}}"#));
    let response = Response::events(events.into_iter().chain(["[DONE]".into()]));
    let reply = read(CHAT, response, true).await.unwrap();
    assert_eq!(reply.text(), "1.503 is true123456789012345678901234567890");

    let delta = json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": 6}});
    for (model, event) in [
        ("anthropic/m", delta),
        ("openai/m", json!({"type": "response.output_text.delta", "delta": 6})),
        ("gemini/m", json!({"candidates": [{"content": {"parts": [{"text": 6}]}}]})),
    ] {
        let error = interrupted(model, &format!("data: {event}")).await.unwrap_err();
        assert_eq!(error.kind(), Protocol, "{model}");
    }
}

#[tokio::test]
async fn a_whole_message_in_a_stream_counts_once() {
    let delta = json!({"choices": [{"delta": {"content": "Hi"}}]});
    let whole =
        |text: &str| json!({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]});
    for (events, expected) in [
        (vec![whole("Hi")], Ok("Hi")),
        (vec![delta.clone(), whole("Hi")], Ok("Hi")),
        (vec![delta.clone(), whole("there")], Err(Protocol)),
        (vec![whole("Hi"), delta], Err(Connection)),
    ] {
        let outcome = read(CHAT, Response::events(events), true).await;
        assert_eq!(outcome.as_ref().map(Reply::text).map_err(|error| error.kind()), expected);
    }
}

#[tokio::test]
async fn blocks_that_share_an_index_are_all_kept() {
    let start =
        |block: Value| json!({"type": "content_block_start", "index": 0, "content_block": block});
    let events = [
        start(json!({"type": "thinking", "thinking": "Hm."})),
        json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Hi"}}),
        start(json!({"type": "text", "text": " there"})),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
    ];
    let reply = read("anthropic/m", Response::events(events), true).await.unwrap();
    assert_eq!((reply.text(), reply.reasoning()), ("Hi there", Some("Hm.")));
}

#[tokio::test]
async fn a_refusal_names_its_category() {
    let details = json!({"category": "reasoning_extraction", "explanation": "Not that."});
    let body = json!({"content": [], "stop_reason": "refusal", "stop_details": details, "usage": {"input_tokens": 7}});
    let error = read_whole("anthropic/m", &body).await.unwrap_err();
    assert_eq!((error.kind(), error.raw_reply()), (Refusal, Some("Not that.")));
    assert!(error.message().contains("reasoning_extraction") && error.usage().input_tokens == 7);
}

#[tokio::test]
async fn every_billed_token_is_counted_once() {
    let chat =
        |usage: Value| (CHAT, json!({"choices": [{"message": {"content": "Hi"}}], "usage": usage}));
    let gemini = |usage: Value| {
        (
            "gemini/m",
            json!({"candidates": [{"content": {"parts": [{"text": "Hi"}]}}], "usageMetadata": usage}),
        )
    };
    let ollama = json!({"message": {"content": "Hi"}, "done": true, "prompt_eval_count": 30, "prompt_eval_cached_count": 20, "eval_count": 5});
    // The counts are input, output, cache reads and reasoning.
    for ((model, body), expected) in [
        (
            chat(json!({"prompt_tokens": 30, "completion_tokens": 5, "total_tokens": 935})),
            [30, 905, 0, 900],
        ),
        (
            chat(json!({"prompt_tokens": 30, "completion_tokens": 5, "reasoning_tokens": 900})),
            [30, 905, 0, 900],
        ),
        (
            chat(
                json!({"prompt_tokens": 30, "completion_tokens": 905, "reasoning_tokens": 900, "total_tokens": 935}),
            ),
            [30, 905, 0, 900],
        ),
        (
            chat(
                json!({"prompt_tokens": 30, "completion_tokens": 5, "cache_read_input_tokens": 20, "total_tokens": 55}),
            ),
            [50, 5, 20, 0],
        ),
        (
            chat(
                json!({"prompt_tokens": 30, "completion_tokens": 5, "prompt_cache_hit_tokens": 20, "total_tokens": 35}),
            ),
            [30, 5, 20, 0],
        ),
        (
            chat(
                json!({"prompt_tokens": "30", "completion_tokens": 5.0, "prompt_tokens_details": []}),
            ),
            [30, 5, 0, 0],
        ),
        (chat(json!("unknown")), [0; 4]),
        (
            gemini(
                json!({"promptTokenCount": 30, "toolUsePromptTokenCount": 10, "candidatesTokenCount": 5, "thoughtsTokenCount": 9}),
            ),
            [40, 14, 0, 9],
        ),
        (
            gemini(
                json!({"promptTokenCount": 30, "candidatesTokenCount": 14, "thoughtsTokenCount": 9, "totalTokenCount": 44}),
            ),
            [30, 14, 0, 9],
        ),
        (("ollama/m", ollama), [30, 5, 20, 0]),
    ] {
        let usage = read_whole(model, &body).await.unwrap().usage();
        let counts = [
            usage.input_tokens,
            usage.output_tokens,
            usage.cache_read_tokens,
            usage.reasoning_tokens,
        ];
        assert_eq!(counts, expected, "{body}");
    }
}

#[tokio::test]
async fn a_later_event_does_not_erase_the_usage() {
    let counts = json!({"prompt_tokens": 30, "completion_tokens": 5});
    let last = json!({"delta": {"content": "Hi"}, "finish_reason": "stop"});
    let events = [
        json!({"choices": [last], "x_groq": {"usage": counts}}),
        json!({"choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 0}}),
    ];
    let reply = read(CHAT, Response::events(events), true).await.unwrap();
    assert_eq!(reply.usage(), dspy::Usage::new(30, 5));
}
