//! Typed calls against a real llama.cpp server.

use std::collections::BTreeMap;

use dspy::prelude::*;

use crate::schema::dialects::{Address, Payment, Size, Tree};

fn served() -> Context {
    let lm = Lm::builder("openai-compatible/served")
        .base_url(std::env::var("DSPY_TEST_SERVER").unwrap());
    Context::new(lm.temperature(0.0).max_tokens(400).build().unwrap())
}

#[tokio::test]
#[ignore = "needs a llama.cpp server at DSPY_TEST_SERVER"]
async fn the_server_enforces_awkward_types() {
    sig!(
        /// Extract the order.
        Order: text -> size: Size, to: Address, payment: Payment, count_and_paid: (u8, bool), counts: BTreeMap<Size, u8>, tree: Tree
    );
    let input = OrderInput::new("Two small mugs to Norway (NO), paid in cash.");
    let result = Predict::<Order>::new().max_reasks(0).call(&served(), input).await;
    let attempts = result.as_ref().map_or_else(Error::attempts, Prediction::attempts);
    assert_eq!(attempts[0].enforcement, dspy::Enforcement::Grammar);
    // The grammar holds the shape. A value may still break a constraint, which is checked here.
    if let Err(error) = result {
        let is_constraint = |failure: &dspy::Failure| failure.expected.contains(" (");
        assert_eq!(error.kind(), ErrorKind::Decode, "{error}");
        assert!(error.failures().iter().all(is_constraint), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs a llama.cpp server at DSPY_TEST_SERVER"]
async fn a_streamed_answer_is_the_text_that_was_streamed() {
    let cx = served();
    let qa = Predict::<crate::common::Qa>::new();
    let mut updates = qa.stream(&cx, crate::common::question());
    let mut streamed = String::new();
    let mut answer = None;
    while let Some(update) = updates.next().await {
        match update.unwrap() {
            Update::Text { text, .. } => streamed += &text,
            Update::Done(out) => answer = Some(out.into_inner().answer),
            _ => {}
        }
    }
    assert!(streamed.contains("Oslo"), "{streamed}");
    assert_eq!(answer, Some(streamed));
}
