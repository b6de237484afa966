//! What a user's crate can build on the public traits.

pub mod agent;
mod middleware;
mod provider;
