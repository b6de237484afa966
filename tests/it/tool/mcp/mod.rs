//! MCP in both directions: against ourselves, and against the official Python package.

mod http;
mod odd_servers;

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use dspy::prelude::*;
use dspy::serde_json::{Value, json};
use dspy::testing::Scripted;
use dspy::{Document, Image, McpClient, McpServer, RunOutcome};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

sig!(Qa: question -> answer);

#[signature]
struct Nothing {}

/// Divide two whole numbers.
#[tool]
fn divide(
    /// The number to divide.
    a: i64,
    b: i64,
) -> i64 {
    a / b
}

fn echo() -> Tool {
    let schema = json!({ "type": "object", "properties": { "value": {} }, "required": ["value"] });
    let schema = Schema::from_json(schema).unwrap();
    Tool::from_schema("echo", "Repeat.", schema, |_, arguments| async move {
        Ok(arguments["value"].clone())
    })
}

async fn connect(server: McpServer) -> (McpClient, JoinHandle<Result<()>>) {
    let (near, far) = tokio::io::duplex(1 << 16);
    let ((near_in, near_out), (far_in, far_out)) = (tokio::io::split(near), tokio::io::split(far));
    let serving = tokio::spawn(server.serve(far_in, far_out));
    (McpClient::connect(near_in, near_out).await.unwrap(), serving)
}

async fn call(client: &McpClient, tool: &str, arguments: Value) -> Result<Value> {
    client.tools().get(tool).unwrap().call(&Scripted::new().context(), &arguments.to_string()).await
}

#[tokio::test]
async fn an_agent_uses_served_tools_and_the_server_ends_with_it() {
    let (client, serving) = connect(McpServer::new("sums", tools![divide]).unwrap()).await;
    assert!(
        client
            .tools()
            .get("divide")
            .unwrap()
            .parameters()
            .compact()
            .contains("The number to divide.")
    );
    let model = Scripted::replies([
        r#"{"calls": [{"_type": "divide", "a": 1, "b": 0}, {"_type": "divide", "a": "12", "b": 4}]}"#,
        r#"{"calls": [{"_type": "submit", "answer": "3"}]}"#,
    ]);
    let agent = ReAct::<Qa>::new(tools![..client]).unwrap();
    let out = agent.call(&model.context(), QaInput::new("12 / 4?")).await.unwrap();
    let [failed, worked] = out.trajectory() else { panic!("{:?}", out.trajectory()) };
    assert!(failed.is_error && failed.observation == "the tool panicked");
    assert_eq!(worked.observation, "3");
    drop(agent);
    serving.await.unwrap().unwrap();
}

#[tokio::test]
async fn every_kind_of_value_comes_back_as_it_went() {
    let (client, _) = connect(McpServer::new("echo", echo()).unwrap()).await;
    let values = json!([null, true, u64::MAX, 0.1, "", "5", "a\nb", [], {}, {"result": 5}, "x".repeat(100_000)]);
    for value in values.as_array().unwrap() {
        assert_eq!(&call(&client, "echo", json!({ "value": value })).await.unwrap(), value);
    }
}

#[tokio::test]
async fn a_number_too_long_for_structured_content_comes_as_text() {
    let most = Tool::new("most", "Give a number.", |_, _: Nothing| async { Ok(u128::MAX) });
    let (client, _) = connect(McpServer::new("most", most).unwrap()).await;
    assert_eq!(call(&client, "most", json!({})).await.unwrap(), u128::MAX.to_string());
}

#[tokio::test]
async fn attachments_cross_in_both_directions_and_reach_the_model() {
    let scan = Tool::new("scan", "Scan a page.", |_, _: Nothing| async {
        Ok((Image::from_bytes(b"\x89PNG")?, Document::from_bytes(b"%PDF-")?))
    });
    let (client, _) = connect(McpServer::new("scanner", scan).unwrap()).await;
    let cx = Scripted::new().context();
    let outcome = dspy::ToolRunner::new().run(&cx, client.tools(), "scan", "{}", None).await;
    let types: Vec<_> = outcome.attachments.iter().map(|media| &media.media_type[..]).collect();
    assert_eq!(types, ["image/png", "application/pdf"]);
    assert!(outcome.step.observation.ends_with(r#""attachments":["<image 1>","<document 2>"]}"#));

    let text = call(&client.attachments(false), "scan", json!({})).await.unwrap();
    assert!(text.as_str().unwrap().contains("[an image (image/png) that cannot be shown]"));
}

#[tokio::test]
async fn a_tool_that_needs_approval_waits_for_it_at_either_end() {
    let (client, _) = connect(McpServer::new("sums", tools![divide]).unwrap()).await;
    let model = Scripted::replies([
        r#"{"calls": [{"_type": "divide", "a": 12, "b": 4}]}"#,
        r#"{"calls": [{"_type": "submit", "answer": "3"}]}"#,
    ]);
    let cx = model.context();
    let agent =
        ReAct::<Qa>::new(client.tools().clone().needing_approval(["divide"]).unwrap()).unwrap();
    let started = agent.start(&cx, QaInput::new("12 / 4?")).await.unwrap();
    let RunOutcome::Paused(mut run) = started else { panic!("it did not pause") };
    let id = run.pending()[0].id.clone();
    run.approve(&id).unwrap();
    let RunOutcome::Done(out) = agent.resume(&cx, run).await.unwrap() else { panic!("it paused") };
    assert_eq!(out.trajectory()[0].observation, "3");

    let guarded = tools![divide].needing_approval(["divide"]).unwrap();
    let (client, _) = connect(McpServer::new("sums", guarded).unwrap()).await;
    let error = call(&client, "divide", json!({ "a": 12, "b": 4 })).await.unwrap_err();
    assert!(error.to_string().contains("approv"), "{error}");
}

#[tokio::test]
async fn a_served_module_needs_a_context() {
    let ask = || Tool::from_module("ask", "Ask a model.", Predict::<Qa>::new());
    let (client, _) = connect(McpServer::new("qa", ask()).unwrap()).await;
    let error = call(&client, "ask", json!({ "question": "?" })).await.unwrap_err();
    assert!(error.to_string().contains("McpServer::context"), "{error}");

    let cx = Scripted::always(r#"{"answer": "Oslo"}"#).context();
    let (client, _) = connect(McpServer::new("qa", ask()).unwrap().context(&cx)).await;
    assert_eq!(call(&client, "ask", json!({ "question": "?" })).await.unwrap()["answer"], "Oslo");
}

/// A tool that never ends. It signals when it starts, and again when it is cancelled.
fn hang(signal: &Arc<Notify>) -> Tool {
    struct NotifyOnDrop(Arc<Notify>);
    impl Drop for NotifyOnDrop {
        fn drop(&mut self) {
            self.0.notify_one();
        }
    }
    let signal = Arc::clone(signal);
    Tool::new("hang", "Never end.", move |_, _: Nothing| {
        let guard = NotifyOnDrop(Arc::clone(&signal));
        async move {
            guard.0.notify_one();
            std::future::pending::<Result<()>>().await
        }
    })
}

async fn assert_dropped_call_is_cancelled(client: &McpClient, signal: &Notify) {
    tokio::select! {
        _ = call(client, "hang", json!({})) => panic!("the call ended"),
        () = signal.notified() => {}
    }
    tokio::time::timeout(Duration::from_secs(10), signal.notified()).await.unwrap();
}

#[tokio::test]
async fn dropping_a_call_cancels_it_on_the_server() {
    let signal = Arc::new(Notify::new());
    let (client, _) = connect(McpServer::new("slow", hang(&signal)).unwrap()).await;
    assert_dropped_call_is_cancelled(&client, &signal).await;
}

#[tokio::test(start_paused = true)]
async fn what_is_not_a_server_is_a_typed_error() {
    let missing = tempfile::tempdir().unwrap().path().join("server");
    assert_eq!(
        McpClient::spawn(&Command::new(missing)).await.unwrap_err().kind(),
        ErrorKind::Config
    );
    let closed = McpClient::connect(&b"hello\n"[..], tokio::io::sink()).await;
    assert_eq!(closed.unwrap_err().kind(), ErrorKind::Protocol);
    let (silent, _open) = tokio::io::duplex(64);
    let error = McpClient::connect(silent, tokio::io::sink()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
}

fn python(role: &str) -> Command {
    let mut command =
        Command::new(std::env::var("DSPY_TEST_PYTHON").expect("set DSPY_TEST_PYTHON"));
    command.args([concat!(env!("CARGO_MANIFEST_DIR"), "/python/mcp_peer.py"), role]);
    command
}

async fn check_python_tools(client: &McpClient) {
    client.tools().check().unwrap();
    let results = [
        ("math_add", json!({ "a": "2" }), json!(3)),
        ("shift", json!({ "point": { "x": 1, "y": 2 } }), json!({ "x": 2, "y": 3 })),
        ("variable", json!({ "name": "UNSET" }), json!(null)),
        ("words", json!({ "text": "a b" }), json!(["a", "b"])),
        ("given", json!({ "edit": { "title": "New" } }), json!(["title"])),
        ("given", json!({ "edit": { "kind": null } }), json!(["kind"])),
    ];
    for (tool, arguments, result) in results {
        assert_eq!(call(client, tool, arguments).await.unwrap(), result);
    }
    let picture = call(client, "picture", json!({})).await.unwrap();
    assert_eq!(picture["attachments"][0]["media_type"], "image/png");
    assert_eq!(call(client, "math_add", json!({})).await.unwrap_err().kind(), ErrorKind::Input);
    let error = call(client, "fail", json!({})).await.unwrap_err();
    assert!(error.to_string().contains("out of stock"), "{error}");
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_PYTHON"]
async fn a_python_servers_tools_work_here() {
    let client = McpClient::spawn(python("server").env("GIVEN", "yes")).await.unwrap();
    check_python_tools(&client).await;
    for (name, value) in [("GIVEN", json!("yes")), ("DSPY_TEST_PYTHON", json!(null))] {
        assert_eq!(call(&client, "variable", json!({ "name": name })).await.unwrap(), value);
    }
    for tool in ["crash", "fail"] {
        assert_eq!(call(&client, tool, json!({})).await.unwrap_err().kind(), ErrorKind::Connection);
    }
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_PYTHON"]
async fn a_python_client_uses_tools_served_here() {
    for mode in ["legacy", "auto"] {
        let mut command = tokio::process::Command::from(python("client"));
        let mut client =
            command.arg(mode).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let server = McpServer::new("sums", tools![divide, echo()]).unwrap();
        server.serve(client.stdout.take().unwrap(), client.stdin.take().unwrap()).await.unwrap();
        assert!(client.wait().await.unwrap().success(), "{mode}");
    }
}
