//! Responses that real servers sent, each read as the index beside them says.

use std::path::Path;

use dspy::{ErrorKind, Reply, Result, Usage};
use dspy_tests::{MockServer, Response};
use serde_json::Value;

use super::fixtures::follow_up;
use super::{ask, hello, one_try, variable};

/// Each chat recording's index entry, with a model of its API and a response that plays it.
pub fn recordings() -> Vec<(Value, &'static str, Response)> {
    ["provider-replies", "provider-replies-more"].into_iter().flat_map(recordings_in).collect()
}

fn recordings_in(name: &str) -> Vec<(Value, &'static str, Response)> {
    let folder = Path::new(&variable("DSPY_TEST_DATA")).join(name);
    let index = std::fs::read_to_string(folder.join("index.jsonl")).unwrap();
    let entries = index.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let load = |entry: Value| {
        let model = match (entry["provider"].as_str()?, entry["api"].as_str()?) {
            (_, "embeddings") => return None,
            ("openrouter", _) => "openrouter/m",
            (_, "chat") => "openai-compatible/m",
            ("openai", _) => "openai/m",
            ("anthropic", _) => "anthropic/m",
            ("gemini", _) => "gemini/m",
            (_, _) => "ollama/m",
        };
        let response =
            Response::bytes(std::fs::read(folder.join(entry["file"].as_str()?)).unwrap())
                .status(entry["status"].as_u64()? as u16)
                .header("content-type", entry["content_type"].as_str()?);
        Some((entry, model, response))
    };
    entries.filter_map(load).collect()
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_DATA"]
async fn every_recording_is_read_as_its_index_says() {
    let recordings = recordings();
    assert_eq!(recordings.len(), 59);
    for (entry, model, response) in recordings {
        println!("{}", entry["file"]);
        let stream = entry["stream"] == true;
        for bytes in [usize::MAX, 13] {
            let server = MockServer::start([response.clone().split(bytes)]).await;
            let lm = one_try(server.lm_named(model));
            let outcome = ask(&lm, hello(), stream).await;
            check(&entry, &outcome);
            if let Ok(reply) = outcome {
                ask(&lm, follow_up(hello(), &reply), stream).await.unwrap();
                let body = server.requests()[1].body.to_string();
                let signed =
                    ["signature_REDACTED", "encrypted_content_REDACTED", "redacted_thinking"];
                assert_eq!(
                    signed.iter().any(|mark| body.contains(mark)),
                    entry["expected"]["has_signature"] == true,
                    "{body}"
                );
            }
        }
    }
}

fn check(entry: &Value, outcome: &Result<Reply>) {
    let expected = &entry["expected"];
    let text = |field: &str| expected[field].as_str().unwrap_or_default();
    assert_eq!(
        outcome.as_ref().err().map(|error| error.kind()),
        expected_error(entry),
        "{outcome:?}"
    );
    match outcome {
        Err(error) if expected["error"].is_object() => {
            let message = expected["error"]["message"].as_str().unwrap().trim_end_matches('.');
            assert!(error.to_string().contains(message), "{error}");
        }
        Err(error) => {
            let cut_arguments =
                expected["tool_calls"][0]["arguments_raw"].as_str().unwrap_or_default();
            assert_eq!(
                error.raw_reply().unwrap(),
                [text("text"), text("refusal"), cut_arguments].concat()
            );
            assert_eq!(error.usage(), expected_usage(&expected["usage"]));
        }
        Ok(reply) => {
            assert_eq!(
                (reply.text(), reply.reasoning().unwrap_or("")),
                (text("text"), text("reasoning_text"))
            );
            assert_eq!(reply.usage(), expected_usage(&expected["usage"]));
            let calls = expected["tool_calls"].as_array().unwrap();
            assert_eq!(reply.tool_calls().len(), calls.len());
            for (call, expected) in reply.tool_calls().iter().zip(calls) {
                assert!(expected["id"].is_null() || expected["id"] == call.id);
                assert_eq!(expected["name"], call.name);
                assert_eq!(
                    serde_json::from_str::<Value>(&call.arguments).unwrap(),
                    expected["arguments"]
                );
            }
        }
    }
}

fn expected_error(entry: &Value) -> Option<ErrorKind> {
    let (file, expected) = (entry["file"].as_str().unwrap(), &entry["expected"]);
    let cut = ["length", "incomplete", "max_tokens", "MAX_TOKENS"]
        .iter()
        .any(|reason| expected["finish"] == *reason);
    Some(match entry["status"].as_u64().unwrap() {
        401 => ErrorKind::Auth,
        503 => ErrorKind::Server,
        400 if file.contains("bad-key") => ErrorKind::Auth,
        400 if file.contains("context") => ErrorKind::ContextOverflow,
        400 | 404 => ErrorKind::BadRequest,
        _ if expected["refusal"].is_string() => ErrorKind::Refusal,
        _ if cut || expected["tool_calls"][0]["arguments_raw"].is_string() => ErrorKind::Truncated,
        _ if expected["text"] == "" && expected["tool_calls"][0].is_null() => ErrorKind::EmptyReply,
        _ => return None,
    })
}

fn expected_usage(counts: &Value) -> Usage {
    let count = |name: &str| counts[name].as_u64().unwrap_or(0);
    let mut usage = Usage::new(count("input"), count("output"));
    usage.cache_read_tokens = count("cache_read");
    usage.cache_write_tokens = count("cache_write");
    usage.reasoning_tokens = count("reasoning");
    usage
}
