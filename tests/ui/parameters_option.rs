use dspy::prelude::*;

#[derive(Parameters)]
struct Program {
    #[parameters(skp)]
    started: std::time::Instant,
    #[parameters]
    ended: std::time::Instant,
}

fn main() {}
