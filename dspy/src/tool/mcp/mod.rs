//! Tools from and for the Model Context Protocol.

mod client;
mod result;
mod server;

pub use client::McpClient;
pub use server::McpServer;
