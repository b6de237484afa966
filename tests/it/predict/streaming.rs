use std::collections::BTreeMap;
use std::time::Duration;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy_tests::{MockServer, Response};
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::common::{Qa, answer, question};

sig!(Card: topic -> title, score: u32, points: Vec<String>);

async fn updates<M: Module>(module: &M, cx: &Context, input: M::Input) -> Vec<Update<M::Output>> {
    module.stream(cx, input).map(Result::unwrap).collect().await
}

fn text_by_field<T>(updates: &[Update<T>]) -> BTreeMap<String, String> {
    let mut fields = BTreeMap::<_, String>::new();
    for update in updates {
        if let Update::Text { predictor, field, text } = update {
            fields.entry(format!("{predictor}:{field}")).or_default().push_str(text);
        }
    }
    fields
}

fn partials<T>(updates: &[Update<T>]) -> Vec<&Value> {
    updates
        .iter()
        .filter_map(
            |update| if let Update::Partial { value, .. } = update { Some(value) } else { None },
        )
        .collect()
}

#[tokio::test]
async fn any_split_of_a_reply_gives_the_same_text() {
    let reply = r#"<think>{"title": "draft"}</think>Sure {ok}: {"Title": "Caf\u00e9 \"\ud83d\ude80\"\n", "score": 12, "points": ["é", "b"]}"#;
    let chars: Vec<_> = reply.chars().collect();
    for size in [1, 2, 3, 7, 1000] {
        let pieces: Vec<String> = chars.chunks(size).map(|piece| piece.iter().collect()).collect();
        let server = MockServer::start([
            Response::chat_stream(pieces.iter().map(String::as_str)).split(size * 13)
        ])
        .await;
        let updates = updates(
            &Predict::<Card>::new(),
            &Context::new(server.lm().build().unwrap()),
            CardInput::new("x"),
        )
        .await;

        let expected =
            [("self:points[0]", "é"), ("self:points[1]", "b"), ("self:title", "Café \"🚀\"\n")];
        assert_eq!(
            text_by_field(&updates),
            expected.map(|(field, text)| (field.into(), text.into())).into()
        );
        let partials = partials(&updates);
        assert!(
            partials.iter().all(|partial| partial.get("score").is_none_or(|score| score == 12))
        );
        assert_eq!(
            **partials.last().unwrap(),
            json!({"title": "Café \"🚀\"\n", "score": 12, "points": ["é", "b"]})
        );
        assert!(
            matches!(updates.last(), Some(Update::Done(out)) if out.score == 12 && out.usage().total_tokens() == 15)
        );
    }
}

#[tokio::test]
async fn a_reask_is_announced() {
    let cx = Scripted::replies(["Bergen", "Oslo"].map(answer)).context();
    let updates = updates(
        &Predict::<Qa>::new().require("it is Oslo", |_, out| out.answer == "Oslo"),
        &cx,
        question(),
    )
    .await;
    let at = updates.iter().position(|update| matches!(update, Update::Restart { failures, .. } if failures[0].expected == "it is Oslo")).unwrap();
    assert_eq!(
        [&updates[..at], &updates[at..]].map(|part| text_by_field(part)["self:answer"].clone()),
        ["Bergen", "Oslo"]
    );
}

#[tokio::test]
async fn a_composed_module_streams_by_predictor_even_from_the_cache() {
    let cx =
        Scripted::replies([answer("Oslo"), r#"{"reasoning": "it is", "answer": "yes"}"#.into()])
            .context()
            .with_cache(Cache::memory());
    let pipeline = Predict::<Qa>::new()
        .then_with(|out| crate::common::QaInput::new(out.answer), ChainOfThought::<Qa>::new());
    for _ in 0..2 {
        let fields = text_by_field(&updates(&pipeline, &cx, question()).await);
        assert_eq!(
            fields.keys().collect::<Vec<_>>(),
            ["steps[0]:answer", "steps[1].predict:answer", "steps[1].predict:reasoning"]
        );
    }
}

#[tokio::test]
async fn the_snapshots_of_a_long_reply_stay_linear() {
    let text = "word ".repeat(40_000);
    let updates =
        updates(&Predict::<Qa>::new(), &Scripted::always(answer(&text)).context(), question())
            .await;
    let copied: usize =
        partials(&updates).iter().map(|partial| partial["answer"].as_str().unwrap().len()).sum();
    assert!(copied < 15 * text.len(), "{copied}");
    assert_eq!(text_by_field(&updates)["self:answer"], text);
}

#[tokio::test]
async fn a_stream_that_stops_early_is_an_error_and_is_not_replayed() {
    let server =
        MockServer::answering(|_| Response::chat_stream([&answer("Oslo")[..]]).first_chunks(1))
            .await;
    let cx = Context::new(server.lm().build().unwrap());
    let qa = Predict::<Qa>::new();
    let last = qa.stream(&cx, question()).collect::<Vec<_>>().await.pop().unwrap();
    assert_eq!((last.unwrap_err().kind(), server.requests().len()), (ErrorKind::Connection, 1));
}

#[tokio::test]
async fn dropping_the_updates_cancels_the_request() {
    let server = MockServer::start([Response::chat_stream(["{\"answer\": \"Os", "lo\"}"])
        .first_chunks(1)
        .then_stall()])
    .await;
    let cx = Context::new(server.lm().build().unwrap());
    let qa = Predict::<Qa>::new();
    let mut updates = qa.stream(&cx, question());
    assert!(matches!(updates.next().await, Some(Ok(Update::Text { .. }))));
    drop(updates);
    let closed = async {
        while server.in_flight() > 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), closed).await.unwrap();
}

#[tokio::test]
async fn a_call_made_between_updates_does_not_wait_on_the_stream() {
    let server = MockServer::answering(|request| match request.body["stream"].as_bool() {
        Some(true) => {
            Response::chat_stream([r#"{"answer": "Os"#, r#"lo"}"#]).pace(Duration::from_millis(20))
        }
        _ => Response::chat(r#"{"answer": "Oslo"}"#),
    })
    .await;
    let limited = Context::new(server.lm().concurrency(1).build().unwrap());
    let metered = Context::new(server.lm().build().unwrap()).with_budget(Budget::tokens(5000));
    let qa = Predict::<Qa>::new();
    for cx in [limited, metered] {
        let mut updates = qa.stream(&cx, question());
        assert!(matches!(updates.next().await, Some(Ok(Update::Text { .. }))));
        let inner = tokio::time::timeout(Duration::from_secs(10), qa.call(&cx, question())).await;
        assert_eq!(inner.unwrap().unwrap().answer, "Oslo");
        while !matches!(updates.next().await.unwrap().unwrap(), Update::Done(_)) {}
    }
}

#[tokio::test]
async fn dropping_a_stream_frees_its_slot() {
    let stalled = Response::chat_stream([r#"{"answer": "Os"#, "lo"]).first_chunks(1).then_stall();
    let server = MockServer::start([stalled, Response::chat(r#"{"answer": "Oslo"}"#)]).await;
    let cx = Context::new(server.lm().concurrency(1).build().unwrap());
    let qa = Predict::<Qa>::new();
    qa.stream(&cx, question()).next().await.unwrap().unwrap();
    let next = tokio::time::timeout(Duration::from_secs(10), qa.call(&cx, question())).await;
    assert_eq!(next.unwrap().unwrap().answer, "Oslo");
}

#[tokio::test]
async fn long_paths_do_not_multiply_the_size_of_a_reply() {
    for depth in [9, 90] {
        let open = format!("{{\"{}\":", "k".repeat(100)).repeat(depth);
        let items = r#""x","#.repeat(5000);
        let reply = format!(r#"{{"answer":"a","x":{open}[{items}"x"]{}}}"#, "}".repeat(depth));
        let cx = dspy::testing::Scripted::always(&reply).context();
        let predict = Predict::<Qa>::new();
        let mut updates = predict.stream(&cx, question());
        let mut bytes = 0;
        while let Some(update) = updates.next().await {
            if let Update::Text { field, text, .. } = update.unwrap() {
                bytes += field.len() + text.len();
            }
        }
        assert!((1..20 * reply.len()).contains(&bytes), "{bytes} bytes from {}", reply.len());
    }
}
