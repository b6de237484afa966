use dspy::{ErrorKind, Schema};
use serde_json::Value;

use super::{needs_validator, same};

/// Runs model-written, model-labelled replies, each with its `value` or with `error`. With
/// `error_ok`, both are right.
fn run(cases: &str) -> usize {
    let mut wrong = Vec::new();
    for line in cases.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let reply = case["reply"].as_str().unwrap();
        let decoded = match Schema::from_json(case["schema"].clone()) {
            Err(error) if needs_validator(&error) => continue,
            schema => schema.unwrap().decode(reply),
        };
        let is_right = match (&decoded, case.get("value")) {
            (Ok(value), Some(expected)) => same(value, expected),
            (Err(error), value) if value.is_none() || case["error_ok"] == true => {
                error.kind() == ErrorKind::Decode && error.raw_reply() == Some(reply)
            }
            _ => false,
        };
        if !is_right {
            let decoded = decoded.map(|value| value.to_string()).map_err(|error| error.to_string());
            wrong.push(format!("{} {reply:?}: {decoded:?}", case["id"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    cases.lines().count()
}

#[test]
fn every_labelled_reply_gives_its_value_or_an_error() {
    assert_eq!(run(include_str!("../../fixtures/replies.jsonl")), 138);
}

#[test]
fn replies_written_without_sight_of_the_decoder_do_too() {
    assert_eq!(run(include_str!("../../fixtures/replies_blind.jsonl")), 506);
}

#[test]
fn replies_modelled_on_other_libraries_bug_reports_do_too() {
    assert_eq!(run(include_str!("../../fixtures/replies_reported.jsonl")), 22);
}

/// The manual's held-out figure is from these. Do not change the decoder to suit them.
#[test]
fn held_out_replies_give_no_wrong_value() {
    assert_eq!(run(include_str!("../../fixtures/replies_held_out.jsonl")), 184);
}
