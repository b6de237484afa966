//! Hosts: where a [wire format](super::wire) is served, with which credentials and framing.

mod endpoint;
mod optional_fields;
mod provider;
pub(crate) mod table;
mod transport;

pub(crate) use endpoint::Endpoint;
