//! A server's `Retry-After` holds for every call to it.

use std::time::Duration;

use dspy::Reply;
use dspy::prelude::*;
use dspy::testing::Scripted;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

/// A model that refuses its first request, and asks for a wait.
fn busy_once(seconds: u64) -> Scripted {
    let busy =
        Error::new(ErrorKind::RateLimited, "busy").with_retry_after(Duration::from_secs(seconds));
    Scripted::always("Hi").then(Err(busy))
}

async fn hello(cx: &Context) -> Result<Reply> {
    cx.chat([Message::user("Hello")]).await
}

#[tokio::test(start_paused = true)]
async fn queued_calls_wait_with_the_one_that_was_refused() {
    let model = busy_once(30);
    let cx = Context::new(model.builder("m").concurrency(4).build().unwrap());
    let calls_during_pause = async {
        sleep(Duration::from_secs(29)).await;
        model.calls()
    };
    let (replies, early) = tokio::join!(join_all((0..500).map(|_| hello(&cx))), calls_during_pause);
    assert!(replies.iter().all(Result::is_ok));
    assert_eq!((early, model.calls()), (1, 501));
}

#[tokio::test(start_paused = true)]
async fn a_wait_too_long_to_sit_out_fails_calls_unsent_for_two_minutes() {
    let model = busy_once(3600);
    let cx = model.context();
    for _ in 0..3 {
        let error = hello(&cx).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::RateLimited);
        assert_eq!(error.retry_after(), Some(Duration::from_secs(3600)));
    }
    assert_eq!(model.calls(), 1);
    sleep(Duration::from_secs(120)).await;
    assert_eq!(hello(&cx).await.unwrap().text(), "Hi");
}

#[tokio::test(start_paused = true)]
async fn another_model_does_not_wait() {
    let paused = Context::new(busy_once(30).builder("m").max_retries(0).build().unwrap());
    let start = Instant::now();
    hello(&paused).await.unwrap_err();
    hello(&Scripted::always("Hi").context()).await.unwrap();
    assert_eq!(start.elapsed(), Duration::ZERO);
    hello(&paused).await.unwrap();
    assert!(start.elapsed() >= Duration::from_secs(30));
}
