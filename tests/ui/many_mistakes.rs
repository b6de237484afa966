use dspy::prelude::*;

struct Opaque;

#[signature]
struct Review {
    #[input(mni_len = 1)]
    text: String,
    #[output(max_len = 5)]
    stars: u8,
    #[output]
    _type: String,
    #[output]
    extra: Opaque,
    reason: String,
}

fn main() {
    let _ = (ReviewInput::new("Good."), |output: ReviewOutput| output.reason);
}
