//! Language models: messages, the [`Provider`] trait and its implementations.

#[cfg(feature = "local")]
mod local;
mod media;
mod message;
mod provider;
mod reply;
mod request;

pub use media::{Media, MediaKind, MediaSource};
pub use message::{Message, Part, Role, ToolCall, ToolResult};
pub use provider::{Delta, Provider, Sink};
pub use reply::{Finish, Reply};
pub use request::{Reasoning, Request, Settings, ToolChoice, ToolSpec};
