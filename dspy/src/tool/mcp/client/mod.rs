//! Uses a server's tools.

mod builder;
mod connection;
mod http;
mod json;
mod listing;
mod message;
mod parameters;
mod process;
mod result;
mod streams;

use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;

pub use self::builder::McpClientBuilder;
use self::connection::{Connection, Transport};
use self::listing::Listing;
pub use self::listing::SkippedTool;
use self::streams::Streams;
use crate::error::{Error, ErrorKind, Result};
use crate::tool::{IntoTools, Tools};
use crate::util::sync::lock;

const STARTUP_TIME: Duration = Duration::from_secs(60);

/// The tools of an MCP server, for an agent to use. Cheap to clone.
///
/// The connection lasts until the last clone and the last of its tools are dropped.
///
/// ```no_run
/// use std::process::Command;
/// use dspy::prelude::*;
///
/// sig!(Qa: question -> answer);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let server = dspy::McpClient::spawn(Command::new("python").arg("server.py")).await?;
/// let agent = ReAct::<Qa>::new(tools![..server])?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct McpClient {
    connection: Arc<Connection>,
    listing: Listing,
}

impl McpClient {
    /// Starts a server, talks to it over its standard input and output, and lists its tools.
    ///
    /// The command's program, arguments, directory and variables are used. Of your own environment
    /// the server gets only the basics, such as `PATH` and `HOME`, so pass a key with
    /// [`Command::env`].
    ///
    /// # Errors
    /// [`ErrorKind::Config`] if the program cannot be started, and those of
    /// [`connect`](Self::connect).
    pub async fn spawn(command: &Command) -> Result<Self> {
        let (streams, process) = process::start(command)?;
        Self::open(Transport::Streams(streams), Some(process)).await
    }

    /// Returns a builder for a connection to the server at `url`, over streamable HTTP.
    ///
    /// ```no_run
    /// # async fn connect(token: String) -> dspy::Result<()> {
    /// let server = dspy::McpClient::http("https://example.com/mcp").api_key(token).connect().await?;
    /// # Ok(()) }
    /// ```
    pub fn http(url: impl Into<String>) -> McpClientBuilder {
        McpClientBuilder::new(url.into())
    }

    /// Talks to a server over any pair of streams, a message a line, and lists its tools.
    ///
    /// # Errors
    /// [`ErrorKind::Protocol`] if it does not answer as an MCP server with tools, or
    /// [`ErrorKind::Timeout`] if it has not within 60 seconds.
    pub async fn connect(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self> {
        Self::open(Transport::Streams(Streams::new(reader, writer)), None).await
    }

    async fn open(transport: Transport, process: Option<oneshot::Sender<()>>) -> Result<Self> {
        let is_http = matches!(transport, Transport::Http(_));
        let opening = async {
            let connection = Arc::new(Connection::open(transport, process).await?);
            let listing = Listing::of(&connection, connection.list_tools().await?);
            Ok(Self { connection, listing })
        };
        let Ok(opened) = tokio::time::timeout(STARTUP_TIME, opening).await else {
            let message = format!("the MCP server did not list its tools within {STARTUP_TIME:?}");
            return Err(Error::new(ErrorKind::Timeout, message));
        };
        opened.map_err(|error: Error| {
            let kind = match error.kind() {
                ErrorKind::Other => ErrorKind::Protocol,
                // A program that ends or hangs up at once was not a server.
                ErrorKind::Connection if !is_http => ErrorKind::Protocol,
                kind => kind,
            };
            error.with_kind(kind).context("the MCP server did not list its tools")
        })
    }

    /// Limits how long any call of the server's tools may take, through this client or a clone.
    /// The default is 10 minutes. An agent's `tool_timeout` holds as well.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        *lock(&self.connection.timeout) = timeout;
        self
    }

    /// Sets whether images, PDFs and audio in results are passed on, through this client or a clone.
    /// By default they are. For a model that takes only text, turn it off, and each becomes a note.
    #[must_use]
    pub fn attachments(self, kept: bool) -> Self {
        self.connection.keeps_attachments.store(kept, Ordering::Relaxed);
        self
    }

    /// The tools that the server listed when the connection was made.
    pub fn tools(&self) -> &Tools {
        &self.listing.tools
    }

    /// The entries of that list which no model could be given. Each is also logged as a warning.
    pub fn skipped(&self) -> &[SkippedTool] {
        &self.listing.skipped
    }
}

impl IntoTools for McpClient {
    fn into_tools(self) -> Tools {
        self.listing.tools
    }
}

impl fmt::Debug for McpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpClient")
            .field("tools", self.tools())
            .field("skipped", &self.skipped())
            .finish_non_exhaustive()
    }
}
