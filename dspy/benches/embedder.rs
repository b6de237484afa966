//! The embedded embedder's speed: `cargo bench -p dspy -F local --bench embedder -- FILE ..`.
//!
//! A file is JSON Lines with a `text` in each row. `embedder.py` times onnxruntime on the same rows.

use std::time::Instant;

use dspy::prelude::*;

const ROWS: usize = 1000;
const SINGLE_ROWS: usize = 100;

#[derive(serde::Deserialize)]
struct Row {
    text: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let cx = dspy::testing::Scripted::new().context();
    let embedder = Embedder::builder("local").truncate(true).build()?;
    for file in std::env::args().filter(|argument| argument.ends_with(".jsonl")) {
        let lines = std::fs::read_to_string(&file)?;
        let rows = lines.lines().take(ROWS).map(serde_json::from_str::<Row>);
        let texts = rows.map(|row| Ok(row?.text)).collect::<Result<Vec<_>>>()?;
        embedder.embed(&cx, ["The first call loads the model."]).await?;

        let started = Instant::now();
        embedder.embed(&cx, &texts).await?;
        let together = texts.len() as f64 / started.elapsed().as_secs_f64();
        let singles = &texts[..texts.len().min(SINGLE_ROWS)];
        let started = Instant::now();
        for text in singles {
            embedder.embed(&cx, [text]).await?;
        }
        let alone = singles.len() as f64 / started.elapsed().as_secs_f64();
        println!("{file}: {together:.0} texts/s together, {alone:.0} one at a time");
    }
    Ok(())
}
