//! Decides whether the winner of a search replaces the original, from examples that did not choose it.

use std::fmt;

use crate::eval::Interval;
use crate::eval::score::ROUNDING;

/// A confirmation uses up to this many examples, or more after a long search.
pub(super) const WANTED_EXAMPLES: usize = 100;
/// With fewer examples than this, the result says that there were too few.
pub(super) const FEW_EXAMPLES: usize = 50;
/// By how many standard errors the gain has to be above zero. A change that does not help gets
/// there about one time in six, and never more than one in four.
const REQUIRED_Z: f64 = 1.0;
/// A gain of this many standard errors is accepted before the examples run out. Stopping while
/// ahead inflates the gain, by two points or more if this is 2.5, so it takes a clear lead.
const CLEAR_Z: f64 = 3.0;
/// A clear gain still needs half of the examples, but never more than this many.
const MAX_EXAMPLES_FOR_CLEAR_GAIN: usize = 200;
/// The winner is given up once it is below a line that rises from the first of these to the second.
const HOPELESS_Z: (f64, f64) = (-1.5, 0.5);
const MIN_EXAMPLES_TO_GIVE_UP: usize = 20;
/// A true gain of this many standard errors is confirmed four times in five.
const LIKELY_Z: f64 = REQUIRED_Z + 0.84;
/// A tie counts only on at least this many examples.
const MIN_EXAMPLES_FOR_TIE: usize = 15;
/// A prompt that is worse on one example in twenty would have shown it by now, 95 times in 100.
const EXAMPLES_FOR_CLEAR_TIE: usize = 60;

/// The result of comparing the search's best candidate, the winner, with the original program on
/// held-out examples. It displays as a sentence.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Confirmation {
    /// What was decided.
    pub verdict: Verdict,
    /// The winner's index in [`Run::trials`](super::Run::trials), whether or not it was installed.
    pub winner: Option<usize>,
    /// The winner's score less the original's, or `None` if they were not compared.
    pub gain: Option<Interval>,
    /// On how many examples they were compared.
    pub examples: usize,
    /// If there were too few held-out examples for a sound comparison, about how many are needed.
    pub examples_needed: Option<usize>,
}

/// Whether the program was changed, and why.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// The program was changed to the winner, which beat the original on held-out examples.
    Better,
    /// The winner was installed, because its prompts are shorter. It was no worse on any example,
    /// or it lost less than the [`token_penalty`](super::Optimizer::token_penalty) allows.
    Cheaper,
    /// The original was kept, because the winner did not clearly beat it on held-out examples.
    NotBetter,
    /// The original was kept, because there were too few examples to tell.
    TooFewExamples,
    /// The original was kept, because the search found nothing that might beat it.
    NoCandidate,
}

impl Verdict {
    /// Whether the program now has the winner's state.
    pub fn is_installed(self) -> bool {
        matches!(self, Self::Better | Self::Cheaper)
    }
}

impl fmt::Display for Confirmation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.verdict {
            Verdict::Better => "The change was installed, because its gain was confirmed",
            Verdict::Cheaper => "The change was installed, because its prompt is shorter",
            Verdict::NotBetter => "The original was kept, because no gain was confirmed",
            Verdict::TooFewExamples => "The original was kept, because there were too few examples",
            Verdict::NoCandidate => "The original was kept, because no candidate looked better",
        })?;
        if let Some(gain) = self.gain {
            let points = 100.0 * gain.mean;
            write!(f, ": {points:+.1} points on {} unused examples", self.examples)?;
        }
        f.write_str(".")?;
        match self.examples_needed {
            Some(needed) => write!(
                f,
                " A sound comparison needs about {needed} unused examples: add validation \
                 examples, or raise a budget that stopped it."
            ),
            None => Ok(()),
        }
    }
}

/// The paired scores of the original and the winner so far.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Evidence {
    /// How many examples there are to compare on.
    available: usize,
    /// What the winner's further tokens cost, as a score. It is negative if the winner has fewer.
    penalty: f64,
    is_cheaper: bool,
    examples: usize,
    sum: f64,
    squares: f64,
    has_scored: bool,
    has_lost: bool,
}

impl Evidence {
    pub fn new(available: usize, added_tokens: f64, penalty_per_token: f64) -> Self {
        let penalty = added_tokens * penalty_per_token;
        Self { available, penalty, is_cheaper: added_tokens < 0.0, ..Self::default() }
    }

    /// Adds one example. `is_new_failure` says that only the winner's run ended in an error.
    pub fn push(&mut self, before: f64, after: f64, is_new_failure: bool) {
        let change = after - before;
        self.examples += 1;
        self.sum += change;
        self.squares += change * change;
        self.has_scored |= after > 0.0;
        // An error and a wrong answer both score 0, but a program that answers is the safer one.
        self.has_lost |= change < -ROUNDING || is_new_failure;
    }

    /// Whether the remaining examples are unlikely to change the verdict.
    pub fn is_settled(&self) -> bool {
        if self.is_cheaper_tie() && self.examples >= EXAMPLES_FOR_CLEAR_TIE {
            return true;
        }
        let enough = (self.available / 2).clamp(FEW_EXAMPLES, MAX_EXAMPLES_FOR_CLEAR_GAIN);
        let is_clear = self.examples >= enough && self.z() >= CLEAR_Z;
        is_clear || (self.is_hopeless() && !self.is_cheaper_tie())
    }

    pub fn verdict(&self) -> Verdict {
        let tie_counts = self.is_cheaper_tie() && self.examples >= MIN_EXAMPLES_FOR_TIE;
        if self.z() >= REQUIRED_Z && self.sum >= REQUIRED_Z * self.standard_error_of_sum() {
            Verdict::Better
        } else if self.z() >= REQUIRED_Z || tie_counts {
            Verdict::Cheaper
        } else if self.may_be_better() && self.examples < WANTED_EXAMPLES {
            Verdict::TooFewExamples
        } else {
            Verdict::NotBetter
        }
    }

    /// About how many examples would do, if there were too few.
    pub fn examples_needed(&self) -> Option<usize> {
        if self.verdict() == Verdict::TooFewExamples && self.z() > 0.0 {
            // A lead in standard errors grows with the square root of the number of examples.
            let needed = self.examples as f64 * (LIKELY_Z / self.z()).powi(2);
            return Some((needed as usize).clamp(FEW_EXAMPLES, 100_000).next_multiple_of(10));
        }
        let is_in_doubt = self.verdict() != Verdict::NotBetter;
        (is_in_doubt && self.examples < FEW_EXAMPLES).then_some(FEW_EXAMPLES)
    }

    /// The gain, less what the tokens cost, in standard errors.
    fn z(&self) -> f64 {
        (self.sum - self.examples as f64 * self.penalty) / self.standard_error_of_sum()
    }

    /// The standard error if the two were equally good. It allows for one more example on which
    /// they differ as much as they can, as a few small gains say nothing about rare large losses.
    fn standard_error_of_sum(&self) -> f64 {
        (self.squares + 1.0).sqrt()
    }

    /// Two programs that both score nothing have shown no tie.
    fn is_cheaper_tie(&self) -> bool {
        self.is_cheaper && self.has_scored && !self.has_lost
    }

    fn is_hopeless(&self) -> bool {
        let (start, end) = HOPELESS_Z;
        let progress = self.examples as f64 / self.available.max(1) as f64;
        self.examples >= MIN_EXAMPLES_TO_GIVE_UP && self.z() <= start + (end - start) * progress
    }

    fn may_be_better(&self) -> bool {
        let has_run_out = self.examples == self.available || !self.is_hopeless();
        let has_seen_little = self.examples < MIN_EXAMPLES_FOR_TIE && self.z() > -REQUIRED_Z;
        has_run_out && (self.z() > 0.0 || has_seen_little)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eval::stats::paired;

    struct Rates {
        installed: f64,
        excess: f64,
        covered: f64,
        examples: f64,
    }

    /// Confirms a winner whose chance of a right answer is higher by `gain`, many times over.
    fn simulate(available: usize, start: f64, gain: f64) -> Rates {
        const RUNS: usize = 1500;
        let mut rng = fastrand::Rng::with_seed(0);
        let mut total = Rates { installed: 0.0, excess: 0.0, covered: 0.0, examples: 0.0 };
        for _ in 0..RUNS {
            let mut evidence = Evidence::new(available, 100.0, 0.0);
            let mut pairs = Vec::new();
            while pairs.len() < available && !(pairs.len() % 10 == 0 && evidence.is_settled()) {
                let before = f64::from(rng.f64() < start);
                let after = f64::from(rng.f64() < start + gain);
                evidence.push(before, after, false);
                pairs.push((before, after));
            }
            total.examples += pairs.len() as f64;
            if evidence.verdict().is_installed() {
                let reported = paired(pairs).difference;
                total.installed += 1.0;
                total.excess += reported.mean - gain;
                total.covered += f64::from((reported.low..=reported.high).contains(&gain));
            } else {
                total.covered += 1.0;
            }
        }
        let mean = |sum: f64| sum / RUNS as f64;
        Rates {
            installed: mean(total.installed),
            excess: mean(total.excess),
            covered: mean(total.covered),
            examples: mean(total.examples),
        }
    }

    #[test]
    fn a_change_that_does_not_help_is_seldom_installed_on_any_number_of_examples() {
        for (available, start) in [(2, 0.5), (7, 0.5), (30, 0.5), (30, 0.95), (100, 0.5)] {
            let useless = simulate(available, start, 0.0);
            assert!(useless.installed <= 0.25, "{} on {available}", useless.installed);
        }
        let harmful = simulate(100, 0.5, -0.05);
        assert!(harmful.installed <= 0.07 && harmful.examples < 60.0);
    }

    #[test]
    fn the_reported_gain_is_near_the_true_one() {
        for gain in [0.0, 0.2, 0.4] {
            let rates = simulate(100, 0.45, gain);
            assert!(rates.excess.abs() < 0.02, "{} at {gain}", rates.excess);
            assert!(rates.covered >= 0.92, "{} at {gain}", rates.covered);
            assert!(gain == 0.0 || rates.installed > 0.9, "{} at {gain}", rates.installed);
            assert!(gain < 0.4 || rates.examples < 65.0, "{} examples", rates.examples);
        }
    }

    #[test]
    fn the_examples_said_to_be_needed_would_do() {
        let mut evidence = Evidence::new(20, 100.0, 0.0);
        for (before, after, count) in [(0.0, 1.0, 5), (1.0, 0.0, 3), (1.0, 1.0, 12)] {
            (0..count).for_each(|_| evidence.push(before, after, false));
        }
        assert_eq!(evidence.verdict(), Verdict::TooFewExamples);
        let needed = evidence.examples_needed().unwrap();
        assert!((0.7..0.9).contains(&simulate(needed, 0.6, 0.1).installed), "{needed}");
    }
}
