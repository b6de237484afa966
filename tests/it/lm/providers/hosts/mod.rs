//! The named hosts and the clouds.

mod bedrock;
#[cfg(feature = "clouds")]
mod chains;
mod converse_server;
mod credentials;
mod named;
mod sdks;
mod vertex;

use dspy::{LmBuilder, Reply, Request};
use dspy_tests::{MockServer, Received, Response};
use serde_json::Value;

use super::fixtures::{ARGUMENTS, TEXT, THOUGHT, full_reply};
use super::{ask, one_try};

const BEDROCK_CLAUDE: &str = "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0";
const BEDROCK_LLAMA: &str = "bedrock/us.meta.llama4-maverick-17b-instruct-v1:0";
const VERTEX_CLAUDE: &str = "vertex/claude-haiku-4-5@20251001";
const VERTEX_GEMINI: &str = "vertex/gemini-3.8-flash";

/// A server that answers every host with reasoning, text and two tool calls.
async fn any_host() -> MockServer {
    MockServer::answering(answer_as_any_host).await
}

fn answer_as_any_host(request: &Received) -> Response {
    if request.path.contains("/converse") {
        converse_server::full_reply(request)
    } else if request.path.ends_with("Predict") {
        full_reply(&Received { path: "/messages".into(), ..request.clone() })
    } else {
        full_reply(request)
    }
}

/// The model on this server, with a key, and with a region and a project where it needs them.
fn lm_on(server: &MockServer, model: &str) -> LmBuilder {
    let lm = server.lm_named(model);
    match model.split('/').next() {
        Some("bedrock") => lm.region("us-east-1"),
        Some("vertex") => lm.project("my-project").region("global"),
        _ => lm,
    }
}

fn last_request(server: &MockServer) -> Received {
    server.requests().pop().unwrap()
}

/// Sends the request, and gives the body that the server got.
async fn body_of(server: &MockServer, lm: LmBuilder, request: Request) -> Value {
    ask(&one_try(lm), request, false).await.unwrap();
    last_request(server).body
}

fn assert_is_full_reply(reply: &Reply) {
    assert_eq!((reply.text(), reply.reasoning()), (TEXT, Some(THOUGHT)));
    let arguments: Vec<_> = reply.tool_calls().iter().map(|call| &call.arguments).collect();
    assert_eq!(arguments, ARGUMENTS);
    assert_eq!((reply.usage().input_tokens, reply.usage().output_tokens), (100, 20));
}
