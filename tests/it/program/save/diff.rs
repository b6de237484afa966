use dspy::{Changed, Diff};

use super::*;

#[test]
fn a_diff_shows_only_what_changed() {
    let before = Desk::tuned().state();
    assert_eq!(before.diff(&before).to_string(), "no changes\n");

    let mut after = before.clone();
    let triage = after.get_mut("triage").unwrap();
    triage.instruction = triage.instruction.replace("Sort it.", "Sort it fast.");
    triage.demos.insert(0, Demo::new(&json!({"request": "?"}), &json!({"kind": "loan"})).unwrap());
    after.get_mut("respond.predict").unwrap().descriptions.clear();
    let expected = r#"respond.predict: description of `answer` removed
- One friendly line
triage: instruction
- Sort it.
+ Sort it fast.
triage: demos[0] added
+ {"input":{"request":"?"},"output":{"kind":"loan"}}
"#;
    assert_eq!(before.diff(&after).to_string(), expected);
}

#[test]
fn two_saves_are_compared_without_their_programs() {
    let after = Scratch::edited(FROZEN, |json| {
        json["predictors"].as_object_mut().unwrap().remove("respond.predict");
        json["predictors"]["triage"]["outputs"]["kind"] = "string".into();
        json["predictors"]["triage"]["tuning"]["format"]["schema"] = "auto".into();
    });
    let diff = Diff::of_saves(FROZEN, after).unwrap();
    let parts: Vec<_> = diff.changes().iter().map(|change| change.part.clone()).collect();
    assert_eq!(parts, [Changed::Predictor, Changed::Output("kind".into()), Changed::Format]);
}
