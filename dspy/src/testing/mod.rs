//! Stand-ins for a model, for tests that need no key or server.

mod scripted;

pub use scripted::Scripted;
