//! Functions that a model can call.

mod collection;
mod module;
mod runner;
mod single;

pub use collection::{IntoTools, Tools, Toolset};
pub(crate) use runner::{Outcome, Runner, runner_options};
pub use single::Tool;
