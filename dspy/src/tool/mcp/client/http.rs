//! Messages over streamable HTTP: each is a POST, answered with JSON or with a stream of events.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Request, Response};
use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};
use tokio::runtime::Handle;

use super::message::{self, Incoming, malformed};
use crate::error::{Error, ErrorKind, Result};
use crate::http::{Access, HttpOptions, Link};
use crate::util::sync::lock;

const ACCESS: Access = Access {
    subject: "that the server speaks streamable HTTP,",
    key_variables: &[],
    needs_key: false,
    key_header: "authorization",
    headers: &[("accept", "application/json, text/event-stream")],
};
const SESSION_HEADER: &str = "mcp-session-id";
const VERSION_HEADER: &str = "mcp-protocol-version";
/// How long a message that nobody waits for may take.
const FAREWELL_TIME: Duration = Duration::from_secs(5);
/// The wait before a stream is resumed, where the server names none, and the least that it may name.
const USUAL_RESUME_DELAY: Duration = Duration::from_millis(500);
const SHORTEST_RESUME_DELAY: Duration = Duration::from_millis(10);

pub(super) struct Http {
    link: Arc<Link>,
    /// The headers that the handshake settled: the session, if the server keeps one, and the version.
    session: Mutex<HeaderMap>,
}

/// Cancels a request on the server if it is dropped before the response comes.
struct Unanswered<'a> {
    http: &'a Http,
    id: Option<u64>,
}

/// What outlasts one connection of a stream of events.
struct EventStream {
    decoder: SseDecoder,
    resume_delay: Duration,
    bytes: u64,
}

impl Http {
    pub fn new(options: HttpOptions) -> Result<Self> {
        let link = Link::to("the MCP server", ACCESS, options)?;
        Ok(Self { link: Arc::new(link), session: Mutex::default() })
    }

    /// The session that requests are now sent in.
    pub fn session_id(&self) -> Option<HeaderValue> {
        lock(&self.session).get(SESSION_HEADER).cloned()
    }

    /// Sends `initialize`, which begins a new session.
    pub async fn initialize(&self, id: u64, request: Value) -> Result<Value> {
        let exchange = async {
            let response = self.open(|| self.post(&request, HeaderMap::new())).await?;
            let mut session = HeaderMap::new();
            if let Some(id) = response.headers().get(SESSION_HEADER) {
                session.insert(SESSION_HEADER, id.clone());
            }
            let result = self.read(id, response, &session).await?;
            let version = result["protocolVersion"].as_str().map(HeaderValue::from_str);
            if let Some(Ok(version)) = version {
                session.insert(VERSION_HEADER, version);
            }
            *lock(&self.session) = session;
            Ok(result)
        };
        exchange.await.map_err(|error| self.link.secrets.redact(error))
    }

    pub async fn request(&self, id: u64, request: &Value) -> Result<Value> {
        let session = lock(&self.session).clone();
        let mut unanswered = Unanswered { http: self, id: Some(id) };
        let result = match self.open(|| self.post(request, session.clone())).await {
            Ok(response) => self.read(id, response, &session).await,
            Err(error) => Err(error),
        };
        unanswered.id = None;
        result.map_err(|error| self.link.secrets.redact(error))
    }

    pub async fn notify(&self, notification: &Value) -> Result<()> {
        let session = lock(&self.session).clone();
        let sent = self.open(|| self.post(notification, session.clone())).await;
        sent.map(drop).map_err(|error| self.link.secrets.redact(error))
    }

    fn post(&self, message: &Value, session: HeaderMap) -> Request {
        self.http_request(Method::POST, Some(message.to_string().into_bytes()), session)
    }

    fn http_request(&self, method: Method, body: Option<Vec<u8>>, headers: HeaderMap) -> Request {
        let mut request = self.link.request(&self.link.url(""), body);
        *request.method_mut() = method;
        request.headers_mut().extend(headers);
        request
    }

    /// A tool may change things, so a request is sent again only if its token was turned away.
    async fn open(&self, request: impl Fn() -> Request) -> Result<Response> {
        match self.link.open(request()).await {
            Err(error) if error.kind() == ErrorKind::Auth && error.is_retryable() => {
                self.link.open(request()).await
            }
            outcome => outcome,
        }
    }

    /// The result of the request `id`, from the response to it.
    async fn read(&self, id: u64, mut response: Response, session: &HeaderMap) -> Result<Value> {
        let content_type = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
        let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
        if content_type.starts_with(b"text/event-stream") {
            return self.read_events(id, response, session).await;
        }
        let mut body = Vec::new();
        let mut bytes = 0;
        while let Some(chunk) = self.link.next_chunk(&mut response, &mut bytes).await? {
            body.extend_from_slice(&chunk);
        }
        let result = self.take_in(id, String::from_utf8_lossy(&body).into(), session).await;
        result.unwrap_or_else(|| {
            let status = response.status().as_u16();
            Err(malformed(format_args!("HTTP {status} came with no response to the request")))
        })
    }

    /// A server may end a stream early, and have the client ask for the rest by the last event's id.
    async fn read_events(&self, id: u64, first: Response, session: &HeaderMap) -> Result<Value> {
        // The link limits the size of the whole stream.
        let decoder = SseDecoder::with_limit(NonZeroUsize::MAX);
        let mut stream = EventStream { decoder, resume_delay: USUAL_RESUME_DELAY, bytes: 0 };
        let mut response = first;
        loop {
            let interruption = match self.read_connection(id, response, &mut stream, session).await
            {
                Ok(result) => return result,
                Err(interruption) => interruption,
            };
            let last_id = stream.decoder.last_event_id().map(|id| HeaderValue::from_str(id));
            let (Some(Ok(last_id)), ErrorKind::Connection) = (last_id, interruption.kind()) else {
                return Err(interruption);
            };
            stream.decoder.reconnect();
            tokio::time::sleep(stream.resume_delay).await;
            let mut headers = session.clone();
            headers.insert("last-event-id", last_id);
            let resumed = self.open(|| self.http_request(Method::GET, None, headers.clone())).await;
            // The error has no status, as a 404 would have the call sent again in a new session.
            response = resumed.map_err(|cause| {
                let message = format!("{interruption}, and it cannot be resumed: {cause}");
                Error::new(ErrorKind::Connection, message)
            })?;
        }
    }

    /// The request's own result, or else what ended this connection before it came.
    async fn read_connection(
        &self,
        id: u64,
        mut response: Response,
        stream: &mut EventStream,
        session: &HeaderMap,
    ) -> Result<Result<Value>> {
        while let Some(chunk) = self.link.next_chunk(&mut response, &mut stream.bytes).await? {
            if let Some(result) = self.take_in_events(id, &chunk, stream, session).await {
                return Ok(result);
            }
        }
        // Some servers leave out the blank line that ends their last event.
        if stream.decoder.last_event_id().is_none()
            && let Some(result) = self.take_in_events(id, b"\n\n", stream, session).await
        {
            return Ok(result);
        }
        let message = "the MCP server's stream ended before its answer; the call may have run";
        Err(Error::new(ErrorKind::Connection, message))
    }

    /// Like [`take_in`](Self::take_in), for the events that `chunk` completes.
    async fn take_in_events(
        &self,
        id: u64,
        mut chunk: &[u8],
        stream: &mut EventStream,
        session: &HeaderMap,
    ) -> Option<Result<Value>> {
        while let Some(Ok(event)) = stream.decoder.next(&mut chunk) {
            match event {
                SseEvent::Retry(millis) => {
                    stream.resume_delay =
                        Duration::from_millis(millis.into()).max(SHORTEST_RESUME_DELAY);
                }
                SseEvent::Message(event) => {
                    if let Some(result) = self.take_in(id, event.data, session).await {
                        return Some(result);
                    }
                }
            }
        }
        None
    }

    /// Handles the messages in `text`, and gives the result of the request `id` if it is there.
    async fn take_in(
        &self,
        id: u64,
        mut text: String,
        session: &HeaderMap,
    ) -> Option<Result<Value>> {
        self.link.secrets.mask_keys(&mut text);
        for incoming in message::read(&text) {
            match incoming {
                Incoming::Response(answered, result) if answered == id => return Some(result),
                Incoming::Response(..) => {}
                Incoming::Unaddressed(error) => return Some(Err(error)),
                Incoming::Request(response) => {
                    let sending = self.link.open(self.post(&response, session.clone()));
                    drop(tokio::time::timeout(FAREWELL_TIME, sending).await);
                }
            }
        }
        None
    }

    fn send_without_waiting(&self, request: Request) {
        let link = Arc::clone(&self.link);
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(async move {
                drop(tokio::time::timeout(FAREWELL_TIME, link.open(request)).await);
            });
        }
    }
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            let session = lock(&self.http.session).clone();
            self.http.send_without_waiting(self.http.post(&message::cancellation(id), session));
        }
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        if self.session_id().is_some() {
            let session = lock(&self.session).clone();
            self.send_without_waiting(self.http_request(Method::DELETE, None, session));
        }
    }
}
