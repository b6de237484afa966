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
/// Work is counted in runs. A run is one call of the program on one example, or one request to the
/// proposer for a new instruction. A run counts even if a cache answers it, so that a warm cache or
/// a checkpoint never changes the result. After the search, the optimizer uses further runs to
/// shorten the best candidate's prompts and to check it on held-out examples.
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
    /// A plan that compares many candidates, using `runs` runs if the program has one predictor.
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

    /// A plan for an algorithm that makes one candidate, using at most `runs` runs to make it.
    ///
    /// The last candidate submitted is the winner. If it is the only one, no validation example was
    /// used to choose it, so all of them can be used to compare it with the original.
    pub fn single_candidate(runs: usize) -> Self {
        Self { is_race: false, growth: 0.0, ..Self::race(runs) }
    }

    /// Limits how many validation examples the search scores candidates on. Some examples are
    /// always held out for the final comparison with the original.
    pub fn validation_examples(self, examples: usize) -> Self {
        Self { validation_examples: examples, ..self }
    }

    /// Sets the fraction by which the number of runs grows for each predictor after the first,
    /// counting at most four more. The default for [`race`](Self::race) is 0.25.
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
