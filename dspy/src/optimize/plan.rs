//! How much work a search is allowed.

use super::options::Options;
use crate::error::Result;
use crate::util::options::bad_option;

/// The size of the task that an [`Algorithm`](super::Algorithm) plans for.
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

/// How much work an [`Algorithm`](super::Algorithm) means to do.
///
/// Work is counted in runs. One run of the program on one example is a run, and so is one request
/// to the proposer. A run counts even if a cache answers it, so that a warm cache or a checkpoint
/// never changes the result. The runs that shorten and confirm the winner come on top of the plan.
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
    pub(super) runs: usize,
    pub(super) validation_examples: usize,
    pub(super) growth: f64,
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

    /// A plan with no race, which takes at most this many runs to make its candidate.
    ///
    /// The last candidate submitted is the winner. If it is the only one, no validation example
    /// has chosen it, so all of them can confirm it.
    pub fn single_candidate(runs: usize) -> Self {
        Self { is_race: false, growth: 0.0, ..Self::race(runs) }
    }

    /// Races on at most this many validation examples. Some are always kept back for the
    /// confirmation.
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
    pub(super) fn check_options(&self, algorithm: &str, options: &Options) -> Result<()> {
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
