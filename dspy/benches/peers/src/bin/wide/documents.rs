//! Quotes, long inputs and changes to an index.

use dspy::prelude::*;
use dspy::testing::Scripted;
use serde_json::json;

use crate::calls::reply;
use crate::table::row;

#[signature]
struct Read {
    #[input]
    text: String,
    #[output(quotes = text)]
    found: Vec<Quote>,
}

#[signature]
struct Choose {
    #[input]
    labels: Vec<String>,
    #[output(one_of = labels)]
    label: String,
}

/// It is about 50 bytes long.
fn sentence(at: usize) -> String {
    format!("The tide at station {at} rises twice in each day.")
}

fn text(sentences: usize) -> String {
    Vec::from_iter((0..sentences).map(sentence)).join(" ")
}

fn always(answer: serde_json::Value) -> Context {
    let answer = answer.to_string();
    Scripted::new().otherwise(move |_| reply(&answer)).keep_requests(0).context()
}

fn passage(at: usize) -> Passage {
    Passage::new(at.to_string(), sentence(at))
}

pub async fn rows() {
    row("Locate n quotes in a text of 10n sentences", 100, |n| {
        let cx = always(json!({"found": Vec::from_iter((0..n).map(|at| sentence(10 * at)))}));
        let predict = Predict::<Read>::new();
        let input = ReadInput::new(text(10 * n));
        async move || predict.call(&cx, input.clone()).await.map(drop)
    })
    .await;
    row("`Chunked` on n KB", 1000, |n| {
        let cx = always(json!({"found": ["rises twice"]}));
        let read = Chunked::new(Predict::<Read>::new(), |input| &mut input.text);
        let input = ReadInput::new(text(20 * n));
        async move || read.call(&cx, input.clone()).await.map(drop)
    })
    .await;
    row("`one_of` among n labels", 100, |n| {
        let cx = always(json!({"label": "label 7"}));
        let predict = Predict::<Choose>::new();
        let input = ChooseInput::new(Vec::from_iter((0..n).map(|at| format!("label {at}"))));
        async move || predict.call(&cx, input.clone()).await.map(drop)
    })
    .await;
    row("Add n passages to a BM25 index, one at a time", 1000, |n| {
        let cx = always(json!({}));
        async move || {
            let mut index = Index::bm25([passage(0)])?;
            for at in 1..n {
                index.add(&cx, [passage(at)]).await?;
            }
            Ok(())
        }
    })
    .await;
}
