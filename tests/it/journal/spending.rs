use super::*;

#[tokio::test]
async fn each_budget_counts_each_call_once() {
    let world = World::new();
    let budget = Budget::calls(10).and(Budget::tokens(1_000_000));
    let left = |cx: &Context| (cx.remaining().calls.unwrap(), cx.remaining().tokens.unwrap());
    let billed = Arc::new(Mutex::new(0));
    let counter = Arc::clone(&billed);
    let base = world.cx().with_subscriber(move |event| {
        if let Event::Tokens { usage, .. } = event {
            *counter.lock().unwrap() += usage.total_tokens();
        }
    });
    let first = base.with_budget(budget);
    let second = base.with_budget(budget);
    let mut run = paused(agent().start(&first, plan("refund A;refund B;refund C;refund D")).await);
    for (cx, calls) in [(&first, 2), (&second, 3), (&second, 4)] {
        run = paused(agent().resume(cx, approve_all(run)).await);
        assert_eq!(left(cx), (10 - calls, 1_000_000 - 100 * calls));
        assert_eq!(run.usage().total_tokens(), 100 * calls);
    }
    let out = done(agent().resume(&first, approve_all(run)).await);
    assert_eq!((left(&first), out.usage().total_tokens()), ((5, 999_500), 500));
    assert!((out.cost().unwrap() - 0.0005).abs() < 1e-12);
    assert_eq!(*billed.lock().unwrap(), 500);
}

#[tokio::test]
async fn a_pause_does_not_refill_a_budget() {
    let world = World::new();
    let cx = || world.cx().with_budget(Budget::calls(2));
    let run = approve_all(paused(agent().start(&cx(), plan("mail ann;refund A")).await));
    assert_eq!(agent().resume(&cx(), run).await.unwrap_err().kind(), ErrorKind::Budget);
    assert_eq!(world.model.calls(), 2);
}
