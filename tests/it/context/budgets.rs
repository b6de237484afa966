use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Finish, Price, Provider, Reply, Request, Usage};
use dspy_tests::{MockServer, Response};
use futures_util::future::join_all;

use crate::common::{Qa, answer, question};

/// Takes a second, and uses every token that it is allowed.
struct Greedy;

impl Provider for Greedy {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let usage = Usage::new(
            request.estimate_tokens(),
            request.settings.max_tokens.unwrap_or(1_000_000).into(),
        );
        Ok(Reply::new(answer("Oslo")).with_usage(usage))
    }
}

fn greedy() -> Context {
    Context::new(
        Lm::custom("greedy", Greedy).price(Price::new(1.0, 4.0)).max_tokens(300).build().unwrap(),
    )
}

async fn spawn_calls(
    cx: &Context,
    count: usize,
) -> Vec<Result<Prediction<crate::common::QaOutput>>> {
    let tasks = (0..count).map(|_| {
        let cx = cx.clone();
        tokio::spawn(async move { Predict::<Qa>::new().call(&cx, question()).await })
    });
    join_all(tasks).await.into_iter().map(Result::unwrap).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn fifty_tasks_share_five_calls() {
    let server = MockServer::answering(|_| Response::chat(&answer("Oslo"))).await;
    let cx = Context::new(server.lm().build().unwrap()).with_budget(Budget::calls(5));
    let results = spawn_calls(&cx, 50).await;
    assert_eq!((server.requests().len(), results.iter().flatten().count()), (5, 5));
    assert!(
        results
            .iter()
            .filter_map(|result| result.as_ref().err())
            .all(|error| error.kind() == ErrorKind::Budget)
    );
}

#[tokio::test(start_paused = true)]
async fn concurrent_calls_never_pass_a_limit_on_tokens_or_cost() {
    let tokens: u64 = spawn_calls(&greedy().with_budget(Budget::tokens(2000)), 50)
        .await
        .iter()
        .flatten()
        .map(|prediction| prediction.usage().total_tokens())
        .sum();
    assert!((1900..=2000).contains(&tokens), "{tokens}");
    let usd: f64 = spawn_calls(&greedy().with_budget(Budget::usd(0.01)), 50)
        .await
        .iter()
        .flatten()
        .filter_map(Prediction::cost)
        .sum();
    assert!((0.0098..=0.01).contains(&usd), "{usd}");
}

#[tokio::test]
async fn calls_wait_for_reservations_that_will_come_back() {
    let server = MockServer::answering(|_| Response::chat(&answer("Oslo"))).await;
    let cx = Context::new(server.lm().build().unwrap()).with_budget(Budget::tokens(1000));
    assert!(spawn_calls(&cx, 20).await.iter().all(Result::is_ok));
    assert_eq!(cx.remaining().tokens, Some(1000 - 20 * 15));
}

#[tokio::test(start_paused = true)]
async fn retries_and_reasks_count() {
    let busy = Scripted::new().otherwise(|_| Err(Error::new(ErrorKind::Server, "busy")));
    let error = Predict::<Qa>::new()
        .call(&busy.context().with_budget(Budget::calls(2)), question())
        .await
        .unwrap_err();
    assert_eq!((error.kind(), busy.requests().len()), (ErrorKind::Budget, 2));
    assert!(error.to_string().contains("busy"));

    let wrong = Scripted::always("no");
    let error = Predict::<Qa>::new()
        .call(&wrong.context().with_budget(Budget::calls(1)), question())
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.attempts().len(), wrong.requests().len()),
        (ErrorKind::Budget, 2, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn budgets_nest() {
    let outer = greedy().with_budget(Budget::calls(3));
    let inner = outer.with_budget(Budget::calls(2).and(Budget::tokens(100_000)));
    assert_eq!(spawn_calls(&inner, 5).await.iter().flatten().count(), 2);
    assert_eq!(
        (inner.remaining().calls, outer.remaining().calls, outer.remaining().tokens),
        (Some(0), Some(1), None)
    );
    assert_eq!(
        spawn_calls(&outer.with_budget(Budget::calls(9)), 5).await.iter().flatten().count(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_is_charged_what_was_set_aside() {
    let cx = greedy().with_budget(Budget::tokens(1000));
    let qa = Predict::<Qa>::new();
    let estimate = qa.estimate(&cx, &question()).unwrap();
    assert!(
        tokio::time::timeout(Duration::from_millis(10), qa.call(&cx, question())).await.is_err()
    );
    let charged_for_prompt = 1000 - 300 - cx.remaining().tokens.unwrap();
    assert!((estimate.input_tokens..estimate.input_tokens * 4).contains(&charged_for_prompt));
}

#[tokio::test]
async fn a_request_that_never_arrived_is_not_charged() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let lm = Lm::builder("openai-compatible/gone")
        .base_url(format!("http://127.0.0.1:{port}/v1"))
        .max_retries(0);
    let cx = Context::new(lm.build().unwrap()).with_budget(Budget::tokens(1000));
    assert_eq!(cx.chat([Message::user("Hi")]).await.unwrap_err().kind(), ErrorKind::Connection);
    assert_eq!(cx.remaining().tokens, Some(1000));
}

#[tokio::test(start_paused = true)]
async fn a_time_budget_cancels_the_call_in_flight() {
    let cx = greedy().with_budget(Budget::time(Duration::from_millis(1500)));
    let qa = Predict::<Qa>::new();
    qa.call(&cx, question()).await.unwrap();
    assert_eq!(cx.remaining().time, Some(Duration::from_millis(500)));
    assert_eq!(qa.call(&cx, question()).await.unwrap_err().kind(), ErrorKind::Budget);
    assert_eq!(cx.remaining().time, Some(Duration::ZERO));
}

#[tokio::test]
async fn a_reply_cut_short_by_the_budget_is_a_budget_error() {
    let model =
        Scripted::new().then(Ok(Reply::new("{\"answer\": \"Os").with_finish(Finish::Length)));
    let error = Predict::<Qa>::new()
        .call(&model.context().with_budget(Budget::tokens(500)), question())
        .await
        .unwrap_err();
    let sent = &model.requests()[0];
    let bytes: usize = sent.messages.iter().map(|message| message.text().len()).sum();
    assert!((16..500 - bytes).contains(&(sent.settings.max_tokens.unwrap() as usize)));
    assert_eq!((error.kind(), error.raw_reply()), (ErrorKind::Budget, Some("{\"answer\": \"Os")));
}

#[tokio::test]
async fn what_cannot_be_bounded_is_refused_before_sending() {
    sig!(Describe: image: Image -> answer);
    let model = Scripted::always(answer("a cat"));
    let cx = model.context();
    let priced =
        Context::new(model.builder("priced").price(Price::new(1.0, 1000.0)).build().unwrap());
    let image = Image::from_url("https://example.com/cat.png").unwrap();
    let describe = Predict::<Describe>::new();
    let refusals = [
        Predict::<Qa>::new().call(&cx.with_budget(Budget::usd(1.0)), question()).await.unwrap_err(),
        Predict::<Qa>::new().max_cost(1.0).call(&cx, question()).await.unwrap_err(),
        Predict::<Qa>::new().max_input_tokens(5).call(&cx, question()).await.unwrap_err(),
        Predict::<Qa>::new()
            .max_cost(0.05)
            .max_tokens(100)
            .call(&priced, question())
            .await
            .unwrap_err(),
        describe
            .call(&cx.with_budget(Budget::tokens(100_000)), DescribeInput::new(image.clone()))
            .await
            .unwrap_err(),
    ];
    assert_eq!(refusals.map(|error| error.kind()), [ErrorKind::Budget; 5]);
    assert!(model.requests().is_empty());
    describe
        .call(&cx.with_budget(Budget::tokens(100_000)), DescribeInput::new(image.with_tokens(800)))
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn max_cost_spans_all_attempts_of_a_call() {
    let never = Predict::<Qa>::new().require("never", |_, _| false).max_reasks(100).max_cost(0.004);
    for _ in 0..2 {
        let error = never.call(&greedy(), question()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Budget);
        assert!((0.003..=0.004).contains(&error.cost().unwrap()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_was_given_up_on_is_not_reported_as_free() {
    let cx = greedy().with_budget(Budget::time(Duration::from_millis(10)));
    let qa = Predict::<Qa>::new();
    assert_eq!(qa.call(&cx, question()).await.unwrap_err().cost(), None);
    assert_eq!(qa.call(&cx, question()).await.unwrap_err().cost(), Some(0.0));
}

/// Takes a second longer each time, so that calls overlap unevenly.
#[derive(Default)]
struct Slowing(AtomicU64);

impl Provider for Slowing {
    async fn complete(&self, _: &Request) -> Result<Reply> {
        tokio::time::sleep(Duration::from_secs(self.0.fetch_add(1, Ordering::Relaxed))).await;
        Ok(Reply::new(answer("Oslo")).with_usage(Usage::new(10, 5)))
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_made_between_a_batchs_results_does_not_wait_on_the_batch() {
    let lm = || Lm::custom("slowing", Slowing::default());
    let plain = Context::new(lm().build().unwrap());
    let limited = Predict::<Qa>::new().lm(lm().concurrency(2).build().unwrap());
    for (qa, cx) in [
        (limited, plain.clone()),
        (Predict::new(), plain.with_budget(Budget::tokens(10_000))),
        (Predict::new(), plain.with_cache(Cache::memory())),
    ] {
        let numbered = |number: usize| crate::common::QaInput::new(number.to_string());
        let work = async {
            let mut batch = qa.batch(&cx, (0..20).map(numbered));
            let mut count = 0;
            while let Some(result) = batch.next().await {
                result.unwrap();
                count += 1;
                qa.call(&cx, numbered(count)).await.unwrap();
            }
            count
        };
        assert_eq!(tokio::time::timeout(Duration::from_secs(100_000), work).await, Ok(20));
    }
}

#[tokio::test]
async fn a_prompt_that_the_server_adds_is_set_aside_once_it_has_been_seen() {
    let padded = |request: &Request| {
        Ok(Reply::new("Hi").with_usage(Usage::new(request.estimate_tokens() + 400, 1)))
    };
    let cx = Scripted::new().otherwise(padded).context().with_budget(Budget::tokens(1100));
    let mut used = Vec::new();
    while let Ok(reply) = cx.chat([Message::user("Hello")]).await {
        used.push(reply.usage().total_tokens());
    }
    assert!(used.len() == 2 && used.iter().sum::<u64>() <= 1100, "{used:?}");
}

#[tokio::test]
async fn more_is_set_aside_for_claude() {
    let server = MockServer::start([Response::chat("unused")]).await;
    let tokens = |model| {
        let cx = Context::new(server.lm_named(model).build().unwrap());
        Predict::<Qa>::new().estimate(&cx, &question()).unwrap().input_tokens
    };
    // A recorded reply to a call with a schema states 309.
    assert!(tokens("openai/m") < 150 && tokens("anthropic/m") >= 309);
}
