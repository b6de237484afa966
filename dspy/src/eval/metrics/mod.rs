//! Ready-made measures.
//!
//! Most are plain functions that give a [`Score`] with feedback. Call them from your
//! metric on the fields that matter, so that a misspelled field is a compile error.
//!
//! ```
//! use dspy::metrics::{length, token_f1};
//! use dspy::prelude::*;
//!
//! sig!(Qa: question -> answer);
//!
//! let evaluate = Evaluate::new(|ex: &ExampleOf<Qa>, out: &QaOutput| {
//!     Score::all_of([token_f1(&ex.expected.answer, &out.answer), length(&out.answer, ..=80)])
//! });
//! ```

mod combine;
mod judges;
mod sorted_debug;
mod strings;
mod values;
mod words;

pub use combine::{AllOf, Weighted, all_of, weighted};
pub use judges::{faithfulness, same_meaning};
pub use strings::{contains, length, normalized_match, regex, similarity, token_f1, valid_json};
pub use values::{exact_match, numeric_difference, partial_match};

use super::Score;
use crate::util::text::clip;

const FEEDBACK_CHARS: usize = 1000;

/// Says what is wrong with a score that is short of 1.
fn explained(score: impl Into<Score>, fault: impl FnOnce() -> String) -> Score {
    let score = score.into();
    if score.value() < 1.0 { score.feedback(clip(&fault(), FEEDBACK_CHARS)) } else { score }
}
