//! Expansions raise no lint, and rely on no name that the user could have changed.
#![deny(warnings, missing_docs, missing_debug_implementations, unreachable_pub, unused)]
#![deny(trivial_casts, trivial_numeric_casts, unused_qualifications, unused_results)]
#![deny(rust_2018_idioms, unnameable_types, single_use_lifetimes)]
#![forbid(unsafe_code)]

/// Public signatures, with nothing of dspy's imported.
pub mod bare {
    use std::collections::HashMap;

    const MOST: f64 = 1.0;

    /// A tone.
    #[dspy::signature]
    pub enum Tone {
        /// Friendly.
        Warm,
    }

    /// An action.
    #[dspy::signature]
    pub enum Action {
        /// Says something.
        Say {
            /// In which tone.
            tone: Option<Tone>,
        },
    }

    /// Decide.
    #[dspy::signature(prompt = "{text} {tones}")]
    pub struct Decide {
        #[input(default = "Hi", pattern = ".")]
        text: String,
        #[input]
        tones: HashMap<Tone, u8>,
        #[output(min_len = 1, unique)]
        actions: Vec<Action>,
        #[output(min = -1, max = MOST)]
        score: f64,
    }

    dspy::sig! {
        /// Answer.
        pub Qa: question -> answer
    }
}

mod renamed {
    use dspy as other;

    pub(crate) type Result<T> = std::result::Result<T, ()>;

    #[other::signature(crate = other)]
    pub(crate) struct Private {
        #[input(default)]
        unused_setter: u8,
        #[output]
        answer: crate::bare::Tone,
    }
}

fn main() {
    let name: renamed::Result<_> = Ok(<renamed::Private as dspy::Signature>::NAME);
    assert_eq!(name, Ok("Private"));
}
