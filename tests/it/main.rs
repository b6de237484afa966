//! The library as its users see it, one module a topic.

mod agent;
mod data;
mod decode;
mod derive_parameters;
mod embed;
mod eval;
#[cfg(feature = "local")]
mod local;
mod programs;
mod providers;
mod runtime;
mod save;
mod signatures;
mod testing;
mod tools;
mod ui;
