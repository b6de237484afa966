//! Tool calls whose pieces and labels come in the ways that real servers send them.

use dspy::{ErrorKind, Reply, Result};
use dspy_tests::{MockServer, Response};
use serde_json::{Value, json};

use super::fixtures::{follow_up, with_tool};
use super::{ask, hello, one_try};

/// A piece of a call: its index, id, name and arguments.
type Piece<'a> = (Option<usize>, &'a str, &'a str, &'a str);

fn stream_of(pieces: &[Piece<'_>]) -> Response {
    let events = pieces.iter().map(|(index, id, name, arguments)| {
        let function = json!({"name": name, "arguments": arguments});
        let call = json!({"index": index, "id": id, "function": function});
        json!({"choices": [{"delta": {"tool_calls": [call]}}]})
    });
    Response::events(events.chain([json!({"choices": [{"finish_reason": "tool_calls"}]})]))
}

async fn read(pieces: &[Piece<'_>]) -> Result<Vec<String>> {
    let server = MockServer::start([stream_of(pieces)]).await;
    Ok(written(&ask(&one_try(server.lm()), hello(), true).await?))
}

fn written(reply: &Reply) -> Vec<String> {
    reply.tool_calls().iter().map(|call| format!("{}{}", call.name, call.arguments)).collect()
}

#[tokio::test]
async fn odd_pieces_make_the_calls_that_the_model_wrote() {
    let (zero, one, two) = (Some(0), Some(1), Some(2));
    let (first, second) = (r#"{"n":1}"#, r#"{"n":2}"#);
    let cases: [(&[Piece], &[&str]); 8] = [
        (&[(zero, "a", "get_", ""), (zero, "", "tide", first)], &[r#"get_tide{"n":1}"#]),
        (&[(zero, "a", "f", "{}"), (zero, "", "", first)], &[r#"f{"n":1}"#]),
        (&[(zero, "a", "f", first), (zero, "", "", "{}")], &[r#"f{"n":1}"#]),
        (&[(zero, "a", "f", first), (zero, "a", "f", first)], &[r#"f{"n":1}"#]),
        (&[(zero, "a", "f", first), (zero, "b", "f", "")], &[r#"f{"n":1}"#]),
        (&[(zero, "a", "", first), (zero, "", "f", ""), (one, "", "", "")], &[r#"f{"n":1}"#]),
        (&[(zero, "", "now", ""), (zero, "", "f", first)], &["now{}", r#"f{"n":1}"#]),
        (
            &[
                (one, "a", "f", ""),
                (zero, "", "", first),
                (two, "b", "f", ""),
                (one, "", "", second),
            ],
            &[r#"f{"n":1}"#, r#"f{"n":2}"#],
        ),
    ];
    for (pieces, expected) in cases {
        assert_eq!(read(pieces).await.unwrap(), expected, "{pieces:?}");
    }
}

#[tokio::test]
async fn arguments_that_belong_to_no_one_call_are_an_error() {
    let stray = (Some(7), "", "", r#"{"n":1}"#);
    for pieces in [&[stray][..], &[(Some(0), "a", "f", ""), (Some(1), "b", "g", ""), stray]] {
        assert_eq!(read(pieces).await.unwrap_err().kind(), ErrorKind::Protocol);
    }
}

#[tokio::test]
async fn any_mix_of_labels_and_splits_gives_the_same_calls() {
    let mut rng = fastrand::Rng::with_seed(11);
    let texts = [r#"{"q":"}{\"["}"#, r#"{"a":{"a":{}},"b":[1]}"#, r#"{"q":"\\"}"#];
    for _ in 0..300 {
        let (index_style, id_style, repeats_name) = (rng.u8(..3), rng.u8(..4), rng.bool());
        let mut pieces = Vec::new();
        let mut expected = Vec::new();
        for number in 0..rng.usize(1..4) {
            let name = ["f", "g"][rng.usize(..2)];
            let mut rest = texts[rng.usize(..3)];
            expected.push(format!("{name}{rest}"));
            let index = [Some(number), Some(0), None][usize::from(index_style)];
            let mut is_first = true;
            while !rest.is_empty() {
                let (arguments, later) =
                    rest.split_at(rng.usize(usize::from(!is_first)..=rest.len()));
                let id = match id_style {
                    0 if is_first => format!("call{number}"),
                    1 => format!("call{number}"),
                    2 => format!("piece{}", pieces.len()),
                    _ => String::new(),
                };
                pieces.push((
                    index,
                    id,
                    if is_first || repeats_name { name } else { "" },
                    arguments,
                ));
                rest = later;
                is_first = false;
            }
        }
        let pieces: Vec<Piece> =
            pieces.iter().map(|(index, id, name, text)| (*index, &id[..], *name, *text)).collect();
        assert_eq!(read(&pieces).await.unwrap(), expected, "{pieces:?}");
    }
}

#[tokio::test]
async fn calls_go_back_with_ids_of_their_own_and_arguments_that_parse() {
    let function = json!({"name": "weather", "arguments": r#"{"city":"D:\Maps"}"#});
    let chat = json!({"id": "twice", "function": function});
    let item = json!({"type": "function_call", "call_id": "twice", "name": "weather", "arguments": function["arguments"]});
    let block = json!({"type": "tool_use", "id": "twice", "name": "weather", "input": function["arguments"]});
    let part = json!({"functionCall": {"id": "twice", "name": "weather", "args": {}}});
    for (model, body) in [
        ("openai-compatible/m", json!({"choices": [{"message": {"tool_calls": [chat, chat]}}]})),
        ("openai/m", json!({"output": [item, item]})),
        ("anthropic/m", json!({"content": [block, block]})),
        ("gemini/m", json!({"candidates": [{"content": {"parts": [part, part]}}]})),
    ] {
        let server = MockServer::start([Response::json(body)]).await;
        let lm = one_try(server.lm_named(model));
        let reply = ask(&lm, with_tool(hello()), false).await.unwrap();
        assert_ne!(reply.tool_calls()[0].id, reply.tool_calls()[1].id, "{model}");
        ask(&lm, follow_up(with_tool(hello()), &reply), false).await.unwrap();
        let sent = server.requests()[1].body.to_string();
        // The id is on the first call and on its result.
        assert!(sent.matches("twice").count() == 2 && !sent.contains("Maps"), "{sent}");
    }
}

#[tokio::test]
async fn the_older_form_of_a_call_is_read() {
    let message = json!({"function_call": {"name": "now", "arguments": "{}"}});
    let server =
        MockServer::start([Response::json(json!({"choices": [{"message": message}]}))]).await;
    assert_eq!(written(&ask(&one_try(server.lm()), hello(), false).await.unwrap()), ["now{}"]);
}

#[tokio::test]
async fn a_call_that_is_announced_but_not_sent_is_an_error() {
    let server = MockServer::start([Response::chat_ending("Let me look.", "tool_calls")]).await;
    let lm = one_try(server.lm());
    let error = ask(&lm, with_tool(hello()), false).await.unwrap_err();
    assert_eq!((error.kind(), error.raw_reply()), (ErrorKind::Decode, Some("Let me look.")));
    assert_eq!(ask(&lm, hello(), false).await.unwrap().text(), "Let me look.");
}

#[tokio::test]
async fn a_closing_event_that_lacks_the_output_loses_none_of_it() {
    let call = json!({"type": "function_call", "call_id": "c", "name": "f", "arguments": ""});
    let arguments = |delta: &str| json!({"type": "response.function_call_arguments.delta", "output_index": 1, "delta": delta});
    for output in [Value::Null, json!([]), json!([call])] {
        let events = [
            json!({"type": "response.output_text.delta", "delta": "Hi"}),
            json!({"type": "response.output_item.added", "output_index": 1, "item": call}),
            arguments(r#"{"n":"#),
            arguments("1}"),
            json!({"type": "response.completed", "response": {"output": output}}),
        ];
        let server = MockServer::start([Response::events(events)]).await;
        let reply = ask(&one_try(server.lm_named("openai/m")), hello(), true).await.unwrap();
        assert_eq!(reply.text(), "Hi");
        assert_eq!(written(&reply), [r#"f{"n":1}"#]);
    }
}
