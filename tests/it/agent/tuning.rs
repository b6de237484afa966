use dspy::{Demo, Role};

use super::*;

#[tokio::test]
async fn a_traced_run_is_a_demo_that_shows_its_calls() {
    for style in STYLES {
        let malformed = ("check_stock", json!({"thing": 1}));
        let turns: [&[Call]; 3] = [&[malformed], &[stock("plate"), stock("yak")], &[submit("30")]];
        let (_, cx) = style.play(&turns);
        let mut agent = agent();
        let out = agent.call(&cx, QaInput::new("How many plates?")).await.unwrap();
        let [call] = out.trace().calls().collect::<Vec<_>>()[..] else { panic!("not one call") };
        let (name, predictor) = &agent.named_predictors()[0];
        assert_eq!((call.predictor(), &name[..]), ("react", "react"));
        for output in [call.output(), json!({"answer": "30"})] {
            predictor.output_schema().decode(&output.to_string()).unwrap();
        }

        let mut state = agent.state();
        state.get_mut("react").unwrap().demos =
            vec![Demo::new(&call.input(), &call.output()).unwrap()];
        agent.set_state(&state).unwrap();
        let request = agent.render(&cx, &question()).unwrap();
        let roles: Vec<_> = request.messages.iter().map(|message| message.role).collect();
        use Role::{Assistant, System, Tool, User};
        let expected: &[Role] = match style {
            Style::Native => &[System, User, Assistant, Tool, Tool, Assistant, Tool, User],
            Style::Union => &[System, User, Assistant, User, Assistant, User],
        };
        assert_eq!(roles, expected);
        let text = shown(&request);
        assert!(text.contains("check_stock returned: 30") && text.contains(r#""answer":"30""#));
        assert!(!text.contains("thing") && !text.contains("This example"), "{text}");
    }
}

#[test]
fn a_labelled_demo_says_that_it_leaves_out_the_calls() {
    for style in STYLES {
        let agent = agent().demo(QaInput::new("Plates?"), QaOutput { answer: "30".into() });
        let text = shown(&agent.render(&style.play(&[]).1, &question()).unwrap());
        assert!(text.contains("leaves out the tool calls") && text.contains(r#""answer":"30""#));
    }
}

#[test]
fn an_overlay_changes_the_prompt_and_not_the_agent() {
    let (agent, (_, cx)) = (agent(), Style::Native.play(&[]));
    let mut state = agent.state();
    let tuning = state.get_mut("react").unwrap();
    tuning.instruction = "Count twice.".into();
    tuning.descriptions.insert("answer".into(), "Digits only.".into());
    let request = agent.render(&agent.overlay(&cx, &state).unwrap(), &question()).unwrap();
    assert!(shown(&request).starts_with("Count twice."));
    assert_eq!(request.tools[1].parameters.descriptions(), [("answer", Some("Digits only."))]);
    assert!(shown(&agent.render(&cx, &question()).unwrap()).starts_with("Answer questions"));
}

fn manager() -> ReAct<Qa> {
    ReAct::new(Tool::from_module("clerk", "Ask the clerk.", agent())).unwrap()
}

fn delegation() -> (Scripted, Context) {
    let ask = ("clerk", json!({"question": "Mugs?"}));
    Style::Native.play(&[&[ask], &[stock("mug")], &[submit("12")], &[submit("a dozen")]])
}

#[tokio::test]
async fn an_agent_as_a_tool_spends_for_its_caller_and_keeps_its_steps() {
    let out = manager().call(&delegation().1, question()).await.unwrap();
    let [step] = out.trajectory() else { panic!("{:?}", out.trajectory()) };
    assert_eq!(step.observation, r#"{"answer":"12"}"#);
    assert_eq!(out.attempts().len(), 4);
    assert_eq!(out.usage(), out.attempts().iter().map(|attempt| attempt.usage).sum());
}

#[tokio::test]
async fn an_answer_that_rests_on_a_forced_one_says_so() {
    let clerk = Tool::from_module("clerk", "Ask the clerk.", agent().max_iters(1));
    let manager = ReAct::<Qa>::new(clerk).unwrap();
    assert!(manager.call(&delegation().1, question()).await.unwrap().was_forced());
}

#[tokio::test]
async fn a_tools_predictors_are_tuned_and_saved_with_the_agent() {
    const INNER: &str = "tools['clerk'].react";
    let original = manager();
    let mut state = original.state();
    state.get_mut(INNER).unwrap().instruction = "Count twice.".into();

    let mut tuned = original.clone();
    tuned.set_state(&state).unwrap();
    let folder = tempfile::tempdir().unwrap();
    tuned.save(folder.path().join("agent.json")).unwrap();
    let mut loaded = manager();
    loaded.load(folder.path().join("agent.json")).unwrap();

    for (agent, is_overlaid, is_changed) in
        [(&loaded, false, true), (&original, true, true), (&original, false, false)]
    {
        let (script, cx) = delegation();
        let cx = if is_overlaid { agent.overlay(&cx, &state).unwrap() } else { cx };
        let out = agent.call(&cx, question()).await.unwrap();
        assert_eq!(shown(&script.requests()[1]).starts_with("Count twice."), is_changed);
        assert_eq!(
            Vec::from_iter(out.trace().calls().map(|call| call.predictor())),
            [INNER, "react"]
        );
    }
}
