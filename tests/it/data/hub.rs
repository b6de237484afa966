//! Downloads, from a loopback server that answers as the hub does.

use std::path::Path;

use dspy::data::{HubFile, load};
use dspy::prelude::*;
use dspy_tests::{MockServer, Response};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Classify, Intent, assert_refused, example};

const CSV: &str = "text,intent,weight\na,rate_book,1\nb,play_music,2\n";

fn file(endpoint: &str, cache: &Path) -> HubFile {
    HubFile::new("acme/intents", "en/train #1.csv").base_url(endpoint).cache_dir(cache)
}

fn count_files(folder: &Path) -> usize {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| if path.is_dir() { count_files(&path) } else { 1 }).sum()
}

#[tokio::test]
async fn a_file_is_fetched_once_for_each_revision() {
    let cache = tempfile::tempdir().unwrap();
    let hub = MockServer::start([Response::bytes(CSV)]).await;
    let main = file(&hub.base_url(), cache.path());
    for file in [main.clone(), main.clone(), main.revision("refs/convert/parquet")] {
        let path = tokio::spawn(async move { file.download().await }).await.unwrap().unwrap();
        let examples: Vec<ExampleOf<Classify>> = load(path).unwrap();
        assert_eq!(examples[1], example("b", Intent::PlayMusic, 2.0));
    }
    let paths: Vec<_> = hub.requests().into_iter().map(|request| request.path).collect();
    let expected = ["main", "refs%2Fconvert%2Fparquet"]
        .map(|it| format!("/v1/datasets/acme/intents/resolve/{it}/en/train%20%231.csv"));
    assert_eq!(paths, expected);
}

#[tokio::test]
async fn the_token_goes_to_the_hub_alone() {
    let cache = tempfile::tempdir().unwrap();
    let storage = MockServer::start([Response::bytes(CSV)]).await;
    let redirect = Response::bytes("").status(302).header("location", &storage.base_url());
    let hub = MockServer::start([redirect]).await;
    let file = file(&hub.base_url(), cache.path()).api_key("hf_secret");
    assert_eq!(std::fs::read_to_string(file.download().await.unwrap()).unwrap(), CSV);
    assert_eq!(hub.requests()[0].headers["authorization"], "Bearer hf_secret");
    assert!(!storage.requests()[0].headers.contains_key("authorization"));
    assert!(!format!("{file:?}").contains("hf_secret"));
}

#[tokio::test]
async fn a_failed_download_leaves_nothing_behind() {
    let cache = tempfile::tempdir().unwrap();
    let half = || Response::bytes(&CSV[..33]);
    let failures = [
        (half().then_drop(), ErrorKind::Connection),
        (Response::error(404, "no"), ErrorKind::Config),
        (Response::error(401, "no"), ErrorKind::Auth),
        (half().status(206), ErrorKind::Server),
    ];
    let script = failures.iter().map(|(response, _)| response.clone());
    let hub = MockServer::start(script.chain([half().then_stall(), Response::bytes(CSV)])).await;
    let file = file(&hub.base_url(), cache.path());
    for (_, kind) in failures {
        assert_eq!(file.download().await.unwrap_err().kind(), kind);
    }
    tokio::select! {
        result = file.download() => panic!("a stalled download ended: {result:?}"),
        () = async { while hub.requests().len() < 5 { tokio::task::yield_now().await } } => {}
    }
    assert_eq!(count_files(cache.path()), 0);
    assert_eq!(std::fs::read_to_string(file.download().await.unwrap()).unwrap(), CSV);
}

#[tokio::test]
async fn a_body_that_may_be_cut_short_is_refused() {
    let cache = tempfile::tempdir().unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let file = file(&format!("http://{}", listener.local_addr().unwrap()), cache.path());
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        let mut request = Vec::new();
        while !request.ends_with(b"\r\n\r\n") {
            request.push(stream.read_u8().await.unwrap());
        }
        stream.write_all(format!("HTTP/1.1 200 OK\r\n\r\n{CSV}").as_bytes()).await.unwrap();
    });
    assert_refused(file.download().await, &["cut short"]);
    assert_eq!(count_files(cache.path()), 0);
}

#[tokio::test]
async fn names_cannot_leave_the_cache() {
    let cache = tempfile::tempdir().unwrap();
    let hub = MockServer::start([Response::bytes(CSV)]).await;
    for (data_set, name) in
        [("../b", "c"), ("a", "c"), ("a/b", "../c"), ("a/b", "/c"), ("a/b", "c\\d")]
    {
        let file = HubFile::new(data_set, name).base_url(hub.base_url()).cache_dir(cache.path());
        assert_refused(file.download().await, &["is not a"]);
    }
    assert!(hub.requests().is_empty());
}
