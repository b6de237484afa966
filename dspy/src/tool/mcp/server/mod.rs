//! Serves tools.

mod http;
mod result;

use std::fmt;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};

pub use self::http::{McpHttp, McpListener};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Lm, Provider, Reply, Request};
use crate::tool::{IntoTools, Tool, ToolRunner, Tools, runner_options};

/// Twice this, as text and as data, still fits the 16 MiB that a message may have.
const MAX_RESULT_BYTES: usize = 2 << 20;

/// Serves tools to MCP clients, over standard input and output or over [`http`](Self::http).
///
/// A call is handled as an agent's would be: its arguments go through the decoder, and an error, a
/// panic or a timeout becomes a failed result. Results are cut only past 2 MiB, unless you set
/// [`max_observation_bytes`](Self::max_observation_bytes).
///
/// ```no_run
/// use dspy::prelude::*;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// dspy::McpServer::new("text", tools![dspy::TextToolset])?.serve_stdio().await
/// # }
/// ```
#[derive(Clone)]
pub struct McpServer {
    name: String,
    tools: Tools,
    cx: Context,
    runner: ToolRunner,
}

impl McpServer {
    /// A server with this name and these tools.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] if [`Tools::check`] fails.
    pub fn new(name: impl Into<String>, tools: impl IntoTools) -> Result<Self> {
        let tools = tools.into_tools();
        tools.check()?;
        let cx = Context::new(Lm::custom("none", NoModel).build()?);
        let runner = ToolRunner::new().max_observation_bytes(MAX_RESULT_BYTES);
        Ok(Self { name: name.into(), tools, cx, runner })
    }

    /// Runs the tools with this context. One that calls a model needs it.
    #[must_use]
    pub fn context(self, cx: &Context) -> Self {
        Self { cx: cx.clone(), ..self }
    }

    runner_options!(runner);

    /// Serves on standard input and output until the client hangs up. Nothing else may print to
    /// standard output.
    ///
    /// # Errors
    /// Those of [`serve`](Self::serve).
    pub async fn serve_stdio(self) -> Result<()> {
        self.serve(tokio::io::stdin(), tokio::io::stdout()).await
    }

    /// Serves one client over any pair of streams, a message a line, until it hangs up.
    ///
    /// # Errors
    /// [`ErrorKind::Protocol`] if the client does not begin as an MCP client does, or
    /// [`ErrorKind::Config`] for a limit of zero.
    pub async fn serve(
        self,
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<()> {
        self.runner.check()?;
        match Handler(self).serve((reader, writer)).await {
            Ok(service) => service.waiting().await.map(drop).map_err(Error::other),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(Error::new(
                ErrorKind::Protocol,
                format!("the MCP client did not start: {error}"),
            )),
        }
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer")
            .field("name", &self.name)
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}

/// Keeps `rmcp` out of the public API.
struct Handler(McpServer);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(&self.0.name, env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.tools.iter().map(listing).collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let McpServer { tools, cx, runner, .. } = &self.0;
        if tools.get(&call.name).is_none() {
            return Err(ErrorData::invalid_params(
                format!("there is no tool {:?}", call.name),
                None,
            ));
        }
        let arguments = Value::from(call.arguments.unwrap_or_default()).to_string();
        // A scope of its own, or a server's context would collect traces for as long as it runs.
        let cx = cx.aside();
        let run = runner.run(&cx, tools, &call.name, &arguments, None);
        match request.ct.run_until_cancelled(run).await {
            Some(outcome) => Ok(result::write(outcome, runner.max_observation_bytes).into()),
            None => Err(ErrorData::internal_error("the call was cancelled", None)),
        }
    }
}

fn listing(tool: &Tool) -> rmcp::model::Tool {
    let mut schema = match serde_json::to_value(tool.parameters()) {
        Ok(Value::Object(schema)) => schema,
        _ => tool.parameters().json_schema().as_object().cloned().unwrap_or_default(),
    };
    schema.insert("type".into(), "object".into());
    rmcp::model::Tool::new(tool.name().to_owned(), tool.description().to_owned(), schema)
}

struct NoModel;

impl Provider for NoModel {
    async fn complete(&self, _: &Request) -> Result<Reply> {
        let message = "this tool calls a model; give the server one with `McpServer::context`";
        Err(Error::new(ErrorKind::Config, message))
    }
}
