//! The default model, which is downloaded on first use.

use std::sync::LazyLock;
use std::time::Instant;

use dspy::{Context, Lm};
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
    let (ours, theirs) = (Context::new(MODEL.clone()), served());
    let long =
        format!("The password is tulip-47. {}What is the password?", "It rains. ".repeat(35));
    let translation = "Translate to French: Thank you very much.";
    for prompt in
        ["What is the capital of France?", "Count from one to nine, in words.", translation, &long]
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
async fn earlier_calls_do_not_change_a_reply() {
    let cx = Context::new(MODEL.clone());
    let story = ask("Write a short story about a robot.", 40);
    let (first, _) = written(&cx, story.clone()).await;
    let (second, usage) = written(&cx, story).await;
    assert_eq!((second, usage.cache_read_tokens), (first, usage.input_tokens - 1));
}

/// Prints the figures in docs/embedded-model.md.
#[tokio::test]
#[ignore = "needs the network, llama.cpp at DSPY_TEST_SERVER and a quiet machine"]
async fn speed() {
    for (name, cx) in
        [("embedded", Context::new(Lm::new("local").unwrap())), ("llama.cpp", served())]
    {
        let timed = async |request| {
            let start = Instant::now();
            let (_, usage) = written(&cx, request).await;
            (usage, start.elapsed().as_secs_f64())
        };
        // A new start for each run, so that the server has not seen the prompts.
        let run = fastrand::u32(100_000..1_000_000);
        let (_, first_call) = timed(ask("Hello", 1)).await;
        let (read, reading) = timed(ask(&format!("{run} {}", "A fox runs. ".repeat(60)), 1)).await;
        let story = "Write a long story about a robot.";
        timed(ask(story, 1)).await;
        let (wrote, writing) = timed(ask(story, 48)).await;
        let mut answering = 0.0;
        for number in 0..=5 {
            let sentence = format!("{number} of us read book {run}, and it was a joy to the end.");
            let (_, seconds) = timed(sentiment(&sentence)).await;
            answering += if number > 0 { seconds / 5.0 } else { 0.0 };
        }
        assert_eq!(wrote.output_tokens, 48);
        println!(
            "{name}: first call {first_call:.1} s, prompt {:.0} tokens/s, reply {:.0} tokens/s, \
             typed answer {:.0} ms",
            (read.input_tokens - read.cache_read_tokens) as f64 / reading,
            wrote.output_tokens as f64 / writing,
            answering * 1000.0,
        );
    }
}
