use dspy::prelude::*;

#[signature(check = "is_sound")]
struct Rating {
    #[field(max)]
    stars: u8,
    #[field(min = "0")]
    share: f64,
    #[field(min_len = -1)]
    reason: String,
    #[field(default = )]
    tags: Vec<String>,
}

fn main() {}
