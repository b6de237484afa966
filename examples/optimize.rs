//! Evaluates a classifier, optimizes it, saves it, loads it and evaluates it again.
//!
//! `cargo run --release --example optimize -- train.jsonl val.jsonl test.jsonl [OPTIMIZER]`
//!
//! Each row has a `text` and a SNIPS `intent`. The optimizer is `mipro` unless another is named.

use dspy::prelude::*;
use dspy_examples::snips::{ClassifyIntent, ClassifyIntentOutput};

type Ex = ExampleOf<ClassifyIntent>;

const USAGE: &str =
    "usage: optimize TRAIN VAL TEST [mipro|gepa|copro|simba|random|bootstrap|labeled|knn]";

fn correct(example: &Ex, out: &ClassifyIntentOutput) -> bool {
    example.expected.intent == out.intent
}

fn first(rows: usize, path: &str) -> Result<Vec<Ex>> {
    Ok(dspy::data::load(path)?.into_iter().take(rows).collect())
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [train, val, test, rest @ ..] = &arguments[..] else { return Err(Error::other(USAGE)) };
    let train = &first(70, train)?;
    let val = &first(70, val)?;
    let test = &first(140, test)?;
    let cx = &Context::new(dspy_examples::lm()?);
    let program = &mut Predict::<ClassifyIntent>::new();
    let evaluate = Evaluate::new(correct);
    let before = evaluate.run(cx, program, test).await?.score();

    let run = match rest.first().map_or("mipro", String::as_str) {
        "mipro" => {
            let mipro = Mipro::new(correct).auto(Auto::Light).budget(Budget::calls(400));
            println!("Expecting {}", mipro.estimate(cx, program, train, val)?);
            mipro.compile(cx, program, train, val).await?
        }
        "gepa" => Gepa::new(correct).compile(cx, program, train, val).await?,
        "copro" => Copro::new(correct).compile(cx, program, train, val).await?,
        "simba" => Simba::new(correct).compile(cx, program, train, val).await?,
        "random" => RandomSearch::new(correct).compile(cx, program, train, val).await?,
        "bootstrap" => Bootstrap::new(correct).compile(cx, program, train, val).await?,
        "labeled" => LabeledFewShot::new(correct).compile(cx, program, train, val).await?,
        "knn" => KnnFewShot::new(correct).compile(cx, program, train, val).await?,
        _ => return Err(Error::other(USAGE)),
    };
    println!("{run}");
    run.save_html("optimize.html")?;
    program.save("optimized.json")?;

    let mut served = Predict::<ClassifyIntent>::new();
    served.load("optimized.json")?;
    let after = evaluate.run(cx, &served, test).await?.score();
    println!(
        "On {} test rows: {:.1}% before, {:.1}% after",
        test.len(),
        100.0 * before,
        100.0 * after
    );
    println!("Wrote optimized.json and optimize.html");
    Ok(())
}
