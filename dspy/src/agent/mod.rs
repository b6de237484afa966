//! Modules in which a model decides what to do next.

#[cfg(feature = "code")]
mod code;
mod react;
pub mod research;

#[cfg(feature = "code")]
pub use code::{CodeAct, Execution, Host, JavaScript, ProgramOfThought, Sandbox};
pub use react::ReAct;
