use dspy::prelude::*;

#[signature]
struct Rating {
    #[field(unique)]
    reason: String,
    #[field(pattern = "^[a-z]+$")]
    tags: Vec<String>,
}

fn main() {}
