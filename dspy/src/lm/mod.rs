//! Language models: messages, the [`Provider`] trait and its implementations.

mod backend;
pub(crate) mod builder;
pub(crate) mod estimate;
mod failover;
mod health;
pub(crate) mod limits;
mod media;
mod message;
mod model;
pub(crate) mod price;
mod provider;
pub(crate) mod providers;
mod reply;
mod request;
mod screen;
mod tap;
mod verdict;
pub(crate) mod watchdog;

pub use builder::LmBuilder;
pub(crate) use limits::Permit;
pub use media::{Media, MediaKind, MediaSource};
pub use message::{Message, Part, Role, ToolCall, ToolResult};
pub use model::Lm;
pub use price::Price;
pub use provider::{Delta, Provider, Sink};
pub use reply::{Finish, Reply};
pub(crate) use request::Origin;
pub use request::{Reasoning, Request, Settings, ToolChoice, ToolSpec};
pub(crate) use tap::{Profile, Tap};

pub(crate) use crate::embed::{Embedder, Shaping};
pub(crate) use crate::http::retry::delay as retry_delay;
pub(crate) use crate::http::{Access, HttpOptions, Link, finish_client};
