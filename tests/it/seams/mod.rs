//! What a user's crate can build on the public traits.

mod middleware;
mod provider;
