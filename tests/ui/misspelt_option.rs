use dspy::prelude::*;

#[signature(no_derive(PartialEg), promt = "{text}")]
struct Rate {
    #[input(defualt)]
    text: String,
    #[output(max_length = 80, desc = "Why.")]
    reason: String,
    #[output(shiny)]
    stars: u8,
}

fn main() {
    let _ = RateInput::new().with_text("Good.");
}
