//! Calls and prompt tokens beside Python DSPy's `ReAct`. A mock plays the same turns to both, and
//! llama.cpp counts each request's tokens as its model would see them, tools included.

use dspy::reqwest::Client;
use dspy_tests::{MockServer, Response};

use super::*;

const MAX_ITERS: usize = 4;

/// Each question with the calls of each turn.
fn episodes() -> Vec<(&'static str, Vec<Vec<Call>>)> {
    let one_by_one = |calls: &[Call]| calls.iter().map(|call| vec![call.clone()]).collect();
    let mug = stock("mug");
    let plate = stock("plate");
    vec![
        ("No tool: what is a mug?", one_by_one(&[submit("A cup.")])),
        ("One call: how many mugs?", one_by_one(&[mug.clone(), submit("12")])),
        (
            "Two at once: mugs and plates?",
            vec![vec![mug.clone(), plate.clone()], vec![submit("42")]],
        ),
        ("Two in turn: mugs, then plates?", one_by_one(&[mug.clone(), plate, submit("42")])),
        ("A failed call: how many cups?", one_by_one(&[stock("cup"), mug.clone(), submit("12")])),
        (
            "The step limit: how many mugs?",
            [vec![vec![mug]; MAX_ITERS], vec![vec![submit("12")]]].concat(),
        ),
    ]
}

async fn playing_episodes() -> MockServer {
    let turns = episodes().into_iter().flat_map(|(_, turns)| turns).enumerate();
    MockServer::start(turns.map(|(turn, calls)| {
        let calls = calls.iter().enumerate().map(|(at, (name, arguments))| {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            json!({"id": format!("call_{turn}_{at}"), "type": "function", "function": function})
        });
        let message =
            json!({"role": "assistant", "content": null, "tool_calls": Vec::from_iter(calls)});
        let choice = json!({"index": 0, "message": message, "finish_reason": "tool_calls"});
        Response::json(
            json!({"id": "1", "object": "chat.completion", "model": "any", "choices": [choice]}),
        )
    }))
    .await
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("set {name}"))
}

async fn llama(client: &Client, path: &str, body: Value) -> Value {
    let url = variable("DSPY_TEST_SERVER").replace("/v1", path);
    let response = client.post(url).body(body.to_string()).send().await.unwrap();
    serde_json::from_str(&response.error_for_status().unwrap().text().await.unwrap()).unwrap()
}

/// The calls and prompt tokens that went to one question.
async fn spent(client: &Client, server: &MockServer, question: &str) -> (usize, usize) {
    let mut requests = server.requests();
    requests.retain(|request| request.body.to_string().contains(question));
    let mut tokens = 0;
    for request in &requests {
        let chat = json!({"messages": request.body["messages"], "tools": request.body["tools"]});
        let prompt = llama(client, "/apply-template", chat).await["prompt"].take();
        assert!(prompt.to_string().contains("parameters"), "the template leaves out the tools");
        let counted = llama(client, "/tokenize", json!({"content": prompt})).await;
        tokens += counted["tokens"].as_array().unwrap().len();
    }
    (requests.len(), tokens)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs DSPY_TEST_PYTHON and DSPY_TEST_SERVER"]
async fn fewer_tokens_and_no_more_calls_than_python() {
    let ours = playing_episodes().await;
    let theirs = playing_episodes().await;
    let questions: Vec<_> = episodes().into_iter().map(|(question, _)| question).collect();
    let agent = agent().max_iters(MAX_ITERS);
    let cx = Context::new(ours.lm().build().unwrap());
    let mut answers = Vec::new();
    for question in &questions {
        answers.push(agent.call(&cx, QaInput::new(*question)).await.unwrap().into_inner().answer);
    }
    let output = tokio::process::Command::new(variable("DSPY_TEST_PYTHON"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/python/react_episodes.py"))
        .args([theirs.base_url(), MAX_ITERS.to_string()])
        .args(&questions)
        .output();
    let output = output.await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(serde_json::from_slice::<Vec<String>>(&output.stdout).unwrap(), answers);

    let client = Client::builder().no_proxy().build().unwrap();
    for question in questions {
        let (calls, tokens) = spent(&client, &ours, question).await;
        let (python_calls, python_tokens) = spent(&client, &theirs, question).await;
        println!("{question:34} calls {calls} / {python_calls}  tokens {tokens} / {python_tokens}");
        assert!(calls <= python_calls && tokens < python_tokens, "{question}");
    }
}
