//! The handshake and the requests, over either transport.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::http::Http;
use super::message::{self, malformed};
use super::result::{self, Returned};
use super::streams::Streams;
use crate::error::{Error, ErrorKind, Result};
use crate::util::options::check_nonzero;
use crate::util::sync::lock;

/// The newest version that begins with a handshake. Tools are used alike in all that do.
const PROTOCOL_VERSION: &str = "2025-11-25";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_PAGES: usize = 100;

pub(super) enum Transport {
    Streams(Streams),
    Http(Http),
}

pub(super) struct Connection {
    transport: Transport,
    last_id: AtomicU64,
    pub timeout: Mutex<Duration>,
    pub keeps_attachments: AtomicBool,
    /// Held while a session is begun, so that the calls which find the old one gone begin only one.
    handshake: tokio::sync::RwLock<()>,
    /// Dropping it ends the server's process.
    _process: Option<oneshot::Sender<()>>,
}

impl Connection {
    pub async fn open(transport: Transport, process: Option<oneshot::Sender<()>>) -> Result<Self> {
        let connection = Self {
            transport,
            last_id: AtomicU64::new(0),
            timeout: Mutex::new(DEFAULT_TIMEOUT),
            keeps_attachments: AtomicBool::new(true),
            handshake: tokio::sync::RwLock::default(),
            _process: process,
        };
        connection.initialize().await?;
        Ok(connection)
    }

    /// Every entry of the server's list of tools, as it was sent.
    pub async fn list_tools(&self) -> Result<Vec<Value>> {
        let mut listed = Vec::new();
        let mut names = HashSet::new();
        let mut cursors = HashSet::new();
        let mut params = json!({});
        for _ in 0..MAX_PAGES {
            let mut page = self.request("tools/list", params).await?;
            let Some(Value::Array(tools)) = page.get_mut("tools").map(Value::take) else {
                return Err(malformed("it has no list of tools"));
            };
            // Some servers name a next page for ever, and give the same one each time.
            let name_of = |tool: &Value| tool["name"].to_string();
            if !tools.is_empty() && tools.iter().all(|tool| names.contains(&name_of(tool))) {
                return Ok(listed);
            }
            names.extend(tools.iter().map(name_of));
            listed.extend(tools);
            let cursor = &page["nextCursor"];
            if cursor.is_null() || !cursors.insert(cursor.to_string()) {
                return Ok(listed);
            }
            params = json!({ "cursor": cursor });
        }
        Err(malformed(format_args!("its list of tools goes on past {MAX_PAGES} pages")))
    }

    pub async fn call_tool(&self, name: &str, arguments: Value) -> Result<Returned> {
        let timeout = *lock(&self.timeout);
        check_nonzero("timeout", timeout)?;
        let mut params = json!({ "name": name });
        params["arguments"] = arguments;
        let answered = tokio::time::timeout(timeout, self.request("tools/call", params)).await;
        let Ok(returned) = answered else {
            let message = format!(
                "the MCP server gave no result within {timeout:?}; the call may still take effect"
            );
            return Err(Error::new(ErrorKind::Timeout, message));
        };
        result::read(returned?, self.keeps_attachments.load(Ordering::Relaxed))
    }

    fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    async fn initialize(&self) -> Result<()> {
        let id = self.next_id();
        let params = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "capabilities": {},
            "clientInfo": { "name": "dspy", "version": env!("CARGO_PKG_VERSION") },
        });
        let request = message::request(id, "initialize", params);
        match &self.transport {
            Transport::Streams(streams) => {
                streams.request(id, request).await?;
                streams.notify(message::initialized()).await
            }
            Transport::Http(http) => {
                http.initialize(id, request).await?;
                // Some servers refuse notifications. Any other fault will show in the next request.
                http.notify(&message::initialized()).await.ok();
                Ok(())
            }
        }
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value> {
        let id = self.next_id();
        let request = message::request(id, method, params);
        let http = match &self.transport {
            Transport::Streams(streams) => return streams.request(id, request).await,
            Transport::Http(http) => http,
        };
        drop(self.handshake.read().await);
        let session = http.session_id();
        match http.request(id, &request).await {
            // The server has restarted or ended the session, and did not take the request.
            Err(error) if session.is_some() && error.status() == Some(404) => {
                let handshake = self.handshake.write().await;
                if http.session_id() == session {
                    self.initialize().await?;
                }
                drop(handshake);
                http.request(id, &request).await
            }
            result => result,
        }
    }
}
