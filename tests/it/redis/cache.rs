use super::*;
use crate::common::{Qa, QaInput, QaOutput, answer, question};

fn replica(model: &MockServer, redis: &Redis) -> Context {
    Context::new(model.lm().build().unwrap()).with_cache(Cache::redis(redis))
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn a_call_that_outlasts_its_lease_is_still_paid_for_once() {
    let server = Server::start();
    let model = model(Duration::from_millis(3500)).await;
    let [a, b] = [(); 2].map(|()| replica(&model, &server.connect()));
    let (first, second) = tokio::join!(ask(&a, "Hello"), ask(&b, "Hello"));
    assert!(first != second && model.requests().len() == 1);
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn a_cancelled_call_hands_over_at_once() {
    let script = [Response::chat("Hi").delay(Duration::from_secs(60)), Response::chat("Hi")];
    let server = Server::start();
    let model = MockServer::start(script).await;
    let [a, b] = [(); 2].map(|()| replica(&model, &server.connect()));
    let stalled = tokio::spawn(async move { ask(&a, "Hello").await });
    until(|| model.requests().len() == 1).await;
    stalled.abort();
    let started = Instant::now();
    assert!(!ask(&b, "Hello").await && started.elapsed() < Duration::from_secs(2));
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn entries_expire_keep_to_their_prefix_and_go_if_they_were_bad() {
    let server = Server::start();
    let model = model(Duration::ZERO).await;
    let cx = replica(&model, &server.connect());
    let redis = server.connect();
    assert!(!ask(&cx, "Hello").await && ask(&replica(&model, &redis), "Hello").await);
    assert!(!ask(&replica(&model, &redis.clone().prefix("other")), "Hello").await);

    let brief = cx.with_cache(Cache::redis_with_lifetime(&redis, Duration::ZERO));
    ask(&brief, "Bye").await;
    tokio::time::sleep(Duration::from_millis(20)).await;
    assert!(!ask(&brief, "Bye").await);

    let model = MockServer::start(["?", "?", &answer("Oslo")].map(Response::chat)).await;
    let qa = Predict::<Qa>::new();
    qa.call(&replica(&model, &redis), question()).await.unwrap_err();
    let out = qa.call(&replica(&model, &server.connect()), question()).await.unwrap();
    assert_eq!(out.attempts().len(), 1);
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn an_outage_and_its_end_are_each_told_once() {
    let mut server = Server::start();
    let model = model(Duration::ZERO).await;
    let (cx, heard) = listen(&replica(&model, &server.connect()));
    ask(&cx, "Hello").await;
    // A closed connection to a server that is there is no outage.
    server.restart();
    assert!(!ask(&cx, "Hello").await && ask(&cx, "Hello").await);
    assert!(heard.lock().unwrap().is_empty());

    server.kill();
    for _ in 0..20 {
        assert!(!ask(&cx, "Hello").await);
    }
    server.restart();
    let started = Instant::now();
    while !ask(&cx, "Hello").await {
        assert!(started.elapsed().as_secs() < 20, "the cache never came back");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let heard = heard.lock().unwrap();
    assert!(heard.len() == 2 && heard[1] == "up" && !heard[0].contains(PASSWORD), "{heard:?}");
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn parallel_optimizer_runs_with_checkpoints_pay_once() {
    let reply = Response::chat(&answer("Oslo")).delay(Duration::from_millis(100));
    let server = Server::start();
    let model = MockServer::start([reply]).await;
    let example =
        |n| Example::new(QaInput::new(format!("Q{n}")), QaOutput { answer: "Oslo".into() });
    let examples = (0..16).map(example).collect::<Vec<_>>();
    let folder = tempfile::tempdir().unwrap();
    let run = async |name| {
        let optimizer =
            Bootstrap::new(|example: &ExampleOf<Qa>, out: &QaOutput| example.expected == *out);
        let optimizer = optimizer.checkpoint(folder.path().join(name));
        let cx = replica(&model, &server.connect());
        let mut qa = Predict::<Qa>::new();
        optimizer.compile(&cx, &mut qa, &examples[..8], &examples[8..]).await.unwrap();
    };
    tokio::join!(run("a"), run("b"));
    let requests = model.requests();
    let distinct: std::collections::HashSet<_> =
        requests.iter().map(|request| &request.bytes[..]).collect();
    assert!(requests.len() >= 8 && distinct.len() == requests.len());
}
