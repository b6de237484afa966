use dspy::prelude::*;

#[signature(no_derive(PartialEq))]
struct Reading {
    value: f64,
}

#[signature]
struct Report {
    readings: Vec<Reading>,
}

fn main() {}
