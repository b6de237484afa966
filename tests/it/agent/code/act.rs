use std::time::Duration;

use dspy::JavaScript;
use dspy::prelude::*;

use super::{told, writes};

sig!(Count: question -> count: u32);

/// Return how many of an item there are.
#[tool]
async fn stock(item: String) -> Result<u32> {
    match &item[..] {
        "mug" => Ok(12),
        "slow" => {
            tokio::time::sleep(Duration::from_millis(1200)).await;
            Ok(1)
        }
        "locked" => Err(Error::new(ErrorKind::Auth, "the key was refused")),
        _ => Err(Error::other("no such item")),
    }
}

fn agent() -> CodeAct<Count> {
    CodeAct::new(tools![stock]).unwrap()
}

fn question() -> CountInput {
    CountInput::new("How many?")
}

#[tokio::test]
async fn variables_last_and_may_be_declared_again() {
    let model = writes(&[
        "const n = stock({item: 'mug'}); function twice(x) { return 2 * x }; console.log('n', [n])",
        "const m = twice(n); m",
        "const n = await stock('mug') + m;",
        "submit(n)",
    ]);
    let cx = model.context();
    let out =
        tokio::spawn(async move { agent().call(&cx, question()).await }).await.unwrap().unwrap();
    assert_eq!((out.count, out.was_forced()), (36, false));
    let observed = [1, 2, 3].map(|request| told(&model, request));
    assert_eq!(observed, ["Output:\nn [12]", "Output:\n24", "The code printed nothing."]);
    let tools: Vec<_> = out.trajectory().iter().map(|step| &step.tool[..]).collect();
    assert_eq!(tools, ["stock", "run_code", "run_code", "stock", "run_code", "run_code"]);
    let requests = model.requests();
    assert!(requests[0].messages[0].text().contains("stock({item: string}): Return how many"));
    assert!(requests[3].messages.starts_with(&requests[2].messages));
    assert_eq!(out.trace().calls().map(|call| call.predictor()).collect::<Vec<_>>(), ["codeact"]);
}

#[tokio::test]
async fn a_failed_or_refused_call_is_an_exception() {
    let agent = agent().approve(|_, arguments| async move {
        if arguments["item"] == "mug" { Err("not mugs".into()) } else { Ok(()) }
    });
    let code = "for (const it of [{item: 'pen'}, {item: 'mug'}, {}]) try { stock(it) } catch (e) { print(e.message) }";
    let model = writes(&[code, "submit(0)"]);
    agent.call(&model.context(), question()).await.unwrap();
    for text in ["no such item", "not mugs", "the arguments do not fit"] {
        assert!(told(&model, 1).contains(text), "{}", told(&model, 1));
    }
}

#[tokio::test]
async fn code_cannot_catch_an_error_that_ends_the_run() {
    let model = writes(&["try { stock('locked') } catch {} submit(0)"]);
    let error = agent().call(&model.context(), question()).await.unwrap_err();
    assert_eq!((error.kind(), error.trajectory().len()), (ErrorKind::Auth, 2));
}

#[tokio::test]
async fn tool_calls_are_counted_and_their_time_is_not() {
    let agent =
        agent().max_tool_calls(3).sandbox(JavaScript::new().timeout(Duration::from_secs(1)));
    let model = writes(&["for (;;) stock('mug')", "submit(stock('slow'))"]);
    let out = agent.call(&model.context(), question()).await.unwrap();
    assert!(told(&model, 1).contains("at most 3 tool calls"));
    assert_eq!((out.count, out.trajectory().len()), (1, 6));
}

#[tokio::test]
async fn the_last_step_is_announced_and_never_filled_in() {
    let model = writes(&["1", "submit(2)"]);
    let out = agent().max_iters(2).call(&model.context(), question()).await.unwrap();
    assert!(out.was_forced() && told(&model, 1).contains("last step"));

    let cx = writes(&["1", "2"]).context();
    let error = agent().max_iters(2).call(&cx, question()).await.unwrap_err();
    assert_eq!((error.kind(), error.trajectory().len()), (ErrorKind::StepLimit, 2));
}

#[tokio::test]
async fn an_overflow_drops_the_oldest_step_and_uses_no_turn() {
    let model = writes(&["'first'", "'second'"])
        .then(Err(Error::new(ErrorKind::ContextOverflow, "too long")))
        .then(Ok(dspy::Reply::new(super::reply("submit(2)"))));
    assert_eq!(agent().max_iters(3).call(&model.context(), question()).await.unwrap().count, 2);
    assert_eq!(model.requests()[3].messages.len(), 4);
    assert!(told(&model, 3).starts_with("Output:\nsecond\nThis is your last step."));
}

#[test]
fn a_name_can_mean_only_one_thing() {
    for name in ["submit", "question"] {
        let tool = agent().tools().get("stock").unwrap().clone().renamed(name);
        assert_eq!(CodeAct::<Count>::new(tool).unwrap_err().kind(), ErrorKind::Config);
    }
}
