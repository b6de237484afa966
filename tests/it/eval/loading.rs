//! A saved report, read back.

use std::fs;

use dspy::eval::{AbTest, Report};
use serde_json::Value;
use tempfile::tempdir;

use super::*;

type ParityReport = Report<ClassifyInput, ClassifyOutput, ClassifyOutput>;

const FROZEN: &str = include_str!("../../fixtures/report_v1.json");

fn load(text: &str) -> Result<ParityReport> {
    let folder = tempdir().unwrap();
    let path = folder.path().join("report.json");
    fs::write(&path, text).unwrap();
    Report::load(path)
}

#[tokio::test]
async fn a_report_of_version_1_loads_whole_and_compares_with_a_new_one() {
    let last_week = load(FROZEN).unwrap();
    let json = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    assert_eq!(json(&last_week.to_json().unwrap()), json(FROZEN));
    assert_eq!(last_week.rows()[2].error.as_ref().unwrap().kind(), ErrorKind::Refusal);

    let cx = model(answer).context();
    let this_week = Evaluate::new(is_right).run(&cx, &program(), &examples(3)).await.unwrap();
    let test = AbTest::new(last_week, this_week).unwrap();
    assert_eq!((test.improvements().count(), test.regressions().count()), (2, 0));
}

#[tokio::test]
async fn own_pass_marks_errors_and_an_early_stop_come_back() {
    let script = model(|number| match number {
        1 => nonsense(),
        2 => failure(ErrorKind::ContextOverflow),
        5 => failure(ErrorKind::Auth),
        _ => answer(number),
    });
    let metric = |example: &Ex, _: &ClassifyOutput| match &example.input.text[..] {
        "#0#" => Ok(Score::new(0.2).pass_at(0.1).feedback("enough")),
        "#3#" => Err(Error::other("the metric failed")),
        _ => Ok(Score::new(0.9).pass_at(1.0)),
    };
    let evaluate = Evaluate::new(metric).concurrency(1);
    let error = evaluate.run(&script.context(), &program(), &examples(7)).await.unwrap_err();
    let saved = evaluate.partial(&error).unwrap();
    let loaded = load(&saved.to_json().unwrap()).unwrap();
    assert_eq!(loaded.to_json().unwrap(), saved.to_json().unwrap());
    assert_eq!(loaded.rows().len(), 5);
    for (loaded, saved) in loaded.rows().iter().zip(saved.rows()) {
        assert_eq!((&loaded.score, &loaded.output), (&saved.score, &saved.output));
    }
    assert!(AbTest::new(loaded.clone(), loaded).is_err());
}

#[test]
fn a_report_that_does_not_fit_says_where() {
    let faults = [
        ("<!doctype html>".into(), "saved as JSON"),
        (FROZEN.replace("dspy-report", "dspy-program"), "`format`"),
        (FROZEN.replace(r#""version":1"#, r#""version":2"#), "upgrade"),
        (FROZEN.replace(r#""scored":3"#, r#""scored":4"#), "3 of its 4 rows"),
        (FROZEN.replace(r#""odd""#, r#""prime""#), "row 1 does not fit: expected.parity"),
        (FROZEN.replace(r#""score":1.0"#, r#""score":7.0"#), "row 0"),
    ];
    for (text, cause) in faults {
        let error = load(&text).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Load);
        assert_has(error, &[cause]);
    }
}
