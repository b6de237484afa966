//! The checks that need large packages, which are not in `requirements.txt`.

use std::process::Stdio;
use std::time::Duration;

use dspy::VectorStore;
use dspy::prelude::*;
use dspy::reqwest::{Client, Method};
use serde_json::{Value, json};
use tokio::process::Command;

use super::clients::compare_retriever;
use super::stores::QUERY;
use super::{context, embedder, harbour, ids};

const PYTHON: &str = "DSPY_TEST_STORE_CLIENTS";

#[tokio::test]
#[ignore = "needs DSPY_TEST_STORE_CLIENTS, a Python with requirements-stores.txt"]
async fn stores_are_asked_as_their_own_clients_ask() {
    for name in ["qdrant", "pinecone", "pinecone_documents", "marqo", "exa"] {
        compare_retriever(PYTHON, name, "").await;
    }
}

async fn send(method: Method, url: &str, body: Value) -> dspy::reqwest::Result<Value> {
    let request = Client::builder().no_proxy().build()?.request(method, url);
    let request = request.header("content-type", "application/json").body(body.to_string());
    let response = request.send().await?.error_for_status()?;
    Ok(serde_json::from_slice(&response.bytes().await?).unwrap_or_default())
}

async fn fill(collections: &str, passages: &[Passage]) {
    let made = send(Method::POST, collections, json!({"name": "harbour"})).await.unwrap();
    let texts: Vec<_> = passages.iter().map(|passage| &passage.text).collect();
    let metadata =
        |passage: &Passage| passage.source.as_ref().map(|source| json!({"source": source}));
    let records = json!({
        "ids": ids(passages),
        "embeddings": embedder().embed(&context(), &texts).await.unwrap(),
        "documents": texts,
        "metadatas": passages.iter().map(metadata).collect::<Vec<_>>(),
    });
    let url = format!("{collections}/{}/add", made["id"].as_str().unwrap());
    send(Method::POST, &url, records).await.unwrap();
}

#[tokio::test]
#[ignore = "needs DSPY_TEST_CHROMA, the `chroma` program from requirements-chroma.txt"]
async fn a_real_chroma_server_answers() {
    let folder = tempfile::tempdir().unwrap();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let _server = Command::new(std::env::var("DSPY_TEST_CHROMA").expect("set DSPY_TEST_CHROMA"))
        .args(["run", "--host", "127.0.0.1", "--port", &port.to_string(), "--path"])
        .arg(folder.path())
        .env("ANONYMIZED_TELEMETRY", "False")
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let url = format!("http://127.0.0.1:{port}");
    for _ in 0..300 {
        if send(Method::GET, &format!("{url}/api/v2/heartbeat"), Value::Null).await.is_ok() {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let collections =
        format!("{url}/api/v2/tenants/default_tenant/databases/default_database/collections");
    let cx = context();
    let builder = VectorStore::chroma(&url, "harbour", &embedder());
    let store = builder.clone().build().unwrap();
    let missing = store.retrieve(&cx, QUERY, 5).await.unwrap_err();
    assert!(missing.to_string().contains("does not exist"), "{missing}");

    fill(&collections, &harbour()).await;
    let found = store.retrieve(&cx, QUERY, 5).await.unwrap();
    assert_eq!(ids(&found), ["ferry", "café", "tide"]);
    assert_eq!(found[2], harbour().remove(0).with_score(-2.0));
    let filtered = builder.filter(json!({"source": "tides.txt"})).build().unwrap();
    assert_eq!(ids(&filtered.retrieve(&cx, QUERY, 5).await.unwrap()), ["tide"]);

    send(Method::DELETE, &format!("{collections}/harbour"), Value::Null).await.unwrap();
    fill(&collections, &harbour()[..1]).await;
    assert_eq!(ids(&store.retrieve(&cx, QUERY, 5).await.unwrap()), ["tide"]);
}
