//! What a user's crate can build on the public traits.

mod adapter;
pub mod agent;
mod middleware;
mod optimizer;
mod provider;
mod xml_adapter;
