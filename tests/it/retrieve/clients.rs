//! Our requests against those that the vendors' own Python clients send to the same mock.

use dspy::prelude::*;
use dspy_tests::{MockServer, Response};
use serde_json::{Value, json};
use tokio::process::Command;

use super::context;
use super::stores::{KEY, QUERY, origin, retriever, serving};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python/call_as_vendor.py");
const HEADERS: [&str; 4] = ["api-key", "x-api-key", "x-goog-api-key", "x-pinecone-api-version"];

/// What the client read, with the Python that the environment variable names.
pub async fn call_as(variable: &str, name: &str, url: &str, query: &str) -> Value {
    let python = std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}"));
    let mut command = Command::new(python);
    command.args([SCRIPT, name, url, KEY, query]).env("LITELLM_LOCAL_MODEL_COST_MAP", "true");
    let output = command.output().await.unwrap();
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Compares the server's first request, which is ours, with its last.
fn assert_alike(name: &str, server: &MockServer) {
    let [ours, .., theirs] = &mut server.requests()[..] else { panic!("{name} sent nothing") };
    // Gemini's client gives each text a role, which the API does not need.
    if let Some(Value::Object(content)) = theirs.body.pointer_mut("/requests/0/content") {
        content.remove("role");
    }
    assert_eq!((&ours.path, &ours.body), (&theirs.path, &theirs.body), "{name}");
    for header in HEADERS {
        assert_eq!(ours.headers.get(header), theirs.headers.get(header), "{name}: {header}");
    }
}

pub async fn compare_retriever(variable: &str, name: &str, path: &str) {
    let server = serving(name).await;
    let ours = retriever(name, &server).call(&context(), QUERY.into()).await.unwrap();
    let theirs = call_as(variable, name, &(origin(&server) + path), QUERY).await;
    assert_eq!(
        ours.iter().map(|passage| json!([passage.id, passage.text])).collect::<Value>(),
        theirs,
        "{name}"
    );
    assert_alike(name, &server);
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_PYTHON"]
async fn colbert_is_asked_as_python_dspy_asks_it() {
    compare_retriever("DSPY_TEST_PYTHON", "colbert", "/api/search").await;
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_PYTHON"]
async fn embeddings_are_asked_for_as_the_sdks_ask() {
    for (name, body) in [
        ("openai", json!({"data": [{"index": 0, "embedding": [1.0, 0.0]}]})),
        ("gemini", json!({"embeddings": [{"values": [1.0, 0.0]}]})),
        ("ollama", json!({"embeddings": [[1.0, 0.0]]})),
    ] {
        let server = MockServer::start([Response::json(body)]).await;
        let builder = Embedder::builder(format!("{name}/m")).base_url(server.base_url());
        let embedder = builder.api_key(KEY).dimensions(2).build().unwrap();
        let ours = embedder.embed_query(&context(), QUERY).await.unwrap();
        assert_eq!(json!(ours), call_as("DSPY_TEST_PYTHON", name, &server.base_url(), QUERY).await);
        assert_alike(name, &server);
    }
}
