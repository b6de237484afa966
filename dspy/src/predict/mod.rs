//! Typed model calls, and the modules that are built from them.
//!
//! [`Predict`] asks for a signature's outputs, and [`ChainOfThought`] asks for reasoning first.
//! [`BestOfN`], [`Refine`] and [`Majority`] run any module several times for a better answer.
//! [`Chunked`] runs one over the pieces of a long text.

pub(crate) mod ask;
pub(crate) mod attempt;
mod basic;
mod best_of;
mod calibrate;
mod chain_of_thought;
mod chunked;
pub(crate) mod cut_number;
mod dynamic;
pub(crate) mod judge;
mod limits;
mod majority;
pub(crate) mod options;
mod parse;
pub(crate) mod policy;
pub(crate) mod preview;
mod probabilities;
mod reask;
mod reasoning_alias;
mod recent;
mod refine;

pub use basic::Predict;
pub use best_of::BestOfN;
pub use chain_of_thought::ChainOfThought;
#[cfg(feature = "code")]
pub(crate) use chain_of_thought::REASONING;
pub(crate) use chain_of_thought::with_leading_field;
pub use chunked::Chunked;
pub use dynamic::Dynamic;
pub use limits::Estimate;
pub use majority::Majority;
pub(crate) use recent::Recent;
pub use refine::Refine;
