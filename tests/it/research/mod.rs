//! Deep search and deep research, with each role stubbed.

mod report;
mod search;

use std::sync::{Arc, Mutex};

use dspy::ResearchStep;
use dspy::prelude::*;
use dspy::research::*;
use dspy::testing::Scripted;

fn library() -> Index {
    let pages = [
        ("petrel", "Petrel sails to Varn"),
        ("varn", "Varn exports mackerel"),
        ("oster", "Oster exports wool"),
    ];
    let page = |(id, text)| Passage::new(id, text).with_source(format!("{id}.txt"));
    Index::bm25(pages.map(page)).unwrap()
}

/// Completes `model` with searchers that look up the question and then the last word noted, note
/// each page whole, and are content once a note says what is exported.
fn searching(model: Scripted) -> Scripted {
    model
        .stub_with::<WriteQuery>(|input| {
            let last_word =
                input.notes.last().and_then(|evidence| evidence.note.rsplit(' ').next());
            WriteQueryOutput { query: last_word.unwrap_or(&input.question).into() }
        })
        .stub_with::<ReadPage>(|input| ReadPageOutput { notes: vec![input.page] })
        .stub_with::<ChooseNext>(|input| {
            let knows = input.notes.iter().any(|evidence| evidence.note.contains("exports"));
            ChooseNextOutput { next: if knows { Next::Answer } else { Next::SearchAgain } }
        })
}

fn with_steps(cx: Context) -> (Context, Arc<Mutex<Vec<ResearchStep>>>) {
    let steps = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&steps);
    let cx = cx.with_subscriber(move |event| {
        if let Event::Research { step, .. } = event {
            log.lock().unwrap().push(step.clone());
        }
    });
    (cx, steps)
}

fn ids(pages: &[Passage]) -> Vec<&str> {
    pages.iter().map(|page| &*page.id).collect()
}

#[test]
fn the_providers_can_enforce_every_role() {
    let schemas = [
        Schema::of::<WriteQueryOutput>(),
        Schema::of::<ReadPageOutput>(),
        Schema::of::<ChooseNextOutput>(),
        Schema::of::<AnswerFromNotesOutput>(),
        Schema::of::<PlanReportOutput>(),
        Schema::of::<WriteSectionOutput>(),
        Schema::of::<ReviewSectionOutput>(),
        Schema::of::<SummarizeReportOutput>(),
    ];
    for model in ["openai/m", "anthropic/m", "gemini/m"] {
        let lm = Lm::builder(model).base_url("http://127.0.0.1:1").api_key("k").build().unwrap();
        assert!(
            schemas.iter().all(|schema| lm.enforcement(schema) == dspy::Enforcement::Native),
            "{model}"
        );
    }
}
