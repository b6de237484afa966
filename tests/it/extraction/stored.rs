//! Quotes and labels in demos, saves, data files, metrics and reports.

use dspy::prelude::*;
use dspy::testing::Scripted;
use serde_json::json;

use super::{Inspect, InspectOutput, NOTES, inspection, labelled, reply};
use crate::common::texts;

#[tokio::test]
async fn a_save_with_demos_loads_and_works_when_the_list_has_grown() {
    let cx = Scripted::always(reply(&["gutter leaks"], "roofing")).context();
    let located = Predict::<Inspect>::new().call(&cx, inspection(NOTES)).await.unwrap();
    let tuned = Predict::<Inspect>::new().demo(inspection(NOTES), located.into_inner());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("program.json");
    tuned.save(&path).unwrap();

    let mut loaded = Predict::<Inspect>::new();
    loaded.load(&path).unwrap();
    let model = Scripted::always(reply(&["tap drips"], "plumbing"));
    let mut input = inspection("The tap drips.");
    input.teams.push("plumbing".into());
    assert_eq!(loaded.call(&model.context(), input).await.unwrap().team, "plumbing");
    assert_eq!(texts(&model.requests()[0])[2], reply(&["gutter leaks"], "roofing"));
}

#[tokio::test]
async fn a_demo_that_misquotes_its_input_is_refused() {
    let model = Scripted::new();
    let inspect = Predict::<Inspect>::new().demo(inspection("Dry."), labelled("Wet", "roofing"));
    let error = inspect.call(&model.context(), inspection(NOTES)).await.unwrap_err();
    assert_eq!((error.kind(), model.calls()), (ErrorKind::Config, 0));
    assert!(error.to_string().contains("demos[0]"), "{error}");
}

#[test]
fn a_data_file_gives_located_quotes_or_names_the_row_that_misquotes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rows.jsonl");
    let load = |evidence: serde_json::Value| {
        let findings = [json!({ "kind": "fault", "evidence": evidence })];
        let row = json!({ "notes": "ok, ok", "teams": ["a"], "findings": findings, "team": "a" });
        std::fs::write(&path, row.to_string()).unwrap();
        let rows: Result<Vec<ExampleOf<Inspect>>> = dspy::data::load(&path);
        rows.map(|rows| rows[0].expected.findings[0].evidence.range())
    };
    assert_eq!(load(json!("ok")).unwrap(), 0..2);
    assert_eq!(
        load(json!({ "text": "ok", "source": "notes", "start": 4, "end": 6 })).unwrap(),
        4..6
    );
    let error = load(json!("bad")).unwrap_err().to_string();
    assert!(error.contains("findings") && error.contains("is not in `notes`"), "{error}");
}

#[tokio::test]
async fn metrics_compare_the_text_and_a_report_marks_it_in_the_source() {
    let notes = "<b>A</b> & \"B\" leak";
    let cx = Scripted::always(reply(&["A</b> & \"B\""], "roofing")).context();
    let examples = [Example::new(inspection(notes), labelled("A</b> & \"B\"", "roofing"))];
    let metric = |example: &ExampleOf<Inspect>, out: &InspectOutput| {
        assert_eq!(example.expected, *out);
        dspy::metrics::partial_match(&example.expected, out)
    };
    let report =
        Evaluate::new(metric).run(&cx, &Predict::<Inspect>::new(), &examples).await.unwrap();
    assert_eq!(report.score(), 1.0);
    let marked = "&lt;b&gt;<mark title=\"findings[0].evidence, kind: &quot;fault&quot;\">\
                  A&lt;/b&gt; &amp; &quot;B&quot;</mark> leak";
    assert!(report.to_html().unwrap().contains(marked));
}

#[tokio::test]
async fn overlapping_quotes_share_a_mark_and_a_report_abridges_a_long_source() {
    let filler = "é ".repeat(20_000);
    let input = inspection(&format!("{filler}one two three {filler}"));
    let cx = Scripted::always(reply(&["two three", "one two"], "roofing")).context();
    let inspect = Predict::<Inspect>::new();
    let out = inspect.call(&cx, input.clone()).await.unwrap();
    let page = dspy::eval::highlight("Notes", &input, &out).unwrap();
    assert!(page.contains(&format!(">one two three</mark> {filler}")));
    assert_eq!(page.matches("<mark").count(), 1);

    let examples = [Example::new(input, ())];
    let any = |_: &Example<_, ()>, _: &InspectOutput| true;
    let html = Evaluate::new(any).run(&cx, &inspect, &examples).await.unwrap().to_html().unwrap();
    assert!(html.contains("one two three</mark>") && html.contains("[…]"));
}
