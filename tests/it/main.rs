//! The library as its users see it, one module a topic.

mod decode;
mod signatures;
mod ui;
