use dspy::prelude::*;

sig!(Qa: question -> answer);

#[signature(no_derive(PartialEq))]
struct Step {
    #[serde(skip)]
    ask: Predict<Qa>,
}

#[signature(no_derive(PartialEq))]
struct Plan {
    steps: Vec<Step>,
}

#[derive(Parameters)]
struct Program {
    plan: Plan,
}

fn main() {}
