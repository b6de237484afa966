use dspy::prelude::*;

#[signature]
struct Ask {
    #[input]
    question: String,
    answer: String,
}

fn main() {
    let _ = (AskInput::new("Why?"), |output: AskOutput| output.answer);
}
