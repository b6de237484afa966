//! What evaluations make of confidence.

use dspy::Price;
use dspy::eval::Report;
use dspy::prelude::*;

use super::{Check, CheckInput, CheckOutput, cheap, examples, large_model, small_model};

fn evaluate() -> Evaluate<'static, CheckInput, CheckOutput, CheckOutput> {
    Evaluate::new(|example: &ExampleOf<Check>, out: &CheckOutput| example.expected == *out)
}

#[tokio::test]
async fn a_report_has_a_calibration_error_and_charts_if_confidence_was_measured() {
    let cx = large_model().context();
    let report = evaluate().run(&cx, &cheap(&small_model()), &examples(20)).await.unwrap();
    // Four rows in five are 0.1 too modest, and the fifth is 0.6 too sure.
    assert!((report.calibration_error().unwrap() - 0.2).abs() < 1e-9);
    let html = report.to_html().unwrap();
    for caption in ["Accuracy against coverage", "Reliability", "Cost against agreement"] {
        assert!(html.contains(caption), "{caption}");
    }

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.json");
    report.save(&path).unwrap();
    let loaded = Report::<CheckInput, CheckOutput, CheckOutput>::load(&path).unwrap();
    assert_eq!(loaded.calibration_error(), report.calibration_error());

    let plain = evaluate().run(&cx, &Predict::<Check>::new(), &examples(20)).await.unwrap();
    assert!(
        plain.calibration_error().is_none() && !plain.to_html().unwrap().contains("Reliability")
    );
}

#[tokio::test]
async fn a_report_counts_abstentions() {
    let cx = large_model().context();
    let mut cascade = Cascade::abstaining(cheap(&small_model()));
    cascade.calibrate(&cx, &examples(100), Guarantee::accuracy(0.95)).await.unwrap();
    let report = evaluate().run(&cx, &cascade, &examples(20)).await.unwrap();
    assert!(report.to_string().contains("4 (4 abstained)"), "{report}");

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.json");
    report.save(&path).unwrap();
    let loaded = Report::<CheckInput, CheckOutput, CheckOutput>::load(&path).unwrap();
    assert_eq!(loaded.summary().abstained, 4);
}

#[tokio::test]
async fn a_cascade_is_recommended_where_it_is_cheapest() {
    let small = small_model().builder("small").price(Price::new(0.1, 0.1)).build().unwrap();
    let large = large_model().builder("large").price(Price::new(10.0, 10.0)).build().unwrap();
    let cx = Context::new(large.clone());
    let program = Predict::<Check>::new().probabilities(true);
    let comparison =
        evaluate().compare_models(&cx, &program, [small, large], &examples(60)).await.unwrap();
    let advice = comparison.recommend(0.9).unwrap();
    assert_eq!((advice.labels.join(" "), advice.escalation_rate), ("small large".into(), 0.2));
    assert!((0.6..=0.9).contains(&advice.threshold.unwrap()) && advice.saving_per_call > 0.0);
    // Whoever ignores the cheap stage still gets the score.
    assert!(advice.cheap_stage.unwrap().model().ends_with("small"));
    assert!(matches!(&advice.models[..], [only] if only.model().ends_with("large")));
    assert_eq!(comparison.recommend(0.5).unwrap().threshold, None);
}
