//! A number that a server's grammar may have cut short is asked for again without the grammar.

use std::sync::Mutex;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{AttemptStatus, Enforcement, Reply, ToolCall};

sig!(/// Copy the id.
    CopyId: text -> id: u64);

const ID: u64 = 1_846_203_957_104_826_371;

fn input() -> CopyIdInput {
    CopyIdInput::new(format!("The id is {ID}."))
}

fn context(model: &Scripted, enforcement: Enforcement) -> Context {
    let lm = model.builder("model").enforcement(enforcement).supports_tools(true);
    Context::new(lm.build().unwrap())
}

#[tokio::test]
async fn a_number_at_the_limit_is_asked_for_without_the_schema() {
    for cut in [ID / 1_000, ID / 10_000] {
        let replies = [cut, ID, 7].map(|id| format!(r#"{{"id": {id}}}"#));
        let model = Scripted::replies(replies);
        let cx = context(&model, Enforcement::Grammar);
        let copy = Predict::<CopyId>::new().max_reasks(0);
        let out = copy.call(&cx, input()).await.unwrap();
        assert_eq!(out.id, ID);
        assert_eq!(out.attempts()[0].status, AttemptStatus::Failed(ErrorKind::Truncated));
        assert!(out.attempts()[0].usage.output_tokens > 0);

        copy.call(&cx, input()).await.unwrap();
        let sent_schema: Vec<_> =
            model.requests().iter().map(|sent| sent.schema.is_some()).collect();
        assert_eq!(sent_schema, [true, false, true]);
    }
}

#[tokio::test]
async fn only_a_number_at_the_limit_of_a_grammar_costs_a_second_request() {
    sig!(Read: text -> note, value: f64);
    let cases = [
        (Enforcement::Grammar, r#"{"note": "", "value": 4111111111111111}"#, 2),
        (Enforcement::Grammar, r#"{"note": "\\", "value": 0.0000000000000000}"#, 2),
        (Enforcement::Grammar, r#"{"note": "\" 4111111111111111", "value": 1}"#, 1),
        (Enforcement::Grammar, r#"{"note": "", "value": 12345678.12345678}"#, 1),
        (Enforcement::Grammar, r#"{"note": "", "value": 10000000000000000}"#, 1),
        (Enforcement::Native, r#"{"note": "", "value": 4111111111111111}"#, 1),
    ];
    for (enforcement, reply, requests) in cases {
        let model = Scripted::always(reply);
        let cx = context(&model, enforcement);
        Predict::<Read>::new().call(&cx, ReadInput::new("text")).await.unwrap();
        assert_eq!(model.calls(), requests, "{reply}");
    }
}

#[tokio::test]
async fn a_tool_never_runs_on_a_cut_number() {
    static DELETED: Mutex<Vec<u64>> = Mutex::new(Vec::new());
    /// Delete a post.
    #[tool]
    fn delete(id: u64) -> String {
        DELETED.lock().unwrap().push(id);
        "Deleted.".into()
    }
    let call = |name: &str, id: u64| {
        let arguments = format!(r#"{{"id": {id}}}"#);
        Ok(Reply::new("").with_tool_call(ToolCall { id: "1".into(), name: name.into(), arguments }))
    };
    let model = Scripted::new()
        .then(call("delete", ID / 1_000))
        .then(Ok(Reply::new(format!(r#"{{"calls": [{{"_type": "delete", "id": {ID}}}]}}"#))))
        .then(call("submit", 1));
    let agent = ReAct::<CopyId>::new(tools![delete]).unwrap();
    agent.call(&context(&model, Enforcement::Grammar), input()).await.unwrap();
    assert_eq!(*DELETED.lock().unwrap(), [ID]);
    let second = &model.requests()[1];
    assert!(second.tools.is_empty() && second.schema.is_none());
}

#[tokio::test]
#[ignore = "needs llama.cpp at DSPY_TEST_SERVER"]
async fn a_served_model_copies_a_long_id() {
    let url = std::env::var("DSPY_TEST_SERVER").expect("DSPY_TEST_SERVER is set");
    let lm = Lm::builder("openai-compatible/model").base_url(url).temperature(0.0);
    let cx = Context::new(lm.build().unwrap());
    let out = Predict::<CopyId>::new().call(&cx, input()).await.unwrap();
    println!("{:?}", out.attempts());
    assert_eq!(out.id, ID);
}
