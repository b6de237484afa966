//! Tries each capability on a model, and prints what worked and what it cost.
//!
//! `DSPY_MODEL=anthropic/claude-haiku-5-5 cargo run --example check_model [MAX_TOKENS]`
//!
//! `MAX_TOKENS` limits each reply, which saves time on a slow server.

use dspy::prelude::*;

#[tokio::main]
async fn main() -> Result<()> {
    let mut lm = dspy_examples::lm()?;
    if let Some(max_tokens) = std::env::args().nth(1) {
        lm = lm.to_builder().max_tokens(max_tokens.parse().map_err(Error::other)?).build()?;
    }
    println!("{}", dspy::check_model(&Context::new(lm)).await?);
    Ok(())
}
