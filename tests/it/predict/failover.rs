//! Requests that are sent again in another way: to a backup, or without their schema.

use std::time::Duration;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{AttemptStatus, Budget, ChatUpdate, Enforcement, Price, Reply, Usage};
use dspy_tests::{MockServer, Response};

use crate::common::{Qa, answer, question, texts};

fn failing(kind: ErrorKind) -> Scripted {
    Scripted::new().otherwise(move |_| Err(Error::new(kind, "it failed").with_cost(0.0)))
}

fn named(name: &str, script: &Scripted) -> Lm {
    script.builder(name).max_retries(2).build().unwrap()
}

fn statuses(attempts: &[dspy::Attempt]) -> Vec<(&str, AttemptStatus)> {
    attempts.iter().map(|attempt| (&attempt.model[..], attempt.status)).collect()
}

#[tokio::test(start_paused = true)]
async fn a_backup_takes_over_at_once_after_each_kind_of_outage() {
    use ErrorKind::{Connection, Quota, RateLimited, Server, Timeout};
    for kind in [Connection, Quota, RateLimited, Server, Timeout] {
        let first = failing(kind);
        let lm = named("first", &first).or(named("second", &Scripted::always(answer("Oslo"))));
        let predict = Predict::<Qa>::new().max_reasks(0);
        let out = predict.call(&Context::new(lm), question()).await.unwrap();
        let expected = [("first", AttemptStatus::Failed(kind)), ("second", AttemptStatus::Ok)];
        assert_eq!(statuses(out.attempts()), expected);
        assert_eq!(first.calls(), 1);
    }
}

#[tokio::test]
async fn other_failures_do_not_reach_the_backup() {
    for kind in [ErrorKind::Auth, ErrorKind::BadRequest, ErrorKind::Refusal] {
        let backup = Scripted::always(answer("Oslo"));
        let cx = Context::new(named("first", &failing(kind)).or(named("second", &backup)));
        assert_eq!(Predict::<Qa>::new().call(&cx, question()).await.unwrap_err().kind(), kind);
        assert_eq!(backup.calls(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_model_is_left_alone_for_a_while() {
    let first = Scripted::always(answer("first")).then(Err(Error::new(ErrorKind::Server, "down")));
    let second = Scripted::always(answer("second"));
    let cx = Context::new(named("first", &first).or(named("second", &second)));
    let predict = Predict::<Qa>::new();
    for (seconds, expected) in [(0, "second"), (29, "second"), (2, "first")] {
        tokio::time::advance(Duration::from_secs(seconds)).await;
        assert_eq!(predict.call(&cx, question()).await.unwrap().answer, expected);
    }
    assert_eq!(first.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn when_every_model_is_down_each_is_tried_and_retried() {
    let first = failing(ErrorKind::Server);
    let second = failing(ErrorKind::Timeout);
    let cx = Context::new(named("first", &first).or(named("second", &second)));
    let predict = Predict::<Qa>::new();
    let error = predict.call(&cx, question()).await.unwrap_err();
    assert_eq!(error.attempts().len(), 2);
    assert_eq!([first.calls(), second.calls()], [1, 3]);
    // With no backup ready, the first model gets the retries that it would have had alone.
    predict.call(&cx, question()).await.unwrap_err();
    assert_eq!([first.calls(), second.calls()], [4, 6]);
}

#[tokio::test]
async fn the_backup_has_its_own_prompt_settings_and_price() {
    let first = failing(ErrorKind::Quota);
    let reply = Reply::new(answer("Oslo")).with_usage(Usage::new(10, 0));
    let second = Scripted::new().then(Ok(reply));
    let native = first.builder("first").enforcement(Enforcement::Native).temperature(0.1);
    let prompted = Enforcement::Prompt { reason: "it has no schemas".into() };
    let backup = second.builder("second").enforcement(prompted).price(Price::new(100.0, 1.0));
    let lm = native.price(Price::new(1.0, 1.0)).build().unwrap().or(backup.build().unwrap());
    let cx = Context::new(lm).with_budget(Budget::usd(1.0));
    let out = Predict::<Qa>::new().call(&cx, question()).await.unwrap();
    assert!(first.requests()[0].schema.is_some());
    let request = &second.requests()[0];
    assert!(request.schema.is_none() && texts(request)[0].contains("{answer: string}"));
    assert_eq!(request.settings.temperature, None);
    assert!((out.cost().unwrap() - 0.001).abs() < 1e-9);
}

#[tokio::test]
async fn a_reask_keeps_its_feedback_when_it_fails_over() {
    let first = Scripted::replies(["no JSON"]).then(Err(Error::new(ErrorKind::Quota, "empty")));
    let second = Scripted::always(answer("Oslo"));
    let cx = Context::new(named("first", &first).or(named("second", &second)));
    Predict::<Qa>::new().call(&cx, question()).await.unwrap();
    assert!(texts(&second.requests()[0]).last().unwrap().contains("rejected"));
}

#[tokio::test]
async fn each_model_of_an_escalation_has_its_own_backups() {
    let small = named("small", &failing(ErrorKind::Quota));
    let small = small.or(named("spare", &Scripted::always("no JSON")));
    let large = named("large", &Scripted::always(answer("Oslo")));
    let predict = Predict::<Qa>::new().escalate([small, large]);
    let out = predict.call(&Scripted::new().context(), question()).await.unwrap();
    let models: Vec<_> = out.attempts().iter().map(|attempt| &attempt.model).collect();
    assert_eq!(models, ["small", "spare", "large"]);
}

#[tokio::test]
async fn a_variant_keeps_the_backups_and_untyped_calls_use_them() {
    let spare = named("second", &failing(ErrorKind::Quota));
    let spare = spare.or(named("third", &Scripted::always("Hi")));
    let lm = named("first", &failing(ErrorKind::Server)).or(spare);
    let cx = Context::new(lm.to_builder().max_tokens(9).build().unwrap());
    assert_eq!(cx.chat([Message::user("Hello")]).await.unwrap().text(), "Hi");
}

async fn breaks_in_mid_reply() -> (MockServer, Context) {
    let broken = Response::chat_stream([r#"{"answer": "Ber"#, r#"gen"}"#]).first_chunks(1);
    let server = MockServer::start([broken]).await;
    let lm = server.lm().build().unwrap().or(named("second", &Scripted::always(answer("Oslo"))));
    (server, Context::new(lm))
}

#[tokio::test]
async fn a_stream_that_breaks_restarts_on_the_backup() {
    let (_server, cx) = breaks_in_mid_reply().await;
    let predict = Predict::<Qa>::new();
    let mut updates = predict.stream(&cx, question());
    let mut shown = String::new();
    while let Some(update) = updates.next().await {
        match update.unwrap() {
            Update::Text { text, .. } => shown.push_str(&text),
            Update::Restart { .. } => shown.push('|'),
            _ => {}
        }
    }
    assert_eq!(shown, "Ber|Oslo");
}

#[tokio::test]
async fn an_untyped_stream_never_joins_two_replies() {
    let (_server, cx) = breaks_in_mid_reply().await;
    let mut updates = cx.chat_stream([Message::user("Hello")]);
    assert!(matches!(updates.next().await, Some(Ok(ChatUpdate::Text(_)))));
    assert_eq!(updates.next().await.unwrap().unwrap_err().kind(), ErrorKind::Connection);
}

fn sent_schemas(server: &MockServer) -> Vec<bool> {
    server.requests().iter().map(|request| request.body.get("response_format").is_some()).collect()
}

#[tokio::test]
async fn a_rejected_schema_goes_in_the_prompt_from_then_on() {
    let rejection = Response::error(400, "This response_format type is unavailable now");
    let server = MockServer::start([rejection, Response::chat(&answer("Oslo"))]).await;
    let cx = Context::new(server.lm().build().unwrap());
    let out = Predict::<Qa>::new().max_reasks(0).call(&cx, question()).await.unwrap();
    assert_eq!(out.attempts()[0].status, AttemptStatus::Failed(ErrorKind::BadRequest));
    let Enforcement::Prompt { reason } = &out.attempts()[1].enforcement else { panic!() };
    assert!(reason.contains("unavailable now"), "{reason}");

    Predict::<Qa>::new().call(&cx, question()).await.unwrap();
    assert_eq!(sent_schemas(&server), [true, false, false]);
    assert!(server.requests()[2].body.to_string().contains("{answer: string}"));
}

#[tokio::test]
async fn a_schema_is_not_blamed_for_what_fails_without_it_too() {
    let rejection = Response::error(400, "Request contains an invalid argument.");
    let server = MockServer::start([rejection]).await;
    let cx = Context::new(server.lm().build().unwrap());
    for _ in 0..2 {
        let error = Predict::<Qa>::new().call(&cx, question()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadRequest);
    }
    assert_eq!(sent_schemas(&server), [true, false, true, false]);
}

#[tokio::test]
async fn an_agents_union_of_tools_falls_back_too() {
    let submit = Response::chat(r#"{"calls": [{"_type": "submit", "answer": "Oslo"}]}"#);
    let server = MockServer::start([Response::error(400, "Failed to parse grammar"), submit]).await;
    let cx = Context::new(server.lm().supports_tools(false).build().unwrap());
    let agent = ReAct::<Qa>::new(tools![dspy::TextToolset]).unwrap();
    for _ in 0..2 {
        assert_eq!(agent.call(&cx, question()).await.unwrap().answer, "Oslo");
    }
    assert_eq!(sent_schemas(&server), [true, false, false]);
}
