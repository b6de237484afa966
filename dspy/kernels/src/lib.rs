//! The numeric loops of [dspy](https://docs.rs/dspy)'s embedded models. Its API is for that crate
//! alone, and may change in any release.
//!
//! It is a crate of its own so that a dev build can optimise it and nothing else. The SIMD types
//! and the activation functions are those of `rten-simd` and `rten-vecmath`. The products are
//! written here for two reasons:
//!
//! - No sum runs across rows, so a row's result is the same to the bit whatever it is batched with.
//! - Quantized weights have one layout on every CPU, so they can be mapped from a file as they are.
//!
//! Shapes that do not fit are a bug in the caller, and panic.

mod attention;
mod cpu;
mod dense;
mod matrix;
mod quantized;
mod threads;

pub use attention::{Attention, KvHead, Sequence, Visibility};
pub use dense::Dense;
pub use matrix::{FloatFormat, Matrix};
pub use quantized::{Precision, Quantized, QuantizedShape};
pub use threads::{map_in_parallel, on_threads};
