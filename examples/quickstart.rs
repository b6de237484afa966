//! A typed answer from a real model.
//!
//! `cargo run --example quickstart -- "I loved every page of it."`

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
}

#[tokio::main]
async fn main() -> Result<()> {
    let sentence = dspy_examples::argument_or("I loved every page of it.");
    let cx = Context::new(dspy_examples::lm()?);
    let classify = Predict::<Classify>::new();
    let input = ClassifyInput::new(sentence);
    let out = match classify.clone().probabilities(true).call(&cx, input.clone()).await {
        // Some hosts give no probabilities. A vote measures the confidence of any model.
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            Majority::new(classify, 5).call(&cx, input).await?
        }
        result => result?,
    };
    let confidence = out.confidence().map_or("unknown".into(), |sure| format!("{sure:.2}"));
    println!(
        "{:?}, confidence {confidence} ({} tokens)",
        out.sentiment,
        out.usage().total_tokens()
    );
    Ok(())
}
