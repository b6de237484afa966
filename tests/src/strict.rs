//! Expansions under strict lints. It is in a library because `missing_docs` ignores test binaries.
#![deny(warnings, missing_docs, missing_debug_implementations, unreachable_pub, unused)]
#![deny(trivial_casts, trivial_numeric_casts, unused_qualifications, unused_results)]
#![deny(rust_2018_idioms, clippy::pedantic, clippy::nursery, clippy::panic, clippy::as_conversions)]
#![forbid(unsafe_code)]

use dspy as renamed;
use std::collections::HashMap;

/// Shadows the prelude's name, as many crates do.
pub type Result<T> = std::result::Result<T, String>;

const MOST: f64 = 1.0;

/// A tone.
#[dspy::signature]
pub enum Tone {
    /// Friendly.
    Warm,
}

/// An action.
#[dspy::signature(check = is_allowed)]
pub enum Action {
    /// Says something.
    Say {
        /// In which tone.
        tone: Option<Tone>,
    },
    /// Does nothing.
    Wait,
}

fn is_allowed(action: &Action) -> Result<()> {
    if *action == Action::Wait { Err("do something".into()) } else { Ok(()) }
}

/// Decide.
#[dspy::signature(prompt = "{text} {tones} {tries}")]
pub struct Decide {
    #[input(default = "Hi", pattern = ".")]
    text: String,
    #[input]
    tones: HashMap<Tone, u8>,
    #[input(default = 300, min = 200)]
    tries: u32,
    #[output(min_len = 1, unique)]
    actions: Vec<Action>,
    #[output(min = -1, max = MOST)]
    score: f64,
}

renamed::sig! {
    /// Answer.
    #[signature(crate = renamed)]
    pub Qa: question -> answer
}

/// Count the letters.
#[dspy::tool]
#[must_use]
pub const fn count(text: &str) -> usize {
    text.len()
}

/// The tools.
#[must_use]
pub fn tools() -> dspy::Tools {
    dspy::tools![count]
}
