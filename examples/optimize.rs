//! Evaluates a classifier, optimizes it, saves it, loads it and evaluates it again.
//!
//! `cargo run --release --example optimize -- [OPTIMIZER]`
//!
//! The optimizer is `mipro` unless another is named.

use dspy::prelude::*;
use dspy_examples::tickets::{self, Route, is_right};

const USAGE: &str = "usage: optimize [mipro|gepa|copro|simba|random|bootstrap|labeled|knn]";

#[tokio::main]
async fn main() -> Result<()> {
    let optimizer = match dspy_examples::argument_or("mipro").as_str() {
        "mipro" => Mipro::new(is_right).boxed(),
        "gepa" => Gepa::new(is_right).boxed(),
        "copro" => Copro::new(is_right).boxed(),
        "simba" => Simba::new(is_right).boxed(),
        "random" => RandomSearch::new(is_right).boxed(),
        "bootstrap" => Bootstrap::new(is_right).boxed(),
        "labeled" => LabeledFewShot::new(is_right).boxed(),
        "knn" => KnnFewShot::new(is_right).boxed(),
        _ => return Err(Error::other(USAGE)),
    };
    let rows = tickets::load()?;
    let (train, val, test) = (&rows[..80], &rows[80..180], &rows[180..]);
    let cx = Context::new(dspy_examples::lm()?);
    let mut program = Predict::<Route>::new();
    let evaluate = Evaluate::new(is_right);
    let before = evaluate.run(&cx, &program, test).await?.interval();

    let optimizer = optimizer.budget(Budget::calls(600));
    println!("Expecting {}", optimizer.estimate(&cx, &program, train, val)?);
    let run = optimizer.compile(&cx, &mut program, train, val).await?;
    println!("{run}");
    run.save_html("optimize.html")?;
    program.save("optimized.json")?;

    let mut served = Predict::<Route>::new();
    served.load("optimized.json")?;
    let after = evaluate.run(&cx, &served, test).await?.interval();
    println!("On {} test rows: {before} before, {after} after", test.len());
    println!("Wrote optimized.json and optimize.html");
    Ok(())
}
