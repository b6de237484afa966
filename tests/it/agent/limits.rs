use std::time::Duration;

use super::*;

#[tokio::test]
async fn the_step_limit_forces_one_submission_and_says_so() {
    for style in STYLES {
        let (script, cx) = style.play(&[&[stock("mug")], &[stock("plate")], &[submit("42")]]);
        let out = agent().max_iters(2).call(&cx, question()).await.unwrap();
        assert_eq!((&out.answer[..], out.was_forced(), out.trajectory().len()), ("42", true, 2));
        let last = &script.requests()[2];
        assert!(shown(last).contains("No more tools can be used."));
        assert!(last.tools.iter().all(|tool| tool.name == "submit"));
    }
}

#[tokio::test]
async fn a_model_that_never_submits_fails_with_its_trajectory() {
    for style in STYLES {
        let script = Scripted::new().otherwise(move |_| Ok(style.reply(&[stock("mug")])));
        let error = agent().call(&style.context(&script), question()).await.unwrap_err();
        assert_eq!((error.kind(), error.trajectory().len()), (ErrorKind::StepLimit, 10));
        assert_eq!((script.requests().len(), error.attempts().len()), (11, 11));
    }
}

#[tokio::test]
async fn a_model_that_only_talks_is_not_asked_for_long() {
    for style in STYLES {
        let script = Scripted::always("I would rather not.");
        let error = agent().call(&style.context(&script), question()).await.unwrap_err();
        assert_eq!((error.kind(), script.requests().len()), (ErrorKind::Decode, 3));
    }
}

#[tokio::test]
async fn one_turn_runs_a_hundred_calls_at_most() {
    let (script, cx) = Style::Native.play(&[&vec![stock("mug"); 103], &[submit("12")]]);
    assert_eq!(agent().call(&cx, question()).await.unwrap().trajectory().len(), 100);
    assert_eq!(shown(&script.requests()[1]).matches("Not run").count(), 3);
}

#[tokio::test]
async fn a_limit_of_zero_is_refused_before_any_call() {
    let cx = Style::Native.play(&[]).1;
    for agent in [
        agent().max_iters(0),
        agent().max_observation_bytes(0),
        agent().tool_timeout(Duration::ZERO),
    ] {
        assert_eq!(agent.call(&cx, question()).await.unwrap_err().kind(), ErrorKind::Config);
    }
}

fn overflow() -> Result<Reply> {
    Err(Error::new(ErrorKind::ContextOverflow, "too long"))
}

#[tokio::test]
async fn an_overflow_drops_the_oldest_whole_turn() {
    for style in STYLES {
        let (script, cx) = style.play(&[&[stock("yak"), stock("elk")], &[stock("plate")]]);
        let script = script.then(overflow()).then(Ok(style.reply(&[submit("30")])));
        let out = agent().call(&cx, question()).await.unwrap();
        assert_eq!(out.trajectory().len(), 3);
        let last = shown(&script.requests()[3]);
        assert!(!last.contains("yak") && !last.contains("elk"), "{last}");
        for kept in ["How many mugs?", "no longer shown", "plate", "returned: 30"] {
            assert!(last.contains(kept), "{last}");
        }
    }
}

#[tokio::test]
async fn an_overflow_with_nothing_left_to_drop_is_the_error() {
    let (script, cx) = Style::Native.play(&[&[stock("mug")], &[stock("plate")]]);
    let script = script.otherwise(|_| overflow());
    let error = agent().call(&cx, question()).await.unwrap_err();
    assert_eq!((error.kind(), error.trajectory().len()), (ErrorKind::ContextOverflow, 2));
    assert_eq!(script.requests().len(), 4);
}

#[tokio::test]
async fn a_budget_ends_the_run_with_its_trajectory_with_or_without_a_cache() {
    for cached in [false, true] {
        let (_, cx) = Style::Native.play(&[&[stock("mug")], &[submit("12")]]);
        let cx = if cached { cx.with_cache(Cache::memory()) } else { cx };
        let error = agent().call(&cx.with_budget(Budget::calls(1)), question()).await.unwrap_err();
        assert_eq!((error.kind(), error.trajectory().len()), (ErrorKind::Budget, 1));
    }
}

#[tokio::test]
async fn a_bad_key_inside_a_tool_ends_the_run() {
    let locked = Scripted::new().then(Err(Error::new(ErrorKind::Auth, "bad key")));
    let expert = Tool::from_module("expert", "Ask.", Predict::<Qa>::new().lm(locked.lm()));
    let ask = ("expert", json!({"question": "?"}));
    let (script, cx) = Style::Native.play(&[&[ask, stock("mug")], &[submit("12")]]);
    let agent = ReAct::<Qa>::new(tools![expert.clone(), check_stock]).unwrap();
    let error = agent.call(&cx, question()).await.unwrap_err();
    assert_eq!((error.kind(), error.trajectory().len()), (ErrorKind::Auth, 2));
    assert_eq!(script.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_time_budget_stops_a_tool() {
    /// Never returns.
    #[tool]
    async fn hang() {
        std::future::pending().await
    }

    let (_, cx) = Style::Native.play(&[&[("hang", json!({}))]]);
    let cx = cx.with_budget(Budget::time(Duration::from_secs(2)));
    let started = tokio::time::Instant::now();
    let error = ReAct::<Qa>::new(tools![hang]).unwrap().call(&cx, question()).await.unwrap_err();
    assert_eq!((error.kind(), started.elapsed().as_secs()), (ErrorKind::Budget, 2));
}

#[tokio::test]
async fn max_input_holds_for_every_turn() {
    let (script, cx) = Style::Native.play(&[&[stock("mug")], &[submit("12")]]);
    let first = agent().estimate(&cx, &question()).unwrap().input_tokens;
    let agent = agent().max_input_tokens(first + 5).max_tokens(77);
    let error = agent.call(&cx, question()).await.unwrap_err();
    assert_eq!((error.kind(), error.trajectory().len()), (ErrorKind::Budget, 1));
    assert_eq!(script.requests()[0].settings.max_tokens, Some(77));
}

#[tokio::test]
async fn max_cost_covers_the_tools_too() {
    let priced = |script: &Scripted| {
        script.builder("priced").supports_tools(true).price(dspy::Price::new(1.0, 1.0)).build()
    };
    let dear = Scripted::new()
        .then(Ok(Reply::new(r#"{"answer": "12"}"#).with_usage(dspy::Usage::new(2_000_000, 1))));
    let expert = Predict::<Qa>::new().lm(priced(&dear).unwrap());
    let (script, _) = Style::Native.play(&[&[("ask", json!({"question": "?"}))], &[submit("12")]]);
    let agent = ReAct::<Qa>::new(Tool::from_module("ask", "Ask.", expert)).unwrap().max_cost(1.0);
    let error = agent.call(&Context::new(priced(&script).unwrap()), question()).await.unwrap_err();
    assert_eq!((error.kind(), error.trajectory().len()), (ErrorKind::Budget, 1));
    assert_eq!(script.requests().len(), 1);
}

#[tokio::test]
async fn a_model_that_repeats_a_failed_turn_is_not_asked_for_long() {
    for style in STYLES {
        let yak: &[Call] = &[stock("yak")];
        let (_, cx) = style.play(&[yak, yak, yak, &[submit("none")]]);
        assert!(agent().call(&cx, question()).await.unwrap().was_forced());
        let mixed: &[Call] = &[stock("yak"), stock("mug")];
        let (_, cx) = style.play(&[mixed, mixed, mixed, &[submit("none")]]);
        assert!(agent().call(&cx, question()).await.unwrap().was_forced());
        let elk: &[Call] = &[stock("elk")];
        let (_, cx) = style.play(&[yak, elk, yak, elk, &[submit("none")]]);
        assert!(agent().call(&cx, question()).await.unwrap().was_forced());
        let (_, cx) = style.play(&[yak, yak, &[stock("elk")], yak, &[submit("none")]]);
        assert!(!agent().call(&cx, question()).await.unwrap().was_forced());
    }
}
