//! Streamable HTTP, in both directions.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicUsize, Ordering};

use dspy::lm::{Credentials, Token};
use dspy::{McpHttp, reqwest};
use dspy_tests::{MockServer, Received, Response};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::task::JoinSet;

use super::*;

const TOKEN: &str = "tok-8f2a61c07d3e49b5";

/// A server's URL, and what keeps it running.
async fn serve(http: McpHttp) -> (String, JoinSet<Result<()>>) {
    let listener = http.bind(0).await.unwrap();
    let url = listener.url();
    let mut serving = JoinSet::new();
    serving.spawn(listener.serve());
    (url, serving)
}

fn sums() -> McpHttp {
    McpServer::new("sums", tools![divide, echo()]).unwrap().http()
}

async fn status_with(url: &str, headers: &[(&str, &str)]) -> u16 {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let mut request = client.post(url).body(r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#);
    let usual =
        [("content-type", "application/json"), ("accept", "application/json, text/event-stream")];
    for (name, value) in usual.iter().chain(headers) {
        request = request.header(*name, *value);
    }
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_client_with_the_token_uses_the_tools_until_the_server_stops() {
    let (url, mut serving) = serve(sums().bearer_token(TOKEN)).await;
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    for client in [McpClient::http(&url), McpClient::http(&url).api_key(&TOKEN[1..])] {
        assert_eq!(client.connect().await.unwrap_err().kind(), ErrorKind::Auth);
    }
    let client = McpClient::http(&url).api_key(TOKEN).connect().await.unwrap();
    let calls = (1..=20).map(|a| call(&client, "divide", json!({"a": 4 * a, "b": 4})));
    let results = futures_util::future::try_join_all(calls).await.unwrap();
    assert_eq!(results, (1..=20).collect::<Vec<_>>());
    let error = call(&client, "divide", json!({"a": 1, "b": 0})).await.unwrap_err();
    assert_eq!(error.to_string(), "the tool panicked");
    let echoed = call(&client, "echo", json!({"value": TOKEN})).await.unwrap();
    assert!(!format!("{echoed} {client:?}").contains(TOKEN));

    serving.shutdown().await;
    tokio::task::yield_now().await;
    let error = call(&client, "divide", json!({"a": 1, "b": 1})).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Connection);
}

#[tokio::test]
async fn web_pages_and_other_hosts_are_refused_unless_they_are_named() {
    let (url, _serving) = serve(sums()).await;
    assert_eq!(status_with(&url, &[]).await, 200);
    let app = ("origin", "https://app.example");
    let proxy = ("host", "tools.example");
    for header in [app, proxy, ("origin", "null"), ("origin", "http://localhost:3000")] {
        assert_eq!(status_with(&url, &[header]).await, 403, "{header:?}");
    }
    assert_eq!(status_with(&url.replace("/mcp", "/other"), &[]).await, 404);

    let (url, _serving) = serve(sums().allow_origin(app.1).allow_host(proxy.1)).await;
    assert_eq!(status_with(&url, &[app, proxy]).await, 200);
    assert_eq!(status_with(&url, &[("origin", "https://app.example:8443")]).await, 403);

    let unsafe_options =
        [sums().address(Ipv4Addr::UNSPECIFIED), sums().bearer_token(" "), sums().allow_origin("*")];
    for http in unsafe_options {
        assert_eq!(http.bind(0).await.unwrap_err().kind(), ErrorKind::Config);
    }
}

#[tokio::test]
async fn each_request_runs_with_its_callers_context() {
    struct Tenant(String);
    let who = Tool::new("who", "Name the caller.", |cx, _: Nothing| async move {
        Ok(cx.value::<Tenant>().map(|tenant| tenant.0.clone()))
    });
    let http = McpServer::new("who", who).unwrap().http().authorize(|cx, headers| async move {
        let tenant = headers.get("x-tenant")?.to_str().ok()?;
        assert_ne!(tenant, "unlucky");
        Some(cx.with_value(Tenant(tenant.into())))
    });
    let (url, _serving) = serve(http).await;
    for tenant in ["north", "south"] {
        let client = McpClient::http(&url).header("x-tenant", tenant).connect().await.unwrap();
        assert_eq!(call(&client, "who", json!({})).await.unwrap(), tenant);
    }
    assert_eq!(status_with(&url, &[]).await, 401);
    assert_eq!(status_with(&url, &[("x-tenant", "unlucky")]).await, 401);
}

#[tokio::test]
async fn hanging_up_cancels_the_call() {
    let signal = Arc::new(Notify::new());
    let (url, _serving) = serve(McpServer::new("slow", hang(&signal)).unwrap().http()).await;
    let client = McpClient::http(url).connect().await.unwrap();
    assert_dropped_call_is_cancelled(&client, &signal).await;
}

/// A server with sessions and one tool, whose calls and GETs `respond` answers.
async fn mock(mut respond: impl FnMut(&Received) -> Response + Send + 'static) -> MockServer {
    let mut sessions = 0;
    MockServer::answering(move |request| match request.body["method"].as_str() {
        Some("initialize") => {
            sessions += 1;
            let response =
                Response::json(answer(request, json!({"protocolVersion": "2025-06-18"})));
            response.header("mcp-session-id", &sessions.to_string())
        }
        Some("tools/list") => Response::json(answer(request, json!({"tools": [{"name": "t"}]}))),
        Some("tools/call") => respond(request),
        None if request.headers.contains_key("last-event-id") => respond(request),
        _ => Response::bytes("").status(202),
    })
    .await
}

fn answer(request: &Received, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result})
}

fn fine() -> Value {
    json!({"content": [{"type": "text", "text": "fine"}]})
}

fn events(text: &str) -> Response {
    Response::bytes(text).header("content-type", "text/event-stream").split(7)
}

fn count(server: &MockServer, method: &str) -> usize {
    server.requests().iter().filter(|request| request.body["method"] == method).count()
}

#[tokio::test]
async fn a_lost_session_and_a_revoked_token_are_each_replaced_once() {
    let server = mock(|request| match request.headers["mcp-session-id"].as_bytes() {
        _ if request.headers["authorization"] == "Bearer token-0" => {
            Response::error(401, "revoked")
        }
        b"1" => Response::error(404, "no such session"),
        _ => Response::json(answer(request, fine())),
    })
    .await;
    let issued = AtomicUsize::new(0);
    let credentials = Credentials::from_fn(move || {
        let number = issued.fetch_add(1, Ordering::Relaxed);
        async move { Ok(Token::bearer(format!("token-{number}")).expires_in(Duration::from_secs(3600))) }
    });
    let client =
        McpClient::http(server.base_url()).credentials(credentials).connect().await.unwrap();
    let calls = (0..5).map(|_| call(&client, "t", json!({})));
    assert_eq!(futures_util::future::try_join_all(calls).await.unwrap(), ["fine"; 5]);
    assert_eq!(count(&server, "initialize"), 2);
    assert_eq!(server.requests().last().unwrap().headers["mcp-protocol-version"], "2025-06-18");
}

#[tokio::test]
async fn a_stream_that_ends_early_is_resumed_and_its_ping_is_answered() {
    let mut reply = Value::Null;
    let server = mock(move |request| {
        if request.headers.get("last-event-id").is_some_and(|id| id == "e1") {
            return events(&format!("data: {reply}\n\n")).then_stall();
        }
        reply = answer(request, fine());
        events("retry: 1\nid: e1\ndata: {\"jsonrpc\":\"2.0\",\"id\":\"p\",\"method\":\"ping\"}\n\n")
    })
    .await;
    let client = McpClient::http(server.base_url()).connect().await.unwrap();
    assert_eq!(call(&client, "t", json!({})).await.unwrap(), "fine");
    assert_eq!(count(&server, "tools/call"), 1);
    assert!(server.requests().iter().any(|request| request.body["id"] == "p"));
}

#[tokio::test]
async fn no_response_hangs_a_call_or_has_it_sent_twice() {
    let cases = [
        (Response::bytes("").status(202), ErrorKind::Protocol),
        (Response::bytes("<html>"), ErrorKind::Protocol),
        (Response::json(json!({"jsonrpc": "2.0", "id": 99, "result": {}})), ErrorKind::Protocol),
        (events(": hello\n\n"), ErrorKind::Connection),
        (events("data: {\"jsonrpc\":\"2.0\",\"result\":\n\n").then_stall(), ErrorKind::Protocol),
        (events(&": more\n".repeat(1000)).split(4000), ErrorKind::TooLarge),
        (Response::error(500, &format!("bad key {TOKEN}")), ErrorKind::Server),
        (Response::bytes("").status(307).header("location", "/v1"), ErrorKind::Config),
    ];
    for (response, kind) in cases {
        let server = mock(move |_| response.clone()).await;
        let client = McpClient::http(server.base_url()).api_key(TOKEN).max_reply_bytes(1000);
        let error = call(&client.connect().await.unwrap(), "t", json!({})).await.unwrap_err();
        assert_eq!((error.kind(), count(&server, "tools/call")), (kind, 1), "{error}");
        assert!(!format!("{error:?}").contains(TOKEN));
    }
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_PYTHON"]
async fn a_python_servers_tools_work_over_http() {
    let mut command = tokio::process::Command::from(python("http-server"));
    command.arg(TOKEN).stdout(Stdio::piped()).kill_on_drop(true);
    let mut server = command.spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let base = lines.next_line().await.unwrap().unwrap();
    for mode in ["sessions", "stateless", "resumable"] {
        let client = || McpClient::http(format!("{base}/{mode}/mcp"));
        assert_eq!(client().connect().await.unwrap_err().kind(), ErrorKind::Auth);
        let client = client().api_key(TOKEN).connect().await.unwrap();
        check_python_tools(&client).await;
        assert_eq!(call(&client, "interrupted", json!({})).await.unwrap(), mode == "resumable");
    }
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_PYTHON"]
async fn a_python_client_uses_tools_served_over_http() {
    let (url, _serving) = serve(sums().bearer_token(TOKEN)).await;
    let mut client = tokio::process::Command::from(python("http-client"));
    assert!(client.args([&url, TOKEN]).status().await.unwrap().success());
}
