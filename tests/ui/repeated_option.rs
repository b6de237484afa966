use dspy::prelude::*;

#[signature]
struct Rating {
    #[field(max = 5, max = 10)]
    stars: u8,
    #[field(default)]
    #[serde(default)]
    reason: String,
}

fn main() {}
