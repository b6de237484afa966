//! Tools from and for the Model Context Protocol.
//!
//! The server is built on `rmcp`. The client reads the protocol itself, because the servers that it
//! meets write much that a strict reader would drop, and a dropped reply leaves its call waiting.

mod client;
mod server;

pub use client::{McpClient, McpClientBuilder, SkippedTool};
pub use server::{McpHttp, McpListener, McpServer};

/// Structured content has to be an object in most versions of the protocol. As in the official
/// Python package, any other value goes under this key, beside a text of the value alone.
const WRAPPER: &str = "result";
/// The largest message that the client reads from a stream, or the server from a request.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
