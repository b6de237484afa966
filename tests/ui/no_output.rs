use dspy::prelude::*;

#[signature]
struct Ask {
    #[input]
    question: String,
}

fn main() {
    let _ = (Ask::NAME, AskInput::new("Why?"));
}
