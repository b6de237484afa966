//! Picks the next token from the model's scores.

use super::fault;
use crate::error::Result;
use crate::lm::Request;

/// Tokens this much less likely than the best are left out, which spares sorting them.
const NEGLIGIBLE: f64 = 1e-9;

pub(super) struct Sampler {
    temperature: f64,
    top_p: f64,
    random: fastrand::Rng,
}

impl Sampler {
    pub fn new(request: &Request) -> Self {
        let settings = &request.settings;
        // Mixed rather than added, so that the samples of one seed are not those of the next.
        let mix = |seed| fastrand::Rng::with_seed(seed).u64(..) ^ u64::from(request.sample);
        let random = fastrand::Rng::with_seed(settings.seed.map_or_else(|| fastrand::u64(..), mix));
        // Greedy by default, except where a different answer to the same request is wanted.
        let temperature =
            settings.temperature.unwrap_or(if request.sample == 0 { 0.0 } else { 1.0 });
        Self { temperature, top_p: settings.top_p.unwrap_or(1.0), random }
    }

    /// The index of the chosen logit.
    pub fn pick(&mut self, logits: &[f32]) -> Result<usize> {
        let mut best = 0;
        let mut highest = f32::NEG_INFINITY;
        for (index, &logit) in logits.iter().enumerate() {
            if logit > highest {
                (best, highest) = (index, logit);
            }
        }
        if !highest.is_finite() {
            return Err(fault("its scores are not numbers, so the weights may be damaged"));
        }
        if self.temperature <= 0.0 {
            return Ok(best);
        }
        let weigh = |&logit: &f32| (f64::from(logit - highest) / self.temperature).exp();
        let mut likely: Vec<_> = logits
            .iter()
            .map(weigh)
            .enumerate()
            .filter(|&(_, weight)| weight > NEGLIGIBLE)
            .collect();
        let total = |tokens: &[(usize, f64)]| tokens.iter().map(|(_, weight)| weight).sum::<f64>();
        if self.top_p < 1.0 {
            likely.sort_by(|a, b| b.1.total_cmp(&a.1));
            likely.truncate(reaching(&likely, self.top_p * total(&likely)) + 1);
        }
        Ok(likely[reaching(&likely, self.random.f64() * total(&likely))].0)
    }
}

/// The position at which the running total of the weights reaches `target`.
fn reaching(tokens: &[(usize, f64)], mut target: f64) -> usize {
    let reached = tokens.iter().position(|(_, weight)| {
        target -= weight;
        target <= 0.0
    });
    reached.unwrap_or(tokens.len() - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(temperature: f64, top_p: f64) -> [f64; 3] {
        let mut sampler = Sampler { temperature, top_p, random: fastrand::Rng::with_seed(0) };
        let mut counts = [0.0_f64; 3];
        for _ in 0..20_000 {
            counts[sampler.pick(&[0.1, 0.6, 0.3].map(f32::ln)).unwrap()] += 1.0;
        }
        counts.map(|count| (count / 2000.0).round() / 10.0)
    }

    #[test]
    fn draws_follow_the_temperature_and_top_p() {
        assert_eq!(shares(0.0, 1.0), [0.0, 1.0, 0.0]);
        assert_eq!(shares(1.0, 1.0), [0.1, 0.6, 0.3]);
        assert_eq!(shares(0.5, 1.0), [0.0, 0.8, 0.2]);
        assert_eq!(shares(1.0, 0.8), [0.0, 0.7, 0.3]);
        assert_eq!(shares(1.0, 0.0), [0.0, 1.0, 0.0]);
    }
}
