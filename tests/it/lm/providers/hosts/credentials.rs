//! Tokens that rotate.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use dspy::lm::{Credentials, Token};
use dspy::{Cache, Context, Embedder, Error, ErrorKind, Lm};
use dspy_tests::{MockServer, Received, Response};
use futures_util::future::join_all;
use serde_json::json;

use super::{any_host, last_request, lm_on};
use crate::lm::providers::{ask, hello, one_try};

const HOUR: Duration = Duration::from_secs(3600);

/// Gives `secret-token-0`, `secret-token-1` and so on, and fails once `available` are used up.
fn numbered_tokens(lifetime: Option<Duration>, available: usize) -> Credentials {
    let fetches = Arc::new(AtomicUsize::new(0));
    Credentials::from_fn(move || {
        let number = fetches.fetch_add(1, SeqCst);
        async move {
            tokio::task::yield_now().await;
            if number >= available {
                return Err(Error::new(ErrorKind::Server, "the token service is down"));
            }
            let token = Token::bearer(format!("secret-token-{number}"));
            Ok(lifetime.into_iter().fold(token, Token::expires_in))
        }
    })
}

fn token_in(request: &Received) -> &str {
    request.headers["authorization"].to_str().unwrap().strip_prefix("Bearer ").unwrap()
}

async fn token_sent_after(minutes: u64, lm: &Lm, server: &MockServer) -> dspy::Result<String> {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(minutes * 60)).await;
    tokio::time::resume();
    ask(lm, hello(), false).await?;
    Ok(token_in(&last_request(server)).into())
}

#[tokio::test]
async fn azure_gets_a_bearer_token_in_place_of_its_key() {
    let server = any_host().await;
    let lm = lm_on(&server, "azure/deployment").credentials(numbered_tokens(Some(HOUR), 1));
    ask(&one_try(lm), hello(), false).await.unwrap();
    let sent = last_request(&server);
    assert_eq!((token_in(&sent), sent.headers.get("api-key")), ("secret-token-0", None));
}

#[tokio::test]
async fn calls_variants_and_embedders_share_one_fetch() {
    let server = MockServer::answering(|request| match request.path.ends_with("embeddings") {
        true => Response::json(json!({"data": [{"embedding": [1, 0]}]})),
        false => Response::chat("Hi"),
    })
    .await;
    let credentials = numbered_tokens(Some(Duration::MAX), 1);
    let lm = one_try(server.lm().credentials(credentials.clone()));
    for reply in join_all((0..20).map(|_| ask(&lm, hello(), false))).await {
        reply.unwrap();
    }
    ask(&one_try(lm.to_builder().max_tokens(9)), hello(), false).await.unwrap();
    let embedder =
        Embedder::builder("azure/e").base_url(server.base_url()).credentials(credentials);
    embedder.build().unwrap().embed_query(&Context::new(lm), "a").await.unwrap();
    assert_eq!(server.requests().iter().map(token_in).collect::<Vec<_>>(), ["secret-token-0"; 22]);
}

#[tokio::test]
async fn a_token_is_renewed_early_and_outlasts_a_failed_renewal() {
    let server = MockServer::start([Response::chat("Hi")]).await;
    let lm = one_try(server.lm().credentials(numbered_tokens(Some(HOUR), 2)));
    for (minutes, number) in [(0, 0), (50, 0), (6, 1), (56, 1)] {
        let token = token_sent_after(minutes, &lm, &server).await.unwrap();
        assert_eq!(token, format!("secret-token-{number}"));
    }
    let error = token_sent_after(5, &lm, &server).await.unwrap_err();
    assert_eq!((error.kind(), error.cost()), (ErrorKind::Server, Some(0.0)));
    assert_eq!(server.requests().len(), 4);
}

#[tokio::test]
async fn a_refused_token_is_replaced_once() {
    let refusal = Response::error(401, "revoked").header("retry-after", "0");
    let server = MockServer::start([Response::chat("Hi"), refusal]).await;
    let lm = server.lm().credentials(numbered_tokens(Some(HOUR), 9)).max_retries(5);
    let lm = lm.build().unwrap();
    ask(&lm, hello(), false).await.unwrap();
    let error = ask(&lm, hello(), false).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Auth && !error.message().contains("api_key"), "{error}");
    let requests = server.requests();
    let tokens: Vec<_> = requests.iter().map(token_in).collect();
    assert_eq!(tokens, ["secret-token-0", "secret-token-0", "secret-token-1"]);
}

#[tokio::test]
async fn every_token_is_masked_however_many_are_in_flight() {
    for status in [200, 400] {
        let server = MockServer::answering(move |request| match status {
            200 => Response::chat(token_in(request)),
            _ => Response::error(status, token_in(request)),
        })
        .await;
        let lm = one_try(server.lm().credentials(numbered_tokens(None, 100)));
        for outcome in join_all((0..100).map(|_| ask(&lm, hello(), false))).await {
            let shown = format!("{outcome:?}");
            assert!(shown.contains("[redacted]") && !shown.contains("secret-token"), "{shown}");
        }
    }
    assert!(!format!("{:?}", Token::bearer("secret-token")).contains("secret"));
}

#[tokio::test]
async fn a_token_is_no_part_of_the_caches_key() {
    let server = MockServer::start([Response::chat("Hi")]).await;
    let folder = tempfile::tempdir().unwrap();
    for token in ["first-token", "second-token"] {
        let credentials = Credentials::from_fn(move || async move { Ok(Token::bearer(token)) });
        let cx = Context::new(one_try(server.lm().credentials(credentials)));
        cx.with_cache(Cache::disk(folder.path()).unwrap()).chat(hello()).await.unwrap();
    }
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn an_unusable_token_is_not_sent() {
    let server = any_host().await;
    for token in [" ", "two\nlines"] {
        let credentials = Credentials::from_fn(move || async move { Ok(Token::bearer(token)) });
        let error = ask(&one_try(server.lm().credentials(credentials)), hello(), false).await;
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Auth);
    }
    assert!(server.requests().is_empty());
}
