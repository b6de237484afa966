//! A thought before the reply.

use dspy::{ChatUpdate, ErrorKind, Lm, Reasoning};
use serde_json::json;

use super::tiny::{Tiny, edit, open};
use super::{ask, ask_for, object, sampled, written};

/// It has the tags and functions that the templates of thinking models use.
const TEMPLATE: &str = "{{ strftime_now('%Y') }}{% for message in messages %}{%- generation %}\
    {{ message.content }}{% endgeneration %}{% endfor %}\
    {% if not enable_thinking %}<think></think>{% endif %}";

fn model(template: &str) -> tempfile::TempDir {
    let folder = Tiny::default().write();
    edit(&folder, "tokenizer_config.json", |config| config["chat_template"] = template.into());
    folder
}

#[tokio::test]
async fn the_grammar_starts_after_the_thought() {
    let folder = model(TEMPLATE);
    let cx = open(&folder).unwrap();
    for seed in 0..4 {
        let mut request = sampled(ask_for(object(json!({"a": {"enum": ["x", "y"]}}))), seed);
        request.settings.reasoning = Some(Reasoning::Budget(20));
        let mut updates = cx.chat_stream(request);
        let (mut thought, mut text) = (String::new(), String::new());
        let reply = loop {
            match updates.next().await.unwrap().unwrap() {
                ChatUpdate::Reasoning(piece) if text.is_empty() => thought += &piece,
                ChatUpdate::Text(piece) => text += &piece,
                ChatUpdate::Done(reply) => break reply,
                other => panic!("{other:?}"),
            }
        };
        assert!([r#"{"a": "x"}"#, r#"{"a": "y"}"#].contains(&reply.text()), "{reply:?}");
        assert_eq!((reply.text(), reply.reasoning()), (&*text, Some(thought.trim())));
        let usage = reply.usage();
        assert_eq!(usage.output_tokens - usage.reasoning_tokens, 10);
        assert!((10..=20 + "</think>\n".len() as u64).contains(&usage.reasoning_tokens));
    }
}

#[tokio::test]
async fn thinking_is_off_unless_it_is_asked_for() {
    // A byte is a token, so the count shows how the prompt ends.
    for (template, prompt) in
        [(TEMPLATE, "2000Hi<think></think>"), ("<think>", "<think>\n</think>\n")]
    {
        let folder = model(template);
        let (_, usage) = written(&open(&folder).unwrap(), ask("Hi", 3)).await;
        assert_eq!((usage.input_tokens, usage.reasoning_tokens), (prompt.len() as u64, 0));
    }
}

#[tokio::test]
async fn a_template_that_asks_for_a_thought_only_without_a_system_message_gets_none() {
    let folder = model(
        "{% if messages[0].role != 'system' and thinking %}Use <think> tags. {% endif %}\
         {% for message in messages %}{{ message.content }}{% endfor %}",
    );
    let mut request = ask("Hi", 3);
    request.messages.insert(0, dspy::Message::system("Go"));
    request.settings.reasoning = Some(Reasoning::Low);
    let error = open(&folder).unwrap().chat(request).await.unwrap_err();
    assert_eq!(error.usage().input_tokens, "Use <think> tags. Go\n\nHi<think>".len() as u64);
}

#[tokio::test]
async fn a_thought_counts_towards_the_token_limit() {
    let folder = model(TEMPLATE);
    let mut request = ask("Hi", 5);
    request.settings.reasoning = Some(Reasoning::Low);
    let error = open(&folder).unwrap().chat(request).await.unwrap_err();
    assert_eq!((error.kind(), error.usage().output_tokens), (ErrorKind::Truncated, 5));
}

#[test]
fn a_model_that_cannot_think_refuses_to() {
    let folder = Tiny::default().write();
    for name in ["local".into(), format!("local/{}", folder.path().display())] {
        let error = Lm::builder(name).reasoning(Reasoning::Low).build().unwrap_err();
        assert!(error.to_string().contains("ChainOfThought"), "{error}");
    }
}
