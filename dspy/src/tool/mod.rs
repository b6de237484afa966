//! Functions that a model can call.

mod collection;
pub(crate) mod glue;
mod module;
mod runner;
mod single;
mod text;

pub use collection::{IntoTools, Tools, Toolset};
pub(crate) use runner::{Outcome, Runner, runner_options};
pub use single::Tool;
pub use text::TextToolset;
