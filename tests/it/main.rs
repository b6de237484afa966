//! The library as its users see it. The folders have the names of the source's.

mod adapter;
mod agent;
mod cascade;
mod check;
mod common;
mod context;
mod data;
mod distill;
mod embed;
mod eval;
mod extraction;
mod http;
mod journal;
mod lm;
#[cfg(feature = "local")]
mod local;
mod macros;
#[cfg(feature = "otel")]
mod observe;
mod optimize;
mod options;
mod predict;
mod program;
mod provider_batch;
#[cfg(feature = "redis")]
mod redis;
mod research;
mod retrieve;
mod schema;
mod seams;
mod testing;
mod tool;
mod ui;
mod vendors;
