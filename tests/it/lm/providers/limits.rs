use std::time::Duration;

use dspy::{Context, ErrorKind, Lm, Provider, Reply, Request, Result, Usage};
use dspy_tests::{MockServer, Response};
use futures_util::StreamExt;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::{ask, hello, one_try};

/// Takes a second and 400 tokens to answer.
struct Steady;

impl Provider for Steady {
    async fn complete(&self, _: &Request) -> Result<Reply> {
        sleep(Duration::from_secs(1)).await;
        Ok(Reply::new("Hi").with_usage(Usage::new(390, 10)))
    }
}

/// The second in which each of these calls ends, when all start together.
async fn finish_times(models: [&Lm; 4]) -> Vec<u64> {
    let start = Instant::now();
    let call = async |lm| ask(lm, hello(), false).await.map(|_| start.elapsed().as_secs()).unwrap();
    join_all(models.map(call)).await
}

#[tokio::test(start_paused = true)]
async fn clones_and_variants_share_the_limits() {
    let lm = one_try(Lm::custom("steady", Steady).concurrency(2).requests_per_minute(3));
    let variant = one_try(lm.to_builder().temperature(1.0));
    assert_eq!(finish_times([&lm, &variant, &lm.clone(), &variant]).await, [1, 1, 2, 61]);
}

#[tokio::test(start_paused = true)]
async fn tokens_count_as_used_and_waiting_is_not_timed() {
    let lm = Lm::custom("steady", Steady).concurrency(1).tokens_per_minute(800);
    let lm = one_try(lm.timeout(Duration::from_secs(2)));
    assert_eq!(finish_times([&lm; 4]).await, [1, 2, 61, 62]);
}

#[tokio::test]
async fn an_endless_reply_is_cut_at_the_size_limit() {
    let server =
        MockServer::start([Response::chat_stream(["word"; 100]).first_chunks(100).then_stall()])
            .await;
    for stream in [false, true] {
        let error =
            ask(&one_try(server.lm().max_reply_bytes(1000)), hello(), stream).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
    }
}

#[tokio::test]
async fn dropping_a_stream_ends_its_request_and_frees_its_slot() {
    let stalled = Response::chat_stream(["a"]).first_chunks(1).then_stall();
    let server = MockServer::start([stalled, Response::chat("Hi")]).await;
    let cx = Context::new(one_try(server.lm().concurrency(1)));
    let mut updates = Box::pin(cx.chat_stream(hello()));
    updates.next().await.unwrap().unwrap();
    assert_eq!(server.in_flight(), 1);
    drop(updates);
    let released = async {
        while server.in_flight() > 0 {
            sleep(Duration::from_millis(5)).await;
        }
        cx.chat(hello()).await.unwrap()
    };
    assert_eq!(timeout(Duration::from_secs(10), released).await.unwrap().text(), "Hi");
}
