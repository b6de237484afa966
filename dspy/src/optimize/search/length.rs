//! The length of a candidate's prompts, which is paid for on every call in production.

use super::{Candidate, Choice, ORIGINAL, Search};
use crate::error::Result;
use crate::util::options::bad_option;

/// The score that a prompt loses in a race for being `e` times as long. It settles near ties.
const LENGTH_PENALTY: f64 = 0.005;

impl Search<'_> {
    /// About how many tokens a candidate's prompts have together, without their inputs.
    pub fn prompt_tokens(&self, candidate: &Candidate) -> u64 {
        let tokens = candidate.iter().enumerate().map(|(predictor, choice)| {
            self.store.mean_tokens(choice) + self.format_tokens(predictor, choice.format)
        });
        tokens.sum()
    }

    /// How many more tokens the second of two scored candidates has.
    pub(super) fn added_tokens(&self, from: usize, to: usize) -> f64 {
        let tokens = |index: usize| self.prompt_tokens(&self.scored[index].candidate) as f64;
        tokens(to) - tokens(from)
    }

    /// A score, less what the candidate's length is held against it in a race.
    pub(super) fn penalized(&self, candidate: &Candidate, score: f64) -> f64 {
        let tokens = self.prompt_tokens(candidate) as f64;
        score - LENGTH_PENALTY * tokens.ln_1p() - self.options.penalty_per_token() * tokens
    }

    /// Refuses a cap that the original is over, because the original may be what is returned.
    pub(super) fn check_original_fits(&self) -> Result<()> {
        let Some(cap) = self.options.max_prompt_tokens else { return Ok(()) };
        for predictor in self.tunable_predictors() {
            let tokens = self.most_tokens(predictor, &self.scored[ORIGINAL].candidate[predictor]);
            if tokens > cap {
                return Err(bad_option(format!(
                    "`max_prompt_tokens` is {cap}, but the prompt of `{}` has about {tokens} \
                     already; raise the cap, or use `token_penalty` to favour shorter prompts",
                    self.predictors[predictor].name
                )));
            }
        }
        Ok(())
    }

    /// Drops demos until each prompt is within the user's cap, and says whether that was enough.
    pub(super) fn fit_to_cap(&self, candidate: &mut Candidate) -> bool {
        let Some(cap) = self.options.max_prompt_tokens else { return true };
        for predictor in self.tunable_predictors() {
            let choice = &mut candidate[predictor];
            while self.most_tokens(predictor, choice) > cap {
                let Some(fewer) = choice.shown_demos().checked_sub(1) else { return false };
                choice.show_at_most(fewer);
            }
        }
        true
    }

    fn most_tokens(&self, predictor: usize, choice: &Choice) -> u64 {
        self.store.most_tokens(choice) + self.format_tokens(predictor, choice.format)
    }
}
