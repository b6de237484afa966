//! Measured probabilities, and their calibration.

use dspy::prelude::*;
use dspy::testing::{Recorder, Replay, Scripted};
use dspy::{Changed, ConfidenceSource, Reply};
use serde_json::json;

use crate::common::{Qa, question};

#[signature]
enum Intent {
    Play,
    Rate,
    Search,
}

sig!(Classify: text -> intent: Intent);

fn scored(written: &str, probabilities: [f64; 3]) -> Reply {
    Reply::new(json!({"intent": written}).to_string()).with_probabilities("intent", probabilities)
}

fn giving(reply: Reply) -> Scripted {
    Scripted::new().with_probabilities().otherwise(move |_| Ok(reply.clone()))
}

fn measured() -> Predict<Classify> {
    Predict::new().probabilities(true)
}

fn assert_near(actual: Option<f64>, expected: f64) {
    assert!((actual.unwrap() - expected).abs() < 1e-9, "{actual:?} is not {expected}");
}

#[tokio::test]
async fn a_prediction_has_its_confidence_and_every_labels_probability() -> Result<()> {
    let cx = giving(scored("rate", [2.0, 7.0, 1.0])).context();
    let input = ClassifyInput::new("Five stars");

    let small = Predict::<Classify>::new().probabilities(true);
    let out = small.call(&cx, input).await?;
    let sure: Option<f64> = out.confidence();
    let odds: Option<Vec<(Intent, f64)>> = out.probabilities("intent");

    assert_near(sure, 0.7);
    let (labels, probabilities): (Vec<_>, Vec<_>) = odds.unwrap().into_iter().unzip();
    assert_eq!(labels, [Intent::Rate, Intent::Play, Intent::Search]);
    assert_near(Some(probabilities.iter().sum()), 1.0);
    assert_eq!(out.confidence_source(), Some(ConfidenceSource::LabelScores));
    assert_eq!(out.probabilities::<Intent>("other"), None);
    assert_eq!(out.probabilities::<bool>("intent"), None);
    Ok(())
}

#[tokio::test]
async fn the_likeliest_label_is_given_unless_a_rule_a_sample_or_another_field_forbids_it() {
    let model = giving(scored("play", [0.2, 0.7, 0.1]));
    let call = async |predict: Predict<Classify>| {
        let out = predict.call(&model.context(), ClassifyInput::new("Hm")).await.unwrap();
        (out.intent, (out.confidence().unwrap() * 10.0).round())
    };
    assert_eq!(call(measured()).await, (Intent::Rate, 7.0));
    let ruled = measured().require("no rating", |_, out| out.intent != Intent::Rate);
    assert_eq!(call(ruled).await, (Intent::Play, 2.0));
    let warm = model.builder("warm").temperature(1.0).build().unwrap();
    assert_eq!(call(measured().lm(warm)).await, (Intent::Play, 2.0));

    sig!(Explain: text -> intent: Intent, urgent: bool, why: String);
    let reply = Reply::new(r#"{"intent": "play", "urgent": false, "why": "It says play."}"#)
        .with_probabilities("intent", [0.2, 0.7, 0.1])
        .with_probabilities("urgent", [0.5, 0.5]);
    let explain = Predict::<Explain>::new().probabilities(true);
    let out = explain.call(&giving(reply).context(), ExplainInput::new("Hm")).await.unwrap();
    assert_eq!(out.intent, Intent::Play);
    assert_near(out.confidence(), 0.1);
}

#[tokio::test]
async fn what_cannot_be_measured_is_refused_before_the_call() {
    let model = Scripted::always(r#"{"intent": "play"}"#);
    let error = measured().call(&model.context(), ClassifyInput::new("Hm")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("`Majority`"), "{error}");

    let model = model.with_probabilities();
    let no_choice = Predict::<Qa>::new().probabilities(true);
    let error = no_choice.call(&model.context(), question()).await.unwrap_err();
    assert_eq!((error.kind(), model.calls()), (ErrorKind::Config, 0));
}

#[tokio::test]
async fn a_later_step_that_is_not_measured_has_no_confidence() {
    let cx = giving(scored("rate", [0.2, 0.7, 0.1])).context();
    let again = |_| ClassifyInput::new("Again");
    let last_measured = Predict::<Classify>::new().then_with(again, measured());
    assert_near(last_measured.call(&cx, ClassifyInput::new("Hm")).await.unwrap().confidence(), 0.7);
    let first_measured = measured().then_with(again, Predict::<Classify>::new());
    assert_eq!(
        first_measured.call(&cx, ClassifyInput::new("Hm")).await.unwrap().confidence(),
        None
    );
}

#[tokio::test]
async fn a_cache_and_a_recording_keep_the_scores() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("calls.json");
    let model = giving(scored("rate", [0.3, 0.7, 0.0]));
    let recorder = Recorder::new(&path);
    let cache = Cache::disk(folder.path().join("cache")).unwrap();
    let cx = Context::new(recorder.lm(&model.lm()).unwrap()).with_cache(cache);
    for _ in 0..2 {
        assert_near(
            measured().call(&cx, ClassifyInput::new("Hm")).await.unwrap().confidence(),
            0.7,
        );
    }
    assert_eq!(model.calls(), 1);
    recorder.save().unwrap();
    let cx = Replay::load(&path).unwrap().context();
    assert_near(measured().call(&cx, ClassifyInput::new("Hm")).await.unwrap().confidence(), 0.7);
}

/// A model that leans toward `play` by far, and sees the right label only faintly.
fn leaning_model() -> Scripted {
    Scripted::new().with_probabilities().otherwise(|request| {
        let input = &request.caller().unwrap().input;
        let weight = |label, leaning| if input.contains(label) { leaning * 5.0 } else { leaning };
        Ok(scored("play", [weight("play", 30.0), weight("rate", 1.0), weight("search", 1.0)]))
    })
}

fn examples(count: usize) -> Vec<ExampleOf<Classify>> {
    let rows = [("play", Intent::Play), ("rate", Intent::Rate), ("search", Intent::Search)];
    let example =
        |(text, intent)| Example::new(ClassifyInput::new(text), ClassifyOutput { intent });
    rows.into_iter().cycle().take(count).map(example).collect()
}

#[tokio::test]
async fn a_calibration_corrects_answers_and_is_saved_with_the_program() {
    let cx = leaning_model().context();
    let call = async |predict: &Predict<Classify>| {
        let out = predict.call(&cx, ClassifyInput::new("rate")).await.unwrap();
        (out.intent, out.trace().confidence().unwrap().is_calibrated)
    };
    let mut predict = measured();
    assert_eq!(call(&predict).await, (Intent::Play, false));
    predict.calibrate(&cx, &examples(30)).await.unwrap();
    assert_eq!(call(&predict).await, (Intent::Rate, true));

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("program.json");
    predict.save(&path).unwrap();
    let mut loaded = Predict::<Classify>::new();
    loaded.load(&path).unwrap();
    assert_eq!(call(&loaded).await, (Intent::Rate, true));
    let diff = measured().state().diff(&loaded.state());
    assert_eq!(diff.changes()[0].part, Changed::Learned);
    assert_eq!(predict.save_for_python(&path).unwrap_err().kind(), ErrorKind::Unsupported);

    assert_eq!(call(&predict.clone().instruction("Other.")).await, (Intent::Play, false));
    let other = leaning_model().builder("other").build().unwrap();
    assert_eq!(call(&predict.lm(other)).await, (Intent::Play, false));
}

#[tokio::test]
async fn a_calibration_refuses_too_few_examples_and_wrong_labels_before_any_call() {
    let model = leaning_model();
    let few = measured().calibrate(&model.context(), &examples(9)).await.unwrap_err();
    let misnamed = vec![Example::new(ClassifyInput::new("play"), json!({"label": "play"})); 10];
    let wrong = measured().calibrate(&model.context(), &misnamed).await.unwrap_err();
    assert_eq!((few.kind(), wrong.kind(), model.calls()), (ErrorKind::Input, ErrorKind::Input, 0));
    assert!(wrong.to_string().contains("`intent`"), "{wrong}");
}
