use dspy::AttemptStatus;

use super::*;

#[signature]
struct Count {
    #[input(min_len = 1)]
    question: String,
    #[output(max = 100)]
    total: u32,
    #[output(default = "pieces")]
    unit: String,
    #[output]
    trajectory: bool,
}

fn counted(total: u32) -> Call {
    ("submit", json!({"total": total, "unit": null, "trajectory": true}))
}

#[tokio::test]
async fn a_submission_fills_the_whole_output_and_meets_its_constraints() {
    for style in STYLES {
        let (script, cx) = style.play(&[&[stock("mug")], &[counted(120)], &[counted(12)]]);
        let agent = ReAct::<Count>::new(tools![check_stock]).unwrap();
        let out = agent.call(&cx, CountInput::new("Mugs?")).await.unwrap();
        assert_eq!(*out, CountOutput { total: 12, unit: "pieces".into(), trajectory: true });
        assert!(shown(&script.requests()[2]).contains("total: expected"));
        assert_eq!(out.trace().last("react").unwrap().output()["trajectory"], true);
        let error = agent.call(&cx, CountInput::new("")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
    }
}

#[tokio::test]
async fn a_rule_is_asked_for_again_once_and_then_fails() {
    for style in STYLES {
        let agent = agent().require("digits only", |_, out| out.answer.parse::<u32>().is_ok());
        let (script, cx) =
            style.play(&[&[stock("mug")], &[submit("a dozen")], &[submit("twelve")]]);
        let error = agent.call(&cx, question()).await.unwrap_err();
        assert_eq!((error.kind(), error.trajectory().len()), (ErrorKind::Contract, 1));
        assert!(shown(&script.requests()[2]).contains("digits only"));

        let (_, cx) = style.play(&[&[stock("mug")], &[submit("a dozen")]]);
        let error = agent.max_iters(1).call(&cx, question()).await.unwrap_err();
        assert_eq!((error.kind(), error.attempts().len()), (ErrorKind::Contract, 2));
    }
}

#[tokio::test]
async fn a_missed_suggestion_is_still_an_answer() {
    let (_, cx) = Style::Native.play(&[&[submit("12!")], &[submit("12!!")]]);
    let agent = agent().suggest("be calm", |_, out| !out.answer.contains('!'));
    let out = agent.call(&cx, question()).await.unwrap();
    assert_eq!((&out.answer[..], out.missed_suggestions().len()), ("12!!", 1));
    assert_eq!(out.attempts()[0].status, AttemptStatus::MissedSuggestion);
}

#[tokio::test]
async fn an_escalation_keeps_the_steps_across_styles() {
    for (weak, strong) in [(Style::Union, Style::Native), (Style::Native, Style::Union)] {
        let (_, first) = weak.play(&[&[stock("mug")], &[submit("")]]);
        let (script, second) = strong.play(&[&[submit("12")]]);
        let agent = agent()
            .require("say something", |_, out| !out.answer.is_empty())
            .escalate([first.lm().clone(), second.lm().clone()]);
        let out = agent.call(&Scripted::new().context(), question()).await.unwrap();
        assert_eq!((&out.answer[..], out.trajectory().len()), ("12", 1));
        let request = &script.requests()[0];
        let has_native_call =
            |message: &Message| message.parts.iter().any(|part| matches!(part, Part::ToolCall(_)));
        assert_eq!(request.messages.iter().any(has_native_call), strong == Style::Native);
        assert!(
            shown(request).contains("returned: 12") && shown(request).contains("say something")
        );
    }
}

#[tokio::test]
async fn a_run_time_signature_works() {
    let (_, cx) = Style::Native.play(&[&[stock("mug")], &[("submit", json!({"total": "12"}))]]);
    let predict = Predict::parse("question -> total: int").unwrap();
    let agent = ReAct::from_predict(predict, tools![check_stock]).unwrap();
    assert_eq!(*agent.call(&cx, json!({"question": "Mugs?"})).await.unwrap(), json!({"total": 12}));
}

#[tokio::test]
async fn a_failed_run_is_not_replayed_from_the_cache() {
    let (script, cx) = Style::Native.play(&[&[submit("")], &[submit("12")]]);
    let cx = cx.with_cache(Cache::memory());
    let agent = agent().require("say something", |_, out| !out.answer.is_empty()).max_reasks(0);
    assert!(agent.call(&cx, question()).await.is_err());
    for _ in 0..2 {
        assert_eq!(agent.call(&cx, question()).await.unwrap().answer, "12");
    }
    assert_eq!(script.requests().len(), 2);
}

#[tokio::test]
async fn a_wrapper_can_sample_and_advise_an_agent() {
    let turns: [&[Call]; 4] = [&[stock("yak")], &[submit("no")], &[stock("mug")], &[submit("12")]];
    let (script, cx) = Style::Native.play(&turns);
    let checked = agent().checked().require("give a number", |_, out| out.answer == "12");
    let out = checked.call(&cx, question()).await.unwrap();
    assert_eq!(Vec::from_iter(out.trajectory().iter().map(|step| &step.observation[..])), ["12"]);
    assert!(shown(&script.requests()[2]).contains("give a number"));
    assert_eq!(agent().render(&cx.with_sample(3), &question()).unwrap().sample, 3);
}

#[test]
fn attachments_and_history_reach_the_model() {
    sig!(Look: history: History, photo: Image -> answer);
    let history = serde_json::from_value(json!({"history_turns": [
        {"input": {"photo": null}, "output": {"answer": "a plate"}},
    ]}));
    let photo = Image::from_url("https://example.com/mug.png").unwrap();
    let input = LookInput { history: history.unwrap(), photo };
    for style in STYLES {
        let agent = ReAct::<Look>::new(tools![check_stock]).unwrap();
        let text = shown(&agent.render(&style.play(&[]).1, &input).unwrap());
        assert!(text.contains("<media>") && text.contains("a plate"), "{text}");
        assert!(!text.contains("This example"), "{text}");
    }
}

#[tokio::test]
async fn a_rejected_value_comes_with_a_warning_against_inventing_one() {
    let bad_call = ("check_stock", json!({"item": ["mug", "plate"]}));
    let bad_answer = ("submit", json!({"answer": ["12", "30"]}));
    let (script, cx) = Style::Native.play(&[&[bad_call], &[bad_answer], &[submit("12")]]);
    agent().call(&cx, question()).await.unwrap();
    assert_eq!(shown(&script.requests()[2]).matches("never change a fact to fit").count(), 2);
}
