//! The names that most programs need: `use dspy::prelude::*;`.

pub use crate::{Signature, sig, signature};
