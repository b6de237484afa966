//! Divides the runs and the examples between a search, and the confirmation of its winner.

use super::confirmation::WANTED_EXAMPLES;
use super::dataset::Dataset;
use super::options::Options;
use super::predictors::NamedPredictor;
use super::{Algorithm, Plan, TaskSize};
use crate::error::Result;
use crate::util::options::check_nonzero;

/// A race grows with the number of predictors only up to this many.
const MAX_PREDICTORS_COUNTED: usize = 5;
/// The fewest examples that a candidate is given in one round.
const MIN_ROUND_EXAMPLES: usize = 4;
/// A long search gets one example of confirmation, and one of shortening, for this many runs.
const RUNS_PER_CONFIRMING_EXAMPLE: usize = 10;
const RUNS_PER_SHORTENING_EXAMPLE: usize = 20;
/// A shorter prompt has to keep up on this many examples, if the race has as many.
const SHORTENING_EXAMPLES: usize = 40;
/// On fewer examples than this, too many prompts keep up by luck.
const MIN_SHORTENING_EXAMPLES: usize = 15;
/// How many shorter prompts can be given all of those examples.
const SHORTENING_STEPS: usize = 4;
/// No training example is kept back from an algorithm that has only this many.
const MIN_LEARNING_EXAMPLES: usize = 30;
/// The most of a cap on calls that is kept back for the confirmation.
pub(super) const MAX_CONFIRMING_SHARE: f64 = 0.55;

/// An algorithm's [`Plan`], fitted to the program, the examples and the user's options.
#[derive(Debug, Clone, Copy)]
pub(super) struct Schedule {
    pub plan: Plan,
    /// How many runs the algorithm and its race may take.
    pub runs: usize,
    /// How many validation examples candidates may be scored on.
    pub examples: usize,
    /// How many examples a candidate is given in one round of the race.
    pub round_examples: usize,
    pub prunes_demos: bool,
    /// On how many examples a shorter version has to keep up with the winner, or 0 if none is tried.
    pub shortening_examples: usize,
    pub shortening_runs: usize,
    /// The most examples on which the winner is compared with the original.
    pub confirmation_examples: usize,
    /// How many training examples are kept back for that.
    pub spare_train: usize,
    /// How many runs the user's cap on calls pays for.
    affordable_runs: usize,
}

impl Schedule {
    pub fn new(
        algorithm: &impl Algorithm,
        options: &Options,
        dataset: &Dataset,
        predictors: &[NamedPredictor],
    ) -> Result<Self> {
        let size = TaskSize {
            train: dataset.train().len(),
            validation: dataset.validation().len(),
            predictors: predictors.iter().filter(|predictor| !predictor.is_frozen).count(),
        };
        let plan = algorithm.plan(size)?;
        plan.check_options(algorithm.name(), options)?;
        if size.validation > 0 {
            check_nonzero("validation_examples", plan.validation_examples)?;
        }

        let mut schedule = Self::uncapped(plan, size, options);
        if let Some(calls) = options.budget.and_then(|budget| budget.limit().calls) {
            let affordable = calls / predictors.len().max(1) as u64;
            schedule.affordable_runs = affordable.try_into().unwrap_or(usize::MAX);
        }
        if plan.is_race {
            schedule.fit_to_affordable_runs();
        }
        schedule.round_examples = (schedule.runs.isqrt() / 4).max(MIN_ROUND_EXAMPLES);
        Ok(schedule)
    }

    fn uncapped(plan: Plan, size: TaskSize, options: &Options) -> Self {
        let further_predictors = size.predictors.clamp(1, MAX_PREDICTORS_COUNTED) - 1;
        let added_runs = plan.runs as f64 * further_predictors as f64 * plan.growth;
        let runs = plan.runs.saturating_add(added_runs as usize);

        let mut wanted = WANTED_EXAMPLES;
        if plan.is_race {
            wanted = wanted.max(runs / RUNS_PER_CONFIRMING_EXAMPLE);
        }
        let mut kept_back = wanted.min(size.validation / 2);
        if !plan.is_race {
            // A single candidate's first examples choose nothing, so they can confirm it too.
            kept_back = kept_back.min(size.validation.saturating_sub(first_of(MIN_ROUND_EXAMPLES)));
        }
        let examples = (size.validation - kept_back).min(plan.validation_examples);
        let mut spare_train = 0;
        if plan.is_race {
            let dispensable = size.train.saturating_sub(MIN_LEARNING_EXAMPLES).min(size.train / 2);
            spare_train = wanted.saturating_sub(size.validation - examples).min(dispensable);
        }
        if !plan.is_race || options.full_validation {
            wanted = wanted.max(size.validation);
        }

        let prunes_demos = options.prune_demos.unwrap_or(plan.is_race);
        let mut shortening_examples = 0;
        if (plan.is_race || prunes_demos) && examples >= MIN_SHORTENING_EXAMPLES {
            shortening_examples =
                examples.min(SHORTENING_EXAMPLES.max(runs / RUNS_PER_SHORTENING_EXAMPLE));
        }
        Self {
            plan,
            runs,
            examples,
            round_examples: 0,
            prunes_demos,
            shortening_examples,
            shortening_runs: SHORTENING_STEPS * shortening_examples,
            confirmation_examples: wanted.min(size.validation + size.train),
            spare_train,
            affordable_runs: usize::MAX,
        }
    }

    fn fit_to_affordable_runs(&mut self) {
        let affordable = self.affordable_runs;
        let confirming = affordable.saturating_sub(self.runs);
        let confirming = confirming.max((affordable as f64 * MAX_CONFIRMING_SHARE) as usize);
        self.confirmation_examples = self.confirmation_examples.min(confirming / 2);
        let rest = affordable - 2 * self.confirmation_examples;
        self.runs = self.runs.min(rest);
        self.shortening_runs = self.shortening_runs.min(rest - self.runs);
    }

    /// The most runs of the whole optimization.
    pub fn total_runs(&self) -> usize {
        let after_search = self.shortening_runs + 2 * self.confirmation_examples;
        self.runs.saturating_add(after_search).min(self.affordable_runs)
    }

    /// How many examples are set aside for the confirmation.
    pub fn kept_back(&self, validation: usize) -> usize {
        let raced = if self.plan.is_race { self.examples } else { 0 };
        (validation - raced + self.spare_train).min(self.confirmation_examples)
    }

    /// How many examples a new candidate is given.
    pub fn first_examples(&self) -> usize {
        let usual = first_of(self.round_examples).min(self.examples);
        if self.plan.is_race { usual.min(self.runs.div_ceil(3).max(1)) } else { usual }
    }
}

/// How many examples a new candidate is given, where a round gives this many.
fn first_of(round_examples: usize) -> usize {
    round_examples + round_examples / 2
}
