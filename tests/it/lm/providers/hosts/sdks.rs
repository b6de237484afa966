//! What the clouds are sent, against what their own Python SDKs would send.

use std::process::Command;

use dspy::{MediaKind, Message, Reasoning, Request, ToolChoice};
use dspy_tests::{MockServer, Received};
use serde_json::{Value, json};

use super::converse_server::full_stream;
use super::{BEDROCK_CLAUDE, BEDROCK_LLAMA, VERTEX_CLAUDE, VERTEX_GEMINI, any_host, lm_on};
use crate::lm::providers::fixtures::{attachment, city, follow_up, with_tool};
use crate::lm::providers::{ask, hello, one_try, variable};

/// Runs one check of `check_clouds.py`, which sends nothing, and gives what it printed.
pub fn run_check(name: &str, input: &Value) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input.to_string()).unwrap();
    let output = Command::new(variable("DSPY_TEST_PYTHON"))
        .args([concat!(env!("CARGO_MANIFEST_DIR"), "/python/check_clouds.py"), name])
        .arg(file.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

pub fn describe(model: &str, request: &Received) -> Value {
    let headers = request.headers.iter();
    let headers = headers.map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
    json!({
        "model": model.split_once('/').unwrap().1,
        "path": request.path,
        "headers": Value::from_iter(headers),
        "body": String::from_utf8_lossy(&request.bytes),
    })
}

async fn requests(server: &MockServer, model: &str) -> Vec<Request> {
    let mut structured = Request::new([
        Message::system("Be brief. ".repeat(3000)),
        Message::user("Where?"),
        Message::assistant(r#"{"city": "Oslo"}"#),
        Message::user("And then?"),
    ]);
    structured.schema = Some(city());
    structured.settings.max_tokens = Some(100);
    structured.settings.stop = vec!["END".into()];
    let mut requests = vec![structured];
    requests.extend([MediaKind::Image, MediaKind::Document].map(|kind| attachment(kind, false)));

    let reply = ask(&one_try(lm_on(server, model)), hello(), true).await.unwrap();
    let named = ToolChoice::Named("weather".into());
    for choice in [ToolChoice::Auto, ToolChoice::Required, ToolChoice::None, named] {
        let mut request = follow_up(with_tool(hello()), &reply);
        request.tool_choice = choice;
        requests.push(request);
    }
    if model != BEDROCK_LLAMA {
        let mut thoughtful = hello();
        thoughtful.settings.reasoning = Some(Reasoning::Low);
        requests.push(thoughtful);
    }
    requests
}

/// Sends every kind of request to the models, plain and streamed.
async fn sent_to(models: &[&str]) -> Vec<Value> {
    let mut sent = Vec::new();
    for model in models {
        let server = any_host().await;
        let lm = one_try(lm_on(&server, model));
        for request in requests(&server, model).await {
            ask(&lm, request.clone(), false).await.unwrap();
            ask(&lm, request, true).await.unwrap();
        }
        sent.extend(server.requests().iter().map(|request| describe(model, request)));
    }
    sent
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_PYTHON"]
async fn botocore_writes_the_same_converse_requests() {
    let profile = "bedrock/arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-haiku-5-5";
    let sent = sent_to(&[BEDROCK_CLAUDE, BEDROCK_LLAMA, profile]).await;
    assert_eq!(run_check("converse", &json!(sent)), format!("{} agree", sent.len()));
}

#[test]
#[ignore = "needs DSPY_TEST_PYTHON"]
fn botocore_reads_the_mock_servers_stream() {
    let frames = full_stream();
    assert_eq!(run_check("stream", &json!(frames.concat())), format!("{} agree", frames.len()));
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_PYTHON"]
async fn the_vertex_sdks_write_the_same_requests() {
    let sent = sent_to(&[VERTEX_CLAUDE, VERTEX_GEMINI]).await;
    assert_eq!(run_check("vertex", &json!(sent)), format!("{} agree", sent.len()));
}
