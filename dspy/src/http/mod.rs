//! HTTP as models, embedders, vector stores, downloads and telemetry all use it.

mod auth;
mod client;
#[cfg(feature = "__cloud")]
pub(crate) mod cloud;
mod credentials;
mod event_stream;
pub(crate) mod framing;
mod link;
mod options;
pub(crate) mod retry;
pub(crate) mod secrets;
mod spelling;
pub(crate) mod status;
mod url;

pub(crate) use self::client::{HttpClient, finish_client};
pub use self::credentials::{Credentials, Token};
pub(crate) use self::link::Link;
pub(crate) use self::options::{Access, DefaultCredentials, Env, HttpOptions, read_env};
pub(crate) use self::status::causes;
#[cfg(feature = "otel")]
pub(crate) use self::url::take_basic_auth;
pub(crate) use self::url::{address, is_loopback};
