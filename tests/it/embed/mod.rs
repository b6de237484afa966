//! Embedders: their wire formats, and the path through the context.

#[cfg(feature = "local")]
mod local;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{EmbedderBuilder, Price};
use dspy_tests::{MockServer, Received, Response};
use futures_util::future::{OptionFuture, join};
use serde_json::{Value, json};

use crate::common::{Qa, answer, question};

const KEY: &str = "test-key-0123456789";

fn context() -> Context {
    Scripted::new().context()
}

fn on(server: &MockServer, model: &str) -> EmbedderBuilder {
    Embedder::builder(model).base_url(server.base_url()).api_key(KEY)
}

/// Gives the text `n` the direction `[n, 1]`, in each API's format. OpenAI's come in reverse.
fn numbered(request: &Received) -> Response {
    let vector = |text: &Value| json!([text.as_str().unwrap().parse::<f32>().unwrap(), 1]);
    if let Some(requests) = request.body["requests"].as_array() {
        let wrap =
            |request: &Value| json!({"values": vector(&request["content"]["parts"][0]["text"])});
        return Response::json(json!({"embeddings": requests.iter().map(wrap).collect::<Value>()}));
    }
    let texts = request.body["input"].as_array().unwrap();
    if request.path.ends_with("/api/embed") {
        let vectors: Value = texts.iter().map(vector).collect();
        return Response::json(json!({"embeddings": vectors, "prompt_eval_count": texts.len()}));
    }
    let wrap = |(index, text)| json!({"index": index, "embedding": vector(text)});
    let data: Value = texts.iter().enumerate().rev().map(wrap).collect();
    Response::json(json!({"data": data, "usage": {"prompt_tokens": texts.len()}}))
}

fn numbers(vectors: Vec<Vec<f32>>) -> Vec<u32> {
    vectors.iter().map(|vector| (vector[0] / vector[1]).round() as u32).collect()
}

#[tokio::test]
async fn each_api_is_batched_and_keeps_the_order() {
    for (model, path, batches) in [
        ("openai/m", "/v1/embeddings", 3),
        ("openai-compatible/m", "/v1/embeddings", 3),
        ("gemini/m", "/v1/models/m:batchEmbedContents", 6),
        ("ollama/m", "/v1/api/embed", 3),
    ] {
        let server = MockServer::answering(numbered).await;
        let cx = context();
        let embedder = on(&server, model).build().unwrap();
        let texts = (0..600).map(|number| number.to_string());
        let call = tokio::spawn(async move { embedder.embed(&cx, texts).await });
        assert_eq!(numbers(call.await.unwrap().unwrap()), Vec::from_iter(0..600), "{model}");
        let requests = server.requests();
        assert_eq!((requests.len(), &*requests[0].path), (batches, path));
    }
}

#[tokio::test]
async fn the_requests_are_what_each_api_takes() {
    let content = json!({"parts": [{"text": "01"}]});
    for (model, body) in [
        (
            "openai/m",
            json!({"model": "m", "input": ["01"], "dimensions": 2, "encoding_format": "float"}),
        ),
        ("ollama/m", json!({"model": "m", "input": ["01"], "dimensions": 2, "truncate": false})),
        (
            "gemini/models/m",
            json!({"requests": [{"model": "models/m", "content": content, "outputDimensionality": 2}]}),
        ),
    ] {
        let server = MockServer::answering(numbered).await;
        let embedder = on(&server, model).dimensions(2).prefixes("0", "9").build().unwrap();
        embedder.embed_query(&context(), "1").await.unwrap();
        assert_eq!(server.requests()[0].body, body);
        assert_eq!(numbers(embedder.embed(&context(), ["1"]).await.unwrap()), [91]);
    }
}

#[tokio::test]
async fn long_texts_are_split_at_the_limit_on_tokens() {
    let server = MockServer::answering(numbered).await;
    let texts = (1..=5).map(|number| "0".repeat(120_000) + &number.to_string());
    let vectors = on(&server, "openai/m").build().unwrap().embed(&context(), texts).await.unwrap();
    assert_eq!((numbers(vectors), server.requests().len()), (vec![1, 2, 3, 4, 5], 3));
}

#[tokio::test]
async fn only_new_texts_are_sent_and_paid_for() {
    let server = MockServer::answering(numbered).await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let cx = context().with_cache(Cache::memory()).with_subscriber(move |event| {
        if let Event::Embedding { texts, cached, usage, cost, .. } = event {
            log.lock().unwrap().push((*texts, *cached, usage.input_tokens, *cost));
        }
    });
    let builder = on(&server, "openai/m").price(Price::new(1e6, 0.0));
    let embedder = builder.clone().build().unwrap();
    assert_eq!(numbers(embedder.embed(&cx, ["1", "2", "1"]).await.unwrap()), [1, 2, 1]);
    assert_eq!(numbers(embedder.embed(&cx, ["3", "2"]).await.unwrap()), [3, 2]);
    assert_eq!(server.requests()[1].body["input"], json!(["3"]));
    builder.dimensions(2).build().unwrap().embed(&cx, ["2"]).await.unwrap();
    let expected = [(3, 0, 2, Some(2.0)), (2, 1, 1, Some(1.0)), (1, 0, 1, Some(1.0))];
    assert_eq!(*seen.lock().unwrap(), expected);
}

#[tokio::test]
async fn a_budget_stops_the_batches_and_what_was_paid_for_is_kept() {
    let server = MockServer::answering(numbered).await;
    let embedder = on(&server, "openai/m").batch_size(1).build().unwrap();
    let cx = context().with_cache(Cache::memory());
    let texts = ["1", "2", "3"];
    let error = embedder.embed(&cx.with_budget(Budget::calls(2)), texts).await.unwrap_err();
    assert_eq!((error.kind(), error.usage().input_tokens), (ErrorKind::Budget, 2));
    for budget in [Budget::tokens(1), Budget::usd(1.0), Budget::time(Duration::ZERO)] {
        let error = embedder.embed(&cx.with_budget(budget), texts).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Budget);
    }
    embedder.embed(&cx, texts).await.unwrap();
    assert_eq!(server.requests().len(), 3);
}

#[tokio::test]
async fn listed_models_have_a_price_and_unreported_usage_is_charged_as_estimated() {
    for model in ["openai/text-embedding-3-small", "gemini/gemini-embedding-001"] {
        let server = MockServer::answering(numbered).await;
        let cx = context().with_budget(Budget::usd(1.0));
        on(&server, model).build().unwrap().embed(&cx, ["1"]).await.unwrap();
        assert!((0.999..1.0).contains(&cx.remaining().usd.unwrap()), "{model}");
    }
}

#[tokio::test]
async fn a_wrong_answer_is_never_a_success() {
    let entry = |index: u8, vector: Value| json!({"index": index, "embedding": vector});
    for second in [
        None,
        Some(entry(0, json!([1, 0]))),
        Some(entry(2, json!([1, 0]))),
        Some(entry(1, json!([1]))),
        Some(entry(1, json!([1, null]))),
        Some(entry(1, json!([1, 1e300]))),
        Some(entry(1, json!("AACAPw=="))),
    ] {
        let data: Value = [entry(0, json!([0, 1]))].into_iter().chain(second).collect();
        let server = MockServer::start([Response::json(json!({"data": data}))]).await;
        let result = on(&server, "openai/m").build().unwrap().embed(&context(), ["a", "b"]).await;
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Protocol, "{data}");
    }
    let server = MockServer::answering(numbered).await;
    let ignored = on(&server, "openai/m").dimensions(8).build().unwrap();
    assert!(ignored.embed(&context(), ["1"]).await.unwrap_err().to_string().contains("not 8"));
}

#[tokio::test]
async fn failures_are_retried_and_keep_the_key_out() {
    let busy = Response::error(429, "busy").header("retry-after-ms", "1");
    let server = MockServer::start([busy, Response::error(401, &format!("bad key {KEY}"))]).await;
    let builder = on(&server, "openai/m");
    let embedder = builder.clone().build().unwrap();
    let error = embedder.embed(&context(), ["1"]).await.unwrap_err();
    assert_eq!((error.kind(), server.requests().len()), (ErrorKind::Auth, 2));
    assert!(!format!("{error:?} {builder:?} {embedder:?}").contains(KEY));
}

#[tokio::test]
async fn mistakes_are_refused_before_anything_is_sent() {
    let server = MockServer::answering(numbered).await;
    let embedder = on(&server, "openai/m").build().unwrap();
    let error = embedder.embed(&context(), ["1", " \n"]).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Input && error.to_string().contains("texts[1]"));
    assert!(embedder.embed(&context(), [""; 0]).await.unwrap().is_empty());
    let openai = || on(&server, "openai/m");
    for builder in [on(&server, "anthropic/m"), openai().batch_size(0), openai().truncate(true)] {
        assert_eq!(builder.build().unwrap_err().kind(), ErrorKind::Config);
    }
    assert!(server.requests().is_empty());
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_DATA"]
async fn a_recorded_gemini_reply_is_read() {
    let folder = std::env::var("DSPY_TEST_DATA").unwrap();
    let body = std::fs::read(format!("{folder}/provider-replies/gemini/embeddings.json")).unwrap();
    let server = MockServer::start([Response::bytes(body)]).await;
    let embedder = on(&server, "gemini/gemini-embedding-001").dimensions(256).build().unwrap();
    let vectors = embedder.embed(&context(), ["a", "b", "c"]).await.unwrap();
    assert_eq!(vectors.len(), 3);
    for vector in vectors {
        assert!((vector.iter().map(|number| number * number).sum::<f32>() - 1.0).abs() < 1e-5);
    }
}

/// Embeds its input, beside a model call if it has a predictor.
#[derive(Parameters)]
struct Embeds {
    #[parameters(skip)]
    embedder: Embedder,
    beside: Option<Predict<Qa>>,
}

impl Module for Embeds {
    type Input = String;
    type Output = Vec<f32>;

    async fn forward(&self, cx: &Context, text: String) -> Result<Vec<f32>> {
        let asked = OptionFuture::from(self.beside.as_ref().map(|qa| qa.call(cx, question())));
        join(self.embedder.embed_query(cx, &text), asked).await.0
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_who_embeds_does_not_wait_on_its_own_batch_or_stream() {
    let slow = Embedder::custom("slow", |_| async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok(vec![vec![1.0]])
    });
    let embedder = slow.concurrency(1).build().unwrap();
    let cx = Scripted::always(answer("a few words")).context();
    let work = async {
        let mut module = Embeds { embedder: embedder.clone(), beside: None };
        let mut batch = module.batch(&cx, (0..20).map(|number| number.to_string()));
        while let Some(result) = batch.next().await {
            result.unwrap();
            embedder.embed_query(&cx, "mine").await.unwrap();
        }
        drop(batch);
        module.beside = Some(Predict::new());
        let mut updates = module.stream(&cx, "text".into());
        while let Some(update) = updates.next().await {
            update.unwrap();
            embedder.embed_query(&cx, "mine").await.unwrap();
        }
    };
    tokio::time::timeout(Duration::from_secs(1000), work).await.unwrap();
}
