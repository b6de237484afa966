//! Functions that a model can call.
//!
//! [`#[tool]`](macro@crate::tool) makes a [`Tool`] of a function, and [`tools!`](crate::tools) lists
//! them as [`Tools`] for an agent.

mod collection;
#[expect(unnameable_types, clippy::missing_errors_doc, reason = "only generated code uses it")]
pub(crate) mod glue;
#[cfg(feature = "mcp")]
mod mcp;
mod module;
mod panic;
mod runner;
mod single;
mod text;

pub use collection::{IntoTools, Tools, Toolset};
#[cfg(feature = "mcp")]
pub use mcp::{McpClient, McpServer};
pub(crate) use runner::runner_options;
pub use runner::{ToolOutcome, ToolRunner};
pub use single::Tool;
pub(crate) use single::unless_it_panics;
pub use text::TextToolset;
