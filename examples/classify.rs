//! Classifies the rows of a JSON Lines file, and reports valid and right answers, tokens and time.
//!
//! `cargo run --release --example classify -- FILE [ROWS]`
//!
//! A row is `{"text": "Will it snow in Oslo?", "intent": "GetWeather"}`, with the seven intents of
//! the SNIPS benchmark.

use std::time::Instant;

use dspy::prelude::*;
use dspy_examples::snips::ClassifyIntent;

#[tokio::main]
async fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let file = args.next().ok_or_else(|| Error::other("usage: classify FILE [ROWS]"))?;
    let limit = args.next().map_or(Ok(usize::MAX), |rows| rows.parse()).map_err(Error::other)?;
    let mut rows: Vec<ExampleOf<ClassifyIntent>> = dspy::data::load(file)?;
    rows.truncate(limit);

    let lm = dspy_examples::least_random(&dspy_examples::lm()?).build()?;
    let cx = Context::new(lm);
    let classify = Predict::<ClassifyIntent>::new();
    let (mut valid, mut right, mut usage) = (0, 0, dspy::Usage::default());
    let started = Instant::now();
    for row in &rows {
        match classify.call(&cx, row.input.clone()).await {
            Ok(out) => {
                valid += 1;
                right += usize::from(out.intent == row.expected.intent);
                usage += out.usage();
            }
            Err(error) if error.raw_reply().is_some() => {
                eprintln!("{:?}: {error}", row.input.text);
                usage += error.usage();
            }
            Err(error) => return Err(error),
        }
    }

    let each = |total: f64| total / rows.len().max(1) as f64;
    println!("model:  {}", cx.lm().model());
    println!("valid:  {valid} of {}", rows.len());
    println!("right:  {right} of {} ({:.0}%)", rows.len(), each(100.0 * right as f64));
    let (input, output) = (each(usage.input_tokens as f64), each(usage.output_tokens as f64));
    println!("tokens: {input:.0} in and {output:.0} out a row");
    let seconds = started.elapsed().as_secs_f64();
    println!("time:   {seconds:.1} s, {:.2} s a row", each(seconds));
    Ok(())
}
