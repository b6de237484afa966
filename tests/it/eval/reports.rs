//! The table, JSON, CSV and HTML.

use dspy::eval::Report;
use serde_json::{Value, json};

use super::*;

const HOSTILE: &str = "=1+1 </pre><script>alert(\"x\")</script>\u{1b}[2J,\r\nø";

async fn report(test: &[Ex]) -> Report<ClassifyInput, ClassifyOutput, ClassifyOutput> {
    let script = model(|n| if n == 2 { nonsense() } else { answer(n + usize::from(n == 1)) });
    let metric = |ex: &Ex, out: &ClassifyOutput| dspy::metrics::partial_match(&ex.expected, out);
    let cx = Context::new(priced(&script, "m", 0.25));
    Evaluate::new(metric).run(&cx, &program(), test).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_json_keeps_its_format() {
    let mut frozen: Value =
        serde_json::from_str(include_str!("../../fixtures/report_v1.json")).unwrap();
    let script = model(|n| if n == 2 { failure(ErrorKind::Refusal) } else { answer(0) });
    let metric = |ex: &Ex, out: &ClassifyOutput| {
        Score::from(is_right(ex, out)).feedback_for("self", "a note")
    };
    let cx = Context::new(priced(&script, "m", 0.25));
    let report = Evaluate::new(metric).run(&cx, &program(), &examples(3)).await.unwrap();
    let json = report.to_json().unwrap();
    // The interval's method is no part of the format.
    frozen["summary"]["score"]["low"] = report.interval().low.into();
    frozen["summary"]["score"]["high"] = report.interval().high.into();
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), frozen, "{json}");
}

#[tokio::test]
async fn text_stays_text_in_every_form() {
    let mut test = examples(3);
    test[1].input.text.insert_str(0, HOSTILE);
    let report = report(&test).await;
    let folder = tempfile::tempdir().unwrap();
    assert_has(&report, &["0.333 (95%: 0.013 to 0.885)", "1 of 3", "=1+1"]);
    assert!(!report.to_string().contains(['\u{1b}', '\r']));

    let html = report.to_html().unwrap();
    assert_has(&html, &["&lt;script&gt;", "Attempt 2: Undecodable", "Say whether the number"]);
    assert!(!html.contains("<script") && !html.contains("http:") && !html.contains("https:"));

    let path = folder.path().join("report.CSV");
    report.save(&path).unwrap();
    let loader = dspy::data::Loader::new().input("input.text").label("status");
    let rows: Vec<Example<String, String>> = loader.load(&path).unwrap();
    assert_eq!(rows.iter().map(|row| &row.expected).collect::<Vec<_>>(), ["pass", "fail", "error"]);
    assert_eq!(rows[1].input, format!("'{}", test[1].input.text));
    assert_eq!(
        report.save(folder.path().join("report.xlsx")).unwrap_err().kind(),
        ErrorKind::Config
    );
}

#[tokio::test]
async fn negative_numbers_stay_numbers_and_an_unknown_cost_is_not_zero() {
    let test = [Example::new(example(0).input, json!({"n": -5, "t": " @x"}))];
    let metric = |_: &Example<ClassifyInput, Value>, _: &ClassifyOutput| true;
    let report =
        Evaluate::new(metric).run(&model(answer).context(), &program(), &test).await.unwrap();
    assert_has(report.to_csv().unwrap(), &[r#",-5,"' @x","#, r#",100,"unknown","#]);
    assert_has(report, &["cost unknown"]);
}

#[tokio::test]
async fn enum_outputs_get_a_confusion_matrix() {
    let html = report(&examples(6)).await.to_html().unwrap();
    assert_has(&html, &["Confusion matrix of parity", "odd taken for even (1)", "(no answer)"]);
    let counts = |label: &str| -> Vec<_> {
        let row = html.lines().find(|line| line.starts_with(&format!("<tr><th>{label}<"))).unwrap();
        row.split("</td>").take(3).map(|cell| cell.rsplit('>').next().unwrap()).collect()
    };
    assert_eq!([counts("even"), counts("odd")], [["2", "", "1"], ["1", "2", ""]]);

    let bare = [Example::new(example(1).input, Parity::Even)];
    let metric = |_: &Example<ClassifyInput, Parity>, _: &ClassifyOutput| false;
    let report = Evaluate::new(metric).run(&model(answer).context(), &program(), &bare).await;
    assert_has(report.unwrap().to_html().unwrap(), &["even taken for odd (1)"]);

    sig!(Qa: question -> answer);
    let cx = Scripted::always(r#"{"answer": "a"}"#).context();
    let text = [Example::new(QaInput::new("q"), "a")];
    let metric = |_: &Example<QaInput, &str>, _: &QaOutput| true;
    let report = Evaluate::new(metric).run(&cx, &Predict::<Qa>::new(), &text).await;
    assert!(!report.unwrap().to_html().unwrap().contains("Confusion"));
}

#[tokio::test]
async fn a_long_page_still_lists_a_late_failure() {
    let cx = wrong_on(&[1499]).context();
    let test = examples(1500);
    let html =
        Evaluate::new(is_right).run(&cx, &program(), &test).await.unwrap().to_html().unwrap();
    assert_has(html, &["1001 of 1500 rows are listed", "#1499#"]);

    let mut test = examples(100);
    test.iter_mut().for_each(|example| example.input.text += &"<".repeat(20_000));
    let report = Evaluate::new(is_right).run(&cx, &program(), &test).await.unwrap();
    assert!(report.to_html().unwrap().len() < 4_000_000);
}

#[tokio::test]
async fn no_formula_starts_where_another_separator_would_begin_a_cell() {
    let mut test = examples(1);
    test[0].input.text += ";=1\n+2\t @3;\"=4\r-5 a=b";
    let csv = report(&test).await.to_csv().unwrap();
    assert_has(csv, &["#0#;'=1\n'+2\t' @3;'\"\"=4\r'-5 a=b"]);
}

#[tokio::test]
async fn the_table_shows_the_field_that_differs() {
    sig!(Bill: text -> customer, total: u32);
    let bill = |total| BillOutput { customer: "a long name ".repeat(9), total };
    let cx = Scripted::new().stub::<Bill>(bill(7)).context();
    let test = [Example::new(BillInput::new("?"), bill(8))];
    let evaluate = Evaluate::new(|ex: &ExampleOf<Bill>, out: &BillOutput| ex.expected == *out);
    let report = evaluate.run(&cx, &Predict::<Bill>::new(), &test).await.unwrap();
    assert_has(report, &[r#"{"total":8}  {"total":7}"#]);
}
