use dspy::prelude::*;

const FEWEST: usize = 3;

#[signature]
struct Rating {
    #[field(min = 1.0, max = 0.5)]
    share: f64,
    #[field(min_len = FEWEST, max_len = 2)]
    tags: Vec<String>,
}

fn main() {}
