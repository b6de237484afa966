//! Hosts: where a [wire format](super::wire) is served, with which credentials and framing.

pub(crate) mod batch;
mod clouds;
mod endpoint;
mod named;
mod optional_fields;
mod provider;
mod quirks;
mod spec;
pub(crate) mod table;
mod transport;

pub(crate) use endpoint::Endpoint;
