//! How a race weighs trying the best candidates against learning about the others.

use super::Rng;

/// How many standard deviations the upper confidence bound lies above the estimate.
const EXPLORATION: f64 = 1.0;

/// How a race picks the candidates to score next.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// let metric = |example: &ExampleOf<Qa>, out: &QaOutput| example.expected == *out;
/// let mipro = Mipro::new(metric).strategy(dspy::optimize::Strategy::Greedy);
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Strategy {
    /// Those that could be best, by their estimated score plus its uncertainty.
    #[default]
    Bayesian,
    /// Those with the best estimated score, once every option has been tried.
    Greedy,
    /// At random, leaning to the best and the least tried, and more to the best as the plan runs out.
    Adaptive,
}

impl Strategy {
    /// What is added to a candidate's estimate for the sake of learning more about it.
    pub(super) fn exploration_bonus(
        self,
        std_dev: f64,
        examples: usize,
        progress: f64,
        rng: &mut Rng,
    ) -> f64 {
        match self {
            Self::Bayesian => EXPLORATION * std_dev,
            Self::Greedy => 0.0,
            Self::Adaptive => {
                // Taking the largest values after adding Gumbel noise samples from their softmax.
                let gumbel_noise = -(-rng.f64().max(f64::MIN_POSITIVE).ln()).ln();
                let temperature = 1.0 - 0.9 * progress.min(1.0);
                temperature * (0.1 / (1.0 + examples as f64).sqrt() + 0.05 * gumbel_noise)
            }
        }
    }
}
