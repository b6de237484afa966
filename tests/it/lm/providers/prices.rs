//! What a call costs, and calls that would be paid for twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use dspy::ErrorKind;
use dspy::lm::{Lm, LmBuilder, PriceList, Provider, Reply, Request};
use dspy_tests::{MockServer, Response};
use serde_json::json;

use super::fixtures::any_api;
use super::{ask, hello, one_try};

/// The cost of the reply in millionths of a dollar.
async fn cost(lm: LmBuilder) -> Option<f64> {
    let usd = ask(&one_try(lm), hello(), false).await.unwrap().cost();
    usd.map(|usd| (usd * 1e6).round())
}

#[tokio::test]
async fn the_newest_models_have_their_prices() {
    // Each reply has 100 tokens of input and 20 of output.
    let server = any_api().await;
    for (model, input_rate, output_rate) in [
        ("openai/gpt-6.2-sol", 2.0, 10.0),
        ("azure/gpt-6.2-astra", 8.0, 40.0),
        ("openai/gpt-6.3-astra-2026-12-10", 8.0, 40.0),
        ("anthropic/claude-sonnet-5-6", 2.0, 10.0),
        ("anthropic/claude-opus-5-6", 4.0, 20.0),
        ("anthropic/claude-fable-5-2", 8.0, 40.0),
        ("gemini/gemini-4-carbon", 4.0, 20.0),
        ("gemini/gemini-4-hydrogen", 1.5, 7.5),
        ("gemini/gemini-4-neon", 3.0, 15.0),
        ("gemini/gemini-helium", 1.5, 7.5),
    ] {
        let expected = 100.0 * input_rate + 20.0 * output_rate;
        assert_eq!(cost(server.lm_named(model)).await, Some(expected), "{model}");
    }
    assert_eq!(cost(server.lm_named("openai/gpt-6.2-sol-pro")).await, None);
}

#[tokio::test]
async fn openais_cache_writes_and_reads_have_their_own_rates() {
    let details = json!({"cached_tokens": 4000, "cache_write_tokens": 2000});
    let text = json!({"type": "output_text", "text": "Hi"});
    let server = MockServer::start([Response::json(json!({
        "status": "completed",
        "output": [{"type": "message", "role": "assistant", "content": [text]}],
        "usage": {"input_tokens": 7000, "input_tokens_details": details, "output_tokens": 10},
    }))])
    .await;
    let expected = 1000.0 * 2.0 + 4000.0 * 0.1 + 2000.0 * 2.5 + 10.0 * 10.0;
    assert_eq!(cost(server.lm_named("openai/gpt-6.2-sol")).await, Some(expected));
}

#[tokio::test]
async fn the_users_list_comes_before_the_bundled_one() {
    let entry = |id: &str| json!({"id": id, "match": {"equals": id}, "prices": {"input_mtok": 3, "output_mtok": 5}});
    let models = [entry("gpt-7"), entry("gpt-6-luna")];
    let seller =
        json!({"id": "openai", "name": "OpenAI", "api_pattern": "openai", "models": models});
    let list = PriceList::from_json(json!([seller]).to_string()).unwrap();
    let server = any_api().await;
    let listed = |model| server.lm_named(model).price_list(list.clone());
    assert_eq!(cost(server.lm_named("openai/gpt-7")).await, None);
    assert_eq!(cost(listed("openai/gpt-7")).await, Some(400.0));
    assert_eq!(cost(listed("openai/gpt-6-luna")).await, Some(400.0));
    assert_eq!(cost(listed("anthropic/claude-opus-5-6")).await, Some(800.0));
    assert_eq!(PriceList::from_json("{").unwrap_err().kind(), ErrorKind::Config);
}

struct Silent(Arc<AtomicUsize>);

impl Provider for Silent {
    async fn complete(&self, _: &Request) -> dspy::Result<Reply> {
        self.0.fetch_add(1, Ordering::Relaxed);
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_short_timeout_is_retried() {
    let tries = Arc::new(AtomicUsize::new(0));
    let lm = Lm::custom("silent", Silent(Arc::clone(&tries)));
    for (lm, expected_tries) in [(lm.clone(), 1), (lm.timeout(Duration::from_secs(20)), 3)] {
        let error = ask(&lm.build().unwrap(), hello(), false).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Timeout);
        assert_eq!(tries.swap(0, Ordering::Relaxed), expected_tries);
    }
}
