//! Language models: messages, the [`Provider`] trait and its implementations.

mod backend;
mod builder;
mod embedder;
mod estimate;
mod failover;
mod health;
pub(crate) mod hub;
mod limits;
#[cfg(feature = "local")]
mod local;
mod media;
mod message;
mod model;
mod price;
mod provider;
mod providers;
#[cfg(feature = "redis")]
mod redis;
mod reply;
mod request;
mod retry;
mod screen;
mod secrets;
mod tap;
mod verdict;
mod watchdog;

pub use builder::LmBuilder;
pub(crate) use embedder::Shaping;
pub use embedder::{Embedder, EmbedderBuilder};
pub(crate) use limits::Permit;
pub use media::{Media, MediaKind, MediaSource};
pub use message::{Message, Part, Role, ToolCall, ToolResult};
pub use model::Lm;
pub use price::Price;
pub use provider::{Delta, Provider, Sink};
pub(crate) use providers::{Access, HttpOptions, Link, finish_client};
#[cfg(feature = "otel")]
pub(crate) use providers::{causes, default_client, header_delay, read_env};
#[cfg(feature = "redis")]
pub use redis::Redis;
#[cfg(feature = "redis")]
pub(crate) use redis::{eval, unique_name};
pub use reply::{Finish, Reply};
pub(crate) use request::Origin;
pub use request::{Reasoning, Request, Settings, ToolChoice, ToolSpec};
pub(crate) use retry::delay as retry_delay;
pub(crate) use tap::{Profile, Tap};
