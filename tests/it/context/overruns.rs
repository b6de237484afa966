//! Budgets hold on text that is hard to estimate, and behind servers that add prompts of their own.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Delta, Price, Provider, Reasoning, Reply, Request, Sink, Usage};
use dspy_tests::{MockServer, Response};
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep};

const SENTENCE: &str = "The committee agreed that further work was needed. ";

/// Takes a second, writes all that it may, and adds up what it bills.
#[derive(Clone, Default)]
struct Server {
    hidden_prompt: u64,
    billed: Arc<AtomicU64>,
}

impl Server {
    fn hiding(hidden_prompt: u64) -> Self {
        Self { hidden_prompt, ..Self::default() }
    }

    fn context(&self) -> Context {
        let lm = Lm::custom("server", self.clone()).max_tokens(20).price(Price::new(1.0, 1.0));
        Context::new(lm.build().unwrap())
    }

    fn billed(&self) -> u64 {
        self.billed.load(Ordering::Relaxed)
    }
}

impl Provider for Server {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        // A word of the sentence is one token, and so is each byte of any other text.
        let count = |message: &Message| {
            let text = message.text();
            text.matches(SENTENCE).count() * 9 + text.replace(SENTENCE, "").len()
        };
        let input = request.messages.iter().map(count).sum::<usize>() as u64 + self.hidden_prompt;
        let usage = Usage::new(input, request.settings.max_tokens.unwrap().into());
        self.billed.fetch_add(usage.total_tokens(), Ordering::Relaxed);
        sleep(Duration::from_secs(1)).await;
        Ok(Reply::new("ok").with_usage(usage))
    }
}

async fn say(cx: &Context, text: impl Into<String>) -> Result<Reply> {
    cx.chat([Message::user(text)]).await
}

#[tokio::test(start_paused = true)]
async fn dense_text_does_not_pass_a_budget() {
    for budget in [Budget::tokens(10_000), Budget::usd(0.01)] {
        let server = Server::default();
        let cx = server.context().with_budget(budget);
        say(&cx, "t\nf\n".repeat(50)).await.unwrap();
        let error = say(&cx, "t\nf\n".repeat(3900)).await.unwrap_err();
        assert_eq!((error.kind(), server.billed()), (ErrorKind::Budget, 220));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hidden_prompt_is_learned_from_one_request() {
    for (limit, answered) in [(2000, 1), (12_000, 2), (100_000, 8)] {
        let server = Server::hiding(5000);
        let cx = server.context().with_budget(Budget::tokens(limit));
        let results = join_all((0..8).map(|_| say(&cx, "Hi"))).await;
        assert_eq!(results.iter().flatten().count(), answered);
        assert_eq!(server.billed(), 5022 * answered as u64);
    }
}

#[tokio::test(start_paused = true)]
async fn later_budgets_know_what_the_server_adds() {
    let server = Server::hiding(5000);
    let cx = server.context();
    say(&cx.with_budget(Budget::tokens(2000)), "Hi").await.unwrap();
    let error = say(&cx.with_budget(Budget::tokens(2000)), "Hello").await.unwrap_err();
    assert_eq!((error.kind(), server.billed()), (ErrorKind::Budget, 5022));
}

#[tokio::test(start_paused = true)]
async fn only_a_first_request_under_a_tight_budget_goes_alone() {
    for (limit, seconds) in [(10_000, 2), (10_000_000, 1)] {
        let cx = Server::default().context().with_budget(Budget::tokens(limit));
        let started = Instant::now();
        assert!(join_all((0..8).map(|_| say(&cx, "Hi"))).await.iter().all(Result::is_ok));
        assert_eq!(started.elapsed().as_secs(), seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn no_mix_of_prompts_passes_a_budget_that_covers_its_first_request() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let server = Server::hiding(rng.u64(..3) * rng.u64(..700));
        let limit = rng.u64(4000..20_000);
        let cx = server.context().with_budget(Budget::tokens(limit));
        let calls = (0..60).map(|_| {
            let text = if rng.bool() {
                SENTENCE.repeat(rng.usize(1..40))
            } else {
                "x".repeat(rng.usize(1..2000))
            };
            say(&cx, text)
        });
        join_all(calls).await;
        assert!(
            (limit / 2..=limit).contains(&server.billed()),
            "{seed}: {} of {limit}",
            server.billed()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_growing_conversation_uses_most_of_its_budget() {
    let server = Server::default();
    let cx = server.context().with_budget(Budget::tokens(20_000));
    let mut messages = vec![Message::user(SENTENCE.repeat(200))];
    while cx.chat(messages.clone()).await.is_ok() {
        messages.extend([Message::assistant("ok"), Message::user(SENTENCE)]);
    }
    assert!((18_000..=20_000).contains(&server.billed()), "{}", server.billed());
}

#[tokio::test(start_paused = true)]
async fn one_long_prompt_does_not_bar_small_budgets() {
    let cx = Server::default().context();
    say(&cx.with_budget(Budget::tokens(1_000_000)), "x".repeat(100_000)).await.unwrap();
    let small = cx.with_budget(Budget::tokens(500));
    for _ in 0..3 {
        say(&small, "Hi").await.unwrap();
    }
}

#[tokio::test]
async fn tools_and_text_that_normalizing_lengthens_are_bounded() {
    let model = Scripted::always("ok");
    let lm = model.builder("with-tools").supports_tools(true).build().unwrap();
    let cx = Context::new(lm).with_budget(Budget::tokens(3000));
    let digits = json!({"type": "object", "description": "1 ".repeat(1500)});
    let parameters = dspy::Schema::from_json(digits).unwrap();
    let mut with_tool = Request::new([Message::user("Hi")]);
    with_tool.tools.push(dspy::ToolSpec {
        name: "t".into(),
        description: String::new(),
        parameters,
    });
    // Each of these characters becomes 33 bytes under NFKC.
    let ligatures = Request::new([Message::user("\u{FDFA}".repeat(100))]);
    for request in [with_tool, ligatures] {
        assert_eq!(cx.chat(request).await.unwrap_err().kind(), ErrorKind::Budget);
    }
    assert_eq!(model.calls(), 0);
}

#[tokio::test]
async fn embeddings_stay_within_a_budget_and_use_most_of_it() {
    for (text, tokens_each) in [("t\nf\n".repeat(25), 102), (SENTENCE.repeat(2), 20)] {
        let server = MockServer::answering(move |request| {
            let count = request.body["input"].as_array().unwrap().len();
            let data: Vec<_> =
                (0..count).map(|index| json!({"index": index, "embedding": [1.0]})).collect();
            Response::json(json!({"data": data, "usage": {"prompt_tokens": count * tokens_each}}))
        })
        .await;
        let embedder = Embedder::builder("openai-compatible/e").base_url(server.base_url());
        let cx = Scripted::new().context().with_budget(Budget::tokens(3000));
        let texts = (0..200).map(|number| format!("{text}{number}"));
        let error = embedder.build().unwrap().embed(&cx, texts).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Budget);
        assert!((2700..=3000).contains(&error.usage().total_tokens()), "{:?}", error.usage());
    }
}

#[tokio::test]
async fn a_model_that_thinks_gets_room_to() {
    let model = Scripted::always("ok");
    let builders = [
        model.builder("gpt-4o"),
        model.builder("gpt-6-luna"),
        model.builder("other").reasoning(Reasoning::Budget(10_000)),
    ];
    for builder in builders {
        let cx = Context::new(builder.build().unwrap()).with_budget(Budget::tokens(100_000));
        say(&cx, "Hi").await.unwrap();
    }
    let limits: Vec<_> = model.requests().iter().map(|sent| sent.settings.max_tokens).collect();
    assert_eq!(limits, [4096, 16_000, 14_096].map(Some));
}

/// Writes one word, and never ends.
struct Endless;

impl Provider for Endless {
    async fn complete(&self, _: &Request) -> Result<Reply> {
        std::future::pending().await
    }

    async fn stream(&self, request: &Request, sink: Sink<'_>) -> Result<Reply> {
        sink(Delta::Text("Once".into()));
        self.complete(request).await
    }
}

#[tokio::test(start_paused = true)]
async fn events_tell_of_requests_that_were_dropped_or_timed_out() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let listener = Arc::clone(&heard);
    let lm = Lm::custom("endless", Endless).max_tokens(100).max_retries(0);
    let plain = Context::new(lm.build().unwrap()).with_subscriber(move |event| {
        if let Event::Tokens { usage, is_estimate: true, .. } = event {
            listener.lock().unwrap().push(usage.total_tokens());
        }
    });
    let metered = plain.with_budget(Budget::tokens(1000));
    for cx in [&plain, &metered] {
        cx.chat_stream([Message::user("Hi")]).next().await.unwrap().unwrap();
    }
    assert_eq!(say(&metered, "Hi").await.unwrap_err().kind(), ErrorKind::Timeout);

    let heard = heard.lock().unwrap();
    let prompt = Request::new([Message::user("Hi")]).estimate_tokens();
    assert_eq!((heard.len(), heard[0]), (3, prompt));
    assert_eq!(metered.remaining().tokens, Some(1000 - heard[1] - heard[2]));
}
