//! Modules in which a model decides what to do next.
//!
//! Start with [`ReAct`]. To write a loop of your own, run the model's calls with a
//! [`ToolRunner`](crate::tool::ToolRunner).

#[cfg(feature = "code")]
mod code;
mod export;
mod feedback;
mod hand_off;
mod module;
mod react;
mod run;
mod search_tool;
mod state;
mod strategy;
mod submission;
mod transcript;

#[cfg(feature = "code")]
pub use code::{CodeAct, Execution, Host, JavaScript, ProgramOfThought, Sandbox};
pub(crate) use export::ConversationWriter;
pub use react::ReAct;
