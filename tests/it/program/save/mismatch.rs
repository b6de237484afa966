//! A save that does not fit is refused whole, with the reason.

use super::*;

fn parsed(signature: &str) -> Predict<dspy::Dynamic> {
    Predict::parse(signature).unwrap()
}

#[test]
fn changed_fields_are_named() {
    let file =
        Scratch::saved(&parsed("question -> answer: int, tags: list[str]").instruction("Go."));
    let cases = [
        ("query -> answer: int, tags: list[str]", "the input `question` seems renamed to `query`"),
        (
            "question -> answer: float, tags: list[str]",
            "`answer` was retyped from `int` to `float`",
        ),
        ("question -> answer: int, tags: list[int]", "from `list<string>` to `list<int>`"),
        ("question -> answer: int", "the saved output `tags` is missing from the program"),
        ("question, hint -> answer: int, tags: list[str]", "input `hint` is missing from the save"),
        ("question, answer: int -> tags: list[str]", "the saved output `answer` is missing"),
    ];
    for (signature, reason) in cases {
        assert_refused(parsed(signature), &file, &[reason]);
    }
    let mut reordered = parsed("question -> tags: list[str], answer: int");
    reordered.load(&file).unwrap();
    assert_eq!(reordered.state().get("self").unwrap().instruction, "Go.");
}

#[test]
fn changed_predictors_are_named_and_nothing_is_applied() {
    #[derive(Parameters, Default)]
    struct Changed {
        triage: Predict<Triage>,
        reply: ChainOfThought<Respond>,
        review: Predict<Respond>,
    }
    let reasons = [
        "the predictor `respond.predict` seems renamed to `reply.predict`",
        "the predictor `review` is missing from the save",
    ];
    assert_refused(Changed::default(), FROZEN, &reasons);
}

#[test]
fn edits_that_do_not_fit_are_found() {
    let cases = [
        ("/demos/0/output/items/0/count", json!(10), "triage.demos[0].items[0].count: expected"),
        ("/demos/0/output/items/0", json!({"name": "Emma"}), "items[0].count"),
        ("/demos/0/output/kind", json!("gift"), "triage.demos[0].kind"),
        ("/demos/0/input", json!({"reqest": "?"}), "`reqest` is no field"),
        ("/instruction", json!(5), "predictors.triage.tuning.instruction"),
        (
            "",
            json!({"instruction": "", "demos": [], "descriptions": {"x": ""}}),
            "`x` is described",
        ),
        ("", json!({"instruction": "", "demos": [], "formt": {}}), "unknown field `formt`"),
    ];
    for (pointer, value, reason) in cases {
        let file = Scratch::edited(FROZEN, |json| {
            *json["predictors"]["triage"]["tuning"].pointer_mut(pointer).unwrap() = value;
        });
        assert_refused(Desk::default(), file, &[reason]);
    }
}

#[test]
fn other_files_are_refused() {
    let newer = Scratch::edited(FROZEN, |json| {
        (json["version"], json["predictors"]) = (json!(2), json!([]));
    });
    assert_refused(Desk::default(), newer, &["format version 2", "upgrade"]);
    let file = Scratch::new();
    for text in ["", "[]", "{}", "null", r#"{"format": "dspy-program"}"#, &"[".repeat(100_000)] {
        fs::write(&file, text).unwrap();
        assert_refused(Desk::default(), &file, &["program.json"]);
    }
}

#[test]
fn damage_is_an_error_that_changes_nothing() {
    let mut random = fastrand::Rng::with_seed(1);
    let file = Scratch::new();
    let mut refused = 0;
    for source in [FROZEN, python::FROZEN_PYTHON].repeat(100) {
        let mut bytes = fs::read(source).unwrap();
        let at = random.usize(..bytes.len() - 8);
        bytes.drain(at..at + random.usize(1..8));
        fs::write(&file, bytes).unwrap();
        let mut desk = Desk::default();
        if desk.load(&file).is_err() {
            refused += 1;
            assert_eq!(desk.state(), Desk::default().state());
        }
    }
    assert!(refused > 100, "{refused}");
}
