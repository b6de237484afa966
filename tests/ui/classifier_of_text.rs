use dspy::prelude::*;

#[signature]
struct Summarize {
    #[input]
    article: String,
    #[output]
    summary: String,
}

fn main() {
    Classifier::<Summarize>::new(Embedder::new("local").unwrap());
}
