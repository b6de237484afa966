//! Retrieval's quality on SQuAD: `cargo bench -p dspy -F local --bench squad -- FOLDER`.
//!
//! The folder has `passages.jsonl` (`id`, `text`), and `test.jsonl`, `train.jsonl` and `val.jsonl`
//! (`question`, `answer`, `passage_id`). With `DSPY_MODEL` set, that model also answers test
//! questions with and without retrieval.

use std::path::Path;
use std::time::Instant;

use dspy::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const ANSWERED: usize = 60;

#[derive(Deserialize)]
struct Row {
    question: String,
    answer: String,
    passage_id: String,
}

sig!(
    /// Answer the question in as few words as possible.
    Qa: context: Vec<String>, question -> answer
);

fn rows<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let text = std::fs::read_to_string(path)?;
    text.lines().map(|line| serde_json::from_str(line).map_err(Error::other)).collect()
}

async fn show_recall(
    cx: &Context,
    split: &str,
    retriever: &impl Retriever,
    rows: &[Row],
) -> Result<()> {
    let started = Instant::now();
    let mut ranks = Vec::new();
    for row in rows {
        let found = retriever.retrieve(cx, &row.question, 5).await?;
        ranks.extend(found.iter().position(|passage| passage.id == row.passage_id));
    }
    let recall = |k| ranks.iter().filter(|rank| **rank < k).count() as f64 / rows.len() as f64;
    let name = retriever.retriever_name();
    let time = started.elapsed() / rows.len() as u32;
    println!(
        "{split} {name}: recall@1 {:.3}, recall@5 {:.3}, {time:.1?} a query",
        recall(1),
        recall(5)
    );
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Some(folder) =
        std::env::args().skip(1).find(|argument| Path::new(argument).join("test.jsonl").exists())
    else {
        println!("skipped: give the folder that has test.jsonl");
        return Ok(());
    };
    let passages: Vec<Passage> = rows(&Path::new(&folder).join("passages.jsonl"))?;
    let questions: Vec<Row> = rows(&Path::new(&folder).join("test.jsonl"))?;
    let cx = dspy::testing::Scripted::new().context().with_cache(Cache::memory());
    let embedder = Embedder::new("local")?;
    let started = Instant::now();
    let fused = Index::fused(&cx, &embedder, passages.clone()).await?;
    println!("embedded {} passages in {:.1?}", passages.len(), started.elapsed());
    let cosine = Index::cosine(&cx, &embedder, passages.clone()).await?;
    let indexes = [&Index::bm25(passages)?, &cosine, &fused];
    let reranker = Reranker::new("local", fused.clone())?;
    for split in ["test", "train", "val"] {
        let questions: Vec<Row> = rows(&Path::new(&folder).join(format!("{split}.jsonl")))?;
        for index in indexes {
            show_recall(&cx, split, index, &questions).await?;
        }
        show_recall(&cx, split, &reranker, &questions).await?;
    }

    if std::env::var_os("DSPY_MODEL").is_none() {
        return Ok(());
    }
    let cx = cx.with_lm(Lm::from_env()?.to_builder().temperature(0.0).max_tokens(48).build()?);
    for k in [0, 1] {
        let mut examples = Vec::new();
        for Row { question, answer, .. } in questions.iter().take(ANSWERED) {
            let found = fused.retrieve(&cx, question, k).await?;
            let context = found.into_iter().map(|passage| passage.text).collect();
            let input = QaInput { context, question: question.clone() };
            examples.push(Example { input, expected: QaOutput { answer: answer.clone() } });
        }
        let f1 = |example: &ExampleOf<Qa>, out: &QaOutput| {
            dspy::metrics::token_f1(&example.expected.answer, &out.answer)
        };
        let report =
            Evaluate::new(f1).concurrency(1).run(&cx, &Predict::<Qa>::new(), &examples).await?;
        println!("token F1 with {k} passages: {:.3}\n{report}", report.score());
    }
    Ok(())
}
