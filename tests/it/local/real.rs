//! Real models, which are downloaded on first use.

use std::process::Command;
use std::sync::LazyLock;

use dspy::Reasoning;
use dspy::prelude::*;
use futures_util::future::join_all;
use serde_json::json;

use super::{ask, ask_for, object, written};

static MODEL: LazyLock<Lm> = LazyLock::new(|| Lm::new("local").unwrap());

fn served() -> Context {
    let url = std::env::var("DSPY_TEST_SERVER").expect("DSPY_TEST_SERVER is set");
    let lm = Lm::builder("openai-compatible/SmolLM2-360M-Instruct").base_url(url).temperature(0.0);
    Context::new(lm.build().unwrap())
}

fn sentiment(sentence: &str) -> dspy::Request {
    let mut request = ask_for(object(json!({"sentiment": {"enum": ["positive", "negative"]}})));
    request.messages = ask(&format!("Classify the sentiment, as JSON.\n\n{sentence}"), 1).messages;
    request
}

// The prompts have clear answers: the two engines round differently, which decides near ties.
#[tokio::test]
#[ignore = "needs the network, and llama.cpp serving SmolLM2-360M at DSPY_TEST_SERVER"]
async fn greedy_text_is_that_of_llama_cpp() {
    let ours = Context::new(MODEL.clone());
    let theirs = served();
    let long =
        format!("The password is tulip-47. {}What is the password?", "It rains. ".repeat(35));
    let gold = "What is the chemical symbol for gold?";
    for prompt in
        ["What is the capital of France?", "Count from one to nine, in words.", gold, &long]
    {
        let (text, usage) = written(&ours, ask(prompt, 20)).await;
        let (expected, expected_usage) = written(&theirs, ask(prompt, 20)).await;
        assert_eq!((text, usage.input_tokens), (expected, expected_usage.input_tokens));
    }
}

#[tokio::test]
#[ignore = "needs the network"]
async fn typed_answers_are_right_and_canonically_tokenized() {
    let cx = Context::new(MODEL.clone());
    for (sentence, label) in [("I loved every page.", "positive"), ("I hated it.", "negative")] {
        let reply = cx.chat(sentiment(sentence)).await.unwrap();
        assert_eq!(reply.text(), format!(r#"{{"sentiment": "{label}"}}"#));
        let length = async |text| written(&cx, ask(text, 1)).await.1.input_tokens;
        assert_eq!(reply.usage().output_tokens, length(reply.text()).await - length("").await);
    }
}

#[tokio::test]
#[ignore = "needs the network"]
async fn other_calls_do_not_change_a_reply() {
    let cx = Context::new(MODEL.clone());
    let story = |hero| written(&cx, ask(&format!("Write a short story about a {hero}."), 40));
    let (alone, _) = story("robot").await;
    let (in_company, usage) = join_all(["robot", "cat", "king"].map(story)).await.remove(0);
    assert_eq!((in_company, usage.cache_read_tokens), (alone, usage.input_tokens - 1));
}

#[tokio::test]
#[ignore = "needs the network"]
async fn a_maximum_does_not_cut_a_number_short() {
    let cx = Context::new(MODEL.clone());
    for (question, days) in [("a year", 365), ("a week", 7)] {
        let mut request = ask_for(object(json!({"days": {"type": "integer", "maximum": 255}})));
        request.messages = ask(&format!("How many days are in {question}?"), 1).messages;
        assert_eq!(written(&cx, request).await.0, format!(r#"{{"days": {days}}}"#));
    }
}

#[tokio::test]
#[ignore = "needs 11 GB of downloads, and a Python with torch and transformers at DSPY_TEST_TORCH"]
async fn larger_models_write_what_torch_writes_and_can_think_first() {
    sig!(Add: question -> sum: u32);
    // Each has one clear answer, because rounded weights may choose the other of two tied tokens.
    let prompts = [
        "What is the capital of France? Answer in one word.",
        "Repeat this exactly, with nothing else: one, two, three, four, five, six, seven.",
    ];
    for name in ["ibm-granite/granite-3.3-2b-instruct", "HuggingFaceTB/SmolLM3-3B"] {
        let output = Command::new(std::env::var("DSPY_TEST_TORCH").unwrap())
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/python/reference_text.py"))
            .args([name, "12"])
            .args(prompts)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let expected: [(u64, String); 2] = serde_json::from_slice(&output.stdout).unwrap();
        let lm = Lm::new(format!("local/{name}")).unwrap();
        let cx = Context::new(lm.clone());
        for (prompt, expected) in prompts.into_iter().zip(expected) {
            let (text, usage) = written(&cx, ask(prompt, 12)).await;
            assert_eq!((usage.input_tokens, text), expected, "{name}");
        }

        let cx = Context::new(lm.to_builder().reasoning(Reasoning::Budget(40)).build().unwrap());
        let out = Predict::<Add>::new().call(&cx, AddInput::new("What is 17 + 25?")).await.unwrap();
        assert!(out.sum == 42 && out.usage().reasoning_tokens > 10, "{name}: {out:?}");
    }
}
