//! The built-in [`Algorithm`](super::Algorithm)s. They use only what [`search`](super::search)
//! makes public.
//!
//! You seldom name them, because each has an alias such as [`Mipro`](super::Mipro) for the
//! optimizer that runs it.

pub(super) mod bootstrap;
pub(super) mod copro;
#[cfg(feature = "finetune")]
pub(super) mod finetune;
pub(super) mod gepa;
mod grid;
pub(super) mod knn;
pub(super) mod labeled;
pub(super) mod mipro;
pub(super) mod random_search;
pub(super) mod simba;

pub use bootstrap::BootstrapAlgorithm;
pub use copro::CoproAlgorithm;
#[cfg(feature = "finetune")]
pub use finetune::FinetuneAlgorithm;
pub use gepa::GepaAlgorithm;
pub use knn::KnnFewShotAlgorithm;
pub use labeled::LabeledFewShotAlgorithm;
pub use mipro::MiproAlgorithm;
pub use random_search::RandomSearchAlgorithm;
pub use simba::SimbaAlgorithm;

use super::TaskSize;

/// How many of the nearest demos a call shows by default.
const NEAREST_DEMOS: usize = 4;

/// How long a search goes on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Auto {
    /// A few hundred runs of the program, on up to 100 validation examples.
    #[default]
    Light,
    /// About twice as many, on up to 300.
    Medium,
    /// About three times as many, on up to 1,000.
    Heavy,
}

impl Auto {
    /// How many of the task's validation examples a search of this length uses.
    fn validation_examples(self, size: TaskSize) -> usize {
        let most = match self {
            Self::Light => 100,
            Self::Medium => 300,
            Self::Heavy => 1000,
        };
        size.validation.min(most)
    }
}

/// How many runs one candidate is allowed on average, where a plan is made from their number.
fn runs_per_candidate(validation_examples: usize) -> usize {
    (validation_examples / 6 + 5).min(validation_examples + 1)
}
