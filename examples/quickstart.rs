//! A typed answer from a real model.
//!
//! `cargo run --release --example quickstart -- "I loved every page of it."`

use dspy::prelude::*;

#[signature]
enum Sentiment {
    Positive,
    Negative,
    Neutral,
}

/// Classify the sentiment of a sentence.
#[signature]
struct Classify {
    #[input]
    sentence: String,
    #[output]
    sentiment: Sentiment,
    /// How sure the answer is.
    #[output(min = 0.0, max = 1.0)]
    confidence: f64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let sentence = dspy_examples::argument_or("I loved every page of it.");
    let cx = Context::new(dspy_examples::lm()?);
    let out = Predict::<Classify>::new().call(&cx, ClassifyInput::new(sentence)).await?;
    println!("{:?} {} ({} tokens)", out.sentiment, out.confidence, out.usage().total_tokens());
    Ok(())
}
