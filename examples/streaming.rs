//! Prints each field as the model writes it, then the validated answer.
//!
//! `cargo run --release --example streaming -- "tide pools"`

use std::io::Write;

use dspy::prelude::*;

/// Explain the topic to a child, in a few sentences.
#[signature]
struct Explain {
    #[input]
    topic: String,
    #[output]
    title: String,
    #[output]
    explanation: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let cx = Context::new(dspy_examples::lm()?);
    let explain = Predict::<Explain>::new();
    let mut updates =
        explain.stream(&cx, ExplainInput::new(dspy_examples::argument_or("tide pools")));
    let mut current = String::new();
    while let Some(update) = updates.next().await {
        match update? {
            Update::Text { field, text, .. } => {
                if field != current {
                    print!("\n{field}: ");
                    current = field;
                }
                print!("{text}");
                std::io::stdout().flush()?;
            }
            Update::Restart { failures, .. } => println!("\n(asking again: {failures:?})"),
            Update::Done(out) => {
                println!("\n\n{:?} is valid ({} tokens)", out.title, out.usage().total_tokens())
            }
            _ => {}
        }
    }
    Ok(())
}
