use dspy::prelude::*;

#[signature(prompt = "Summarize: {articel}")]
struct Summarize {
    #[input]
    article: String,
    #[output]
    summary: String,
}

sig!(#[signature(prompt = "{question} {answer}")] Leak: question -> answer);
sig!(#[signature(prompt = "Answer {question")] Unclosed: question -> answer);

#[signature(prompt = "{text}")]
struct Note {
    text: String,
}

fn main() {}
