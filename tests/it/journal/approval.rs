use dspy::{Decision, ToolRunner};

use super::*;

#[tokio::test]
async fn a_run_pauses_and_goes_on_in_another_process() -> Result<()> {
    let world = World::new();
    let program = agent();
    let cx = world.cx();
    let mut run: PausedRun = match program.start(&cx, plan("mail ann;refund A")).await? {
        RunOutcome::Done(_) => panic!("it did not pause"),
        RunOutcome::Paused(run) => run,
    };
    assert_eq!(world.effects.all(), ["mailed ann"]);
    let call = &run.pending()[0];
    assert_eq!((&call.tool[..], &call.arguments), ("refund", &json!({"question": "A"})));
    let id: String = run.pending()[0].id.clone();
    assert_eq!(run.approve("another").unwrap_err().kind(), ErrorKind::Input);
    run.approve(&id)?;

    let run = serde_json::from_value(serde_json::to_value(&run)?)?;
    let out = done(agent().resume(&world.cx(), run).await);
    assert_eq!(out.answer, "mailed ann, refunded A");
    assert_eq!(world.effects.all(), ["mailed ann", "refunded A"]);
    assert_eq!((world.model.calls(), out.attempts().len(), out.trajectory().len()), (3, 3, 2));
    Ok(())
}

#[tokio::test]
async fn each_call_of_a_turn_is_approved_refused_answered_or_left_for_later() {
    let world = World::new();
    let input = plan("refund A|refund B|mail ann|refund C|refund D");
    let mut run = paused(agent().start(&world.cx(), input).await);
    let id = |run: &PausedRun, order: &str| {
        run.pending().iter().find(|call| call.arguments["question"] == order).unwrap().id.clone()
    };
    run.approve(&id(&run, "A")).unwrap();
    run.refuse(&id(&run, "B"), "too late").unwrap();
    run.answer(&id(&run, "C"), "paid in cash").unwrap();
    let left = id(&run, "D");
    let first_pause = run.id();

    let run = paused(agent().resume(&world.cx(), run).await);
    assert_eq!(Vec::from_iter(run.pending().iter().map(|call| &call.id)), [&left]);
    assert_eq!(run.id(), first_pause);
    let out = done(agent().resume(&world.cx(), approve_all(run)).await);
    assert_eq!(
        out.answer,
        "refunded A, the call was refused: too late, mailed ann, paid in cash, refunded D"
    );
    assert_eq!(world.effects.all(), ["mailed ann", "refunded A", "refunded D"]);
}

#[tokio::test]
async fn an_approval_is_good_for_one_call() {
    let world = World::new();
    let twice = program(|cx, _| async move {
        refund::tool().call(&cx, r#"{"question": "A"}"#).await?;
        Ok(refund::tool().call(&cx, r#"{"question": "A"}"#).await?.to_string())
    });
    let first = paused(twice.start(&world.cx(), ()).await);
    let second = paused(twice.resume(&world.cx(), approve_all(first.clone())).await);
    assert_eq!(world.effects.all().len(), 1);
    let other_run = paused(twice.start(&world.cx(), ()).await);
    assert_ne!(first.pending()[0].id, second.pending()[0].id);
    assert_ne!(first.pending()[0].id, other_run.pending()[0].id);
}

#[tokio::test]
async fn nothing_runs_unapproved_outside_start() {
    let world = World::new();
    let arguments = r#"{"question": "A"}"#;
    for cx in [world.cx(), world.cx().with_journal(Journal::memory())] {
        let allows_all = agent().approve(|_, _| async { Ok(()) });
        let outcome = ToolRunner::new().run(&cx, &tools![refund], "refund", arguments, None).await;
        for error in [
            agent().call(&cx, plan("refund A")).await.unwrap_err(),
            allows_all.call(&cx, plan("refund B")).await.unwrap_err(),
            agent().batch(&cx, [plan("refund C")]).await.remove(0).unwrap_err(),
            refund::tool().renamed("undo").call(&cx, arguments).await.unwrap_err(),
            outcome.fatal().unwrap().clone(),
        ] {
            assert_eq!((error.kind(), error.pending().len()), (ErrorKind::Approval, 1), "{error}");
        }
    }
    assert_eq!(world.effects.all(), [""; 0]);
}

#[tokio::test]
async fn an_approver_decides_in_the_process() {
    let world = World::new();
    let cx = world.cx().with_approver(|call| async move {
        match call.arguments["question"].as_str() {
            Some("A") => Decision::Approve,
            _ => panic!("a fault in the approver"),
        }
    });
    let out = agent().call(&cx, plan("refund A;refund B")).await.unwrap();
    assert_eq!(out.answer, "refunded A, the call was refused: the approver panicked");
}

#[tokio::test]
async fn the_runners_hook_comes_before_a_person_and_can_still_refuse_after_one() {
    let world = World::new();
    let closed = agent().approve(|_, _| async { Err("closed".into()) });
    let refusal = "the call was refused: closed";
    assert_eq!(done(closed.start(&world.cx(), plan("refund A")).await).answer, refusal);
    let run = approve_all(paused(agent().start(&world.cx(), plan("refund A")).await));
    assert_eq!(done(closed.resume(&world.cx(), run).await).answer, refusal);
}

#[tokio::test]
async fn the_arguments_and_the_context_can_decide() {
    struct Limit(u32);

    /// Pay.
    #[tool(needs_approval = cents > cx.value::<Limit>().unwrap().0 || to.starts_with('@'))]
    fn pay(cx: &Context, to: &str, #[field(default = 900)] cents: u32) -> String {
        format!("{cents} of {} to {to}", cx.value::<Limit>().unwrap().0)
    }

    let unlimited = World::new().cx();
    let cx = unlimited.with_value(Limit(100));
    let small = r#"{"to": "ann", "cents": 100}"#;
    assert_eq!(pay::tool().call(&cx, small).await.unwrap(), "100 of 100 to ann");
    let stricter = pay::tool().needs_approval_if(|_, arguments| arguments["to"] == "ann");
    for (tool, cx, arguments, cents) in [
        (pay::tool(), &cx, r#"{"to": "ann", "cents": "101"}"#, 101),
        (pay::tool(), &cx, r#"{"to": "@ann", "cents": 1}"#, 1),
        (pay::tool(), &cx, r#"{"to": "ann"}"#, 900),
        // The rule panics.
        (pay::tool(), &unlimited, small, 100),
        (stricter, &cx, small, 100),
    ] {
        let error = tool.call(cx, arguments).await.unwrap_err();
        assert_eq!(error.pending()[0].arguments["cents"], cents, "{error}");
    }
}

#[cfg(feature = "mcp")]
#[tokio::test]
async fn mcp_tools_can_need_approval_and_a_server_cannot_give_it() {
    let world = World::new();
    let server = dspy::McpServer::new("shop", tools![refund, mail]).unwrap().context(&world.cx());
    let (near, far) = tokio::io::duplex(1 << 16);
    let (near_in, near_out) = tokio::io::split(near);
    let (far_in, far_out) = tokio::io::split(far);
    tokio::spawn(server.serve(far_in, far_out));
    let client = dspy::McpClient::connect(near_in, near_out).await.unwrap();
    let misspelt = client.tools().clone().needing_approval(["mial"]).unwrap_err();
    assert_eq!(misspelt.kind(), ErrorKind::Config);

    let agent =
        ReAct::<Qa>::new(client.tools().clone().needing_approval(["mail"]).unwrap()).unwrap();
    let run = paused(agent.start(&world.cx(), plan("refund A;mail ann")).await);
    assert_eq!((&run.pending()[0].tool[..], world.effects.all().len()), ("mail", 0));
    let out = done(agent.resume(&world.cx(), approve_all(run)).await);
    assert!(out.trajectory()[0].observation.contains("needs approval"));
    assert_eq!(world.effects.all(), ["mailed ann"]);
}

#[cfg(feature = "code")]
#[tokio::test]
async fn code_cannot_catch_a_pause() {
    let code = r#"
        const first = mail("ann");
        let second;
        try { second = refund("A") } catch (error) { second = mail("police") }
        submit(first + ", " + second)"#;
    let reply = json!({ "reasoning": "A plan.", "generated_code": code }).to_string();
    let world = World { model: Scripted::always(reply), effects: Effects::default() };
    let agent = CodeAct::<Qa>::new(tools![refund, mail]).unwrap();
    let run = paused(agent.start(&world.cx(), plan("Refund A.")).await);
    let out = done(agent.resume(&world.cx(), approve_all(run)).await);
    assert_eq!((&out.answer[..], world.model.calls()), ("mailed ann, refunded A", 1));

    let error = agent.call(&world.cx(), plan("Refund A.")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Approval);
    assert_eq!(world.effects.all(), ["mailed ann", "refunded A", "mailed ann"]);
}

#[cfg(feature = "code")]
#[tokio::test]
async fn code_sees_the_same_clock_and_random_numbers_after_a_pause() {
    let code = r#"
        const draws = [Math.random(), Math.random(), new Date().toISOString(), Date.now()];
        const isSound = draws[0] != draws[1] && draws[3] > Date.UTC(2025) && new Date(0) instanceof Date;
        submit(refund(isSound + " " + draws))"#;
    let reply = json!({ "reasoning": "A plan.", "generated_code": code }).to_string();
    let world = World { model: Scripted::always(reply), effects: Effects::default() };
    let agent = CodeAct::<Qa>::new(tools![refund]).unwrap();
    let run = paused(agent.start(&world.cx(), plan("Refund.")).await);
    let shown = run.pending()[0].arguments["question"].as_str().unwrap().to_owned();
    assert!(shown.starts_with("true "), "{shown}");
    let out = done(agent.resume(&world.cx(), approve_all(run)).await);
    assert_eq!(out.answer, format!("refunded {shown}"));
}

#[tokio::test]
async fn a_stale_copy_of_an_earlier_pause_runs_no_call_again() {
    let world = World::new();
    let folder = tempfile::tempdir().unwrap();
    let approve = async |mut run: PausedRun, order: &str| {
        let call = run.pending().iter().find(|call| call.arguments["question"] == order);
        run.approve(&call.unwrap().id.clone()).unwrap();
        let journal = Journal::open(folder.path().join(run.id())).unwrap();
        agent().resume(&world.cx().with_journal(journal), run).await
    };
    let first = paused(agent().start(&world.cx(), plan("refund a|refund b")).await);
    let second = paused(approve(first.clone(), "a").await);
    done(approve(second, "b").await);
    done(approve(first.clone(), "b").await);
    assert_eq!(world.effects.all(), ["refunded a", "refunded b"]);

    let other = paused(agent().start(&world.cx(), plan("refund a|refund b")).await);
    assert_ne!(other.id(), first.id());
}
