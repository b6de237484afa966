use dspy::prelude::*;
use std::sync::Mutex;

sig!(Qa: question -> answer);

struct Helper {
    ask: Predict<Qa>,
}

#[derive(Parameters)]
struct Program {
    helpers: Vec<Helper>,
    shared: Mutex<Predict<Qa>>,
}

fn is_program(_: impl Parameters) {}

fn main() {
    let _ = |program: Program| is_program(program);
}
