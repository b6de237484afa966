use dspy::prelude::*;

#[signature]
enum Action {
    Say(String),
    Move(i32, i32),
    Ignore,
}

sig!(Decide: text -> action: Action);

fn main() {}
