use dspy::prelude::*;

type Text = u32;

#[signature]
struct Rating {
    #[field(max_len = 3)]
    stars: u8,
    #[field(min_len = 1, max_len = 80)]
    reason: Option<Text>,
}

fn main() {}
