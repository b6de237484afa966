//! Typed model calls, and the modules that are built from them.

pub(crate) mod ask;
mod basic;
mod best_of;
mod chain_of_thought;
mod dynamic;
mod limits;
pub(crate) mod live;
mod majority;
pub(crate) mod options;
mod parse;
mod recent;
mod refine;

pub use basic::Predict;
pub use best_of::BestOfN;
pub use chain_of_thought::ChainOfThought;
pub(crate) use chain_of_thought::with_leading_field;
pub use dynamic::Dynamic;
pub use limits::Estimate;
pub use majority::Majority;
pub(crate) use recent::Recent;
pub use refine::Refine;
