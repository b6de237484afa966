//! Serves tools over streamable HTTP.

use std::convert::Infallible;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::{Handler, McpServer};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::tool::mcp::MAX_MESSAGE_BYTES;
use crate::util::options::bad_option;
use crate::util::stored::sha256;

const PATH: &str = "/mcp";
/// Further connections wait in the operating system's queue.
const MAX_CONNECTIONS: usize = 512;
/// Accepting fails while the process is out of file descriptors, which may pass.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

type Authorize = dyn Fn(Context, HeaderMap) -> BoxFuture<'static, Option<Context>> + Send + Sync;

/// How an [`McpServer`] is reached over streamable HTTP, from [`McpServer::http`].
///
/// By default it listens on loopback only, and refuses a request that comes from a web page or names
/// another host. It keeps no sessions, so replicas can stand behind one load balancer. It has no
/// TLS of its own.
///
/// ```no_run
/// use dspy::{McpServer, prelude::*};
///
/// # async fn serve(token: String) -> dspy::Result<()> {
/// let server = McpServer::new("text", tools![dspy::TextToolset])?;
/// let listener = server.http().bearer_token(token).bind(8000).await?;
/// eprintln!("serving at {}", listener.url());
/// listener.serve().await
/// # }
/// ```
#[derive(Clone)]
#[must_use = "nothing is served until `bind` and `serve` are awaited"]
pub struct McpHttp {
    server: McpServer,
    address: IpAddr,
    origins: Vec<String>,
    hosts: Vec<String>,
    /// Only the hash is kept, so that the time a comparison takes says nothing about the token.
    token_hash: Option<[u8; 32]>,
    authorize: Option<Arc<Authorize>>,
}

/// An [`McpHttp`] server that is bound to a port and ready to [`serve`](Self::serve).
#[derive(Debug)]
#[must_use = "nothing is served until `serve` is awaited"]
pub struct McpListener {
    options: McpHttp,
    listener: TcpListener,
    address: SocketAddr,
}

impl McpServer {
    /// Returns a builder for serving these tools over streamable HTTP.
    pub fn http(self) -> McpHttp {
        McpHttp {
            server: self,
            address: Ipv4Addr::LOCALHOST.into(),
            origins: Vec::new(),
            hosts: Vec::new(),
            token_hash: None,
            authorize: None,
        }
    }
}

impl McpHttp {
    /// Listens on this address, in place of 127.0.0.1. One that other machines can reach needs
    /// [`bearer_token`](Self::bearer_token) or [`authorize`](Self::authorize).
    pub fn address(mut self, address: impl Into<IpAddr>) -> Self {
        self.address = address.into();
        self
    }

    /// Refuses a request unless it has `Authorization: Bearer` with this token.
    pub fn bearer_token(mut self, token: impl AsRef<str>) -> Self {
        self.token_hash = Some(sha256(token.as_ref().trim()));
        self
    }

    /// Asks `hook` about each request, with the server's context and the request's headers. It
    /// gives the context for the request's tools, such as one with the caller's identity and
    /// budget, or `None` to refuse with a 401.
    pub fn authorize<F>(
        mut self,
        hook: impl Fn(Context, reqwest::header::HeaderMap) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Option<Context>> + Send + 'static,
    {
        self.authorize = Some(Arc::new(move |cx, headers| Box::pin(hook(cx, headers))));
        self
    }

    /// Takes requests with this `Origin` header, such as `https://app.example.com`. By default any
    /// request that has one is refused. No CORS headers are sent.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Takes requests for this host, such as a proxy's name, besides those for loopback. On another
    /// address than loopback, any host is taken until one is named.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Takes this port, or any free one for 0.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] for an address beyond loopback that anyone could use, an empty token, a
    /// bad origin or a limit of zero, and [`ErrorKind::Io`] if the port cannot be had.
    pub async fn bind(mut self, port: u16) -> Result<McpListener> {
        self.server.runner.check()?;
        if self.token_hash == Some(sha256("")) {
            return Err(bad_option("`bearer_token` is empty"));
        }
        if !self.address.is_loopback() && self.token_hash.is_none() && self.authorize.is_none() {
            return Err(bad_option(format!(
                "anyone who can reach {} could call the tools; set `bearer_token` or `authorize`",
                self.address
            )));
        }
        self.origins =
            self.origins.iter().map(|origin| with_port(origin)).collect::<Result<_>>()?;
        let wanted = SocketAddr::new(self.address, port);
        let listener = TcpListener::bind(wanted).await;
        let listener = listener.map_err(|cause| {
            Error::from(cause).context(format_args!("cannot listen on {wanted}"))
        })?;
        Ok(McpListener { address: listener.local_addr()?, listener, options: self })
    }

    fn config(&self) -> StreamableHttpServerConfig {
        let mut config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
            .with_allowed_origins(self.origins.clone())
            .enforce_origin_validation();
        if !self.address.is_loopback() && self.hosts.is_empty() {
            return config.disable_allowed_hosts();
        }
        config.allowed_hosts.push(self.address.to_string());
        config.allowed_hosts.extend_from_slice(&self.hosts);
        config
    }

    /// The context for a request's tools, unless the request is refused.
    async fn admit(&self, headers: &HeaderMap) -> Option<Context> {
        if let Some(expected) = self.token_hash {
            let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
            if !scheme.eq_ignore_ascii_case("bearer") || sha256(token.trim()) != expected {
                return None;
            }
        }
        let cx = self.server.cx.clone();
        let Some(authorize) = &self.authorize else { return Some(cx) };
        let verdict = async { authorize(cx, headers.clone()).await };
        AssertUnwindSafe(verdict).catch_unwind().await.ok().flatten()
    }

    async fn answer(&self, request: Request<Incoming>) -> Response<BoxBody<Bytes, Infallible>> {
        if request.uri().path().trim_end_matches('/') != PATH {
            return refusal(StatusCode::NOT_FOUND, "the MCP endpoint is /mcp");
        }
        let Some(cx) = self.admit(request.headers()).await else {
            let mut response =
                refusal(StatusCode::UNAUTHORIZED, "the credentials are missing or wrong");
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            return response;
        };
        let server = self.server.clone().context(&cx);
        let handler = move || Ok(Handler(server.clone()));
        let sessions = Arc::new(NeverSessionManager::default());
        StreamableHttpService::new(handler, sessions, self.config()).handle(request).await
    }
}

impl McpListener {
    /// The URL to give a client on this machine.
    pub fn url(&self) -> String {
        format!("http://{}{PATH}", self.address)
    }

    /// Serves until the future is dropped, which closes every connection and cancels the calls in
    /// flight. A call is also cancelled when its client hangs up.
    ///
    /// # Errors
    /// None so far: a failure concerns only one connection.
    pub async fn serve(self) -> Result<()> {
        let options = Arc::new(self.options);
        let mut connections = JoinSet::new();
        loop {
            while connections.try_join_next().is_some() {}
            if connections.len() >= MAX_CONNECTIONS {
                connections.join_next().await;
            }
            let Ok((stream, _)) = self.listener.accept().await else {
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                continue;
            };
            let options = Arc::clone(&options);
            let service = service_fn(move |request| {
                let options = Arc::clone(&options);
                async move { Ok::<_, Infallible>(options.answer(request).await) }.boxed()
            });
            // With a timer, a connection that sends no whole header for 30 seconds is closed.
            let mut protocol = http1::Builder::new();
            protocol.timer(TokioTimer::new());
            connections.spawn(protocol.serve_connection(TokioIo::new(stream), service));
        }
    }
}

/// The origin with its port written out, as one without would match every port.
fn with_port(origin: &str) -> Result<String> {
    let url = reqwest::Url::parse(origin).ok();
    let Some((url, host)) = url.as_ref().and_then(|url| Some((url, url.host_str()?))) else {
        let message =
            format!("`allow_origin` takes a form like https://example.com, not {origin:?}");
        return Err(Error::new(ErrorKind::Config, message));
    };
    let port = url.port_or_known_default().map(|port| format!(":{port}")).unwrap_or_default();
    Ok(format!("{}://{host}{port}", url.scheme()))
}

fn refusal(status: StatusCode, reason: &'static str) -> Response<BoxBody<Bytes, Infallible>> {
    let mut response = Response::new(Full::new(Bytes::from(reason)).boxed());
    *response.status_mut() = status;
    response
}

impl fmt::Debug for McpHttp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpHttp")
            .field("server", &self.server)
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}
