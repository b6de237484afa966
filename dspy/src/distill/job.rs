use std::fmt;

use super::Classifier;
use crate::cascade::Cascade;
use crate::context::{Budget, Context};
use crate::error::{Error, Result};
use crate::eval::text::dollars;
use crate::program::{Module, Signature};
use crate::record::{Certificate, Guarantee, Spend};

/// Which model produced one output of a [`Distilled`] job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OutputSource {
    /// The teacher was asked. The output is its answer, or its error.
    Teacher,
    /// The classifier answered, under the job's certificate.
    Student,
    /// The job stopped first. The output is the error that stopped it.
    Unanswered,
}

/// The result of a [`Distill`](super::Distill) job: an output for each input. It prints its
/// certificate and its cost.
pub struct Distilled<S: Signature> {
    pub(super) outputs: Vec<Result<S::Output>>,
    pub(super) sources: Vec<OutputSource>,
    pub(super) outcome: Result<Certificate>,
    pub(super) spend: Spend,
    pub(super) student: Classifier<S>,
    /// A random sample of the inputs that the student did not learn from.
    pub(super) held_out: Vec<S::Input>,
    pub(super) guarantee: Guarantee,
    /// What the job left of its budget, if it had one.
    pub(super) budget_left: Option<Budget>,
}

impl<S: Signature> Distilled<S> {
    /// Each input's output, in the order of the inputs.
    pub fn outputs(&self) -> &[Result<S::Output>] {
        &self.outputs
    }

    /// The outputs, to keep.
    pub fn into_outputs(self) -> Vec<Result<S::Output>> {
        self.outputs
    }

    /// Who gave each output.
    pub fn sources(&self) -> &[OutputSource] {
        &self.sources
    }

    /// What is promised of the outputs.
    ///
    /// # Errors
    /// What stopped the job early, such as its budget or an outage. Then only the teacher's rows
    /// have outputs.
    pub fn certificate(&self) -> Result<&Certificate> {
        self.outcome.as_ref().map_err(Error::clone)
    }

    /// How many rows the teacher was asked about, for training and certifying together.
    pub fn teacher_calls(&self) -> usize {
        self.sources.iter().filter(|source| **source == OutputSource::Teacher).count()
    }

    /// The tokens and the cost of the teacher and the embedder together.
    pub fn spend(&self) -> Spend {
        self.spend
    }

    /// The classifier that was learned.
    pub fn student(&self) -> &Classifier<S> {
        &self.student
    }

    /// A cascade of the student and `teacher`, with the job's guarantee for new inputs like the
    /// file's.
    ///
    /// The job's own certificate covers only the file. So this calibrates on rows that were kept
    /// from training, which takes at most one more call for each: a twentieth of the file, from
    /// 200 to 2,000 rows, or a fifth of a small file. These calls may spend what the job left of
    /// its budget.
    ///
    /// # Errors
    /// As [`Cascade::calibrate`].
    pub async fn cascade<M>(&self, cx: &Context, teacher: M) -> Result<Cascade<Classifier<S>, M>>
    where
        M: Module<Input = S::Input, Output = S::Output>,
    {
        let cx = &self.budget_left.map_or_else(|| cx.clone(), |budget| cx.with_budget(budget));
        let mut cascade = Cascade::new(self.student.clone(), teacher);
        cascade.calibrate::<S::Input>(cx, &self.held_out, self.guarantee).await?;
        Ok(cascade)
    }
}

impl<S: Signature> fmt::Display for Distilled<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.outcome {
            Ok(certificate) => writeln!(f, "{certificate}")?,
            Err(error) => writeln!(f, "The job stopped early, and promises nothing: {error}")?,
        }
        let failed = self.outputs.iter().filter(|output| output.is_err()).count();
        write!(
            f,
            "Teacher calls: {} for {} rows. Rows with no output: {failed}. Cost: {}.",
            self.teacher_calls(),
            self.outputs.len(),
            dollars(self.spend.cost)
        )
    }
}

impl<S: Signature> fmt::Debug for Distilled<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Distilled")
            .field("rows", &self.outputs.len())
            .field("teacher_calls", &self.teacher_calls())
            .field("certificate", &self.outcome)
            .finish_non_exhaustive()
    }
}
