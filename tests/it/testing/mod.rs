//! Scripted models and stubs.

mod replay;

use dspy::prelude::*;
use dspy::testing::Scripted;
use serde_json::json;

sig!(Qa: question -> answer);
sig!(Count: text -> letters: usize);

async fn ask(cx: &Context, question: &str) -> Result<Prediction<QaOutput>> {
    Predict::<Qa>::new().call(cx, QaInput::new(question)).await
}

#[tokio::test]
async fn each_signature_gets_its_own_replies_in_order() {
    let model = Scripted::replies([r#"{"answer": "last"}"#])
        .replies_for::<Qa>(["not json {", r#"{"answer": "second"}"#])
        .replies_to("word -> rhyme", [r#"{"rhyme": "hat"}"#])
        .stub::<Count>(CountOutput { letters: 7 });
    let cx = model.context();
    assert_eq!(Predict::<Count>::new().call(&cx, CountInput::new("x")).await.unwrap().letters, 7);
    let rhyme = Predict::parse("word -> rhyme").unwrap();
    assert_eq!(rhyme.call(&cx, json!({"word": "cat"})).await.unwrap()["rhyme"], "hat");
    let reasked = ask(&cx, "?").await.unwrap();
    assert_eq!((&reasked.answer[..], reasked.attempts().len()), ("second", 2));
    assert_eq!(ask(&cx, "?").await.unwrap().answer, "last");
    assert!(ask(&cx, "?").await.unwrap_err().to_string().contains("no reply for request 6"));
}

#[tokio::test]
async fn predictors_of_one_signature_are_told_apart_by_name() {
    let model = Scripted::new()
        .replies_to("steps[1]", [r#"{"answer": "final"}"#])
        .replies_to("steps[0]", [r#"{"answer": "draft"}"#]);
    #[derive(Parameters, Default)]
    struct Twice {
        steps: [Predict<Qa>; 2],
    }
    impl Module for Twice {
        type Input = QaInput;
        type Output = String;

        async fn forward(&self, cx: &Context, input: QaInput) -> Result<String> {
            let draft = self.steps[0].call(cx, input.clone()).await?;
            Ok(format!("{} {}", draft.answer, self.steps[1].call(cx, input).await?.answer))
        }
    }
    let out = Twice::default().call(&model.context(), QaInput::new("?")).await.unwrap();
    assert_eq!(*out, "draft final");
}

#[tokio::test]
async fn a_stub_goes_by_type_and_meets_the_rules() {
    mod other {
        dspy::sig!(pub Count: text -> letters: usize);
    }
    let model =
        Scripted::new().stub_with::<Count>(|input| CountOutput { letters: input.text.len() });
    let cx = model.context();
    let count = ChainOfThought::<Count>::new().require("is even", |_, out| out.letters % 2 == 0);
    assert_eq!(count.call(&cx, CountInput::new("four")).await.unwrap().letters, 4);
    assert_eq!(
        count.call(&cx, CountInput::new("odd")).await.unwrap_err().kind(),
        ErrorKind::Contract
    );
    let namesake = Predict::<other::Count>::new();
    assert!(namesake.call(&cx, other::CountInput::new("four")).await.is_err());
}

#[tokio::test]
async fn only_the_latest_requests_are_kept() {
    for kept in [0, 2] {
        let model = Scripted::always("Hi").keep_requests(kept);
        for text in ["a", "b", "c"] {
            model.context().chat([Message::user(text)]).await.unwrap();
        }
        let texts: String =
            model.requests().iter().map(|request| request.messages[0].text()).collect();
        assert_eq!((model.calls(), &texts[..]), (3, &"abc"[3 - kept..]));
    }
}
