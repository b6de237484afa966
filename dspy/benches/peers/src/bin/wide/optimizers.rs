//! What each optimizer costs when the model costs nothing.

use std::hash::{DefaultHasher, Hash, Hasher};

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Reply, Request};
use serde_json::json;

use crate::calls::reply;
use crate::providers::{Qa, QaInput, QaOutput};
use crate::table::row;

/// Right about half the time, by chance, so that no search ends early.
fn respond(request: &Request) -> Result<Reply> {
    let system = request.messages[0].text();
    let mut hasher = DefaultHasher::new();
    let last = request.messages.last().map(Message::text);
    (&system, request.messages.len(), last).hash(&mut hasher);
    let hash = hasher.finish();
    if system.contains("write a rule") {
        let rule = json!({"about": "tides", "then": format!("use rule {hash}")});
        return reply(json!({"rules": [rule]}).to_string());
    }
    let asked = ["instruction", "description", "advice"];
    match asked.into_iter().find(|field| system.contains(&format!("{{{field}:"))) {
        Some(field) => {
            reply(json!({field: format!("Answer with care, by rule {hash}.")}).to_string())
        }
        None if hash.is_multiple_of(2) => reply(r#"{"answer":"yes"}"#),
        None => reply(r#"{"answer":"no"}"#),
    }
}

fn example(at: usize) -> ExampleOf<Qa> {
    let input = QaInput::new(format!("Does the tide at station {at} rise twice a day?"));
    Example::new(input, QaOutput { answer: "yes".into() })
}

fn metric(example: &ExampleOf<Qa>, out: &QaOutput) -> bool {
    example.expected == *out
}

macro_rules! rows {
    ($($optimizer:ident),*) => {$(
        let calls = &std::cell::RefCell::new(std::collections::BTreeMap::new());
        let name = concat!("`", stringify!($optimizer), "` on n + n examples");
        row(name, 100, |n| {
            let examples = Vec::from_iter((0..2 * n).map(example));
            async move || {
                let model = Scripted::new().otherwise(respond).keep_requests(0);
                let cx = model.context();
                let mut program = Predict::<Qa>::new();
                let (train, val) = examples.split_at(n);
                $optimizer::new(metric).progress(false).compile(&cx, &mut program, train, val).await?;
                calls.borrow_mut().insert(n, model.calls());
                Ok(())
            }
        })
        .await;
        if let [small, large] = Vec::from_iter(calls.take().into_values())[..] {
            println!("| … its model calls | | {small} | | {large} | | |");
        }
    )*};
}

pub async fn rows() {
    rows!(LabeledFewShot, KnnFewShot, Bootstrap, RandomSearch, Copro, Mipro, Simba, Gepa);
}
