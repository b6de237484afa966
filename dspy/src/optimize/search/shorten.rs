//! Drops what adds nothing to the winner's score: a new instruction, demos, and a longer format.

use super::{Candidate, ORIGINAL, Search, Submission};
use crate::error::Result;
use crate::eval::score::ROUNDING;

/// A shorter version gets this many examples at first, and then twice as many each time.
const FIRST_EXAMPLES: usize = 4;
/// The share of the examples on which it may be worse, if it makes up for that on others.
const TOLERATED_LOSS: f64 = 0.03;
/// By how many standard errors a proposed instruction has to lead the user's. It is more than one,
/// because the winner was chosen on the same examples.
const CLEAR_LEAD: f64 = 1.5;
/// A format has to save this share of the tokens to be worth the runs that try it.
const MIN_FORMAT_SAVING: f64 = 0.1;

impl Search<'_> {
    /// Replaces the winner with shorter and shorter versions, for as long as they do as well.
    pub(super) async fn shorten_winner(&mut self) -> Result<()> {
        let Some(full) = self.winner else { return Ok(()) };
        let run_limit = self.executor.runs_used.saturating_add(self.schedule.shortening_runs);
        if self.schedule.prunes_demos {
            for predictor in self.tunable_predictors() {
                self.try_original_instruction(predictor, full, run_limit).await?;
                while self.try_fewer_demos(predictor, full, run_limit).await? {}
            }
        }
        let winner = self.winner.unwrap_or(full);
        let tokens = self.prompt_tokens(&self.scored[winner].candidate) as f64;
        if let Some(shorter) = self.in_shortest_formats(winner)
            && self.prompt_tokens(&shorter) as f64 <= (1.0 - MIN_FORMAT_SAVING) * tokens
        {
            self.try_shorter(shorter, full, run_limit).await?;
        }
        Ok(())
    }

    /// Good demos can carry a meaningless proposal to the top. The user's own instruction is the
    /// safer one to serve, so the proposal has to be clearly better.
    async fn try_original_instruction(
        &mut self,
        predictor: usize,
        full: usize,
        run_limit: usize,
    ) -> Result<()> {
        let original = self.scored[ORIGINAL].candidate[predictor].instruction;
        let current = &self.scored[self.winner.unwrap_or(full)].candidate;
        if current[predictor].instruction == original || current[predictor].shown_demos() == 0 {
            return Ok(());
        }
        let mut version = current.clone();
        version[predictor].instruction = original;
        self.fit_to_cap(&mut version);
        let Some(index) = self.add_version(version, full, run_limit) else { return Ok(()) };
        let examples = self.schedule.shortening_examples;
        self.score_up_to(vec![(full, examples), (index, examples)]).await?;
        let leads = Vec::from_iter(self.scored[full].leads_over(&self.scored[index]));
        let standard_error = leads.iter().map(|lead| lead * lead).sum::<f64>().sqrt();
        if leads.iter().sum::<f64>() <= CLEAR_LEAD * standard_error
            && !self.scored[index].fails_more_than(&self.scored[full])
        {
            self.winner = Some(index);
        }
        Ok(())
    }

    /// Tries one predictor with no demos and with each half of them, and says whether any won.
    async fn try_fewer_demos(
        &mut self,
        predictor: usize,
        full: usize,
        run_limit: usize,
    ) -> Result<bool> {
        let current = self.scored[self.winner.unwrap_or(full)].candidate.clone();
        let choice = &current[predictor];
        let shown = choice.shown_demos();
        // The demos that the program came with are the user's own choice.
        if shown == 0 || choice.demos == self.scored[ORIGINAL].candidate[predictor].demos {
            return Ok(false);
        }
        let mut versions = vec![current.clone(); 2];
        versions[0][predictor].show_at_most(0);
        versions[1][predictor].show_at_most(shown / 2);
        if choice.nearest.is_none() && shown > 1 {
            let mut second_half = current.clone();
            second_half[predictor].demos.drain(..shown / 2);
            versions.push(second_half);
        }
        for version in versions {
            if self.try_shorter(version, full, run_limit).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Makes `shorter` the winner if it keeps up with `full`. Every version is held to that same
    /// candidate, so that small losses cannot add up.
    async fn try_shorter(
        &mut self,
        shorter: Candidate,
        full: usize,
        run_limit: usize,
    ) -> Result<bool> {
        let Some(index) = self.add_version(shorter, full, run_limit) else { return Ok(false) };
        let examples = self.schedule.shortening_examples;
        let mut count = 0;
        while count < examples {
            count = (2 * count).max(FIRST_EXAMPLES).min(examples);
            self.score_up_to(vec![(full, count), (index, count)]).await?;
            if !self.keeps_up(index, full) {
                return Ok(false);
            }
        }
        self.winner = Some(index);
        Ok(true)
    }

    /// The index of a version of the winner, if there are runs left to compare it with `full`.
    fn add_version(&mut self, version: Candidate, full: usize, run_limit: usize) -> Option<usize> {
        let examples = self.schedule.shortening_examples;
        let known = self.scored.iter().position(|scored| scored.candidate == version);
        let lacking = |index: usize| examples.saturating_sub(self.scored[index].scores.len());
        let runs = lacking(full) + known.map_or(examples, lacking);
        // Whether the original does as well is for the confirmation to say.
        if known == Some(ORIGINAL) || examples == 0 || self.executor.runs_used + runs > run_limit {
            return None;
        }
        let parent = self.winner.unwrap_or(full);
        Some(known.unwrap_or_else(|| self.add_candidate(Submission::new(version, [parent]))))
    }

    fn keeps_up(&self, shorter: usize, full: usize) -> bool {
        let saving = self.added_tokens(shorter, full) * self.options.penalty_per_token();
        let shorter = &self.scored[shorter];
        let full = &self.scored[full];
        let changes: Vec<_> = shorter.leads_over(full).collect();
        let net: f64 = changes.iter().map(|change| change + saving).sum();
        let lost: f64 = changes.iter().map(|change| (-change).max(0.0)).sum();
        let examples = changes.len().max(self.schedule.shortening_examples);
        net >= -ROUNDING
            && lost <= examples as f64 * (TOLERATED_LOSS + saving)
            && !shorter.fails_more_than(full)
    }
}
