//! Trains a LoRA adapter for the embedded model, saves the program, and loads it again.
//!
//! `cargo run --release -F finetune --example finetune`
//!
//! The adapter goes to the folder `adapters`. Stop it and run it again, and it goes on from its
//! last checkpoint.

use dspy::prelude::*;
use dspy_examples::tickets::{self, Route, is_right};

#[tokio::main]
async fn main() -> Result<()> {
    let rows = tickets::load()?;
    let (train, val, test) = (&rows[..120], &rows[120..180], &rows[180..]);
    let cx = Context::new(dspy_examples::lm()?);
    let mut program = Predict::<Route>::new();
    let evaluate = Evaluate::new(is_right);
    println!("Before: {}", evaluate.run(&cx, &program, test).await?.interval());

    let finetune = Finetune::new(is_right);
    println!("Training takes about {:.0?}", finetune.training_time(&cx, &program, train).await?);
    println!("{}", finetune.compile(&cx, &mut program, train, val).await?);
    program.save("finetuned.json")?;

    let mut served = Predict::<Route>::new();
    served.load("finetuned.json")?;
    println!("After: {}", evaluate.run(&cx, &served, test).await?.interval());
    Ok(())
}
