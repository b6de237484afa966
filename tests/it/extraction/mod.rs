//! Outputs that refer to inputs, long inputs, typed streams and exact decimals.

mod chunked;
#[cfg(feature = "rust_decimal")]
mod decimal;
mod labels;
mod partial;
mod quotes;
mod stored;

use dspy::prelude::*;
use serde_json::json;

#[signature]
struct Finding {
    kind: String,
    evidence: Quote,
}

#[signature]
struct Inspect {
    #[input]
    notes: String,
    #[input]
    teams: Vec<String>,
    #[output(quotes = notes)]
    findings: Vec<Finding>,
    #[output(one_of = teams)]
    team: String,
}

const NOTES: &str = "Café roof: the gutter leaks. The boiler is\n  loud.";

fn inspection(notes: &str) -> InspectInput {
    InspectInput::new(notes, vec!["roofing".into(), "heating".into()])
}

fn reply(evidence: &[&str], team: &str) -> String {
    let findings: Vec<_> =
        evidence.iter().map(|text| json!({ "kind": "fault", "evidence": text })).collect();
    json!({ "findings": findings, "team": team }).to_string()
}

fn labelled(evidence: &str, team: &str) -> InspectOutput {
    let finding = Finding { kind: "fault".into(), evidence: evidence.into() };
    InspectOutput { findings: vec![finding], team: team.into() }
}
