//! The HTTP providers. Each API is a request and a reply mapping over one transport.

mod api;
mod chat;
mod endpoint;
mod failure;
mod framing;
mod json;
mod transport;
mod vendor;

pub(super) use endpoint::{Endpoint, HttpOptions, finish_client};
pub(super) use vendor::read_env;
