use dspy::prelude::*;

#[signature]
struct Rating {
    #[field(min = 0, max = 500)]
    reason: String,
}

fn main() {}
