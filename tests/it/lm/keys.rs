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
    let folder = tempfile::tempdir().unwrap();
    let seen = Arc::new(Mutex::new(String::new()));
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
    let mut updates = cx.chat_stream([Message::user("Hi")]);
    let mut streamed = String::new();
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

#[tokio::test]
async fn a_key_is_masked_however_its_characters_are_escaped() {
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..20 {
        let spell = |c: char| match rng.u8(..7) {
            0 => format!("\\u{:04x}", c as u32),
            1 => format!("\\\\u{:04X}", c as u32),
            2 => format!("\\x{:02x}", c as u32),
            3 => format!("%{:02X}", c as u32),
            4 => format!("&#{};", c as u32),
            _ => c.to_string(),
        };
        let text = answer("KEY").replace("KEY", &KEY.chars().map(spell).collect::<String>());
        let (_server, cx) = context(KEY, Response::chat(&text)).await;
        assert_eq!(Predict::<Qa>::new().call(&cx, question()).await.unwrap().answer, "[redacted]");

        let pieces = text.split_inclusive(|_| true);
        let (_server, cx) = context(KEY, Response::chat_stream(pieces)).await;
        let mut updates = cx.chat_stream([Message::user("Hi")]);
        let mut streamed = String::new();
        while let Some(update) = updates.next().await {
            if let dspy::ChatUpdate::Text(piece) = update.unwrap() {
                streamed += &piece;
            }
        }
        assert_eq!(streamed, answer("[redacted]"), "{text}");
    }
}

#[tokio::test]
async fn a_key_in_the_body_or_under_a_plain_name_is_masked() {
    const TOKEN: &str = "9f8e7d6c5b4a39281706f5e4d3c2b1a0";
    let server =
        MockServer::start([Response::chat(&format!("{KEY} {TOKEN} shared-prompt-1"))]).await;
    let lm = server.lm().extra_body("api_key", KEY).header("x-gateway", TOKEN);
    let cx = Context::new(lm.extra_body("prompt_cache_key", "shared-prompt-1").build().unwrap());
    let reply = cx.chat([Message::user("Hi")]).await.unwrap();
    assert_eq!(reply.text(), "[redacted] [redacted] shared-prompt-1");
}
