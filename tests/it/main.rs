//! The library as its users see it, one module a topic.

mod decode;
mod providers;
mod signatures;
mod ui;
