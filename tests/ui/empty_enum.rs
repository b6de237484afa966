use dspy::prelude::*;

#[signature]
enum Nothing {}

fn main() {}
