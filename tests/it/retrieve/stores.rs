//! Each remote retriever against a mock.

use std::time::Duration;

use dspy::prelude::*;
use dspy::{Exa, VectorStore, VectorStoreBuilder};
use dspy_tests::{MockServer, Response};
use serde_json::{Value, json};

use super::{context, embedder};

pub const KEY: &str = "test-key-0123456789";
/// It embeds as `[1, 0]`, and has what would end a string in JSON or a URL.
pub const QUERY: &str = "ship \"}) { x } # \\\" \"\"\"\n\t\u{1}&k=9 é🙂";
const STORES: [&str; 7] =
    ["chroma", "qdrant", "pinecone", "pinecone_documents", "weaviate", "marqo", "colbert"];

pub fn origin(server: &MockServer) -> String {
    server.base_url().trim_end_matches("/v1").into()
}

fn builder(name: &str, server: &MockServer) -> VectorStoreBuilder {
    let url = origin(server);
    let where_year = json!({"path": ["year"], "operator": "Equal", "valueInt": 2020});
    let builder = match name {
        "chroma" => VectorStore::chroma(url, "docs", &embedder()),
        "qdrant" => VectorStore::qdrant(url, "docs", &embedder())
            .vector_name("body")
            .filter(json!({"must": [{"key": "year", "match": {"value": 2020}}]})),
        "pinecone" => {
            VectorStore::pinecone(url, &embedder()).namespace("team").filter(json!({"year": 2020}))
        }
        "pinecone_documents" => VectorStore::pinecone(url, &embedder())
            .vector_name("body")
            .namespace("team")
            .filter(json!({"year": 2020})),
        "weaviate" => VectorStore::weaviate(url, "docs").source_field("source").filter(where_year),
        "marqo" => VectorStore::marqo(url, "docs").filter("year:2020"),
        _ => VectorStore::colbert(url + "/api/search"),
    };
    builder.api_key(KEY)
}

pub fn retriever(name: &str, server: &MockServer) -> Retrieve {
    match name {
        "exa" => {
            Retrieve::new(Exa::builder().base_url(origin(server)).api_key(KEY).build().unwrap(), 2)
        }
        _ => Retrieve::new(builder(name, server).build().unwrap(), 2),
    }
}

/// A server that gives the passages 7 and 8, in the vendor's format.
pub async fn serving(name: &str) -> MockServer {
    let one = json!({"text": "One", "source": "a.txt"});
    let two = json!({"text": "Two"});
    let body = match name {
        "chroma" => json!({
            "id": "uuid", "ids": [["7", "8"]], "documents": [["One", "Two"]],
            "metadatas": [[{"source": "a.txt"}, null]], "distances": [[0.25, 0.75]],
        }),
        "qdrant" => json!({"status": "ok", "time": 0.1, "result": {"points": [
            {"id": 7, "version": 0, "score": 0.75, "payload": one},
            {"id": 8, "version": 0, "score": 0.25, "payload": two},
        ]}}),
        "pinecone" => json!({"namespace": "team", "matches": [
            {"id": "7", "score": 0.75, "values": [], "metadata": one},
            {"id": "8", "score": 0.25, "values": [], "metadata": two},
        ]}),
        "pinecone_documents" => json!({"namespace": "team", "matches": [
            {"_id": "7", "_score": 0.75, "text": "One", "source": "a.txt"},
            {"_id": "8", "_score": 0.25, "text": "Two"},
        ]}),
        "weaviate" => json!({"tookMs": 1, "results": [
            {"id": "7", "properties": one, "metadata": {"score": 0.75}},
            {"id": "8", "properties": two, "metadata": {"score": 0.25}},
        ]}),
        "marqo" => json!({"version": "2.24.0", "hits": [
            {"_id": "7", "_score": 0.75, "text": "One", "source": "a.txt"},
            {"_id": "8", "_score": 0.25, "text": "Two"},
        ]}),
        "colbert" => json!({"topk": [
            {"pid": 7, "rank": 1, "score": 0.75, "text": "One", "source": "a.txt"},
            {"pid": 8, "rank": 2, "score": 0.25, "text": "Two"},
        ]}),
        _ => json!({"costDollars": {"total": 0.007}, "results": [
            {"id": "7", "url": "7", "title": null, "text": "One"},
            {"id": "8", "url": "8", "title": "", "text": "Two"},
        ]}),
    };
    MockServer::start([Response::json(body)]).await
}

async fn ask(builder: VectorStoreBuilder) -> Result<Vec<Passage>> {
    builder.build()?.retrieve(&context(), QUERY, 2).await
}

#[tokio::test]
async fn each_store_gives_passages_with_the_best_score_highest() {
    let chroma = "/api/v2/tenants/default_tenant/databases/default_database/collections/uuid/query";
    let paths = [
        chroma,
        "/collections/docs/points/query",
        "/query",
        "/namespaces/team/documents/search",
        "/v1/search/Docs/hybrid",
        "/indexes/docs/search",
        "/api/search?",
    ];
    for (name, path) in STORES.into_iter().zip(paths) {
        let server = serving(name).await;
        let shift = if name == "chroma" { -1.0 } else { 0.0 };
        let expected = [
            Passage::new("7", "One").with_source("a.txt").with_score(0.75 + shift),
            Passage::new("8", "Two").with_score(0.25 + shift),
        ];
        assert_eq!(ask(builder(name, &server)).await.unwrap(), expected, "{name}");
        assert!(server.requests().pop().unwrap().path.starts_with(path), "{name}");
    }
}

#[tokio::test]
async fn a_query_and_a_name_stay_text() {
    let server = serving("weaviate").await;
    ask(builder("weaviate", &server)).await.unwrap();
    let expected = json!({
        "query": QUERY, "limit": 2, "returnProperties": ["text", "source"], "returnMetadata": ["score"],
        "where": {"path": ["year"], "operator": "Equal", "valueInt": 2020},
    });
    assert_eq!(server.requests()[0].body, expected);

    let server = serving("colbert").await;
    ask(builder("colbert", &server)).await.unwrap();
    let url = dspy::reqwest::Url::parse(&(origin(&server) + &server.requests()[0].path)).unwrap();
    assert!(url.query_pairs().map(|(_, value)| value).eq([QUERY, "2"]));

    let server = serving("marqo").await;
    ask(VectorStore::marqo(origin(&server), "../a?b#c")).await.unwrap();
    assert_eq!(server.requests()[0].path, "/indexes/..%2Fa%3Fb%23c/search");
}

#[tokio::test]
async fn settings_that_cannot_be_honoured_are_refused() {
    let server = serving("qdrant").await;
    let of = |name| builder(name, &server);
    for builder in [
        VectorStore::weaviate(origin(&server), ".."),
        of("pinecone_documents").namespace(".."),
        of("colbert").filter("year:2020"),
        of("qdrant").filter(Value::Null),
        of("qdrant").namespace("team"),
        of("qdrant").timeout(Duration::ZERO),
        of("chroma").namespace("no-database"),
        VectorStore::marqo(origin(&server), ".."),
        VectorStore::colbert("no-scheme"),
    ] {
        assert_eq!(builder.build().unwrap_err().kind(), ErrorKind::Config);
    }
    let error = ask(of("qdrant").text_field("body")).await.unwrap_err();
    assert!(error.to_string().contains(r#"one of ["text", "source"]"#), "{error}");
}

#[tokio::test]
async fn a_distance_is_told_from_a_similarity() {
    let hit = |score: &f64| json!({"id": "7", "score": score, "metadata": {"text": "One"}, "payload": {"text": "One"}});
    for (name, metric, scores, expected, last_path) in [
        ("pinecone", "", &[1.0, 4.0][..], -1.0, "/query"),
        ("pinecone", "euclidean", &[1.0], -1.0, "/describe_index_stats"),
        ("pinecone", "cosine", &[1.0, 1.0], 1.0, "/describe_index_stats"),
        ("qdrant", "", &[4.0, 1.0], 4.0, "/collections/docs/points/query"),
        ("qdrant", "Manhattan", &[1.0], -1.0, "/collections/docs"),
        ("qdrant", "Dot", &[1.0], 1.0, "/collections/docs"),
    ] {
        let hits: Vec<_> = scores.iter().map(hit).collect();
        let config = json!({"params": {"vectors": {"body": {"size": 2, "distance": metric}}}});
        let server = MockServer::start([
            Response::json(json!({"matches": hits, "result": {"points": hits}})),
            Response::json(json!({"metric": metric, "result": {"config": config}})),
        ])
        .await;
        let store = builder(name, &server).build().unwrap();
        let found = store.search(&context(), QUERY, 1).await.unwrap();
        assert_eq!((found.len(), found[0].score), (1, expected), "{name} {metric}");
        assert_eq!(server.requests().pop().unwrap().path, last_path);
    }
}

#[tokio::test]
async fn failures_are_typed_and_keep_the_key_out() {
    let elsewhere = serving("qdrant").await;
    let busy = Response::error(503, KEY).header("retry-after-ms", "1");
    for name in STORES {
        for (response, kind, tries) in [
            (Response::error(401, &format!("bad key {KEY}")), ErrorKind::Auth, 1),
            (busy.clone(), ErrorKind::Server, 3),
            (
                Response::error(307, "").header("location", &elsewhere.base_url()),
                ErrorKind::Config,
                1,
            ),
            (Response::json(json!(KEY)), ErrorKind::Protocol, 1),
            (Response::json(json!({})), ErrorKind::Protocol, 1),
        ] {
            let server = MockServer::start([response]).await;
            let builder = builder(name, &server);
            let error = ask(builder.clone()).await.unwrap_err();
            assert_eq!((error.kind(), server.requests().len()), (kind, tries), "{name}: {error}");
            assert!(!format!("{error:?} {builder:?} {:?}", builder.clone().build()).contains(KEY));
        }
    }
    assert!(elsewhere.requests().is_empty());

    let server = MockServer::start([Response::json(json!({})).then_stall()]).await;
    let slow = builder("marqo", &server).timeout(Duration::from_millis(20)).max_retries(0);
    assert_eq!(ask(slow).await.unwrap_err().kind(), ErrorKind::Timeout);
}

#[tokio::test]
async fn an_error_under_the_status_200_is_an_error() {
    let body = json!({"error": true, "message": "no shard", "topk": []});
    let server = MockServer::start([Response::json(body)]).await;
    assert_eq!(
        ask(builder("colbert", &server)).await.unwrap_err().to_string(),
        "colbert: no shard"
    );
}

#[tokio::test]
async fn weaviate_with_an_embedder_fuses_a_vector_search_and_a_keyword_search() {
    let results = |measure: &str, found: &[(&str, f64)]| {
        let object = |(id, value): &(&str, f64)| json!({"id": id, "properties": {"text": id}, "metadata": {measure: value}});
        Response::json(json!({"results": found.iter().map(object).collect::<Value>()}))
    };
    let server = MockServer::start([
        results("distance", &[("a", 0.0), ("b", 0.125), ("c", 1.0)]),
        results("score", &[("b", 9.0), ("d", 5.0), ("c", 1.0)]),
    ])
    .await;
    let any_tag = json!({"path": "tags", "operator": "ContainsAny", "valueText": ["x", "y"]});
    let store =
        builder("weaviate", &server).embedder(&embedder()).namespace("team").vector_name("body");
    let found = ask(store.filter(json!({"operator": "And", "operands": [any_tag]}))).await.unwrap();
    assert_eq!(
        found,
        [Passage::new("b", "b").with_score(0.90625), Passage::new("a", "a").with_score(0.75)]
    );

    let [by_vector, by_keyword] = &server.requests()[..] else { panic!("not two requests") };
    assert_eq!(by_vector.path, "/v1/search/Docs/near-vector");
    assert_eq!(by_vector.body["vector"], json!([1.0, 0.0]));
    assert_eq!(by_vector.body["targetVector"], "body");
    assert_eq!(by_keyword.path, "/v1/search/Docs/bm25");
    for request in [by_vector, by_keyword] {
        assert_eq!(request.body["tenant"], "team");
        assert_eq!(
            request.body["where"]["operands"][0],
            json!({"path": ["tags"], "operator": "ContainsAny", "valueTextArray": ["x", "y"]})
        );
    }
}

#[tokio::test]
async fn weaviate_says_why_it_refuses() {
    let body = json!({"error": [{"message": "rest search api is experimental and not enabled"}]});
    let server = MockServer::start([Response::json(body).status(422)]).await;
    let error = ask(builder("weaviate", &server)).await.unwrap_err();
    assert!(error.to_string().contains("not enabled"), "{error}");
}

#[tokio::test]
async fn what_exa_charges_counts_against_the_budget() {
    let server = serving("exa").await;
    let exa = retriever("exa", &server);
    let cx = context().with_budget(Budget::usd(0.02));
    let found = exa.call(&cx, QUERY.into()).await.unwrap();
    assert_eq!(found[1], Passage::new("8", "Two").with_source("8").with_score(0.5));
    assert_eq!((found.cost(), cx.remaining().usd), (Some(0.007), Some(0.02 - 0.007)));
    assert_eq!(exa.call(&cx, QUERY.into()).await.unwrap_err().kind(), ErrorKind::Budget);
    assert_eq!(server.requests().len(), 1);
}
