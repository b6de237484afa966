//! One run of the program, as it is asked for and as it went.

use std::sync::Arc;

use super::Candidate;
use crate::error::Error;
use crate::eval::Score;
use crate::program::Demo;

/// A request to run one candidate on one training row. See [`Search::run`](super::Search::run).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[must_use]
pub struct Job {
    /// The jobs of one candidate share it, as it may list every training example.
    pub(super) candidate: Arc<Candidate>,
    pub(super) row: usize,
    pub(super) sample: u32,
    pub(super) by_teacher: bool,
}

impl Job {
    /// A run of this candidate on this row.
    pub fn new(candidate: &Candidate, row: usize) -> Self {
        Self { candidate: Arc::new(candidate.clone()), row, sample: 0, by_teacher: false }
    }

    /// A run of this candidate on each of the rows.
    pub fn for_rows(candidate: &Candidate, rows: impl IntoIterator<Item = usize>) -> Vec<Self> {
        let template = Self::new(candidate, 0);
        rows.into_iter().map(|row| Self { row, ..template.clone() }).collect()
    }

    /// Asks for another answer, as [`Context::with_sample`](crate::Context::with_sample) does.
    pub fn sample(self, number: u32) -> Self {
        Self { sample: number, ..self }
    }

    /// Has the [teacher](crate::Optimizer::teacher_lm) answer, if the user has named one.
    pub fn by_teacher(self) -> Self {
        Self { by_teacher: true, ..self }
    }
}

/// How a [`Job`] went.
#[derive(Debug, Clone)]
pub struct Rollout {
    /// The row that it ran on.
    pub row: usize,
    /// The score and the metric's feedback. The score is 0 after an error.
    pub score: Score,
    /// Why the program gave no output, or else why the metric gave no score.
    pub error: Option<Error>,
    pub(super) metric_failed: bool,
    /// Each call with the predictor that made it. They are kept for training rows only.
    pub(super) calls: Vec<(usize, Demo)>,
}

impl Rollout {
    /// The input and output of each call that this predictor made.
    pub fn calls_of(&self, predictor: usize) -> Vec<&Demo> {
        let own = self.calls.iter().filter(|(caller, _)| *caller == predictor);
        own.map(|(_, call)| call).collect()
    }
}
