//! Connections and timeouts.

use std::time::Duration;

use dspy::prelude::*;
use dspy_tests::{MockServer, Response};
use serde_json::json;
use tokio::runtime::{Builder, Runtime};

#[test]
fn one_model_serves_several_current_thread_runtimes() {
    let server_runtime = Runtime::new().unwrap();
    let server = server_runtime.block_on(MockServer::start([Response::chat("Hi")]));
    let own_client = dspy::reqwest::Client::builder().no_proxy().tls_certs_only([]);
    for lm in [server.lm(), server.lm().http_client(own_client)] {
        let cx = Context::new(lm.timeout(Duration::from_secs(30)).max_retries(0).build().unwrap());
        let runtimes =
            [(); 2].map(|()| Builder::new_current_thread().enable_all().build().unwrap());
        for runtime in runtimes.iter().cycle().take(6) {
            assert_eq!(runtime.block_on(cx.chat([Message::user("Hello")])).unwrap().text(), "Hi");
        }
    }
}

#[tokio::test]
async fn keep_alive_messages_do_not_hold_off_the_timeout() {
    let event = |json| format!("data: {json}\n\n");
    for (model, keep_alive) in [
        ("openai-compatible/m", ": PROCESSING\n\n".to_owned()),
        (
            "openai-compatible/m",
            event(json!({"choices": [{"delta": {"role": "assistant", "content": ""}}]})),
        ),
        ("anthropic/m", event(json!({"type": "ping"}))),
        ("openai/m", event(json!({"type": "keepalive"}))),
        ("gemini/m", event(json!({"candidates": [{"content": {"parts": [{"text": ""}]}}]}))),
        ("ollama/m", "\n".to_owned()),
    ] {
        // If these counted as progress, the stream would run to its end and fail as cut off.
        let pings = Response::chunks(vec![keep_alive; 2000]).pace(Duration::from_millis(5));
        let server = MockServer::start([pings]).await;
        let lm = server.lm_named(model).timeout(Duration::from_millis(200)).max_retries(0);
        let mut updates = Context::new(lm.build().unwrap()).chat_stream([Message::user("Hello")]);
        let error = updates.next().await.unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Timeout, "{model}");
    }
}
