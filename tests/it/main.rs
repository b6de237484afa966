//! The library as its users see it, one module a topic.

mod agent;
#[cfg(feature = "code")]
mod code;
mod data;
mod decode;
mod derive_parameters;
mod embed;
mod eval;
mod load;
#[cfg(feature = "local")]
mod local;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "otel")]
mod observe;
mod optimize;
mod options;
mod programs;
mod providers;
#[cfg(feature = "redis")]
mod redis;
mod research;
mod retrieve;
mod runtime;
mod save;
mod signatures;
mod testing;
mod tools;
mod ui;
