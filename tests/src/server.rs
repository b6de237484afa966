//! A loopback HTTP server that records requests and plays scripted responses.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::serve::ListenerExt;
use dspy::{Lm, LmBuilder};
use futures_util::stream;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::response::{Ending, Response};

/// A request as the server saw it.
#[derive(Debug, Clone)]
pub struct Received {
    /// The path with its query.
    pub path: String,
    /// The headers.
    pub headers: HeaderMap,
    /// The body, or null if it is not JSON.
    pub body: Value,
    /// The body as it came.
    pub bytes: axum::body::Bytes,
}

/// A server on a free loopback port. It stops when dropped.
pub struct MockServer {
    origin: String,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

type Responder = Box<dyn FnMut(&Received) -> Response + Send>;

struct Shared {
    respond: Mutex<Responder>,
    requests: Mutex<Vec<Received>>,
    in_flight: AtomicUsize,
    peak: AtomicUsize,
}

impl MockServer {
    /// Plays the responses in order, then repeats the last.
    pub async fn start(script: impl IntoIterator<Item = Response>) -> Self {
        let mut script = script.into_iter().collect::<Vec<_>>().into_iter();
        let last = script.next_back().expect("a script needs a response");
        Self::answering(move |_| script.next().unwrap_or_else(|| last.clone())).await
    }

    /// Computes each response from its request.
    pub async fn answering(respond: impl FnMut(&Received) -> Response + Send + 'static) -> Self {
        let shared = Arc::new(Shared {
            respond: Mutex::new(Box::new(respond)),
            requests: Mutex::default(),
            in_flight: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let app = axum::Router::new().fallback(serve).with_state(Arc::clone(&shared));
        let task = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self { origin, shared, task }
    }

    /// The server's address, ending in `/v1`.
    pub fn base_url(&self) -> String {
        format!("{}/v1", self.origin)
    }

    /// An `openai-compatible` model on this server, with no key.
    pub fn lm(&self) -> LmBuilder {
        Lm::builder("openai-compatible/mock").base_url(self.base_url())
    }

    /// The model `prefix/name` on this server, with the key `test-key-0123456789`.
    pub fn lm_named(&self, model: &str) -> LmBuilder {
        Lm::builder(model).base_url(self.base_url()).api_key("test-key-0123456789")
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Received> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// How many responses have been neither finished nor abandoned by the client.
    pub fn in_flight(&self) -> usize {
        self.shared.in_flight.load(SeqCst)
    }

    /// The most requests that were ever in flight at once.
    pub fn peak_in_flight(&self) -> usize {
        self.shared.peak.load(SeqCst)
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct InFlight(Arc<Shared>);

impl InFlight {
    fn enter(shared: Arc<Shared>) -> Self {
        shared.peak.fetch_max(shared.in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        Self(shared)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, SeqCst);
    }
}

async fn serve(State(shared): State<Arc<Shared>>, request: Request) -> axum::response::Response {
    let (head, body) = request.into_parts();
    let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let body = serde_json::from_slice(&bytes).unwrap_or_default();
    let received = Received { path: head.uri.to_string(), headers: head.headers, body, bytes };
    let response = shared.respond.lock().unwrap()(&received);
    shared.requests.lock().unwrap().push(received);

    let in_flight = InFlight::enter(shared);
    pause(response.delay).await;
    let mut head = axum::response::Response::builder().status(response.status);
    for (name, value) in &response.headers {
        head = head.header(name, value);
    }
    head.body(play(response, in_flight)).unwrap()
}

fn play(Response { chunks, pace, ending, .. }: Response, in_flight: InFlight) -> Body {
    let state = (chunks.into_iter(), in_flight);
    Body::from_stream(stream::unfold(state, move |mut state| async move {
        let chunk = state.0.next();
        pause(if chunk.is_some() { pace } else { Duration::ZERO }).await;
        let item = match (chunk, ending) {
            (Some(chunk), _) => Ok(chunk),
            (None, Ending::Clean) => return None,
            (None, Ending::Stall) => std::future::pending().await,
            (None, Ending::Drop) => Err(io::Error::other("scripted drop")),
        };
        Some((item, state))
    }))
}

/// Always yields, so that what was written so far is flushed.
async fn pause(duration: Duration) {
    if duration.is_zero() {
        tokio::task::yield_now().await
    } else {
        tokio::time::sleep(duration).await
    }
}
