//! How a race weighs trying the best candidates against learning about the others.

use super::Rng;

/// How many standard deviations the upper confidence bound lies above the estimate.
const EXPLORATION: f64 = 1.0;

/// How the search picks the candidates to score on more examples.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Strategy {
    /// Picks the highest upper confidence bounds: the estimated score plus its standard deviation.
    #[default]
    Bayesian,
    /// Picks the highest estimated scores, once every option has been tried.
    Greedy,
    /// Picks at random, favouring candidates with a high estimate or few examples so far. The
    /// choice becomes greedier as the planned runs are used up.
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
