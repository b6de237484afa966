//! Typed model calls, and the modules that are built from them.

mod ask;
mod basic;
mod best_of;
mod chain_of_thought;
mod dynamic;
mod limits;
mod live;
mod majority;
mod options;
mod parse;
mod refine;

pub use basic::Predict;
pub use best_of::BestOfN;
pub use chain_of_thought::ChainOfThought;
pub use dynamic::Dynamic;
pub use limits::Estimate;
pub use majority::Majority;
pub use refine::Refine;
