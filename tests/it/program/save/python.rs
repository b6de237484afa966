//! Saves from and for Python DSPy.

use std::process::Command;

use super::*;

/// The output of `exchange_saves.py optimize` with DSPy 3.5.1.
pub const FROZEN_PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/python_save.json");

fn assert_has_pythons_tuning(desk: &Desk) {
    let state = desk.state();
    let triage = state.get("triage").unwrap();
    assert_eq!(triage.instruction, "Sort a library request.\n\nCount each title once.");
    assert_eq!(json!(triage.descriptions), json!({"items": "The titles asked for"}));
    let demos = json!([
        {
            "input": {"request": "Two of Emma, please."},
            "output": {"kind": "loan", "items": [{"name": "Emma", "count": 2}]},
        },
        {"input": {"request": "May Zoë keep it longer?"}, "output": {"kind": "renewal"}},
    ]);
    assert_eq!(json!(triage.demos), demos);
    assert_eq!(state.get("respond.predict").unwrap().demos[0].output["reasoning"], "Both are in.");
    assert!(desk.prompts().to_string().contains("They are at the desk."));
}

fn exported(program: &impl Parameters) -> Scratch {
    let file = Scratch::new();
    program.save_for_python(&file).unwrap();
    file
}

#[test]
fn a_python_save_loads_beside_a_retriever() {
    let mut desk = Desk::default();
    desk.load(Scratch::edited(FROZEN_PYTHON, |json| json["retrieve"] = json!({"k": 3}))).unwrap();
    assert_has_pythons_tuning(&desk);
}

#[test]
fn fields_out_of_place_are_refused() {
    let file = exported(&Predict::parse("question, context -> answer").unwrap());
    let cases = [
        ("context, question -> answer", "field 1 is `question` in the save and `context`"),
        ("question, context -> reply", "field 3 is `answer` in the save and `reply`"),
        ("question -> answer", "the save has 3 fields (question, context, answer)"),
    ];
    for (signature, reason) in cases {
        assert_refused(Predict::parse(signature).unwrap(), &file, &[reason]);
    }
}

#[test]
fn a_rewritten_prefix_needs_other_evidence() {
    let with_prefix = |prefix: &str, has_demos: bool| {
        Scratch::edited(FROZEN_PYTHON, |json| {
            json["triage"]["signature"]["fields"][2]["prefix"] = prefix.into();
            if !has_demos {
                json["triage"]["demos"] = json!([]);
            }
        })
    };
    Desk::default().load(with_prefix("Here is the list:", true)).unwrap();
    assert_refused(Desk::default(), with_prefix("Books:", false), &["`prefix` to `Items:`"]);
    assert_refused(Desk::default(), with_prefix("Kind:", true), &["Python's order"]);
}

#[test]
fn demos_are_fitted_or_refused() {
    let with_items = |items: Value| {
        Scratch::edited(FROZEN_PYTHON, |json| json["triage"]["demos"][0]["items"] = items)
    };
    let loaded = |items| {
        let mut desk = Desk::default();
        desk.load(with_items(items)).unwrap();
        json!(desk.state().get("triage").unwrap().demos[0].output)
    };
    assert_eq!(loaded(json!([{"name": "Emma", "count": "2"}]))["items"][0]["count"], 2);
    assert_eq!(loaded(Value::Null), json!({"kind": "loan"}));
    let unfit = with_items(json!([{"name": "Emma", "count": "many"}]));
    assert_refused(Desk::default(), unfit, &["triage.demos[0].items[0].count"]);
}

#[test]
fn an_attachment_is_not_exported() {
    sig!(Look: photo: Image -> caption);
    let input = LookInput::new(Image::from_bytes(b"\x89PNG").unwrap());
    let program = Predict::<Look>::new().demo(input, LookOutput { caption: "A cat".into() });
    assert_eq!(program.save_for_python(Scratch::new()).unwrap_err().kind(), ErrorKind::Unsupported);
}

fn python(arguments: &[&Path]) -> String {
    let output = Command::new(std::env::var("DSPY_TEST_PYTHON").expect("set DSPY_TEST_PYTHON"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/python/exchange_saves.py"))
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs DSPY_TEST_PYTHON"]
fn what_python_optimizes_is_served_here() {
    let file = Scratch::new();
    let mut desk = Desk::default();
    python(&["optimize".as_ref(), file.as_ref()]);
    desk.load(file).unwrap();
    assert_has_pythons_tuning(&desk);
}

#[test]
#[ignore = "needs DSPY_TEST_PYTHON"]
fn what_is_tuned_here_is_served_by_python_and_comes_back_unchanged() {
    let tuned = Desk::tuned();
    let back = Scratch::new();
    let prompts =
        python(&["serve".as_ref(), "desk".as_ref(), exported(&tuned).as_ref(), back.as_ref()]);
    for text in ["Quote titles", "Persuasion", "One friendly line", "Longer?"] {
        assert!(prompts.contains(text), "no {text:?} in {prompts}");
    }
    let mut desk = Desk::default();
    desk.triage = desk.triage.schema_format(SchemaFormat::JsonSchema);
    desk.load(&back).unwrap();
    assert_eq!(desk.prompts(), tuned.prompts());

    let bare = exported(&tuned.triage);
    let prompts = python(&["serve".as_ref(), "triage".as_ref(), bare.as_ref(), back.as_ref()]);
    assert!(prompts.contains("Persuasion"), "{prompts}");
}

#[test]
#[ignore = "needs DSPY_TEST_DATA"]
fn the_sample_saves_load_and_an_agents_is_refused() {
    #[derive(Parameters)]
    struct TwoStep {
        extract: Predict<dspy::Dynamic>,
        respond: ChainOfThought<dspy::Dynamic>,
    }
    let folder = Path::new(&std::env::var("DSPY_TEST_DATA").unwrap()).join("python-saves");
    let parsed = |signature| Predict::parse(signature).unwrap();

    let mut bare = parsed(
        "request -> bench: Literal['wheels', 'brakes', 'drivetrain'], minutes: int, safe_to_ride: bool",
    );
    bare.load(folder.join("predict_demos.json")).unwrap();
    assert_eq!(bare.state().get("self").unwrap().demos[2].output["minutes"], 25);

    let mut program = TwoStep {
        extract: parsed("notice, question -> facts: list[str]"),
        respond: parsed("question, facts: list[str] -> answer").into(),
    };
    program.load(folder.join("two_step.json")).unwrap();
    let state = program.state();
    let respond = state.get("respond.predict").unwrap();
    assert_eq!((respond.demos.len(), &respond.descriptions["reasoning"][..]), (3, "Brief working"));

    assert_refused(program, folder.join("react_agent.json"), &["a Python agent's save"]);
}
