//! Claude is asked for an explanation, and the program still sees `reasoning`.

use dspy::prelude::*;
use dspy::testing::Scripted;
use serde_json::json;

use crate::common::{Qa, QaInput, question, texts};

fn claude(script: &Scripted) -> Context {
    Context::new(script.builder("gateway/Claude-Opus-5").build().unwrap())
}

#[tokio::test]
async fn only_the_wire_has_the_other_name() {
    let script = Scripted::always(r#"{"explanation": "It is known.", "answer": "Oslo"}"#);
    let mut program = ChainOfThought::<Qa>::new();
    let output = json!({"reasoning": "It is the capital.", "answer": "Rome"});
    let demo = dspy::Demo::new(&QaInput::new("Italy?"), &output).unwrap();
    program.visit_mut("", &mut |_, predictor| predictor.tuning_mut().demos.push(demo.clone()));

    let cx = claude(&script);
    let mut updates = program.stream(&cx, question());
    let mut fields = Vec::new();
    while let Some(update) = updates.next().await {
        match update.unwrap() {
            Update::Text { field, .. } => fields.push(field),
            Update::Done(out) => {
                assert_eq!(out.reasoning(), Some("It is known."));
                let traced = out.trace().calls().next().unwrap().output();
                assert_eq!(traced, json!({"reasoning": "It is known.", "answer": "Oslo"}));
            }
            _ => {}
        }
    }
    fields.dedup();
    assert_eq!(fields, ["reasoning", "answer"]);
    let request = &script.requests()[0];
    let sent = serde_json::to_string(request).unwrap().replace(r#""reasoning":null"#, "");
    assert!(!sent.contains("reasoning") && !sent.contains("step by step"), "{sent}");
    assert_eq!(texts(request)[2], r#"{"explanation":"It is the capital.","answer":"Rome"}"#);
}

#[tokio::test]
async fn a_reply_with_the_programs_own_name_is_read_too() {
    let script = Scripted::always(r#"{"reasoning": "It is known.", "answer": "Oslo"}"#);
    let out = ChainOfThought::<Qa>::new().call(&claude(&script), question()).await.unwrap();
    assert_eq!(out.reasoning(), Some("It is known."));
    assert_eq!(script.calls(), 1);
}

#[tokio::test]
async fn an_output_called_explanation_keeps_its_name() {
    sig!(Explain: question -> explanation);
    let script = Scripted::always(r#"{"short_explanation": "Ours.", "explanation": "Theirs."}"#);
    let program = ChainOfThought::<Explain>::new();
    let out = program.call(&claude(&script), ExplainInput::new("Why?")).await.unwrap();
    assert_eq!(out.reasoning(), Some("Ours."));
    assert_eq!(out.explanation, "Theirs.");
}

#[cfg(feature = "code")]
#[tokio::test]
async fn a_code_agents_earlier_turns_have_the_other_name() {
    let script = Scripted::replies([
        r#"{"explanation": "Look.", "generated_code": "1"}"#,
        r#"{"explanation": "Answer.", "generated_code": "submit('Oslo')"}"#,
    ]);
    let agent = CodeAct::<Qa>::new(tools![]).unwrap();
    let out = agent.call(&claude(&script), question()).await.unwrap();
    assert_eq!(out.trajectory()[0].thought.as_deref(), Some("Look."));
    let sent = texts(&script.requests()[1]).concat();
    assert!(sent.contains(r#"{"explanation":"Look.""#) && !sent.contains("reasoning"), "{sent}");
}
