use dspy::prelude::*;

#[signature]
struct Ticket {
    #[field(pattern = "^[A-Z+$")]
    code: String,
}

fn main() {}
