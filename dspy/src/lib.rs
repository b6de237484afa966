//! Program language models with types.

mod error;
mod lm;
mod program;
mod record;
mod schema;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;

pub use error::{Error, ErrorKind, Result};
pub use lm::{
    Delta, Finish, Media, MediaKind, MediaSource, Message, Part, Provider, Reasoning, Reply,
    Request, Role, Settings, Sink, ToolCall, ToolChoice, ToolResult, ToolSpec,
};
pub use program::Signature;
pub use record::{Attempt, AttemptStatus, Enforcement, Failure, Usage};
pub use schema::Schema;
pub use {schemars, serde, serde_json};
