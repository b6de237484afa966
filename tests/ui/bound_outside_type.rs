use dspy::prelude::*;

#[signature]
struct Rating {
    #[field(min = 300)]
    stars: u8,
    #[field(max = -1)]
    votes: Option<u32>,
}

fn main() {}
