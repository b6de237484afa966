//! How much work a search is allowed.

use super::Algorithm;
use super::dataset::Dataset;
use super::options::Options;
use super::predictors::NamedPredictor;
use crate::error::Result;
use crate::util::options::{bad_option, check_nonzero};

/// The winner is compared with the original on at least this many examples, if there are as many.
const MIN_COMPARED_EXAMPLES: usize = 50;
/// A race grows with the number of predictors only up to this many.
const MAX_PREDICTORS_COUNTED: usize = 5;

/// The size of the task that an [`Algorithm`] plans for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskSize {
    /// How many training examples there are.
    pub train: usize,
    /// How many validation examples there are.
    pub validation: usize,
    /// How many predictors may change.
    pub predictors: usize,
}

/// How much work an [`Algorithm`] means to do.
///
/// Work is counted in runs. One run of the program on one example is a run, and so is one request
/// to the proposer. A run counts even if a cache answers it, so that a warm cache or a checkpoint
/// never changes the result.
///
/// ```
/// use dspy::optimize::{Plan, TaskSize};
///
/// fn plan(size: TaskSize) -> Plan {
///     let examples = size.validation.min(200);
///     Plan::race(5 * examples).validation_examples(examples).proposals(12)
/// }
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
#[must_use]
pub struct Plan {
    pub(super) is_race: bool,
    runs: usize,
    validation_examples: usize,
    growth: f64,
    pub(super) demos: usize,
    pub(super) proposals: Option<usize>,
    pub(super) teacher_runs: Option<usize>,
}

impl Plan {
    /// A race between many candidates, which takes this many runs on a program of one predictor.
    ///
    /// Candidates get validation examples a few at a time, and the promising ones get more. The
    /// other prompt formats are tried too, and the shorter prompt wins a tie.
    pub fn race(runs: usize) -> Self {
        Self {
            is_race: true,
            runs,
            validation_examples: usize::MAX,
            growth: 0.25,
            demos: 0,
            proposals: None,
            teacher_runs: None,
        }
    }

    /// A plan with no race, which takes at most this many runs.
    ///
    /// The last candidate submitted is compared with the original on every validation example,
    /// and it wins a tie.
    pub fn single_candidate(runs: usize) -> Self {
        Self { is_race: false, growth: 0.0, ..Self::race(runs) }
    }

    /// Uses at most this many of the validation examples. By default all may be used.
    pub fn validation_examples(self, examples: usize) -> Self {
        Self { validation_examples: examples, ..self }
    }

    /// Adds this share of the runs for each further predictor, up to four of them. The default of
    /// a race is 0.25.
    pub fn growth(self, share: f64) -> Self {
        Self { growth: share, ..self }
    }

    /// Says how many demos a prompt may gain, for the [`Forecast`](super::Forecast).
    pub fn demos(self, demos: usize) -> Self {
        Self { demos, ..self }
    }

    /// Says that about this many of the runs go to the proposer. Only a plan that says so accepts
    /// [`proposer_lm`](super::Optimizer::proposer_lm).
    pub fn proposals(self, proposals: usize) -> Self {
        Self { proposals: Some(proposals), ..self }
    }

    /// Says that about this many of the runs go to the teacher. Only a plan that says so accepts
    /// [`teacher_lm`](super::Optimizer::teacher_lm).
    pub fn teacher_runs(self, runs: usize) -> Self {
        Self { teacher_runs: Some(runs), ..self }
    }

    /// Refuses an option that would be ignored under this plan.
    fn check_options(&self, algorithm: &str, options: &Options) -> Result<()> {
        let unused = if options.teacher.is_some() && self.teacher_runs.is_none() {
            "teacher_lm"
        } else if options.proposer.is_some() && self.proposals.is_none() {
            "proposer_lm"
        } else if options.stop_at.is_some() && !self.is_race {
            "stop_at"
        } else if options.formats == Some(true) && !self.is_race {
            "formats"
        } else {
            return Ok(());
        };
        Err(bad_option(format!("`{algorithm}` has no use for `{unused}`; remove that option")))
    }
}

/// An algorithm's [`Plan`], fitted to the program, the examples and the user's options.
#[derive(Debug, Clone, Copy)]
pub(super) struct Schedule {
    pub plan: Plan,
    /// How many runs the whole search may take.
    pub runs: usize,
    /// How many validation examples it uses.
    pub examples: usize,
    /// On how many of those the winner has to be compared with the original.
    pub compared_examples: usize,
    /// How many examples a candidate is given in one round of the race.
    pub round_examples: usize,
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

        let further_predictors = size.predictors.clamp(1, MAX_PREDICTORS_COUNTED) - 1;
        let added_runs = plan.runs as f64 * further_predictors as f64 * plan.growth;
        let mut runs = plan.runs.saturating_add(added_runs as usize);
        if let Some(calls) = options.budget.and_then(|budget| budget.limit().calls) {
            let affordable = calls / predictors.len().max(1) as u64;
            runs = runs.min(affordable.try_into().unwrap_or(usize::MAX));
        }

        let mut examples = size.validation.min(plan.validation_examples);
        if size.validation > 0 {
            check_nonzero("validation_examples", examples)?;
        }
        let mut compared_examples = examples;
        if plan.is_race {
            let wanted = MIN_COMPARED_EXAMPLES.max(runs / 8);
            let affordable = runs.div_ceil(3).max(1);
            compared_examples = examples.min(wanted).min(affordable);
        }
        let round_examples = (runs.isqrt() / 4).max(4);
        if options.full_validation {
            runs = runs.saturating_add(2 * (size.validation - compared_examples));
            examples = size.validation;
            compared_examples = size.validation;
        }
        Ok(Self { plan, runs, examples, compared_examples, round_examples })
    }

    /// How many examples a new candidate is given.
    pub fn first_examples(&self) -> usize {
        (self.round_examples + self.round_examples / 2).min(self.examples)
    }
}
