//! Named budgets. Each connection stands for a process.

use dspy::testing::Scripted;
use dspy::{Finish, Price, Reply, SharedBudget, Usage};
use futures_util::future::join_all;

use super::*;

/// A model whose every call uses 15 tokens, at a tenth of a cent each.
fn metered(server: &MockServer) -> Context {
    Context::new(server.lm().price(Price::new(1e3, 1e3)).max_tokens(50).build().unwrap())
}

async fn greet(cx: &Context, budget: &SharedBudget) -> Result<Reply> {
    cx.with_shared_budget(budget).chat([Message::user("Hello")]).await
}

async fn until_left(budget: &SharedBudget, holds: impl Fn(dspy::Remaining) -> bool) {
    let started = Instant::now();
    while !holds(budget.remaining().await.unwrap()) {
        assert!(started.elapsed().as_secs() < 20, "{:?}", budget.remaining().await);
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn replicas_together_keep_to_a_tenants_budget_and_a_restart_remembers() {
    let server = Server::start();
    for limit in [Budget::usd(0.6), Budget::tokens(600), Budget::calls(25)] {
        let model = model(Duration::from_millis(5)).await;
        let budget = |tenant| SharedBudget::new(&server.connect(), tenant, limit);
        budget("acme").reset().await.unwrap();
        let replicas: Vec<_> = (0..4).map(|_| (metered(&model), budget("acme"))).collect();
        let calls = replicas.iter().cycle().take(60).map(|(cx, budget)| greet(cx, budget));
        let results = join_all(calls).await;

        // What is left is less than one more request may need.
        let sent = model.requests().len();
        assert!((25..=40).contains(&sent), "{sent} requests under {limit:?}");
        assert_eq!(results.iter().filter(|result| result.is_ok()).count(), sent);
        let left = budget("acme").remaining().await.unwrap();
        assert!(left.usd.is_none_or(|usd| (usd - (0.6 - 0.015 * sent as f64)).abs() < 1e-9));
        assert!(left.tokens.is_none_or(|tokens| tokens == 600 - 15 * sent as u64));
        assert!(left.calls.is_none_or(|calls| calls == 0 && sent == 25));

        let error = greet(&metered(&model), &budget("acme")).await.unwrap_err();
        assert_eq!((error.kind(), error.budget_name()), (ErrorKind::Budget, Some("acme")));
        assert!(error.to_string().contains(r#"the budget "acme" of"#), "{error}");
        greet(&metered(&model), &budget("other")).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn the_error_names_the_budget_that_ran_out_and_the_others_lose_nothing() {
    let server = Server::start();
    let redis = server.connect();
    let model = model(Duration::ZERO).await;
    let team = SharedBudget::new(&redis, "team", Budget::calls(10));
    let user = SharedBudget::new(&redis, "user {1}\n", Budget::calls(1));
    // The team's budget is there twice, and counts once.
    let cx = metered(&model).with_shared_budget(&team).with_shared_budget(&team);
    greet(&cx, &user).await.unwrap();
    assert_eq!(greet(&cx, &user).await.unwrap_err().budget_name(), Some("user {1}\n"));
    let unnamed = greet(&cx.with_budget(Budget::calls(0)), &team).await.unwrap_err();
    assert_eq!((unnamed.kind(), unnamed.budget_name()), (ErrorKind::Budget, None));
    assert_eq!(team.remaining().await.unwrap().calls, Some(9));

    let raised = SharedBudget::new(&redis, "user {1}\n", Budget::calls(2));
    greet(&cx, &raised).await.unwrap();

    sig!(Qa: question -> answer);
    let cut_short = Scripted::new().otherwise(|_| {
        Ok(Reply::new("{").with_finish(Finish::Length).with_usage(Usage::new(20, 100)))
    });
    let small = SharedBudget::new(&redis, "small", Budget::tokens(1000));
    let cx = cut_short.context().with_shared_budget(&team).with_shared_budget(&small);
    let error = Predict::<Qa>::new().call(&cx, QaInput::new("?")).await.unwrap_err();
    assert_eq!(error.budget_name(), Some("small"), "{error}");
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn a_new_period_or_a_reset_starts_from_nothing() {
    let server = Server::start();
    let cx = Scripted::always("Hi").context();
    let budget = |name| SharedBudget::new(&server.connect(), name, Budget::calls(1));
    let brief = budget("brief").reset_every(Duration::from_millis(200));
    let long = budget("long").reset_every(Duration::from_secs(1 << 40));
    for budget in [&brief, &long] {
        greet(&cx, budget).await.unwrap();
    }
    until_left(&brief, |left| left.calls == Some(1)).await;
    greet(&cx, &brief).await.unwrap();
    greet(&cx, &long).await.unwrap_err();
    long.reset().await.unwrap();
    greet(&cx, &long).await.unwrap();
    let never = budget("never").reset_every(Duration::ZERO);
    assert_eq!(greet(&cx, &never).await.unwrap_err().kind(), ErrorKind::Config);
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn a_cancelled_request_is_charged_in_full_and_one_never_sent_is_not() {
    let server = Server::start();
    let model = model(Duration::from_secs(60)).await;
    let cx = Context::new(model.lm().max_tokens(50).concurrency(1).build().unwrap());
    let limit = Budget::tokens(10_000_000).and(Budget::calls(5));
    let budget = SharedBudget::new(&server.connect(), "acme", limit);
    let both_have_started = async {
        until_left(&budget, |left| left.calls == Some(3)).await;
        until(|| model.requests().len() == 1).await;
    };
    tokio::select! {
        _ = join_all([greet(&cx, &budget), greet(&cx, &budget)]) => panic!("the calls ended"),
        () = both_have_started => {}
    }
    until_left(&budget, |left| left.calls == Some(4) && left.tokens < Some(10_000_000 - 50)).await;
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_REDIS_SERVER"]
async fn a_process_that_dies_in_a_request_leaves_it_counted() {
    let server = Server::start();
    let model = model(Duration::from_secs(60)).await;
    let budget = || SharedBudget::new(&server.connect(), "acme", Budget::tokens(1000));
    let uncapped = || Context::new(model.lm().build().unwrap());
    let mut dying = Box::pin({
        let cx = uncapped();
        let budget = budget();
        async move { greet(&cx, &budget).await }
    });
    tokio::select! {
        _ = &mut dying => panic!("the call ended"),
        () = until(|| model.requests().len() == 1) => {}
    }
    // Like a killed process, it never reports the end of its request.
    std::mem::forget(dying);

    let cx = uncapped();
    let budget = budget();
    let mut waiting = std::pin::pin!(greet(&cx, &budget));
    assert!(tokio::time::timeout(Duration::from_millis(100), &mut waiting).await.is_err());
    // This ends the lease, as a minute would.
    let script = "local leases = 'dspy:v1:budget:{acme}:leases' \
                  redis.call('ZADD', leases, 0, redis.call('ZRANGE', leases, 0, 0)[1])";
    let commands = format!("AUTH {PASSWORD}\r\nEVAL \"{script}\" 0\r\n");
    let mut connection = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    std::io::Write::write_all(&mut connection, commands.as_bytes()).unwrap();
    assert_eq!(waiting.await.unwrap_err().budget_name(), Some("acme"));
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test]
async fn without_its_server_a_budget_refuses_and_an_evaluation_stops() {
    sig!(Qa: question -> answer);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://:{PASSWORD}@{}", silent.local_addr().unwrap());
    let redis = Redis::new(url).unwrap().timeout(Duration::from_millis(20));
    let script = Scripted::always(r#"{"answer": "Oslo"}"#);
    let cx =
        script.context().with_shared_budget(&SharedBudget::new(&redis, "acme", Budget::calls(9)));
    let test = [Example::new(QaInput::new("?"), ())];
    let evaluate = Evaluate::new(|_: &Example<QaInput, ()>, _: &QaOutput| true);
    let error = evaluate.run(&cx, &Predict::<Qa>::new(), &test).await.unwrap_err();
    assert_eq!((error.kind(), error.budget_name()), (ErrorKind::Budget, None));
    let text = format!("{error:?} {cx:?}");
    assert!(text.contains(r#""acme" cannot be checked"#) && !text.contains(PASSWORD), "{text}");
    assert!(script.requests().is_empty());
}
