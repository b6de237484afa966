//! Language models and the messages that they exchange.
//!
//! [`Lm::new`] names a model, and [`LmBuilder`] has its settings and limits. Implement [`Provider`]
//! to add a kind of server, or [`Middleware`] to edit or watch the requests to any model.

mod batched;
mod boxed;
pub(crate) mod builder;
pub(crate) mod estimate;
mod failover;
mod health;
pub(crate) mod hosts;
mod key_filter;
pub(crate) mod limits;
mod lora;
mod media;
mod message;
mod middleware;
mod model;
mod pause;
pub(crate) mod price;
mod provider;
mod reply;
mod request;
mod rules;
mod scores;
mod send;
pub(crate) mod signs;
pub(crate) mod stop;
mod token_bound;
mod tool_media;
mod verdict;
pub(crate) mod watchdog;
pub(crate) mod wire;

pub use crate::http::secrets::Secrets;
pub use crate::http::{Credentials, Token};
pub use builder::LmBuilder;
pub(crate) use limits::Permit;
pub use lora::Lora;
pub use media::{Media, MediaKind, MediaSource};
pub use message::{Message, Part, Role, ToolCall, ToolResult};
pub use middleware::{Middleware, Next};
pub use model::Lm;
pub use price::{Price, PriceList};
pub use provider::{Delta, Provider, Sink};
pub use reply::{Finish, Reply};
pub use request::{Caller, Reasoning, Request, Settings, ToolChoice, ToolSpec};
pub use rules::{Effort, ImageDetail, ModelRules, PromptCache, Sampling, Thinking};
pub(crate) use scores::{FieldScores, LOWEST_LOGPROB, Scores};
pub(crate) use token_bound::{PromptSize, TokenBound};
