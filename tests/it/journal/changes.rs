//! A program that is no longer the one that paused.

use super::*;

fn assert_changed<T: std::fmt::Debug>(result: Result<T>, expected: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Load, "{error}");
    assert!(
        error.message().contains("has changed") && error.message().contains(expected),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn another_prompt_tool_or_model_is_refused_before_anything_runs() {
    let world = World::new();
    let run = approve_all(paused(agent().start(&world.cx(), plan("refund A")).await));
    let mut tuned = agent();
    tuned.visit_mut("", &mut |_, predictor| predictor.tuning_mut().instruction.push('!'));
    assert_changed(tuned.resume(&world.cx(), run.clone()).await, "instruction");
    let fewer_tools = ReAct::<Qa>::new(tools![refund]).unwrap();
    assert_changed(fewer_tools.resume(&world.cx(), run.clone()).await, "tools");
    let other_model = world.cx().with_lm(world.lm("other"));
    assert_changed(agent().resume(&other_model, run.clone()).await, "it asked planner");
    assert_eq!((world.effects.all().len(), world.model.calls()), (0, 1));
    assert_eq!(done(agent().resume(&world.cx(), run).await).answer, "refunded A");
}

#[tokio::test(start_paused = true)]
async fn other_code_is_refused_even_if_it_swallows_errors() {
    let world = World::new();
    let asking = |text: &'static str| {
        program(
            move |cx, agent| async move { Ok(ask(&cx, &agent, text).await.unwrap_or_default()) },
        )
    };
    let run = approve_all(paused(asking("mail ann;refund A").start(&world.cx(), ()).await));
    assert_changed(asking("mail ann;refund B").resume(&world.cx(), run.clone()).await, "input");
    // The first try stores the decision, which must not let the second through.
    let journal = Journal::memory();
    for _ in 0..2 {
        let cx = world.cx().with_journal(journal.clone());
        assert_changed(asking("mail bob").resume(&cx, run.clone()).await, "input");
    }
    let silent = program(|_, _| async { Ok("refunded".into()) });
    assert_changed(silent.resume(&world.cx(), run).await, "without making the calls");
    assert_eq!(world.effects.all(), ["mailed ann"]);
}

#[tokio::test]
async fn what_was_shown_is_what_runs() {
    let world = World::new();
    let run = paused(agent().start(&world.cx(), plan("refund A")).await);
    let mut json = serde_json::to_value(run).unwrap();
    json["pending"][0]["arguments"]["question"] = "B".into();
    let run = approve_all(serde_json::from_value(json).unwrap());
    assert_changed(agent().resume(&world.cx(), run).await, "not the one that was decided");
    assert_eq!(world.effects.all().len(), 0);
}

#[tokio::test]
async fn a_journal_asks_a_changed_prompt_anew_only_while_there_has_been_no_side_effect() {
    let world = World::new();
    let journal = Journal::memory();
    let cx = || world.cx().with_journal(journal.clone());
    for (max_tokens, calls) in [(50, 1), (60, 2), (50, 2), (60, 2)] {
        Predict::<Qa>::new().max_tokens(max_tokens).call(&cx(), plan("Hi")).await.unwrap();
        assert_eq!(world.model.calls(), calls);
    }
    agent().call(&cx(), plan("mail ann")).await.unwrap();
    let fewer_tools = ReAct::<Qa>::new(tools![mail]).unwrap();
    assert_changed(fewer_tools.call(&cx(), plan("mail ann")).await, "tools");
    assert_eq!(world.effects.all(), ["mailed ann"]);
}
