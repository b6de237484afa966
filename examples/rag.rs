//! Answers a question from a folder of text and Markdown files, and names the passages it used.
//!
//! `cargo run --release --example rag -- ./notes "When does the ferry leave?"`
//!
//! With no arguments it answers from a few built-in notes.

use dspy::data::Folder;
use dspy::prelude::*;

const PASSAGE_CHARS: usize = 800;

sig!(
    /// Answer the question in one sentence, from the context alone.
    AnswerFromContext: context: Vec<String>, question -> answer
);

#[derive(Parameters)]
struct Rag {
    index: Index,
    respond: Predict<AnswerFromContext>,
}

impl Module for Rag {
    type Input = String;
    type Output = String;

    async fn forward(&self, cx: &Context, question: String) -> Result<String> {
        let passages = self.index.retrieve(cx, &question, 3).await?;
        let context = passages.into_iter().map(|passage| passage.text).collect();
        Ok(self
            .respond
            .call(cx, AnswerFromContextInput { context, question })
            .await?
            .into_inner()
            .answer)
    }
}

fn read_folder(path: &str) -> Result<Vec<Passage>> {
    let folder = Folder::new(path).read()?;
    for skipped in &folder.skipped {
        eprintln!("left out {skipped}");
    }
    folder.passages(PASSAGE_CHARS)
}

#[tokio::main]
async fn main() -> Result<()> {
    let (passages, question) = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => (dspy_examples::islands::passages().collect(), "What powers Varn Island?".into()),
        [folder, question] => (read_folder(folder)?, question.clone()),
        _ => return Err(Error::other("give a folder and a question, or nothing")),
    };
    let cx = Context::new(dspy_examples::lm()?);
    let index = Index::fused(&cx, &dspy_examples::embedder()?, passages).await?;
    let answer = Rag { index, respond: Predict::new() }.call(&cx, question).await?;
    println!("{}\n", *answer);
    for passage in answer.trace().retrievals().flat_map(|retrieval| &retrieval.passages) {
        println!("{:.2}  {}", passage.score, passage.id);
    }
    Ok(())
}
