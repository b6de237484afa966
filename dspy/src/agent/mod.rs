//! Modules in which a model decides what to do next.

#[cfg(feature = "code")]
mod code;
mod module;
mod react;
mod search_tool;
mod transcript;

#[cfg(feature = "code")]
pub use code::{CodeAct, Execution, Host, JavaScript, ProgramOfThought, Sandbox};
pub use react::ReAct;
