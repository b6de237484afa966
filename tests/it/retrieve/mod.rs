//! Retrievers: the trait, the embedded indexes and the remote stores.

mod clients;
mod index;
#[cfg(feature = "local")]
mod reranker;
mod stores;
mod vendors;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use dspy::prelude::*;
use dspy::testing::Scripted;

fn context() -> Context {
    Scripted::new().context()
}

fn harbour() -> Vec<Passage> {
    vec![
        Passage::new("tide", "High tide is at noon.").with_source("tides.txt"),
        Passage::new("ferry", "The ferry leaves at dawn."),
        Passage::new("café", "The café by the boat sells bread at dawn."),
    ]
}

/// An embedder with a direction for each list of words.
fn topics(name: &str, topics: [&'static [&'static str]; 2]) -> Embedder {
    let vector = move |text: &String| {
        topics.map(|words| words.iter().filter(|word| text.contains(*word)).count() as f32).to_vec()
    };
    let embed = move |texts: Vec<String>| async move { Ok(texts.iter().map(vector).collect()) };
    Embedder::custom(name, embed).build().unwrap()
}

fn embedder() -> Embedder {
    topics("topics", [&["ferry", "boat", "ship"], &["tide", "bread", "water"]])
}

fn ids(passages: &[Passage]) -> Vec<&str> {
    passages.iter().map(|passage| &*passage.id).collect()
}

#[tokio::test]
async fn every_form_of_closure_is_a_retriever() {
    async fn function(_: Context, _: String, _: usize) -> Result<Vec<Passage>> {
        Ok(harbour())
    }
    let shared = Arc::new(harbour());
    let owned = harbour();
    let lending = async move |_: Context, _: String, _: usize| Ok(shared.to_vec());
    let plain = move |_: Context, _: String, _: usize| async move { Ok(owned) };
    for step in
        [Retrieve::new(function, 2), Retrieve::new(lending, 2), Retrieve::new(Arc::new(plain), 2)]
    {
        assert!(step.call(&context(), " ".into()).await.unwrap().is_empty());
        let call = tokio::spawn(async move { step.call(&context(), "any".into()).await });
        assert_eq!(ids(&call.await.unwrap().unwrap()), ["tide", "ferry"]);
    }
}

#[derive(Parameters)]
struct Both {
    index: Index,
    tool: Tool,
}

impl Module for Both {
    type Input = ();
    type Output = serde_json::Value;

    async fn forward(&self, cx: &Context, (): ()) -> Result<Self::Output> {
        self.index.retrieve(cx, "ferry", 1).await?;
        self.tool.call(cx, r#"{"query": "tide"}"#).await
    }
}

#[tokio::test]
async fn a_retrieval_reaches_the_trace_and_the_events_from_a_step_or_a_tool() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let cx = context().with_subscriber(move |event| {
        if let Event::Retrieval { path, retriever, query, .. } = event {
            log.lock().unwrap().push(format!("{path} {retriever} {query}"));
        }
    });
    let index = Index::bm25(harbour()).unwrap();
    let program =
        Both { tool: Retrieve::new(index.clone(), 1).into_tool("search", "Search."), index };
    let out = program.call(&cx, ()).await.unwrap();
    assert_eq!(out[0]["source"], "tides.txt");
    let found: Vec<_> =
        out.trace().retrievals().flat_map(|retrieval| ids(&retrieval.passages)).collect();
    assert_eq!(found, ["ferry", "tide"]);
    assert_eq!(*seen.lock().unwrap(), ["Both bm25 ferry", "Both bm25 tide"]);
    assert!(program.named_predictors().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_time_budget_ends_a_search() {
    let stalled = async |_: Context, _: String, _: usize| std::future::pending().await;
    let cx = context().with_budget(Budget::time(Duration::from_secs(1)));
    assert_eq!(stalled.retrieve(&cx, "any", 1).await.unwrap_err().kind(), ErrorKind::Budget);
}

#[test]
fn splitting_keeps_every_character_within_the_limit() {
    let pieces = ["a", "word", " ", ". ", "\n", "\r\n\r\n", "。", "é", "图", "🙂"];
    let bare = |text: &str| text.split_whitespace().collect::<String>();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let text: String =
            (0..random.usize(..80)).map(|_| random.choice(pieces).unwrap()).collect();
        let limit = random.usize(1..30);
        let passages = Passage::split("doc", &text, limit).unwrap();
        assert!(passages.iter().all(|passage| (1..=limit).contains(&passage.text.chars().count())));
        assert_eq!(
            passages.iter().map(|passage| bare(&passage.text)).collect::<String>(),
            bare(&text)
        );
        Index::bm25(passages).unwrap();
    }
    assert_eq!(Passage::split("doc", "a", 0).unwrap_err().kind(), ErrorKind::Config);
}
