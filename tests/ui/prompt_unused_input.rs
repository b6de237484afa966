use dspy::prelude::*;

#[signature(prompt = "Summarize: {article}")]
struct Summarize {
    #[input]
    article: String,
    #[input]
    audience: String,
    #[output]
    summary: String,
}

fn main() {}
