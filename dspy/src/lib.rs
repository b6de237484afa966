//! Program language models with types.

// Lets the macros' `::dspy` paths resolve inside this crate.
extern crate self as dspy;

mod error;
mod lm;
mod macros;
mod program;
mod record;
mod schema;

pub mod prelude;

#[doc(hidden)]
#[path = "private/mod.rs"]
pub mod __private;

pub use error::{Error, ErrorKind, Result};
pub use lm::{
    Delta, Finish, Lm, LmBuilder, Media, MediaKind, MediaSource, Message, Part, Price, Provider,
    Reasoning, Reply, Request, Role, Settings, Sink, ToolCall, ToolChoice, ToolResult, ToolSpec,
};
pub use macros::{sig, signature};
pub use program::{ContractStruct, Signature};
pub use record::{Attempt, AttemptStatus, Enforcement, Failure, Usage};
pub use schema::Schema;
pub use {reqwest, schemars, serde, serde_json};
