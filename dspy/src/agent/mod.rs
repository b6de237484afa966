//! Modules in which a model decides what to do next.

#[cfg(feature = "code")]
mod code;
mod react;
pub mod research;
mod search_tool;
mod transcript;

#[cfg(feature = "code")]
pub use code::{CodeAct, Execution, Host, JavaScript, ProgramOfThought, Sandbox};
pub use react::ReAct;

use crate::error::{Error, ErrorKind, Result};
use crate::tool::Runner;

/// Refuses limits under which an agent could only guess.
fn check_limits(max_iters: usize, runner: &Runner) -> Result<()> {
    if max_iters == 0 {
        return Err(Error::new(ErrorKind::Config, "`max_iters` must be at least 1"));
    }
    runner.check()
}
