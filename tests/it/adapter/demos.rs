use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Demo, Dynamic};
use serde_json::json;

use crate::common::{Qa, question, texts};

#[tokio::test]
async fn a_demo_with_none_of_the_inputs_or_outputs_is_an_error_that_names_it() {
    let cases = [
        (
            json!({"qestion": "a?"}),
            json!({"answer": "A"}),
            r#"inputs (question), only ["qestion"]"#,
        ),
        (json!({"question": "a?"}), json!({"anser": "A"}), r#"outputs (answer), only ["anser"]"#),
        (json!({"question": "a?"}), json!({}), "outputs (answer), only []"),
    ];
    for (input, output, expected) in cases {
        let model = Scripted::new();
        let qa = Predict::<Dynamic>::parse("question -> answer").unwrap();
        let qa = qa.demo(json!({"question": "b?"}), json!({"answer": "B"})).demo(input, output);
        let error = qa.call(&model.context(), json!({"question": "c?"})).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.message().starts_with("demos[1] has none"), "{error}");
        assert!(error.message().contains(expected), "{error}");
        assert_eq!(model.calls(), 0);
    }
}

#[tokio::test]
async fn an_overlay_cannot_bring_in_such_a_demo() {
    let qa = Predict::<Qa>::new();
    let mut other = Predict::<Qa>::new();
    let demo = Demo::new(&json!({"text": "a"}), &json!({"answer": "A"})).unwrap();
    other.visit_mut("", &mut |_, predictor| predictor.tuning_mut().demos.push(demo.clone()));
    let cx = qa.overlay(&Scripted::new().context(), &other.state()).unwrap();
    let error = qa.call(&cx, question()).await.unwrap_err();
    assert!(error.message().contains("demos[0]"), "{error}");
}

#[test]
fn a_demo_whose_input_is_only_a_history_is_shown_with_it() {
    sig!(Summarize: history: History -> summary);
    let mut history = History::new();
    history.push(&json!({}), &json!({"answer": "A"})).unwrap();
    let summarize = Predict::<Summarize>::new()
        .demo(SummarizeInput::new(history), SummarizeOutput { summary: "S".into() });
    let input = SummarizeInput::new(History::new());
    let request = summarize.render(&Scripted::new().context(), &input).unwrap();
    assert_eq!(
        texts(&request)[1..],
        ["Go ahead.", r#"{"answer":"A"}"#, "Go ahead.", r#"{"summary":"S"}"#, "Go ahead."]
    );
}
