use dspy::prelude::*;

sig!(Count: text -> words: Amount);

fn main() {}
