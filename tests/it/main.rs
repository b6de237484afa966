//! The library as its users see it, one module a topic.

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
mod ui;
