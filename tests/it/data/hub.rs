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
    let expected = ["main", "refs%2Fconvert%2Fparquet"].map(|revision| {
        format!("/v1/datasets/acme/intents/resolve/{revision}/en/train%20%231.csv")
    });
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
        (Response::error(404, "no"), ErrorKind::Config),
        (Response::error(401, "no"), ErrorKind::Auth),
    ];
    let script = failures.iter().map(|(response, _)| response.clone());
    let hub = MockServer::start(script.chain([half().then_stall(), Response::bytes(CSV)])).await;
    let file = file(&hub.base_url(), cache.path());
    for (_, kind) in failures {
        assert_eq!(file.download().await.unwrap_err().kind(), kind);
    }
    tokio::select! {
        result = file.download() => panic!("a stalled download ended: {result:?}"),
        () = async { while hub.requests().len() < 3 { tokio::task::yield_now().await } } => {}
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

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// The redirect with which the hub answers for a large file.
fn redirect_to(storage: &MockServer) -> Response {
    Response::bytes("")
        .status(302)
        .header("location", &storage.base_url())
        .header("x-repo-commit", COMMIT)
        .header("x-linked-etag", "\"abc123\"")
        .header("x-linked-size", &CSV.len().to_string())
}

#[tokio::test]
async fn a_download_that_breaks_off_or_comes_short_is_tried_again() {
    let half = || Response::bytes(&CSV[..33]);
    let download_after = async |failure: Response| {
        let cache = tempfile::tempdir().unwrap();
        let storage = MockServer::start([failure, Response::bytes(CSV)]).await;
        let hub = MockServer::start([redirect_to(&storage)]).await;
        let path = file(&hub.base_url(), cache.path()).download().await.unwrap();
        assert_eq!(std::fs::read_to_string(path).unwrap(), CSV);
        assert_eq!(storage.requests().len(), 2);
    };
    let failures =
        [half().then_drop(), half(), Response::error(503, "no"), Response::error(429, "no")];
    futures_util::future::join_all(failures.map(download_after)).await;
}

#[tokio::test]
async fn files_are_kept_in_the_layout_of_the_shared_cache() {
    let cache = tempfile::tempdir().unwrap();
    let storage = MockServer::start([Response::bytes(CSV).header("etag", "\"other\"")]).await;
    let hub = MockServer::start([redirect_to(&storage)]).await;
    let main = file(&hub.base_url(), cache.path());
    let (path, same_path) = tokio::try_join!(main.download(), main.download()).unwrap();
    assert_eq!(path, same_path);
    assert!(path.ends_with(format!("datasets--acme--intents/snapshots/{COMMIT}/en/train #1.csv")));
    let repo = path.ancestors().nth(4).unwrap();
    assert_eq!(std::fs::read_to_string(repo.join("refs/main")).unwrap(), COMMIT);
    #[cfg(unix)]
    assert_eq!(path.read_link().unwrap(), Path::new("../../../blobs/abc123"));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), CSV);

    let requests = hub.requests().len();
    assert_eq!(main.revision(COMMIT).download().await.unwrap(), path);
    assert_eq!(hub.requests().len(), requests);
}

#[tokio::test]
async fn headers_cannot_lead_out_of_the_cache() {
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("cache");
    let outside = "../../../../outside";
    for (commit, etag) in [(outside, "abc123"), (COMMIT, outside)] {
        let response = Response::bytes(CSV).header("x-repo-commit", commit).header("etag", etag);
        let hub = MockServer::start([response]).await;
        let path = file(&hub.base_url(), &cache).download().await.unwrap();
        assert!(path.canonicalize().unwrap().starts_with(cache.canonicalize().unwrap()));
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn a_file_that_an_earlier_version_downloaded_is_not_fetched_again() {
    let cache = tempfile::tempdir().unwrap();
    let earlier = cache.path().join("acme/intents/3b81c8f329130026/en/train #1.csv");
    std::fs::create_dir_all(earlier.parent().unwrap()).unwrap();
    std::fs::write(&earlier, CSV).unwrap();
    assert_eq!(file("http://127.0.0.1:9", cache.path()).download().await.unwrap(), earlier);
}

#[tokio::test]
#[ignore = "needs a Python with huggingface_hub at DSPY_TEST_PYTHON"]
async fn python_and_this_library_find_each_others_files() {
    let python = std::env::var("DSPY_TEST_PYTHON").expect("DSPY_TEST_PYTHON is set");
    let cache = tempfile::tempdir().unwrap();
    let storage = MockServer::start([Response::bytes(CSV)]).await;
    let hub = MockServer::start([redirect_to(&storage)]).await;
    let ours = file(&hub.base_url(), cache.path()).download().await.unwrap();
    let root = ours.ancestors().nth(5).unwrap();
    let download_in_python = async |is_offline: &str| {
        let program = "import huggingface_hub as hub; \
            print(hub.hf_hub_download('acme/intents', 'en/train #1.csv', repo_type='dataset'))";
        let mut command = std::process::Command::new(&python);
        command.args(["-c", program]).env("HF_HOME", cache.path()).env("HF_HUB_CACHE", root);
        command.env("HF_ENDPOINT", hub.base_url()).env("HF_HUB_OFFLINE", is_offline);
        let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        std::path::PathBuf::from(String::from_utf8(output.stdout).unwrap().trim())
    };
    assert_eq!(download_in_python("1").await, ours);

    std::fs::remove_dir_all(root).unwrap();
    let theirs = download_in_python("0").await;
    let requests = hub.requests().len();
    assert_eq!(file(&hub.base_url(), cache.path()).download().await.unwrap(), theirs);
    assert_eq!(hub.requests().len(), requests);
}
