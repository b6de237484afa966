//! What holds whatever a middleware does.

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Middleware, Next, Reply, Request, Usage};

/// Adds its name to the request and to the reply.
struct Sign(&'static str);

impl Middleware for Sign {
    fn identity(&self) -> String {
        self.0.into()
    }

    async fn prepare(&self, request: &mut Request) -> Result<()> {
        request.messages.push(Message::user(self.0));
        Ok(())
    }

    async fn call(&self, _request: &Request, next: Next<'_>) -> Result<Reply> {
        Ok(Reply::new(format!("{} {}", next.run().await?.text(), self.0)))
    }
}

struct RejectReplies;

impl Middleware for RejectReplies {
    fn identity(&self) -> String {
        "reject".into()
    }

    async fn call(&self, _request: &Request, next: Next<'_>) -> Result<Reply> {
        next.run().await?;
        Err(Error::new(ErrorKind::Blocked, "not allowed"))
    }
}

fn usage() -> Usage {
    Usage::new(9, 3)
}

fn model() -> Scripted {
    Scripted::new().otherwise(|_| Ok(Reply::new("Hi").with_usage(usage())))
}

#[tokio::test]
async fn the_first_middleware_is_outermost_and_the_usage_stays_the_providers() {
    let model = model();
    let lm = model.builder("m").middleware(Sign("a")).middleware(Sign("b")).build().unwrap();
    let reply = Context::new(lm).chat([Message::user("Hello")]).await.unwrap();
    assert_eq!(crate::common::texts(&model.requests()[0]), ["Hello", "a", "b"]);
    assert_eq!((reply.text(), reply.usage()), ("Hi b a", usage()));
}

#[tokio::test]
async fn a_rejected_reply_is_paid_for_and_no_cached_one_gets_past() {
    let cache = Cache::memory();
    let plain = model().lm();
    let guarded = plain.to_builder().middleware(RejectReplies).build().unwrap();
    Context::new(plain).with_cache(cache.clone()).chat([Message::user("Hello")]).await.unwrap();
    let cx = Context::new(guarded).with_cache(cache);
    let error = cx.chat([Message::user("Hello")]).await.unwrap_err();
    assert_eq!((error.kind(), error.usage()), (ErrorKind::Blocked, usage()));
}

#[tokio::test]
async fn backups_get_a_middleware_once() {
    let lm = model().lm().or(model().lm()).to_builder().middleware(Sign("a")).build().unwrap();
    let variant = lm.to_builder().max_tokens(9).build().unwrap();
    let cx = Context::new(variant.backups()[0].clone());
    assert_eq!(cx.chat([Message::user("Hello")]).await.unwrap().text(), "Hi a");
}
