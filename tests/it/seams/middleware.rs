//! A middleware of a user's own, which strips e-mail addresses from requests and replies.

use std::sync::{Arc, Mutex};

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Middleware, Next, Part, Reply, Request};

struct StripEmails;

fn strip(text: &str) -> String {
    let words = text.split(' ').map(|word| if word.contains('@') { "[email]" } else { word });
    words.collect::<Vec<_>>().join(" ")
}

impl Middleware for StripEmails {
    fn identity(&self) -> String {
        "strip-emails".into()
    }

    async fn prepare(&self, request: &mut Request) -> Result<()> {
        for part in request.messages.iter_mut().flat_map(|message| &mut message.parts) {
            if let Part::Text(text) = part {
                *text = strip(text);
            }
        }
        Ok(())
    }

    async fn call(&self, _request: &Request, next: Next<'_>) -> Result<Reply> {
        let reply = next.run().await?;
        let text = strip(reply.text());
        Ok(reply.with_text(text))
    }
}

#[tokio::test]
async fn no_address_reaches_the_model_a_stream_the_cache_or_events() {
    let model = Scripted::replies(["Ask bob@example.com"]);
    let lm = model.builder("scripted").middleware(StripEmails).build().unwrap();
    let seen = Arc::new(Mutex::new(String::new()));
    let events = Arc::clone(&seen);
    let cx = Context::new(lm)
        .with_cache(Cache::memory())
        .with_subscriber(move |event: &Event| *events.lock().unwrap() += &format!("{event:?}"));

    let mut updates = cx.chat_stream([Message::user("I am ada@example.com")]);
    while let Some(update) = updates.next().await {
        *seen.lock().unwrap() += &format!("{:?}", update.unwrap());
    }
    let again = cx.chat([Message::user("I am eve@example.com")]).await.unwrap();

    assert_eq!(model.requests()[0].messages[0].text(), "I am [email]");
    assert_eq!((again.text(), again.is_cached()), ("Ask [email]", true));
    let seen = seen.lock().unwrap();
    assert!(seen.contains(r#"Text("Ask [email]")"#) && !seen.contains('@'), "{seen}");
}
