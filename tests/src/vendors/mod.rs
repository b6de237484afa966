//! Mocks of the vendors' APIs that refuse what the vendors refuse.
//!
//! Each rule names its source: a vendor's guide or SDK, pydantic-ai (which checks its rules against
//! the live services), or a public bug report. The rules are written apart from the library's own
//! table of models, so that each checks the other. No rule was tried on a live service.

mod anthropic;
mod batches;
mod chat;
mod converse;
mod gemini;
mod ollama;
mod responses;
mod schema;

use std::sync::{Arc, Mutex};

use serde_json::Value;

pub use self::batches::{BatchMock, Mishap};
use crate::{MockServer, Received, Response};

/// A request that the vendor takes, in the same terms for every API.
#[derive(Debug)]
pub struct Question {
    /// The whole request, as JSON text.
    pub text: String,
    /// The schema that the reply is held to, or null.
    pub schema: Value,
    /// Whether it offers tools.
    pub has_tools: bool,
}

/// What the model behind a mock does.
#[derive(Debug)]
pub enum Answer {
    /// It writes this text.
    Text(String),
    /// It calls these tools, each with its arguments.
    Calls(Vec<(&'static str, Value)>),
    /// The prompt does not fit its context window.
    Overflow,
}

/// One vendor's API.
trait Api {
    /// Gives the vendor's complaint, if it has one.
    fn check(&self, request: &Received) -> Checked;
    /// The schema that the reply is held to, or null.
    fn schema(&self, body: &Value) -> Value;
    /// A reply with signed reasoning where the API has it. `serial` differs for each reply.
    fn reply(&self, request: &Received, text: &str, calls: &[Call], serial: usize) -> Value;
    /// The body of a 400.
    fn refusal(&self, message: &str) -> Value;
    /// The vendor's words for a prompt that is too long.
    fn overflow(&self) -> &'static str;

    fn has_tools(&self, body: &Value) -> bool {
        !items(&body["tools"]).is_empty()
    }
}

type Checked = Result<(), String>;

struct Call {
    /// Nine letters and digits, which every API takes.
    id: String,
    name: &'static str,
    arguments: Value,
}

/// A server that is each vendor in turn, by the path of the request. It answers a request for a
/// stream with one whole body, and so does not serve Bedrock's binary streams.
pub struct VendorMock {
    /// The server, for its models and the requests that it has had.
    pub server: MockServer,
    complaints: Arc<Mutex<Vec<String>>>,
}

impl VendorMock {
    /// Starts a server on which `model` answers the requests that break no rule.
    pub async fn start(model: impl FnMut(&Question) -> Answer + Send + 'static) -> Self {
        let complaints = Arc::default();
        let server = MockServer::answering(responder(model, Arc::clone(&complaints))).await;
        Self { server, complaints }
    }

    /// Why requests were refused since the last time that this was asked.
    pub fn take_complaints(&self) -> Vec<String> {
        std::mem::take(&mut self.complaints.lock().unwrap())
    }
}

/// Has `model` answer the requests that break no rule, and adds to `log` why the others do.
fn responder(
    mut model: impl FnMut(&Question) -> Answer + Send + 'static,
    log: Arc<Mutex<Vec<String>>>,
) -> impl FnMut(&Received) -> Response + Send + 'static {
    let mut serial = 0;
    move |request| {
        let api = api_of(&request.path);
        let refuse = |message: &str| Response::json(api.refusal(message)).status(400);
        if let Err(complaint) = api.check(request) {
            log.lock().unwrap().push(complaint.clone());
            return refuse(&complaint);
        }
        let question = Question {
            text: request.body.to_string(),
            schema: api.schema(&request.body),
            has_tools: api.has_tools(&request.body),
        };
        serial += 1;
        let (text, calls) = match model(&question) {
            Answer::Text(text) => (text, Vec::new()),
            Answer::Calls(calls) => (String::new(), calls),
            Answer::Overflow => return refuse(api.overflow()),
        };
        let calls = calls.into_iter().enumerate().map(|(position, (name, arguments))| Call {
            id: format!("v{serial:06}{position:02}"),
            name,
            arguments,
        });
        Response::json(api.reply(request, &text, &Vec::from_iter(calls), serial))
    }
}

fn api_of(path: &str) -> &'static dyn Api {
    match path.split('?').next().unwrap().rsplit(['/', ':']).next().unwrap() {
        "responses" => &responses::Responses,
        "messages" | "rawPredict" | "streamRawPredict" => &anthropic::Messages,
        "generateContent" | "streamGenerateContent" => &gemini::Gemini,
        "converse" => &converse::Converse,
        "completions" => &chat::ChatCompletions,
        "chat" => &ollama::Ollama,
        other => panic!("no mock serves `{other}`"),
    }
}

fn require(is_met: bool, complaint: impl Into<String>) -> Checked {
    if is_met { Ok(()) } else { Err(complaint.into()) }
}

/// Refuses a field that is not among the `known`, which are separated by spaces.
fn only_fields(object: &Value, known: &str) -> Checked {
    object.as_object().into_iter().flatten().try_for_each(|(name, _)| {
        require(known.split(' ').any(|field| field == name), format!("unknown field `{name}`"))
    })
}

/// Tools' names and calls' ids have this form at OpenAI and Anthropic, by their API references.
fn is_identifier(name: &Value) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    (1..=64).contains(&text(name).len()) && text(name).bytes().all(is_allowed)
}

fn is_json_object(arguments: &Value) -> bool {
    serde_json::from_str::<Value>(text(arguments)).is_ok_and(|parsed| parsed.is_object())
}

fn is_one_of(model: &str, families: &[&str]) -> bool {
    families.iter().any(|family| model.contains(family))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
