//! Time to index, query, save and load: `cargo bench -p dspy --bench retrieval`.
//!
//! The passages and vectors are synthetic, so no model's time is in the figures.

use std::time::Instant;

use dspy::prelude::*;

const VOCABULARY: f64 = 100_000.0;
const PASSAGE_WORDS: usize = 110;
const QUERY_WORDS: usize = 10;
const DIMENSIONS: usize = 384;
const QUERIES: u32 = 50;

/// Words with about the frequencies of Zipf's law, so that a query has some very common ones.
fn text(random: &mut fastrand::Rng, words: usize) -> String {
    (0..words).map(|_| format!("w{} ", VOCABULARY.powf(random.f64()) as u32)).collect()
}

fn embedder() -> Result<Embedder> {
    let vector = |text: &String| {
        let seed =
            text.bytes().take(64).fold(0u64, |seed, byte| seed.rotate_left(7) ^ u64::from(byte));
        let mut random = fastrand::Rng::with_seed(seed);
        (0..DIMENSIONS).map(|_| random.f32() - 0.5).collect()
    };
    Embedder::custom("random", move |texts| async move { Ok(texts.iter().map(vector).collect()) })
        .build()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // `cargo test --all-targets` runs this too, without the flag.
    let is_bench = std::env::args().any(|argument| argument == "--bench");
    let sizes: &[usize] = if is_bench { &[10_000, 100_000] } else { &[20] };
    let cx = dspy::testing::Scripted::new().context();
    let embedder = embedder()?;
    let mut random = fastrand::Rng::with_seed(0);
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("index.json");
    for &size in sizes {
        let passage =
            |number: usize| Passage::new(number.to_string(), text(&mut random, PASSAGE_WORDS));
        let passages: Vec<_> = (0..size).map(passage).collect();
        let queries: Vec<_> = (0..QUERIES).map(|_| text(&mut random, QUERY_WORDS)).collect();
        for method in ["bm25", "cosine", "fused"] {
            let passages = passages.clone();
            let started = Instant::now();
            let index = match method {
                "bm25" => Index::bm25(passages)?,
                "cosine" => Index::cosine(&cx, &embedder, passages).await?,
                _ => Index::fused(&cx, &embedder, passages).await?,
            };
            let indexing = started.elapsed();
            let started = Instant::now();
            for query in &queries {
                std::hint::black_box(index.retrieve(&cx, query, 5).await?);
            }
            let query = started.elapsed() / QUERIES;
            let started = Instant::now();
            index.save(&path)?;
            let save = started.elapsed();
            let started = Instant::now();
            let _loaded = if method == "bm25" {
                Index::load(&path)?
            } else {
                Index::load_with(&path, &embedder)?
            };
            let load = started.elapsed();
            let megabytes = path.metadata()?.len() / 1_000_000;
            println!(
                "{size:>6} {method:<6} index {indexing:.2?}, query {query:.2?}, save {save:.2?}, \
                 load {load:.2?}, {megabytes} MB"
            );
        }
    }
    Ok(())
}
