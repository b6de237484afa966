//! Claude and Gemini on Vertex AI.

use dspy::{ErrorKind, Lm};

use super::{VERTEX_CLAUDE, VERTEX_GEMINI};
use super::{any_host, assert_is_full_reply, body_of, last_request, lm_on};
use crate::lm::providers::fixtures::{SIGNATURE, follow_up, with_tool};
use crate::lm::providers::{ask, hello, one_try};

#[tokio::test]
async fn each_publisher_has_its_path_and_its_format() {
    let server = any_host().await;
    for (model, stream, path) in [
        (VERTEX_CLAUDE, false, "anthropic/models/claude-haiku-4-5@20251001:rawPredict"),
        (VERTEX_CLAUDE, true, "anthropic/models/claude-haiku-4-5@20251001:streamRawPredict"),
        (VERTEX_GEMINI, false, "google/models/gemini-3.8-flash:generateContent"),
        (VERTEX_GEMINI, true, "google/models/gemini-3.8-flash:streamGenerateContent?alt=sse"),
    ] {
        assert_is_full_reply(&ask(&one_try(lm_on(&server, model)), hello(), stream).await.unwrap());
        let sent = last_request(&server);
        assert_eq!(
            sent.path,
            format!("/v1/projects/my-project/locations/global/publishers/{path}")
        );
        assert_eq!(sent.body.get("model"), None);
        assert_eq!(sent.body["anthropic_version"] == "vertex-2023-10-16", model == VERTEX_CLAUDE);
    }
}

#[tokio::test]
async fn a_signature_goes_back_only_to_the_publisher_that_made_it() {
    let server = any_host().await;
    for author in [VERTEX_CLAUDE, VERTEX_GEMINI] {
        let reply = ask(&one_try(lm_on(&server, author)), hello(), false).await.unwrap();
        for next in [VERTEX_CLAUDE, VERTEX_GEMINI, "gemini/gemini-3.8-flash"] {
            let request = follow_up(with_tool(hello()), &reply);
            let body = body_of(&server, lm_on(&server, next), request).await;
            assert_eq!(body.to_string().contains(SIGNATURE), next == author, "{author} {next}");
        }
    }
}

#[tokio::test]
async fn the_listed_price_is_used_only_in_the_global_location() {
    let server = any_host().await;
    for model in [VERTEX_CLAUDE, VERTEX_GEMINI] {
        let global = one_try(lm_on(&server, model));
        assert!(ask(&global, hello(), false).await.unwrap().cost().unwrap() > 0.0);
        let regional = one_try(global.to_builder().region("us-east5"));
        assert_eq!(ask(&regional, hello(), false).await.unwrap().cost(), None);
        assert!(last_request(&server).path.contains("/locations/us-east5/"));
    }
}

#[test]
fn a_region_or_project_that_cannot_apply_is_refused() {
    for lm in [
        Lm::builder(VERTEX_GEMINI).project("p").region("localhost/"),
        Lm::builder(VERTEX_GEMINI).project(""),
        Lm::builder("bedrock/m").region("us-east-1").project("p"),
        Lm::builder("anthropic/m").region("us-east-1"),
    ] {
        assert_eq!(lm.api_key("k").build().unwrap_err().kind(), ErrorKind::Config);
    }
}
