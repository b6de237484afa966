//! From one call to a tuned and cheaper program, as `docs/tutorial.md` explains.
//!
//! `cargo run --release --example tutorial`
//!
//! The task is in `tickets.rs`. The reports and the saved program go to the working directory.

use dspy::prelude::*;
use dspy_examples::tickets::{self, Route, RouteInput, RouteOutput, Ticket, is_right};

#[tokio::main]
async fn main() -> Result<()> {
    let cx = Context::new(dspy_examples::lm()?);
    let rows = tickets::load()?;
    let (train, val, calibration, test) =
        (&rows[..60], &rows[60..160], &rows[160..200], &rows[200..]);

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
    let report = Evaluate::new(is_right).run(&cx, &route, test).await?;
    report.save("tutorial-report.html")?;
    println!("{report}");

    println!("\n== Optimize");
    let embedder = dspy_examples::embedder()?;
    let mipro = Mipro::new(is_right).nearest(dspy::Nearest::new(4).embedder(&embedder));
    println!("Expecting {}", mipro.estimate(&cx, &route, train, val)?);
    println!("{}", mipro.compile(&cx, &mut route, train, val).await?);
    show_test_score(&cx, &route, test).await?;

    println!("\n== Make it cheaper");
    let mut classifier = Classifier::<Route>::new(embedder.clone());
    classifier.fit(&cx, train).await?;
    let mut cascade = Cascade::new(classifier, route);
    println!("{}", cascade.calibrate(&cx, calibration, Guarantee::agreement(0.8).risk(0.1)).await?);
    show_test_score(&cx, &cascade, test).await?;

    println!("\n== Save and serve");
    cascade.save("tutorial-program.json")?;
    let classifier = Classifier::<Route>::new(embedder.clone());
    let mut served = Cascade::new(classifier, Predict::<Route>::new());
    served.load("tutorial-program.json")?;
    served.attach_embedder(&embedder)?;
    let out = served.call(&cx, RouteInput::new("My parcel has not arrived.")).await?;
    println!("{:?}, needed the language model: {}", out.team, out.was_escalated());
    Ok(())
}

async fn show_test_score(
    cx: &Context,
    program: &impl Module<Input = RouteInput, Output = RouteOutput>,
    test: &[Ticket],
) -> Result<()> {
    let report = Evaluate::new(is_right).run(cx, program, test).await?;
    let tokens = report.summary().spend.usage.total_tokens();
    println!("On the test rows: {}, with {tokens} tokens", report.interval());
    Ok(())
}
