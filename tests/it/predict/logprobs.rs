//! Probabilities from the log-probabilities of each API's tokens.

use dspy::prelude::*;
use dspy::{ConfidenceSource, Reasoning};
use dspy_tests::{MockServer, Response};
use serde_json::{Value, json};

#[signature]
enum Topic {
    CardArrival,
    CardLost,
    TopUp,
    TopLimit,
}

sig!(Route: text -> topic: Topic);

/// A written token, and those listed at its position with their probabilities.
type Step = (&'static str, &'static [(&'static str, f64)]);

const AFTER_MASK: [Step; 5] = [
    ("{\"topic\":", &[("{\"topic\":", 1.0)]),
    (" \"", &[(" \"", 0.7), ("\"", 0.3)]),
    ("card", &[("card", 0.8), ("top", 0.2)]),
    ("_lost", &[("_lost", 0.75), ("_arr", 0.25)]),
    ("\"}", &[("\"}", 1.0)]),
];

const BEFORE_MASK: [Step; 5] = [
    ("{\"topic\":", &[("Sure", 0.9), ("{\"topic\":", 0.1)]),
    (" \"", &[(" \"", 0.5), (" 1", 0.5)]),
    ("card", &[("wallet", 0.5), ("card", 0.3), ("Card", 0.1), ("top", 0.1)]),
    ("_lost", &[(" lost", 0.6), ("_lost", 0.3), ("_arr", 0.1)]),
    ("\"}", &[("\",", 0.5), ("\"}", 0.5)]),
];

fn text_of(steps: &[Step]) -> String {
    steps.iter().map(|(token, _)| *token).collect()
}

fn probability_of((written, listed): &Step) -> f64 {
    listed.iter().find(|(token, _)| token == written).map_or(1e-4, |(_, probability)| *probability)
}

fn listed(steps: &[Step]) -> Value {
    let entry = |token: &str, probability: f64| json!({"token": token, "logprob": probability.ln(), "bytes": token.as_bytes()});
    let position = |step: &Step| {
        let mut position = entry(step.0, probability_of(step));
        position["top_logprobs"] =
            step.1.iter().map(|&(token, share)| entry(token, share)).collect();
        position
    };
    steps.iter().map(position).collect()
}

fn chat(text: &str, steps: &[Step]) -> Response {
    let logprobs = json!({"content": listed(steps)});
    let choice =
        json!({"message": {"content": text}, "finish_reason": "stop", "logprobs": logprobs});
    Response::json(json!({"choices": [choice]}))
}

async fn route(lm: Lm) -> Result<Prediction<RouteOutput>> {
    let route = Predict::<Route>::new().probabilities(true);
    route.call(&Context::new(lm), RouteInput::new("It is gone")).await
}

async fn route_by_chat(text: &str, steps: &[Step]) -> Prediction<RouteOutput> {
    route(MockServer::start([chat(text, steps)]).await.lm().build().unwrap()).await.unwrap()
}

fn percents(out: &Prediction<RouteOutput>) -> Vec<f64> {
    let labels = out.probabilities::<Topic>("topic").unwrap();
    labels.iter().map(|(_, probability)| (probability * 100.0).round()).collect()
}

#[tokio::test]
async fn it_makes_no_difference_whether_a_server_reports_before_or_after_the_mask() {
    for steps in [AFTER_MASK, BEFORE_MASK] {
        let out = route_by_chat(&text_of(&steps), &steps).await;
        assert_eq!((&out.topic, percents(&out)), (&Topic::CardLost, vec![60.0, 20.0, 10.0, 10.0]));
        assert_eq!(out.confidence_source(), Some(ConfidenceSource::TokenLogprobs));
    }
}

#[tokio::test]
async fn every_api_with_log_probabilities_is_asked_for_them_and_read() {
    let text = text_of(&AFTER_MASK);
    let part = json!({"type": "output_text", "text": text, "logprobs": listed(&AFTER_MASK)});
    let responses = json!({"output": [{"type": "message", "content": [part]}]});
    let ollama =
        json!({"message": {"content": text}, "done": true, "logprobs": listed(&AFTER_MASK)});
    let entry =
        |token, probability: f64| json!({"token": token, "logProbability": probability.ln()});
    let chosen = AFTER_MASK.map(|step| entry(step.0, probability_of(&step)));
    let top = AFTER_MASK.map(|(_, listed)| {
        json!({"candidates": Value::from_iter(listed.iter().map(|&(token, share)| entry(token, share)))})
    });
    let gemini = json!({"candidates": [{
        "content": {"parts": [{"text": text}]},
        "finishReason": "STOP",
        "logprobsResult": {"chosenCandidates": chosen, "topCandidates": top},
    }]});
    for (model, response, field) in [
        ("openai-compatible/any", chat(&text, &AFTER_MASK), "/top_logprobs"),
        ("openai/gpt-4.1", Response::json(responses), "/top_logprobs"),
        ("ollama/granite", Response::json(ollama), "/top_logprobs"),
        ("gemini/gemini-2.5-flash", Response::json(gemini), "/generationConfig/logprobs"),
    ] {
        let server = MockServer::start([response]).await;
        let out = route(server.lm_named(model).api_key("example").build().unwrap()).await.unwrap();
        assert_eq!(percents(&out), [60.0, 20.0, 10.0, 10.0], "{model}");
        assert_eq!(server.requests()[0].body.pointer(field), Some(&json!(20)), "{model}");
    }
}

#[tokio::test]
async fn a_label_that_the_grammar_forced_on_the_model_is_not_sure() {
    let mut steps = BEFORE_MASK;
    steps[2] = ("card", &[("wallet", 0.9), ("purse", 0.05)]);
    assert!(route_by_chat(&text_of(&steps), &steps).await.confidence().unwrap() < 0.3);
}

#[tokio::test]
async fn a_label_is_never_replaced_by_one_whose_share_was_estimated() {
    let mut steps = AFTER_MASK;
    steps[2] = ("card", &[("top", 0.9), ("card", 0.1)]);
    let out = route_by_chat(&text_of(&steps), &steps).await;
    assert_eq!(out.topic, Topic::CardLost);
    assert!((out.confidence().unwrap() - 0.075).abs() < 1e-9);
}

#[tokio::test]
async fn thinking_is_passed_over_and_tokens_that_spell_another_text_give_no_confidence() {
    let draft: Step = ("<think>{\"topic\": \"card_lost\"}</think>", &[("<think>", 1.0)]);
    let steps = [&[draft], &AFTER_MASK[..]].concat();
    assert_eq!(percents(&route_by_chat(&text_of(&AFTER_MASK), &steps).await)[0], 60.0);
    assert_eq!(route_by_chat(r#"{"topic": "top_up"}"#, &AFTER_MASK).await.confidence(), None);
}

#[tokio::test]
async fn a_host_without_them_is_refused_and_so_is_a_reply_without_them() {
    let server = MockServer::start([Response::chat(&text_of(&AFTER_MASK))]).await;
    let named = |model| server.lm_named(model).api_key("example");
    let thinking = named("openai/gpt-6-luna").reasoning(Reasoning::Low);
    for lm in [named("anthropic/claude-haiku-5-5"), named("groq/llama"), thinking] {
        let error = route(lm.build().unwrap()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("`Majority`"), "{error}");
    }
    assert!(server.requests().is_empty());
    let error = route(server.lm().build().unwrap()).await.unwrap_err();
    assert_eq!((error.kind(), server.requests().len()), (ErrorKind::Unsupported, 1));
}

#[tokio::test]
#[ignore = "needs llama.cpp serving a model at DSPY_TEST_SERVER"]
async fn llama_cpp_gives_the_same_confidence_streamed_or_whole() {
    let url = std::env::var("DSPY_TEST_SERVER").expect("DSPY_TEST_SERVER is set");
    let lm = Lm::builder("openai-compatible/any").base_url(url).temperature(0.0).build().unwrap();
    let whole = route(lm.clone()).await.unwrap().confidence().unwrap();
    let route = Predict::<Route>::new().probabilities(true);
    let mut updates = route.stream(&Context::new(lm), RouteInput::new("It is gone"));
    let mut streamed = None;
    while let Some(update) = updates.next().await {
        if let Update::Done(out) = update.unwrap() {
            streamed = out.confidence();
        }
    }
    assert!(whole < 1.0 && (streamed.unwrap() - whole).abs() < 0.05, "{whole} {streamed:?}");
}
