//! Traces a call and a small evaluation, and scores them.
//!
//! `cargo run --release --example observe -F observe`
//!
//! Spans are printed as they end. They are exported too if `OTEL_EXPORTER_OTLP_ENDPOINT` is set, or
//! `LANGFUSE_PUBLIC_KEY` and `LANGFUSE_SECRET_KEY`.

use std::time::Duration;

use dspy::Rating;
use dspy::observe::Telemetry;
use dspy::prelude::*;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

#[signature]
enum Team {
    Billing,
    Shipping,
}

/// Choose the team that should handle the ticket.
#[signature]
struct Route {
    #[input]
    ticket: String,
    #[output]
    team: Team,
}

#[tokio::main]
async fn main() -> Result<()> {
    // With no subscriber of your own, `Telemetry::init()?` does all this.
    let telemetry = Telemetry::from_env()?;
    let log = tracing_subscriber::fmt::layer().with_span_events(FmtSpan::CLOSE);
    let log = log.with_writer(std::io::stderr).with_filter(LevelFilter::INFO);
    tracing_subscriber::registry().with(log).with(telemetry.layer()).init();

    let cx = Context::new(dspy_examples::lm()?);
    let route = Predict::<Route>::new();

    let visit = cx.with_user("user-17").with_session("session-4").with_span_text(true);
    let out = route.call(&visit, RouteInput::new("I was charged twice.")).await?;
    println!("{:?}, in the span {:?}", out.team, out.span_id());
    cx.score(Rating::new("first try", out.attempts().len() == 1).of(out.span_id()))?;
    cx.score(Rating::new("team", format!("{:?}", out.team)).of(out.span_id()))?;

    let tickets = [("Where is my parcel?", Team::Shipping), ("Refund my card.", Team::Billing)];
    let examples = tickets.map(|(ticket, team)| Example::new(RouteInput::new(ticket), team));
    let metric =
        |example: &Example<RouteInput, Team>, out: &RouteOutput| example.expected == out.team;
    let report = Evaluate::new(metric).progress(false).run(&cx, &route, &examples).await?;
    println!("the evaluation scored {}", report.score());

    println!("{}", telemetry.shutdown(Duration::from_secs(5)).await);
    Ok(())
}
