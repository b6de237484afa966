//! Researches a brief and prints a report with citations.
//!
//! `cargo run --release --example deep_research -- "How the islands get their electricity"`
//!
//! With `EXA_API_KEY` set and a brief given, it searches the web, which costs money. Otherwise it
//! searches a few built-in notes. `DSPY_READER_MODEL` may name a cheaper model for the reading.

use dspy::prelude::*;
use dspy::research::Depth;
use dspy::{Exa, ResearchStep};

#[tokio::main]
async fn main() -> Result<()> {
    let brief = dspy_examples::argument_or("How Varn Island and Oster Island get electricity");
    let mut research = if std::env::var_os("EXA_API_KEY").is_some() && std::env::args().len() > 1 {
        DeepResearch::new(Exa::new()?)
    } else {
        let notes = Index::bm25(dspy_examples::islands::passages())?;
        DeepResearch::new(notes).depth(Depth::Light).max_steps(2).pages_per_step(2)
    };
    if std::env::var_os("DSPY_READER_MODEL").is_some() {
        research = research.reader_lm(dspy_examples::lm_from("DSPY_READER_MODEL")?);
    }
    let cx = Context::new(dspy_examples::lm()?)
        .with_budget(Budget::tokens(150_000).and(Budget::calls(100)))
        .with_subscriber(show_progress);

    let report = research.call(&cx, brief.into()).await?;
    println!("\n{}", report.to_markdown());
    eprintln!(
        "{} tokens; budget exhausted: {}",
        report.usage().total_tokens(),
        report.budget_exhausted
    );
    Ok(())
}

fn show_progress(event: &Event) {
    let Event::Research { step, .. } = event else { return };
    match step {
        ResearchStep::Outlined { sections } => eprintln!("outline: {}", sections.join("; ")),
        ResearchStep::Searched { query, new_results } => {
            eprintln!("search: {query} ({new_results} new)")
        }
        ResearchStep::Read { id, notes } => eprintln!("read: {id} ({notes} notes)"),
        ResearchStep::Skipped { reason } => eprintln!("warning: {reason}"),
        ResearchStep::SectionFinished { title, status } => eprintln!("{title}: {status}"),
        _ => {}
    }
}
