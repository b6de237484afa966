//! Cascades, their certificates and their audit.

mod reports;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Reply, Request};
use serde_json::{Value, json};

sig!(Check: number: u32 -> is_even: bool);

fn number_in(request: &Request) -> u32 {
    let input: Value = serde_json::from_str(&request.caller().unwrap().input).unwrap();
    input["number"].as_u64().unwrap() as u32
}

fn reply(is_even: bool, confidence: f64) -> Reply {
    let of_true = if is_even { confidence } else { 1.0 - confidence };
    Reply::new(json!({"is_even": is_even}).to_string())
        .with_probabilities("is_even", [of_true, 1.0 - of_true])
}

/// It is sure and right about four numbers in five, and unsure and wrong about the rest.
fn small_model() -> Scripted {
    Scripted::new().with_probabilities().otherwise(|request| {
        let number = number_in(request);
        let is_even = number.is_multiple_of(2);
        Ok(if number.is_multiple_of(5) { reply(!is_even, 0.6) } else { reply(is_even, 0.9) })
    })
}

fn large_model() -> Scripted {
    let answer = |request: &Request| Ok(reply(number_in(request).is_multiple_of(2), 0.99));
    Scripted::new().with_probabilities().otherwise(answer)
}

fn cheap(model: &Scripted) -> Predict<Check> {
    Predict::new().lm(model.builder("small").build().unwrap()).probabilities(true)
}

fn cascade(small: &Scripted) -> Cascade<Predict<Check>, Predict<Check>> {
    Cascade::new(cheap(small), Predict::new()).audit_rate(0.0)
}

fn inputs(count: u32) -> Vec<CheckInput> {
    (0..count).map(|number| CheckInput { number }).collect()
}

fn examples(count: u32) -> Vec<ExampleOf<Check>> {
    let example = |number: u32| {
        Example::new(CheckInput { number }, CheckOutput { is_even: number.is_multiple_of(2) })
    };
    (0..count).map(example).collect()
}

fn agreement() -> Guarantee {
    Guarantee::agreement(0.95).risk(0.1)
}

async fn escalates(
    cascade: &impl Module<Input = CheckInput, Output = CheckOutput>,
    cx: &Context,
    number: u32,
) -> bool {
    let out = cascade.call(cx, CheckInput { number }).await.unwrap();
    assert_eq!(out.is_even, number.is_multiple_of(2));
    out.was_escalated()
}

#[tokio::test]
async fn the_cheap_stage_answers_only_once_it_is_calibrated_and_only_when_it_is_sure() {
    let small = small_model();
    let cx = large_model().context();
    let mut cascade = cascade(&small);
    assert!(escalates(&cascade, &cx, 1).await);
    assert_eq!((small.calls(), cascade.certificate(&cx)), (0, None));

    let certificate = cascade.calibrate(&cx, &inputs(100), agreement()).await.unwrap();
    assert_eq!((certificate.rows, certificate.coverage), (100, 0.8));
    let promise = "At least 95% of inputs like the 100 that were sampled get the answer that the \
                   last module would give. At most 10% of such calibrations fall short.";
    assert!(certificate.to_string().starts_with(promise), "{certificate}");
    assert!(!escalates(&cascade, &cx, 101).await);
    assert!(escalates(&cascade, &cx, 105).await);
    let escalated = cascade.call(&cx, CheckInput { number: 105 }).await.unwrap();
    assert_eq!((escalated.confidence(), escalated.attempts().len()), (None, 2));
}

#[tokio::test]
async fn a_certificate_is_saved_and_holds_only_for_the_stages_that_earned_it() {
    let small = small_model();
    let cx = large_model().context();
    let mut calibrated = cascade(&small);
    let certificate = calibrated.calibrate(&cx, &inputs(100), agreement()).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("program.json");
    calibrated.save(&path).unwrap();

    let mut served = cascade(&small);
    let before = served.state();
    served.load(&path).unwrap();
    assert_eq!(served.certificate(&cx), Some(&certificate));
    assert!(!escalates(&served, &cx, 1).await);
    assert!(
        before.diff(&served.state()).to_string().starts_with("threshold: learned parameters added")
    );

    #[signature]
    struct Reworded {
        #[input]
        number: u32,
        /// Whether it is odd.
        #[output]
        is_even: bool,
    }
    let mut reworded = Cascade::new(
        Predict::<Reworded>::new().lm(small.builder("small").build().unwrap()),
        Predict::<Reworded>::new(),
    );
    reworded.load(&path).unwrap();
    assert_eq!(reworded.certificate(&cx), None);

    let other_model = cx.with_lm(large_model().builder("other").build().unwrap());
    assert!(escalates(&served, &other_model, 1).await);
    let mut state = served.state();
    state.get_mut("cheap").unwrap().instruction = "Guess.".into();
    served.set_state(&state).unwrap();
    assert!(escalates(&served, &cx, 1).await);
}

#[tokio::test]
async fn a_cheap_stage_that_is_sure_and_wrong_is_never_trusted_and_costs_few_calls_to_refute() {
    let small = Scripted::new().with_probabilities().otherwise(|_| Ok(reply(true, 0.99)));
    let large = large_model();
    let mut cascade = cascade(&small);
    let certificate = cascade.calibrate(&large.context(), &inputs(200), agreement()).await.unwrap();
    assert_eq!((certificate.threshold, large.calls()), (None, 32));
    assert!(escalates(&cascade, &large.context(), 1).await);
}

#[tokio::test]
async fn a_failure_of_the_cheap_stage_goes_to_the_next() {
    let small = small_model();
    let cx = large_model().context();
    let mut cascade = cascade(&small);
    cascade.calibrate(&cx, &inputs(100), agreement()).await.unwrap();
    for kind in [ErrorKind::Refusal, ErrorKind::Connection] {
        let _ = small.clone().then(Err(Error::new(kind, "no").with_retryable(false)));
        assert!(escalates(&cascade, &cx, 1).await);
    }
}

#[tokio::test]
async fn what_cannot_be_certified_is_refused() {
    let small = small_model();
    let cx = large_model().context();
    let refusal = async |rows: u32, guarantee| {
        cascade(&small).calibrate(&cx, &inputs(rows), guarantee).await.unwrap_err()
    };
    assert!(refusal(44, agreement()).await.to_string().contains("at least 45 rows"));
    assert!(refusal(100, Guarantee::accuracy(0.9)).await.to_string().contains("needs labels"));
    for guarantee in [Guarantee::agreement(1.0), agreement().risk(f64::NAN)] {
        assert_eq!(refusal(100, guarantee).await.kind(), ErrorKind::Config);
    }
    assert_eq!(small.calls(), 0);

    let mut unmeasured = Cascade::new(cheap(&small).probabilities(false), Predict::<Check>::new());
    let error = unmeasured.calibrate(&cx, &inputs(100), agreement()).await.unwrap_err();
    assert_eq!((error.kind(), small.calls()), (ErrorKind::Config, 8));
}

#[tokio::test]
async fn a_guarantee_of_accuracy_counts_the_misses_of_both_stages() {
    let small = small_model();
    let guarantee = Guarantee::accuracy(0.9);
    let certificate =
        cascade(&small).calibrate(&large_model().context(), &examples(100), guarantee).await;
    assert_eq!(certificate.unwrap().coverage, 0.8);
    let error =
        cascade(&small).calibrate(&small.context(), &examples(100), guarantee).await.unwrap_err();
    assert!(error.to_string().contains("missed 20 of 100"), "{error}");
}

#[tokio::test]
async fn an_abstaining_cascade_leaves_unsure_rows_to_a_person() {
    let cx = Scripted::new().context();
    let mut cascade = Cascade::abstaining(cheap(&small_model()));
    let uncalibrated = cascade.call(&cx, CheckInput { number: 1 }).await.unwrap_err();
    assert_eq!(uncalibrated.kind(), ErrorKind::Abstained);
    assert!(uncalibrated.to_string().contains("call `calibrate`"), "{uncalibrated}");

    let certificate =
        cascade.calibrate(&cx, &examples(100), Guarantee::accuracy(0.95)).await.unwrap();
    assert!(certificate.to_string().contains("the right answer or none"), "{certificate}");
    assert!(!escalates(&cascade, &cx, 1).await);
    let unsure = cascade.call(&cx, CheckInput { number: 5 }).await.unwrap_err();
    assert_eq!(unsure.kind(), ErrorKind::Abstained);
    assert!((unsure.trace().confidence().unwrap().value - 0.6).abs() < 1e-9);
    assert!(unsure.to_string().contains("below the cascade's threshold"), "{unsure}");
}

#[tokio::test]
async fn an_abstention_names_the_fault_of_a_loaded_cascade() {
    let cx = Scripted::new().context();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("program.json");
    let small = small_model();
    let mut cascade = Cascade::abstaining(cheap(&small));
    cascade.calibrate(&cx, &examples(100), Guarantee::accuracy(0.95)).await.unwrap();
    cascade.save(&path).unwrap();

    let unmeasured = cheap(&small).probabilities(false);
    let on_another_model = cheap(&small).lm(small.builder("other").build().unwrap());
    for (stage, fix) in
        [(unmeasured, "`.probabilities(true)`"), (on_another_model, "calibrate it again")]
    {
        let mut loaded = Cascade::abstaining(stage);
        loaded.load(&path).unwrap();
        let error = loaded.call(&cx, CheckInput { number: 1 }).await.unwrap_err();
        assert!(error.to_string().contains(fix), "{error}");
    }
}

#[tokio::test]
async fn the_audit_is_quiet_until_the_stages_drift_apart() {
    let has_drifted = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&has_drifted);
    let large = Scripted::new().otherwise(move |request| {
        Ok(reply(number_in(request).is_multiple_of(2) != flag.load(Ordering::Relaxed), 0.99))
    });
    let cx = large.context();
    let mut cascade = cascade(&small_model()).audit_rate(0.2);
    cascade.calibrate(&cx, &inputs(100), agreement()).await.unwrap();

    cascade.batch(&cx, inputs(200)).await;
    let audit = cascade.audit();
    assert!(
        (25..60).contains(&audit.calls) && audit.disagreements == 0 && !audit.has_drifted,
        "{audit:?}"
    );

    has_drifted.store(true, Ordering::Relaxed);
    cascade.batch(&cx, inputs(150)).await;
    assert!(cascade.audit().has_drifted);
    assert!(cascade.call(&cx, CheckInput { number: 1 }).await.unwrap().was_escalated());
}

#[tokio::test]
async fn an_optimizer_tunes_the_stages_and_passes_over_the_threshold() {
    let mut cascade = cascade(&small_model());
    let names: Vec<_> = cascade.named_predictors().into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["cheap", "next"]);
    let needs_demos = Scripted::new().otherwise(|request| {
        Ok(reply(number_in(request).is_multiple_of(2) == (request.messages.len() > 2), 0.99))
    });
    let rows = examples(40);
    let optimizer = LabeledFewShot::new(|example: &ExampleOf<Check>, out: &CheckOutput| {
        example.expected == *out
    });
    optimizer
        .compile(&needs_demos.context(), &mut cascade, &rows[..10], &rows[10..])
        .await
        .unwrap();
    assert!(!cascade.state().get("next").unwrap().demos.is_empty());
}
