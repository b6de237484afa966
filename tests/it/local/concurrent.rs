//! Calls that share the model's forward passes.

use std::time::Duration;

use dspy::{ChatUpdate, Context, ErrorKind, Message, Request, Updates};
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::timeout;

use super::tiny::{Tiny, edit, open};
use super::{ask, ask_for, object, sampled, written};

const PATIENCE: Duration = Duration::from_secs(60);

/// Starts a reply that has no end, and returns once it is being written. Dropping it stops it.
async fn endless(cx: &Context, max_tokens: u32) -> Updates<'static, ChatUpdate> {
    let mut updates = cx.chat_stream(spaces(max_tokens));
    let first = timeout(PATIENCE, updates.next()).await.unwrap();
    assert!(matches!(first, Some(Ok(ChatUpdate::Text(_)))));
    updates
}

/// A model that writes spaces for as long as it may.
fn tireless() -> tempfile::TempDir {
    let folder = Tiny { indifferent: true, ..Tiny::default() }.write();
    edit(&folder, "config.json", |config| config["max_position_embeddings"] = json!(1 << 24));
    folder
}

fn spaces(max_tokens: u32) -> Request {
    let mut request = ask_for(json!({"type": "string"}));
    request.settings.max_tokens = Some(max_tokens);
    request
}

#[tokio::test]
async fn an_answer_is_the_same_alone_and_in_company() {
    let folder = Tiny::default().write();
    let schema = object(json!({"a": {"type": "string", "maxLength": 9}, "b": {"type": "boolean"}}));
    let request = |number: u32| {
        let prompt = format!("{}{number}", "Count the sheep. ".repeat(number as usize % 5 * 6));
        let mut request = ask(&prompt, 40 + number);
        request.schema = ask_for(schema.clone()).schema.filter(|_| number.is_multiple_of(3));
        if number.is_multiple_of(2) { sampled(request, number.into()) } else { request }
    };
    let cx = open(&folder).unwrap();
    let together = join_all((0..20).map(|number| written(&cx, request(number)))).await;
    for (number, (text, usage)) in (0..).zip(together) {
        let (alone, own_usage) = written(&open(&folder).unwrap(), request(number)).await;
        assert_eq!((text, usage.output_tokens), (alone, own_usage.output_tokens), "{number}");
    }
}

#[tokio::test]
async fn calls_that_come_together_read_their_shared_start_once() {
    let folder = Tiny::default().write();
    let cx = open(&folder).unwrap();
    let task = "Sum this up. ".repeat(25);
    let calls = (0..6).map(|number| written(&cx, ask(&format!("{task}{number}"), 5)));
    let replies = join_all(calls).await;
    let reused = replies.iter().filter(|(_, usage)| usage.cache_read_tokens > task.len() as u64);
    assert_eq!(reused.count(), 5);
}

#[tokio::test]
async fn a_long_reply_neither_holds_up_other_calls_nor_shares_their_errors() {
    let folder = tireless();
    let cx = open(&folder).unwrap();
    let mut long = endless(&cx, 1_000_000).await;
    let refused = Request::new([Message::user("a"), Message::system("b")]);
    assert_eq!(cx.chat(refused).await.unwrap_err().kind(), ErrorKind::BadRequest);
    assert_eq!(timeout(PATIENCE, written(&cx, spaces(5))).await.unwrap().1.output_tokens, 5);
    for _ in 0..200 {
        assert!(matches!(long.next().await, Some(Ok(ChatUpdate::Text(_)))));
    }
}

#[tokio::test]
async fn a_call_waits_for_room_until_another_is_dropped() {
    let folder = tireless();
    let cx = open(&folder).unwrap();
    // Eight fill every place, and the longest reply alone could fill the memory.
    for (calls, max_tokens) in [(8, 500_000), (1, u32::MAX)] {
        let mut running = join_all((0..calls).map(|_| endless(&cx, max_tokens))).await;
        let mut waiting = Box::pin(written(&cx, spaces(5)));
        assert!(timeout(Duration::from_millis(200), &mut waiting).await.is_err());
        running.pop();
        assert_eq!(timeout(PATIENCE, waiting).await.unwrap().1.output_tokens, 5);
    }
}

#[tokio::test]
async fn a_call_dropped_while_it_waits_holds_up_no_other() {
    let folder = tireless();
    let cx = open(&folder).unwrap();
    let _running = endless(&cx, 1_000_000).await;
    assert!(timeout(Duration::from_millis(200), cx.chat(spaces(u32::MAX))).await.is_err());
    assert_eq!(timeout(PATIENCE, written(&cx, spaces(5))).await.unwrap().1.output_tokens, 5);
}

#[tokio::test]
async fn dropping_a_call_stops_the_reading_of_its_prompt() {
    let folder = tireless();
    let cx = open(&folder).unwrap();
    written(&cx, spaces(1)).await;
    let long = cx.chat(ask(&"long ".repeat(20_000), 1));
    assert!(timeout(Duration::from_millis(500), long).await.is_err());
    assert_eq!(timeout(PATIENCE, written(&cx, spaces(5))).await.unwrap().1.output_tokens, 5);
}

#[tokio::test]
async fn a_reader_who_calls_the_model_does_not_wait_on_its_own_batch_or_stream() {
    use dspy::prelude::*;

    sig!(Judge: text -> verdict: bool);
    let folder = Tiny::default().write();
    let cx = open(&folder).unwrap();
    let judge = Predict::<Judge>::new();
    let input = |number: usize| JudgeInput::new("a".repeat(number));
    let own_call = async || timeout(PATIENCE, judge.call(&cx, input(0))).await.unwrap().unwrap();
    // More than the model has places for.
    let mut batch = judge.batch(&cx, (1..20).map(input)).concurrency(16);
    batch.next().await.unwrap().unwrap();
    own_call().await;
    let mut streams: Vec<_> = (1..10).map(|number| judge.stream(&cx, input(number))).collect();
    for updates in &mut streams {
        timeout(PATIENCE, updates.next()).await.unwrap().unwrap().unwrap();
    }
    own_call().await;
}
