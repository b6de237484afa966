//! Identical calls share one request, but not the failures that come from one caller's settings.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use dspy::prelude::*;
use dspy::{CacheStore, Finish, Provider, Reply, Request};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

/// Takes ten seconds, and its answer is longer than any limit. It counts its requests.
struct Verbose(Arc<AtomicUsize>);

impl Provider for Verbose {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        self.0.fetch_add(1, Ordering::Relaxed);
        sleep(Duration::from_secs(10)).await;
        let is_cut = request.settings.max_tokens.is_some();
        Ok(Reply::new("long").with_finish(if is_cut { Finish::Length } else { Finish::Stop }))
    }
}

/// A context with a cache, one whose model times out after a second, and their count of requests.
fn patient_and_hasty() -> (Context, Context, Arc<AtomicUsize>) {
    let requests = Arc::default();
    let lm = Lm::custom("verbose", Verbose(Arc::clone(&requests))).build().unwrap();
    let hasty = lm.to_builder().timeout(Duration::from_secs(1)).max_retries(0).build().unwrap();
    let cx = Context::new(lm).with_cache(Cache::memory());
    (cx.clone(), cx.with_lm(hasty), requests)
}

async fn ask(cx: &Context) -> Result<(), ErrorKind> {
    cx.chat([Message::user("Hi")]).await.map(drop).map_err(|error| error.kind())
}

#[tokio::test(start_paused = true)]
async fn a_call_does_not_inherit_anothers_timeout() {
    let (cx, hasty, requests) = patient_and_hasty();
    let results = join_all([&hasty, &cx, &cx].map(ask)).await;
    assert_eq!(results, [Err(ErrorKind::Timeout), Ok(()), Ok(())]);
    assert_eq!(requests.load(Ordering::Relaxed), 2);
}

#[tokio::test(start_paused = true)]
async fn a_call_does_not_inherit_the_limit_that_anothers_budget_set() {
    let (cx, ..) = patient_and_hasty();
    let metered = cx.with_budget(Budget::tokens(1_000_000));
    assert_eq!(join_all([&metered, &cx].map(ask)).await, [Err(ErrorKind::Truncated), Ok(())]);
}

#[tokio::test(start_paused = true)]
async fn a_call_does_not_inherit_anothers_patience() {
    let (cx, hasty, _) = patient_and_hasty();
    let started = Instant::now();
    let timed = async { (ask(&hasty).await, started.elapsed().as_secs()) };
    let (patient, hasty) = futures_util::future::join(ask(&cx), timed).await;
    assert_eq!((patient, hasty), (Ok(()), (Err(ErrorKind::Timeout), 2)));
}

#[tokio::test(start_paused = true)]
async fn calls_with_the_same_settings_share_a_failure() {
    let (_, hasty, requests) = patient_and_hasty();
    assert_eq!(join_all([&hasty; 5].map(ask)).await, [Err(ErrorKind::Timeout); 5]);
    assert_eq!(requests.load(Ordering::Relaxed), 1);
}

struct Broken;

impl CacheStore for Broken {
    async fn get(&self, _: &str) -> Option<Vec<u8>> {
        panic!("a bug in the store")
    }

    async fn put(&self, _: &str, _: Vec<u8>) {
        panic!("a bug in the store")
    }

    async fn remove(&self, _: &str) {}
}

#[tokio::test(start_paused = true)]
async fn a_store_that_panics_fails_no_call() {
    let (cx, ..) = patient_and_hasty();
    assert_eq!(ask(&cx.with_cache(Cache::new(Broken))).await, Ok(()));
}
