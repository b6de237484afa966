//! Answers a question from a folder of `.txt` and `.md` files, and names the passages it used.
//!
//! `cargo run --release --example rag -- ./notes "When does the ferry leave?"`
//!
//! With no arguments it answers from a few built-in notes.

use std::path::Path;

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

fn read_folder(folder: &Path) -> Result<Vec<Passage>> {
    let unreadable =
        |path: &Path, cause| Error::other(format!("cannot read {}: {cause}", path.display()));
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.map_err(|cause| unreadable(folder, cause))?;
    entries.sort_by_key(|entry| entry.file_name());
    let mut passages = Vec::new();
    for entry in entries {
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            passages.extend(read_folder(&path)?);
        } else if path.extension().is_some_and(|end| end == "txt" || end == "md") {
            let text = std::fs::read_to_string(&path).map_err(|cause| unreadable(&path, cause))?;
            passages.extend(Passage::split(&path.to_string_lossy(), &text, PASSAGE_CHARS)?);
        }
    }
    Ok(passages)
}

#[tokio::main]
async fn main() -> Result<()> {
    let (passages, question) = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => (dspy_examples::islands::passages().collect(), "What powers Varn Island?".into()),
        [folder, question] => (read_folder(folder.as_ref())?, question.clone()),
        _ => return Err(Error::other("give a folder and a question, or nothing")),
    };
    if passages.is_empty() {
        return Err(Error::other("the folder has no text in .txt or .md files"));
    }
    let cx = Context::new(dspy_examples::lm()?);
    let index = Index::fused(&cx, &dspy_examples::embedder()?, passages).await?;
    let answer = Rag { index, respond: Predict::new() }.call(&cx, question).await?;
    println!("{}\n", *answer);
    for passage in answer.trace().retrievals().flat_map(|retrieval| &retrieval.passages) {
        println!("{:.2}  {}", passage.score, passage.id);
    }
    Ok(())
}
