//! A batch or a stream stands still while its reader does something else. The reader's own calls
//! must not wait for what that holds.

use std::time::Duration;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Exa, Nearest, Provider, Reply, Request};
use dspy_tests::{MockServer, Response};
use futures_util::FutureExt;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::common::{Qa, QaOutput, answer, question};

/// A call that has not ended by then is stuck.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a request takes on the paused clock.
const LATENCY: Duration = Duration::from_millis(200);

struct Slow;

impl Provider for Slow {
    async fn complete(&self, _: &Request) -> Result<Reply> {
        sleep(LATENCY).await;
        Ok(Reply::new(answer("a")))
    }
}

/// Reads a stream for `read_for`, makes the same call while the stream is paused, and reads on.
async fn call_while_paused(
    qa: impl Module<Input = crate::common::QaInput>,
    cx: &Context,
    read_for: Duration,
) {
    let mut updates = qa.stream(cx, question());
    assert!(timeout(read_for, updates.next()).await.is_err(), "the stream is still waiting");
    timeout(PATIENCE, qa.call(cx, question())).await.unwrap().unwrap();
    while let Some(update) = updates.next().await {
        update.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_does_not_hold_the_first_embedding_of_demos() {
    let slow = Embedder::custom("slow", |texts: Vec<String>| async move {
        sleep(LATENCY).await;
        Ok(vec![vec![1.0]; texts.len()])
    });
    let nearest = Nearest::new(1).embedder(&slow.build().unwrap());
    let mut qa = Predict::<Qa>::new().demo(question(), QaOutput { answer: "a".into() });
    qa.visit_mut("", &mut |_, predictor| predictor.tuning_mut().nearest = Some(nearest.clone()));
    // The query is embedded first, and then the demos.
    let cx = Scripted::always(answer("a")).context();
    call_while_paused(qa, &cx, LATENCY * 3 / 2).await;
}

#[tokio::test(start_paused = true)]
async fn a_stream_holds_no_slot_budget_or_cache_entry() {
    let slow = || Lm::custom("slow", Slow).max_tokens(20);
    let contexts = || {
        let plain = Context::new(slow().build().unwrap());
        [
            Context::new(slow().concurrency(1).build().unwrap()),
            plain.with_budget(Budget::tokens(10_000)),
            plain.with_cache(Cache::memory()),
        ]
    };
    for cx in contexts() {
        call_while_paused(Predict::<Qa>::new(), &cx, LATENCY / 4).await;
    }
    // The calls under a vote report no progress, so they are not streamed themselves.
    for cx in contexts() {
        call_while_paused(Majority::new(Predict::<Qa>::new(), 1), &cx, LATENCY / 4).await;
    }
}

#[tokio::test]
async fn neither_holds_what_was_set_aside_for_exa() {
    let found = json!({"results": [], "costDollars": {"total": 0.0001}});
    let server = MockServer::answering(move |_| Response::json(found.clone())).await;
    let exa = Exa::builder().base_url(server.base_url()).api_key("k").build().unwrap();
    // There is room for one search at a time.
    let cx = Scripted::new().context().with_budget(Budget::usd(0.02));
    let search = Retrieve::new(exa, 2);

    // One poll starts a search, which cannot end before the server has had a turn.
    let mut batch = search.batch(&cx, ["a", "b", "c"].map(Into::into));
    assert!(batch.next().now_or_never().is_none());
    timeout(PATIENCE, search.call(&cx, "mine".into())).await.unwrap().unwrap();
    assert!(batch.await.iter().all(Result::is_ok));

    let mut updates = search.stream(&cx, "a".into());
    assert!(updates.next().now_or_never().is_none());
    timeout(PATIENCE, search.call(&cx, "mine".into())).await.unwrap().unwrap();
}
