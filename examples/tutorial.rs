//! From one call to a tuned and cheaper program, as `docs/tutorial.md` explains.
//!
//! `cargo run --release --example tutorial`
//!
//! The task is in `tickets.rs`. The reports and the saved program go to the working directory.

use dspy::prelude::*;
use dspy_examples::tickets::{self, Route, RouteInput, is_right};

#[tokio::main]
async fn main() -> Result<()> {
    let cx = Context::new(dspy_examples::lm()?);
    let rows = tickets::load()?;
    let (train, val, calibration, test) =
        (&rows[..80], &rows[80..140], &rows[140..190], &rows[190..]);

    println!("== Call");
    let mut route = Predict::<Route>::new();
    for message in ["I cannot log in.", "The kettle leaks, so I want my money back."] {
        let out = route.call(&cx, RouteInput::new(message)).await?;
        println!("{message} -> {:?}", out.team);
    }

    println!("\n== Fail");
    let cut_short = route.clone().max_tokens(3).call(&cx, RouteInput::new("Hello")).await;
    if let Err(error) = cut_short {
        println!("{:?}: {error}", error.kind());
    }

    println!("\n== Evaluate");
    let evaluate = Evaluate::new(is_right);
    let report = evaluate.run(&cx, &route, test).await?;
    report.save("tutorial-report.html")?;
    println!("{report}");

    println!("\n== Optimize");
    let mipro = Mipro::new(is_right);
    println!("Expecting {}", mipro.estimate(&cx, &route, train, val)?);
    println!("{}", mipro.compile(&cx, &mut route, train, val).await?);
    println!("On the test rows: {}", evaluate.run(&cx, &route, test).await?.interval());

    println!("\n== Make it cheaper");
    let embedder = dspy_examples::embedder()?;
    let mut classifier = Classifier::<Route>::new(embedder.clone());
    classifier.fit(&cx, train).await?;
    let mut cascade = Cascade::new(classifier, route);
    println!("{}", cascade.calibrate(&cx, calibration, Guarantee::accuracy(0.8).risk(0.1)).await?);
    println!("On the test rows: {}", evaluate.run(&cx, &cascade, test).await?.interval());

    println!("\n== Save and serve");
    cascade.save("tutorial-program.json")?;
    let mut served = Cascade::new(Classifier::<Route>::new(embedder), Predict::<Route>::new());
    served.load("tutorial-program.json")?;
    let out = served.call(&cx, RouteInput::new("My parcel has not arrived.")).await?;
    println!("{:?}, needed the language model: {}", out.team, out.was_escalated());
    Ok(())
}
