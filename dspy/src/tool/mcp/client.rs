//! Uses a server's tools.

use std::fmt::Display;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientCapabilities, ClientConfig, Implementation,
    ServerResult,
};
use rmcp::service::{PeerRequestOptions, RunningService};
use rmcp::{RoleClient, ServiceError, ServiceExt};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::process::Child;
use tokio::sync::oneshot;

use super::result;
use crate::error::{Error, ErrorKind, Result};
use crate::schema::Schema;
use crate::tool::single::LONGEST_NAME;
use crate::tool::{IntoTools, Tool, Tools};

const STARTUP_TIME: Duration = Duration::from_secs(60);
/// How long a server has to exit by itself once its input is closed.
const EXIT_TIME: Duration = Duration::from_secs(2);
const MAX_PAGES: usize = 100;
/// What a program needs in order to run. The rest of the environment may hold keys.
const INHERITED: &str = "HOME LANG LOGNAME PATH SHELL TERM TMPDIR USER APPDATA HOMEDRIVE HOMEPATH \
    LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE SYSTEMDRIVE SYSTEMROOT TEMP USERNAME USERPROFILE";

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
#[derive(Debug, Clone)]
pub struct McpClient {
    tools: Tools,
}

struct Connection {
    service: RunningService<RoleClient, ClientConfig>,
    /// Dropping it ends the server's process.
    _process: Option<oneshot::Sender<()>>,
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
        let mut child = isolated(command).spawn().map_err(|error| {
            let program = command.get_program().display();
            Error::new(
                ErrorKind::Config,
                format!("the MCP server `{program}` cannot start: {error}"),
            )
        })?;
        let pipes = child.stdout.take().zip(child.stdin.take());
        let (output, input) = pipes.ok_or_else(|| Error::other("the MCP server has no pipes"))?;
        Self::open(output, input, Some(supervise(child))).await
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
        Self::open(reader, writer, None).await
    }

    async fn open(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
        process: Option<oneshot::Sender<()>>,
    ) -> Result<Self> {
        let opening = async {
            let us = Implementation::new("dspy", env!("CARGO_PKG_VERSION"));
            let config = ClientConfig::new(ClientCapabilities::default(), us);
            let service = config.serve((reader, writer)).await.map_err(not_a_server)?;
            let listed = service.list_all_tools_with_max_pages(MAX_PAGES).await;
            let connection = Arc::new(Connection { service, _process: process });
            let listed = listed.map_err(not_a_server)?.items.into_iter();
            Ok(Self { tools: listed.map(|tool| remote(&connection, tool)).collect() })
        };
        tokio::time::timeout(STARTUP_TIME, opening).await.unwrap_or_else(|_| {
            let message = format!("the MCP server did not list its tools within {STARTUP_TIME:?}");
            Err(Error::new(ErrorKind::Timeout, message))
        })
    }

    /// The tools that the server listed when the connection was made.
    pub fn tools(&self) -> &Tools {
        &self.tools
    }
}

impl IntoTools for McpClient {
    fn into_tools(self) -> Tools {
        self.tools
    }
}

impl Connection {
    async fn call(&self, name: String, arguments: Value) -> Result<Value> {
        let mut parameters = CallToolRequestParams::new(name);
        parameters.arguments = serde_json::from_value(arguments).ok();
        let request = CallToolRequest::new(parameters).into();
        let sent = self.service.send_cancellable_request(request, PeerRequestOptions::no_options());
        let mut handle = sent.await.map_err(failed)?;
        let (answer, answered) = oneshot::channel();
        // A task of its own, so that the server can still be told when this future is dropped.
        tokio::spawn(async move {
            let mut answer = answer;
            tokio::select! {
                response = &mut handle.rx => drop(answer.send(response)),
                () = answer.closed() => drop(handle.cancel(None).await),
            }
        });
        let response = answered.await.and_then(|response| response);
        match response.unwrap_or(Err(ServiceError::TransportClosed)).map_err(failed)? {
            ServerResult::CallToolResult(returned) => result::read(returned),
            _ => Err(failed(ServiceError::UnexpectedResponse)),
        }
    }
}

fn remote(connection: &Arc<Connection>, listed: rmcp::model::Tool) -> Tool {
    let json = Value::Object(Arc::unwrap_or_clone(listed.input_schema));
    let parameters = Schema::of_remote_tool(json);
    let description = listed.description.map(String::from).or(listed.title).unwrap_or_default();
    let connection = Arc::clone(connection);
    let name = listed.name.into_owned();
    Tool::from_schema(portable(&name), description, parameters, move |_, arguments| {
        let connection = Arc::clone(&connection);
        let name = name.clone();
        async move { connection.call(name, arguments).await }
    })
}

/// The protocol allows names that providers reject, such as `files.read`.
fn portable(name: &str) -> String {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    let allowed = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    (!starts_well).then_some('_').into_iter().chain(allowed).take(LONGEST_NAME).collect()
}

fn isolated(original: &Command) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(original.get_program());
    command.args(original.get_args()).env_clear();
    command.envs(INHERITED.split(' ').filter_map(|name| Some((name, std::env::var_os(name)?))));
    for (name, value) in original.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    if let Some(directory) = original.get_current_dir() {
        command.current_dir(directory);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    command
}

fn supervise(mut child: Child) -> oneshot::Sender<()> {
    let (in_use, released) = oneshot::channel();
    tokio::spawn(async move {
        released.await.ok();
        if tokio::time::timeout(EXIT_TIME, child.wait()).await.is_err() {
            child.kill().await.ok();
        }
    });
    in_use
}

fn not_a_server(cause: impl Display) -> Error {
    Error::new(ErrorKind::Protocol, format!("the MCP server did not list its tools: {cause}"))
}

fn failed(error: ServiceError) -> Error {
    match error {
        ServiceError::McpError(error) => Error::other(error.message.into_owned()),
        ServiceError::TransportClosed | ServiceError::TransportSend(_) => {
            Error::new(ErrorKind::Connection, "the connection to the MCP server has closed")
        }
        other => {
            Error::new(ErrorKind::Protocol, format!("the MCP server's answer failed: {other}"))
        }
    }
}
