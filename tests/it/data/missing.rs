//! Nothing that nobody labelled loads as a label.

use dspy::data::{FileFormat, Loader};
use dspy::prelude::*;
use serde_json::{Value, json};

use super::assert_refused;

sig!(Qa: question -> answer);

#[signature]
struct Screen {
    #[input]
    text: String,
    #[output]
    name: String,
    #[output(default)]
    email: Option<String>,
    #[output(default)]
    is_spam: bool,
}

fn screen(loader: Loader, content: &str, format: FileFormat) -> Result<Value> {
    let examples: Vec<ExampleOf<Screen>> = loader.parse(content, format)?;
    Ok(json!(examples[0].expected))
}

fn qa(loader: Loader, content: &str, format: FileFormat) -> Result<Vec<ExampleOf<Qa>>> {
    loader.parse(content, format)
}

#[test]
fn a_field_with_no_column_beside_an_unused_column_is_refused() {
    let csv = "id,text,name,Email address,spam\n1,hi,Ada,a@b.c,true";
    let read = |loader| screen(loader, csv, FileFormat::Csv);
    assert_refused(read(Loader::new()), &["`email`, `is_spam`", "`Email address`, `spam`"]);
    let renamed = Loader::new().rename("email address", "email");
    assert_eq!(read(renamed.clone().rename("spam", "is_spam")).unwrap()["is_spam"], true);
    assert_eq!(read(renamed.clone().ignore("spam")).unwrap()["is_spam"], false);
    assert_eq!(read(renamed.ignore("is_spam")).unwrap()["is_spam"], false);

    let sparse = r#"{"text": "a", "name": "Ada", "batch": 1}
        {"text": "b", "name": "Bo", "email": "b@c.d", "is_spam": true, "batch": 1}"#;
    assert_eq!(screen(Loader::new(), sparse, FileFormat::Json).unwrap()["email"], Value::Null);
}

#[test]
fn an_index_or_id_is_never_taken_for_the_label() {
    let read = |name| {
        Loader::new().parse::<QaInput, String>(format!("question,{name}\nWhy?,7"), FileFormat::Csv)
    };
    for name in
        ["index", "question_id", "Unnamed: 0", "questionId", "Row ID", "idx", "uuid", "#", "split"]
    {
        assert_refused(read(name), &[".label("]);
    }
    for name in ["answer", "is_valid", "PAID"] {
        assert_eq!(read(name).unwrap()[0].expected, "7");
    }
}

#[test]
fn a_marker_is_a_missing_value_where_it_cannot_be_text() {
    let read = |loader, header: &str, cells: &str| {
        let label = screen(loader, &format!("{header}\n\"hi\",\"Ada\",{cells}"), FileFormat::Csv)?;
        Ok(json!([label["email"], label["is_spam"]]))
    };
    let plain = "text,name,email,is_spam";
    let from_r = r#""text","name","email","is_spam""#;
    assert_eq!(read(Loader::new(), from_r, "NA,TRUE").unwrap(), json!([null, true]));
    assert_eq!(read(Loader::new(), from_r, "\"NA\",NA").unwrap(), json!(["NA", false]));
    assert_eq!(read(Loader::new(), plain, "#N/A,NULL").unwrap(), json!([null, false]));
    assert_refused(read(Loader::new(), plain, "NA,TRUE"), &["column `email`", "missing_values"]);
    let stated = |cells| Loader::new().missing_values(cells);
    assert_eq!(read(stated(&["NA", "-"]), plain, "NA,-").unwrap(), json!([null, false]));
    assert_eq!(read(stated(&[]), plain, "NA,1").unwrap(), json!(["NA", true]));
}

#[test]
fn a_spreadsheet_error_is_no_value() {
    let read = |row| qa(Loader::new(), &format!("question,answer\n{row}"), FileFormat::Csv);
    assert_refused(read("What is 2+2?,#N/A"), &["line 2, column `answer`", "missing (#N/A)"]);
    assert_refused(read("#NAME?,b"), &["line 2, column `question`", "spreadsheet's error"]);
    assert_eq!(read("#1 or #2?,N/A").unwrap()[0].expected.answer, "N/A");
}

#[test]
fn a_blank_label_in_json_is_missing_and_a_blank_input_is_not() {
    let read = |row| qa(Loader::new(), row, FileFormat::Json);
    assert_refused(read(r#"{"question": "q", "answer": ""}"#), &["`answer`", "is empty"]);
    let nested = r#"{"input": {"question": "q"}, "expected": {"answer": " "}}"#;
    assert_refused(read(nested), &["`expected.answer`", "is empty"]);
    assert_eq!(read(r#"{"question": "", "answer": "a"}"#).unwrap()[0].input.question, "");
    let optional = r#"{"text": "a", "name": "Ada", "email": "", "is_spam": ""}"#;
    assert_eq!(
        screen(Loader::new(), optional, FileFormat::Json).unwrap(),
        json!({"name": "Ada", "email": null, "is_spam": false})
    );
}
