//! Saving, loading and comparing a program's state.

mod diff;
mod files;
mod migrate;
mod mismatch;
mod python;

use std::fs;
use std::path::{Path, PathBuf};

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Demo, State};
use serde_json::{Value, json};
use tempfile::TempDir;

#[signature]
enum Kind {
    Loan,
    Renewal,
}

#[signature]
struct Item {
    name: String,
    #[field(max = 9)]
    count: u32,
}

/// Sort a request.
#[signature]
struct Triage {
    /// What the reader wrote
    #[input]
    request: String,
    #[output]
    kind: Kind,
    #[output]
    items: Vec<Item>,
}

sig!(Respond: request, kind: Kind -> answer);

#[derive(Parameters, Default)]
struct Desk {
    triage: Predict<Triage>,
    respond: ChainOfThought<Respond>,
}

impl Desk {
    fn tuned() -> Self {
        let items = vec![Item { name: "Persuasion".into(), count: 1 }];
        let triage = Predict::new()
            .instruction("Sort it.\n\nQuote titles \"exactly\".")
            .schema_format(SchemaFormat::JsonSchema)
            .demo(
                TriageInput::new("Zoë wants Persuasion."),
                TriageOutput { kind: Kind::Loan, items },
            );
        let respond = ChainOfThought::new().demo(
            RespondInput::new("Longer?", Kind::Renewal),
            RespondOutput { answer: "Yes.".into() },
        );
        let mut desk = Self { triage, respond };
        let mut state = desk.state();
        let descriptions = &mut state.get_mut("respond.predict").unwrap().descriptions;
        descriptions.insert("answer".into(), "One friendly line".into());
        desk.set_state(&state).unwrap();
        desk
    }

    fn prompts(&self) -> Value {
        let cx = Scripted::new().context();
        json!([
            self.triage.render(&cx, &TriageInput::new("Emma?")).unwrap(),
            self.respond.render(&cx, &RespondInput::new("Emma?", Kind::Loan)).unwrap()
        ])
    }
}

/// A path in a folder that lasts as long as this does.
struct Scratch(PathBuf, TempDir);

impl Scratch {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self(folder.path().join("program.json"), folder)
    }

    fn saved(program: &impl Parameters) -> Self {
        let file = Self::new();
        program.save(&file).unwrap();
        file
    }

    fn edited(source: impl AsRef<Path>, edit: impl FnOnce(&mut Value)) -> Self {
        let mut json = serde_json::from_slice(&fs::read(source).unwrap()).unwrap();
        edit(&mut json);
        let file = Self::new();
        fs::write(&file, json.to_string()).unwrap();
        file
    }
}

impl AsRef<Path> for Scratch {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

const FROZEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/program_v1.json");

#[track_caller]
fn assert_refused(mut program: impl Parameters, file: impl AsRef<Path>, reasons: &[&str]) {
    let before = program.state();
    let error = program.load(file).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Load, "{error}");
    for reason in reasons {
        assert!(error.to_string().contains(reason), "no {reason:?} in: {error}");
    }
    assert_eq!(program.state(), before);
}

#[test]
fn the_frozen_save_is_written_byte_for_byte_and_renders_the_same_prompts() {
    let written = fs::read_to_string(Scratch::saved(&Desk::tuned())).unwrap();
    assert_eq!(written, fs::read_to_string(FROZEN).unwrap());

    let mut desk = Desk::default();
    assert_ne!(desk.prompts(), Desk::tuned().prompts());
    desk.load(FROZEN).unwrap();
    assert_eq!(desk.prompts(), Desk::tuned().prompts());
}

#[test]
fn a_state_survives_serde_and_reads_without_a_program() {
    let state = Desk::tuned().state();
    let text = serde_json::to_string(&state).unwrap();
    assert_eq!(serde_json::from_str::<State>(&text).unwrap(), state);
    assert_eq!(State::load(FROZEN).unwrap(), state);
}

#[test]
fn any_text_and_number_survive() {
    let mut random = fastrand::Rng::with_seed(7);
    let blank = Predict::parse("text -> share: float").unwrap();
    for _ in 0..30 {
        let letters = ['a', ' ', '\n', '\r', '"', '\\', '\0', '\u{2028}', '😀'];
        let text: String = (0..random.usize(..8)).filter_map(|_| random.choice(letters)).collect();
        let tuned = blank.clone().instruction(&text);
        let tuned = tuned.demo(json!({ "text": text }), json!({ "share": random.f64() }));
        let mut loaded = blank.clone();
        loaded.load(Scratch::saved(&tuned)).unwrap();
        assert_eq!(loaded.state(), tuned.state());
    }
}

#[test]
fn a_demo_that_missed_the_signature_when_saved_still_loads() {
    let mut tuned = Predict::<Triage>::new();
    let mut state = tuned.state();
    let output = json!({"items": [{"name": "Emma", "count": 99}], "note": "from a data set"});
    let demo = Demo::new(&TriageInput::new("All of them."), &output).unwrap();
    state.get_mut("self").unwrap().demos.push(demo);
    tuned.set_state(&state).unwrap();

    let mut loaded = Predict::<Triage>::new();
    loaded.load(Scratch::saved(&tuned)).unwrap();
    assert_eq!(loaded.state(), state);
}

#[test]
fn a_recursive_type_and_boxed_clones_load() {
    #[signature]
    struct Tree {
        children: Vec<Tree>,
    }
    sig!(Grow: seed -> tree: Tree);
    let grow = Predict::<Grow>::new();
    let tuned = ["Left.", "Right."].map(|text| grow.clone().instruction(text).boxed());
    let mut loaded = [grow.clone().boxed(), grow.boxed()];
    loaded.load(Scratch::saved(&tuned)).unwrap();
    assert_eq!(loaded.state(), tuned.state());
}

#[test]
fn a_predictors_model_is_not_saved() {
    let lm = Lm::builder("openai-compatible/m")
        .base_url("http://127.0.0.1:9/v1")
        .api_key("sk-secret-123");
    let program = Predict::<Triage>::new().lm(lm.build().unwrap());
    let plain = Predict::<Triage>::new();
    assert_eq!(
        fs::read(Scratch::saved(&program)).unwrap(),
        fs::read(Scratch::saved(&plain)).unwrap()
    );
}
