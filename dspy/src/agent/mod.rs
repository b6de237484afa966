//! Modules in which a model decides what to do next.

mod react;

pub use react::ReAct;
