//! Support code for the integration tests.

#[cfg(doctest)]
mod manual;
mod response;
mod server;

pub use response::Response;
pub use server::{MockServer, Received};

pub mod strict;
pub mod vendors;
