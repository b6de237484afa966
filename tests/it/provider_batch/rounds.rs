use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use super::*;

#[tokio::test]
async fn results_come_in_order_at_half_price() -> Result<()> {
    for model in MODELS {
        let setup = Setup::new(model, echo).await;
        let billed = Arc::new(Mutex::new(0.0));
        let counter = Arc::clone(&billed);
        let cx = setup.cx().with_subscriber(move |event| {
            if let Event::Tokens { cost, .. } = event {
                *counter.lock().unwrap() += cost.unwrap();
            }
        });
        let program = Predict::<Qa>::new();
        let inputs = Vec::from_iter(questions(3));
        let results: Vec<Result<Prediction<_>>> =
            program.provider_batch(&cx, inputs, setup.path()).poll_every(POLL).await?;
        assert_eq!(
            (answers(&results), setup.mock.sizes()),
            (vec!["A0".into(), "A1".into(), "A2".into()], vec![3])
        );
        let out = results[0].as_ref().unwrap();
        let half_price = out.usage().total_tokens() as f64 / 1e6;
        assert!(half_price > 0.0 && (out.cost().unwrap() - half_price).abs() < 1e-12, "{model}");
        assert!((*billed.lock().unwrap() - 3.0 * half_price).abs() < 1e-12, "{model}");
    }
    Ok(())
}

#[tokio::test]
async fn steps_reasks_and_votes_each_go_in_the_next_batch() {
    for model in MODELS {
        let setup = Setup::new(model, |question| match number_in(question) {
            1 if !question.text.contains("a blunder") => Answer::Text("a blunder".into()),
            _ => echo(question),
        })
        .await;
        let next = |out: QaOutput| QaInput::new(format!("Q1{}?", &out.answer[1..]));
        let program = Predict::<Qa>::new()
            .then_with(next, Majority::new(Predict::<Qa>::new(), 3).stop_early(false));
        let results = program.provider_batch(&setup.cx(), questions(2), setup.path());
        let results = results.poll_every(POLL).await.unwrap();
        assert_eq!(answers(&results), ["A10", "A11"], "{model}");
        assert_eq!(setup.mock.sizes(), [2, 4, 3], "{model}");
        assert_eq!(results[1].as_ref().unwrap().attempts().len(), 5);
    }
}

#[tokio::test]
async fn an_agents_tools_run_once_between_its_turns() {
    for model in MODELS {
        let setup =
            Setup::new(model, |question| match question.text.matches("stamp number").count() {
                0 | 1 => Answer::Calls(vec![(
                    "stamp",
                    json!({"question": question.text.len().to_string()}),
                )]),
                _ => Answer::Calls(vec![("submit", json!({"answer": "stamped"}))]),
            })
            .await;
        let stamps = Arc::new(AtomicU32::new(0));
        let counter = Arc::clone(&stamps);
        let stamp = Tool::new("stamp", "Stamp it.", move |_, _: QaInput| {
            let number = counter.fetch_add(1, Ordering::Relaxed);
            async move { Ok(format!("stamp number {number}")) }
        });
        let agent = ReAct::<Qa>::new(stamp).unwrap();
        let results =
            agent.provider_batch(&setup.cx(), questions(4), setup.path()).poll_every(POLL);
        assert_eq!(answers(&results.await.unwrap()), ["stamped"; 4], "{model}");
        assert_eq!((setup.mock.sizes(), stamps.load(Ordering::Relaxed)), (vec![4, 4, 4], 8));
    }
}

#[tokio::test]
async fn a_row_that_was_not_billed_is_sent_again_and_others_fail_alone() {
    for model in MODELS {
        let setup = Setup::new(model, |question| match number_in(question) {
            3 => Answer::Overflow,
            _ => echo(question),
        })
        .await;
        use Mishap::{ExpiredRow, FailedPoll, MissingRow, OverloadedRow, Refused};
        setup.mock.expect([Refused(429), ExpiredRow, OverloadedRow, MissingRow, FailedPoll]);
        let results = setup.run(&setup.cx(), 5).await.unwrap();
        assert_eq!(answers(&results), ["A0", "A1", "Protocol", "ContextOverflow", "A4"], "{model}");
        assert_eq!(setup.mock.sizes(), [5, 2], "{model}");
    }
}

#[tokio::test]
async fn a_row_that_keeps_expiring_goes_to_the_backup() {
    let setup = Setup::new(MODELS[0], echo).await;
    setup.mock.expect([Mishap::ExpiredRow; 2]);
    let first = setup.lm().max_retries(1).build().unwrap();
    let cx = Context::new(first.or(setup.mock.server.lm_named(MODELS[1]).build().unwrap()));
    let results = setup.run(&cx, 1).await.unwrap();
    assert_eq!(results[0].as_ref().unwrap().attempts().last().unwrap().model, MODELS[1]);
    assert_eq!(setup.mock.sizes(), [1, 1, 1]);
}

#[tokio::test]
async fn a_budget_holds_at_the_batch_price() {
    let setup = Setup::new(MODELS[1], echo).await;
    let limited =
        |budget| Context::new(setup.lm().max_tokens(100).build().unwrap()).with_budget(budget);
    let cx = limited(Budget::calls(2));
    assert_eq!(answers(&setup.run(&cx, 3).await.unwrap()), ["A0", "A1", "Budget"]);
    // What is in the journal counts against a new budget, and what was refused is tried again.
    let cx = limited(Budget::calls(4));
    assert_eq!(answers(&setup.run(&cx, 5).await.unwrap()), ["A0", "A1", "A2", "A3", "Budget"]);
    assert_eq!(setup.mock.sizes(), [2, 2]);

    std::fs::remove_file(setup.path()).unwrap();
    let cx = limited(Budget::usd(0.002));
    let results = setup.run(&cx, 4).await.unwrap();
    let spent: f64 = results.iter().map(|result| result.as_ref().unwrap().cost().unwrap()).sum();
    assert!((cx.remaining().usd.unwrap() - (0.002 - spent)).abs() < 1e-12);
    // The worst case of all four at once is more than the budget.
    assert!(setup.mock.sizes().len() > 3, "{:?}", setup.mock.sizes());
}

#[tokio::test]
async fn inputs_are_taken_a_window_at_a_time() {
    let setup = Setup::new(MODELS[0], echo).await;
    let taken = AtomicU32::new(0);
    let inputs = questions(10).inspect(|_| _ = taken.fetch_add(1, Ordering::Relaxed));
    let program = Predict::<Qa>::new();
    let job = program.provider_batch(&setup.cx(), inputs, setup.path());
    let mut job = job.poll_every(POLL).max_open_inputs(4);
    for number in 0..10 {
        assert_eq!(job.next().await.unwrap().unwrap().unwrap().answer, format!("A{number}"));
        assert!(taken.load(Ordering::Relaxed) <= number + 8);
    }
    assert!(job.next().await.unwrap().is_none());
    assert_eq!(setup.mock.sizes(), [4, 4, 2]);
}

#[tokio::test]
async fn the_cache_keeps_requests_out_of_a_batch() {
    let setup = Setup::new(MODELS[1], echo).await;
    let cx = setup.cx().with_cache(Cache::memory());
    setup.run(&cx, 1).await.unwrap();
    let program = Predict::<Qa>::new();
    let inputs = questions(2).chain(questions(2));
    let job = program.provider_batch(&cx, inputs, setup.folder.path().join("second.jsonl"));
    assert_eq!(answers(&job.poll_every(POLL).await.unwrap()), ["A0", "A1", "A0", "A1"]);
    assert_eq!(setup.mock.sizes(), [1, 1]);
}

#[tokio::test]
async fn nothing_is_sent_at_full_price() {
    let setup = Setup::new("openai-compatible/any", echo).await;
    assert_eq!(setup.run(&setup.cx(), 1).await.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(setup.mock.server.requests().len(), 0);

    let free = dspy::testing::Scripted::always(answer("free")).builder("own").price(Price::FREE);
    assert_eq!(
        answers(&setup.run(&Context::new(free.build().unwrap()), 1).await.unwrap()),
        ["free"]
    );
}

#[tokio::test]
async fn an_evaluation_sends_its_program_and_its_judge_in_batches() {
    let setup = Setup::new(MODELS[0], echo).await;
    let examples = Vec::from_iter(questions(4).map(|input| Example::new(input, ())));
    let judged = |cx: Context, _: Example<QaInput, ()>, out: QaOutput| async move {
        let reply = cx.chat([Message::user(format!("Q{}?", &out.answer[1..]))]).await?;
        Ok(reply.text() != answer("A2"))
    };
    let evaluate = Evaluate::new(judged).provider_batch(setup.path()).poll_every(POLL);
    for _ in 0..2 {
        let report = evaluate.run(&setup.cx(), &Predict::<Qa>::new(), &examples).await.unwrap();
        assert_eq!((report.score(), setup.mock.sizes()), (0.75, vec![4, 4]));
        assert_eq!(report.rows()[2].exchanges.len(), 1);
    }
}
