//! A provider of a user's own, with its own errors, usage, schema dialect and signed reasoning.

use dspy::prelude::*;
use dspy::{Dialect, Enforcement, Provider, Reply, Request, Secrets, Usage};
use serde_json::json;

sig!(Qa: question -> answer);

const KEY: &str = "acme-0123456789";

struct Acme;

impl Provider for Acme {
    async fn complete(&self, request: &Request) -> Result<Reply> {
        if request.messages.iter().any(|message| message.text().contains("forbidden")) {
            let error = Error::new(ErrorKind::Blocked, format!("{KEY} may not ask that"));
            return Err(error.with_status(451).with_usage(Usage::new(7, 0)));
        }
        let signed = request.messages.iter().find_map(|message| message.raw_turn("acme"));
        let answer = signed.map_or(json!("Oslo"), |turn| turn["signature"].clone());
        let reply = Reply::new(json!({ "answer": answer }).to_string());
        Ok(reply.with_usage(Usage::new(10, 2)).with_raw_turn("acme", json!({"signature": "s1"})))
    }

    fn dialect(&self) -> Option<Dialect> {
        Some(Dialect::OpenAi)
    }

    fn secrets(&self) -> Secrets {
        Secrets::from_iter([KEY])
    }
}

#[tokio::test]
async fn a_provider_has_its_own_errors_usage_and_signed_reasoning() {
    let cx = Context::new(Lm::custom("acme", Acme).build().unwrap());
    let qa = Predict::<Qa>::new();

    let out = qa.call(&cx, QaInput::new("Capital of Norway?")).await.unwrap();
    assert_eq!((&out.answer[..], out.usage()), ("Oslo", Usage::new(10, 2)));
    assert_eq!(out.attempts()[0].enforcement, Enforcement::Native);

    let error = qa.call(&cx, QaInput::new("forbidden")).await.unwrap_err();
    assert_eq!((error.status(), error.usage()), (Some(451), Usage::new(7, 0)));
    assert_eq!(error.message(), "acme: [redacted] may not ask that");

    let first = cx.chat([Message::user("Hi")]).await.unwrap();
    let second = cx.chat([first.message(), Message::user("Go on")]).await.unwrap();
    assert_eq!(second.text(), r#"{"answer":"s1"}"#);
}
