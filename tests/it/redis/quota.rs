use std::io::{BufRead, BufReader, Write};

use dspy::testing::Scripted;
use dspy::{Embedder, LmBuilder, Reply, Usage};

use super::*;

/// A model that sets aside `max_tokens` and then uses `used`.
fn using(used: u64, max_tokens: u32) -> LmBuilder {
    let model =
        Scripted::new().otherwise(move |_| Ok(Reply::new("Hi").with_usage(Usage::new(0, used))));
    model.builder("x").max_tokens(max_tokens).tokens_per_minute(1000)
}

fn replica(lm: LmBuilder, server: &Server, quota: &str) -> Context {
    Context::new(lm.shared_limits(&server.connect(), quota).build().unwrap())
}

async fn has_to_wait(call: impl Future) -> bool {
    tokio::time::timeout(Duration::from_millis(700), call).await.is_err()
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn tokens_are_counted_together_as_they_were_used() {
    let server = Server::start();
    // Each sets aside more than half of the quota, so the next fits only after a correction.
    for _ in 0..4 {
        ask(&replica(using(100, 600), &server, "q"), "Hello").await;
    }
    assert!(has_to_wait(ask(&replica(using(100, 600), &server, "q"), "Hello")).await);
    ask(&replica(using(u64::MAX, u32::MAX), &server, "another"), "Hello").await;
    assert!(has_to_wait(ask(&replica(using(1, 1), &server, "another"), "Hello")).await);
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn small_requests_leave_room_for_a_large_one_that_came_first() {
    let server = Server::start();
    ask(&replica(using(500, 500), &server, "q"), "Hello").await;
    let large = replica(using(1, 800), &server, "q");
    let small = replica(using(1, 50), &server, "q");
    let waiting = tokio::spawn(async move { ask(&large, "Hello").await });
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert!(has_to_wait(ask(&small, "Hello")).await);
    // One that has given up soon loses its place.
    waiting.abort();
    tokio::time::timeout(Duration::from_secs(10), ask(&small, "Hello")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn an_embedder_can_share_a_models_quota() {
    let server = Server::start();
    let cx = replica(using(1, 1).requests_per_minute(1), &server, "q");
    let embedder = Embedder::custom("e", |_| async { Ok(vec![vec![1.0]]) }).requests_per_minute(1);
    let embedder = embedder.shared_limits(&server.connect(), "q").build().unwrap();
    embedder.embed_query(&cx, "Hello").await.unwrap();
    assert!(has_to_wait(ask(&cx, "Hello")).await);
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn a_request_stops_counting_after_its_minute() {
    let server = Server::start();
    let [first, second, third] = [(); 3].map(|()| replica(using(900, 900), &server, "q"));
    ask(&first, "Hello").await;
    // The server's clock cannot be moved on, so the request's expiry is moved back.
    let mut socket = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    let key = "dspy:v1:quota:{q}:requests";
    write!(socket, "AUTH {PASSWORD}\r\nZUNIONSTORE {key} 1 {key} WEIGHTS 0\r\n").unwrap();
    assert_eq!(BufReader::new(socket).lines().nth(1).unwrap().unwrap(), ":1");
    tokio::time::timeout(Duration::from_secs(10), ask(&second, "Hello")).await.unwrap();
    assert!(has_to_wait(ask(&third, "Hello")).await);
}

/// How many calls go through before one has to wait.
async fn room(cx: &Context) -> usize {
    let mut calls = 0;
    while !has_to_wait(ask(cx, "Hello")).await {
        calls += 1;
    }
    calls
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn in_an_outage_each_keeps_to_its_share() {
    let mut server = Server::start();
    let start = |server: &Server| replica(using(1, 1).requests_per_minute(30), server, "q");
    let fleet = [(); 3].map(|()| start(&server));
    for cx in &fleet {
        ask(cx, "Hello").await;
    }
    // The first hears of the others without another call.
    tokio::time::sleep(Duration::from_millis(2200)).await;
    server.kill();
    for cx in &fleet {
        assert_eq!(room(cx).await, 30 / 3 - 1);
    }
    assert_eq!(room(&start(&server)).await, 30 / 10);

    server.restart();
    tokio::time::timeout(Duration::from_secs(10), ask(&fleet[0], "Hello")).await.unwrap();
}
