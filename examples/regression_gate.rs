//! Records a model's answers and a baseline, then checks offline that a bad change is caught.
//!
//! `cargo run --release --example regression_gate -- [FOLDER]`
//!
//! In your own project, each `check` is the body of a `#[tokio::test]`, and you commit the files.

use std::path::PathBuf;

use dspy::eval::{Drift, GateMode};
use dspy::prelude::*;
use dspy::testing::{Recorder, Replay};

sig!(
    /// Name the capital city of the country.
    Capital: country -> city
);

const CASES: [(&str, &str); 4] = [
    ("France", "Paris"),
    ("Japan", "Tokyo"),
    ("India", "New Delhi"),
    ("Argentina", "Buenos Aires"),
];

#[tokio::main]
async fn main() -> Result<()> {
    let folder = PathBuf::from(dspy_examples::argument_or("target/regression_gate"));
    let recording = folder.join("recording.json");
    let history = folder.join("history.jsonl");
    let gate = |mode| {
        let metric = |case: &Example<CapitalInput, &str>, out: &CapitalOutput| {
            dspy::metrics::contains(case.expected, &out.city)
        };
        let gate = Gate::new("capitals", metric).min_score(0.25).mode(mode);
        let gate = gate.baseline(folder.join("capitals.json")).history(&history);
        CASES.iter().fold(gate, |gate, &(country, city)| {
            gate.case(country, CapitalInput::new(country), city)
        })
    };
    let program = Predict::<Capital>::new().max_tokens(32);

    let recorder = Recorder::new(&recording);
    let live = Context::new(recorder.lm(&dspy_examples::lm()?)?);
    println!("{}", gate(GateMode::Accept).check(&live, &program).await?.report);
    recorder.save()?;

    let offline = gate(GateMode::Ci).check(&Replay::load(&recording)?.context(), &program).await?;
    println!("\nOffline, the same program passes with {}.\n", offline.report.score());

    // A tidy-up that looks harmless, until a name has two words.
    let changed = program.after(|_, out| {
        out.city = out.city.split(' ').next().unwrap_or_default().into();
        Ok(())
    });
    match gate(GateMode::Ci).check(&Replay::load(&recording)?.context(), &changed).await {
        Ok(_) => println!("The change broke no case that this model had got right."),
        Err(error) if error.kind() == ErrorKind::Contract => println!("{error}"),
        Err(error) => return Err(error),
    }
    println!("\n{}", Drift::load(&history)?);
    Ok(())
}
