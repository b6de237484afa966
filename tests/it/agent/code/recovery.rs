//! A code agent recovers from a bad turn as `ReAct` does.

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Execution, Host, Reply, Sandbox};
use serde_json::json;

use crate::common::{Qa, question, texts};

fn program(code: &str) -> Result<Reply> {
    Ok(Reply::new(json!({"reasoning": "", "generated_code": code}).to_string()))
}

fn agent() -> CodeAct<Qa> {
    CodeAct::new(tools![]).unwrap()
}

#[tokio::test]
async fn an_empty_reply_earns_a_reminder() {
    let script = Scripted::replies([""]).then(program("submit('Oslo')"));
    assert_eq!(agent().call(&script.context(), question()).await.unwrap().answer, "Oslo");
    assert!(texts(&script.requests()[1]).concat().contains("Your reply was empty."));
}

#[tokio::test]
async fn three_replies_in_a_row_with_no_code_end_the_run() {
    let script = Scripted::always("I cannot write code.");
    let error = agent().call(&script.context(), question()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Decode);
    assert_eq!(script.calls(), 3);
}

#[tokio::test]
async fn the_model_is_told_of_turns_that_were_dropped() {
    let script = Scripted::new()
        .then(program("const first = 1"))
        .then(program("const second = 2"))
        .then(Err(Error::new(ErrorKind::ContextOverflow, "too long")))
        .then(program("submit('Oslo')"));
    agent().call(&script.context(), question()).await.unwrap();
    let shown = texts(&script.requests()[3]).concat();
    assert!(shown.contains("no longer shown") && !shown.contains("const first"), "{shown}");
}

#[tokio::test]
async fn an_outage_of_the_sandbox_does_not_run_the_code_again_on_a_backup() {
    struct Unreachable;

    impl Sandbox for Unreachable {
        type Session = ();

        fn guide(&self, _: &[&str]) -> String {
            String::new()
        }

        async fn run(&self, _: &mut Option<()>, _: &str, _: &Host) -> Result<Execution> {
            Err(Error::new(ErrorKind::Timeout, "the container did not answer"))
        }
    }

    let backup = Scripted::new();
    let cx = Context::new(Scripted::new().then(program("pay()")).lm().or(backup.lm()));
    let error = agent().sandbox(Unreachable).call(&cx, question()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert_eq!(backup.calls(), 0);
}
