//! Time and peak memory of evaluating on a scripted model: `cargo bench -p dspy --bench evaluate`.
//!
//! Each size runs in a process of its own, so that the peak is that run's.

mod memory;

use std::process::Command;
use std::time::Instant;

use dspy::eval::Report;
use dspy::prelude::*;
use dspy::{Provider, Reply, Request, Usage};

const SIZE_VARIABLE: &str = "DSPY_BENCH_EXAMPLES";

#[signature]
enum Intent {
    CardArrival,
    ExchangeRate,
}

sig!(Classify: text -> intent: Intent);

/// Unlike `Scripted`, it keeps no requests, which would count as the evaluation's memory.
struct Constant;

impl Provider for Constant {
    async fn complete(&self, _: &Request) -> Result<Reply> {
        Ok(Reply::new(r#"{"intent": "card_arrival"}"#).with_usage(Usage::new(60, 8)))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if let Ok(size) = std::env::var(SIZE_VARIABLE) {
        return measure(size.parse().map_err(Error::other)?).await;
    }
    // `cargo test --all-targets` runs this too, without the flag.
    let is_bench = std::env::args().any(|argument| argument == "--bench");
    let sizes: &[&str] = if is_bench { &["10000", "100000"] } else { &["100"] };
    for size in sizes {
        assert!(
            Command::new(std::env::current_exe()?).env(SIZE_VARIABLE, size).status()?.success()
        );
    }
    Ok(())
}

async fn measure(size: usize) -> Result<()> {
    let example = |id| {
        let text = format!("I ordered card {id} two weeks ago, and it has still not arrived.");
        let intent = if id % 10 == 0 { Intent::ExchangeRate } else { Intent::CardArrival };
        Example::new(ClassifyInput { text }, ClassifyOutput { intent })
    };
    let examples: Vec<_> = (0..size).map(example).collect();
    let cx = Context::new(Lm::custom("constant", Constant).build()?);
    let evaluate =
        Evaluate::new(|ex: &ExampleOf<Classify>, out: &ClassifyOutput| ex.expected == *out);

    let start = Instant::now();
    let report = evaluate.run(&cx, &Predict::<Classify>::new(), &examples).await?;
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(report.score(), 0.9);
    println!("{size} examples: {seconds:.3} s, peak memory {}", memory::peak());

    let forms: [(_, fn(&_) -> _); 3] =
        [("HTML", Report::to_html), ("CSV", Report::to_csv), ("JSON", Report::to_json)];
    for (name, write) in forms {
        let start = Instant::now();
        let megabytes = write(&report)?.len() as f64 / 1e6;
        println!("  {name}: {:.2} s, {megabytes:.1} MB", start.elapsed().as_secs_f64());
    }
    Ok(())
}
