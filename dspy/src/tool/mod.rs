//! Functions that a model can call.
//!
//! [`#[tool]`](macro@crate::tool) makes a [`Tool`] of a function, and [`tools!`](crate::tools) lists
//! them as [`Tools`] for an agent.

pub(crate) mod approval;
mod collection;
#[expect(unnameable_types, reason = "only generated code uses it")]
pub(crate) mod glue;
#[cfg(feature = "mcp")]
mod mcp;
mod module;
#[expect(unnameable_types, reason = "only generated code has the type")]
mod output;
mod overdue;
mod panic;
mod runner;
mod single;
mod swallowed;
mod text;
#[expect(clippy::missing_errors_doc, reason = "only generated code uses it")]
pub(crate) mod thread;

pub use collection::{IntoTools, Tools, Toolset};
#[cfg(feature = "mcp")]
pub use mcp::{McpClient, McpClientBuilder, McpHttp, McpListener, McpServer, SkippedTool};
pub(crate) use output::{ToolOutput, attachment_parts};
pub(crate) use runner::runner_options;
pub use runner::{ToolOutcome, ToolRunner};
pub use single::Tool;
pub use text::TextToolset;
