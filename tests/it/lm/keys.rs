//! A server that repeats the key in a reply that succeeds.

use std::sync::{Arc, Mutex};

use dspy::prelude::*;
use dspy_tests::{MockServer, Response};
use serde_json::json;

use crate::common::{Qa, answer, question};

const KEY: &str = "sk-test-4f9a27c1";

async fn context(key: &str, response: Response) -> (MockServer, Context) {
    let server = MockServer::start([response]).await;
    let lm = server.lm().api_key(key).header("x-title", "Oslo-2-times").build().unwrap();
    (server, Context::new(lm))
}

#[tokio::test]
async fn an_echoed_key_reaches_no_value_event_or_cache() {
    let call = json!({"id": "a", "function": {"name": "f", "arguments": answer(KEY)}});
    let message = json!({"content": answer(KEY), "reasoning_content": KEY, "tool_calls": [call]});
    let body = json!({"choices": [{"message": message, "finish_reason": "stop"}]});
    let (_server, cx) = context(KEY, Response::json(body)).await;
    let (folder, seen) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(String::new())));
    let log = Arc::clone(&seen);
    let cx = cx
        .with_cache(Cache::disk(folder.path()).unwrap())
        .with_subscriber(move |event: &Event| *log.lock().unwrap() += &format!("{event:?}"));

    let out = Predict::<Qa>::new().call(&cx, question()).await.unwrap();
    let entry = std::fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    let stored = String::from_utf8_lossy(&std::fs::read(entry).unwrap()).into_owned();
    for text in [format!("{out:?}"), seen.lock().unwrap().clone(), stored] {
        assert!(text.contains("[redacted]") && !text.contains(KEY), "{text}");
    }
}

#[tokio::test]
async fn a_key_that_is_split_across_a_stream_is_masked_too() {
    let pieces = ["Yes", ", sk-te", "st-4f9", "a27c1 is", " sk"];
    let (_server, cx) = context(KEY, Response::chat_stream(pieces)).await;
    let (mut updates, mut streamed) = (cx.chat_stream([Message::user("Hi")]), String::new());
    while let Some(update) = updates.next().await {
        match update.unwrap() {
            dspy::ChatUpdate::Text(text) => streamed += &text,
            dspy::ChatUpdate::Done(reply) => assert_eq!(reply.text(), streamed),
            _ => {}
        }
    }
    assert_eq!(streamed, "Yes, [redacted] is sk");
}

#[tokio::test]
async fn a_placeholder_key_or_a_plain_header_changes_no_answer() {
    let text = "lm-studio is not-needed in Oslo-2-times";
    for key in ["lm-studio", "not-needed"] {
        let (_server, cx) = context(key, Response::chat(&answer(text))).await;
        assert_eq!(Predict::<Qa>::new().call(&cx, question()).await.unwrap().answer, text);
    }
}
