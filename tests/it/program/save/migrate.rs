//! Carrying a state across a change of signature.

use dspy::State;
use dspy::prelude::*;
use dspy::testing::Scripted;
use serde_json::json;

use super::Scratch;

fn tuned() -> State {
    let old = Predict::parse("text, lang -> topic, stars: int").unwrap();
    let old =
        old.demo(json!({"text": "parcel", "lang": "en"}), json!({"topic": "post", "stars": 4}));
    State::load(Scratch::saved(&old)).unwrap()
}

#[test]
fn a_state_that_would_lose_part_of_a_demo_is_refused() {
    for (signature, cause) in [
        ("body -> topic, stars: int", "the input `text` seems renamed to `body`"),
        ("body, lang -> topic, stars: int", "the input `text` seems renamed to `body`"),
        ("text, lang -> subject, stars: int", "the output `topic` seems renamed to `subject`"),
        ("text, lang -> urgent: bool", "`topic` is no output"),
        ("text, lang -> topic: list[str], stars: int", "`topic` does not have its field's type"),
    ] {
        let mut program = Predict::parse(signature).unwrap();
        let before = program.state();
        let error = program.set_state(&tuned()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Load);
        assert!(error.to_string().contains(cause), "{signature}: {error}");
        assert_eq!(program.state(), before);
    }
}

#[test]
fn an_added_or_removed_field_keeps_the_demo() {
    for signature in ["text -> topic", "text, lang, tone -> topic, stars: float, urgent: bool"] {
        let mut program = Predict::parse(signature).unwrap();
        program.set_state(&tuned()).unwrap();
        assert_eq!(program.state(), tuned());
    }
}

#[test]
fn a_renamed_field_takes_its_demos_and_description_along() {
    sig!(Sort: body, lang -> topic, stars: i64);
    let mut program = Predict::<Sort>::new();
    let mut state = tuned();
    state.get_mut("self").unwrap().descriptions.insert("text".into(), "The letter".into());
    assert!(program.set_state(&state).unwrap_err().to_string().contains("`text` is described"));
    assert!(state.rename_field("self", "text", "lang").is_err());
    assert!(state.rename_field("other", "text", "body").is_err());

    state.rename_field("self", "text", "body").unwrap();
    program.set_state(&state).unwrap();
    let request = program.render(&Scripted::new().context(), &SortInput::new("x", "en")).unwrap();
    let prompt = json!(request).to_string();
    assert!(prompt.contains("parcel") && prompt.contains("The letter"), "{prompt}");
}
