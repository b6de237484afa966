use crate::error::Result;
use crate::optimize::search::{DemoLimits, DemoPools, ORIGINAL, Submission};
use crate::optimize::{Algorithm, Optimizer, Plan, Search, TaskSize};
use crate::util::options::bad_option;

/// Gives each predictor some training examples as demos, and keeps them if they raise the
/// validation score. The draw covers as many different labels as it can.
///
/// ```no_run
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # async fn tune(cx: &Context, train: &[ExampleOf<Qa>], val: &[ExampleOf<Qa>]) -> Result<()> {
/// let mut program = Predict::<Qa>::new();
/// let metric = |example: &ExampleOf<Qa>, out: &QaOutput| example.expected == *out;
/// let run = LabeledFewShot::new(metric).k(8).compile(cx, &mut program, train, val).await?;
/// # Ok(()) }
/// ```
pub type LabeledFewShot<'m, I, L, O> = Optimizer<'m, LabeledFewShotAlgorithm, I, L, O>;

/// The algorithm of [`LabeledFewShot`].
#[derive(Debug, Clone, Default)]
pub struct LabeledFewShotAlgorithm {
    demos: DemoLimits,
}

impl<I, L, O> LabeledFewShot<'_, I, L, O> {
    /// Sets how many demos each predictor gets. The default is 16.
    pub fn k(mut self, demos: usize) -> Self {
        self.algorithm_mut().demos.total = demos;
        self
    }
}

impl Algorithm for LabeledFewShotAlgorithm {
    fn name(&self) -> &'static str {
        "LabeledFewShot"
    }

    fn plan(&self, _: TaskSize) -> Result<Plan> {
        Ok(Plan::single_candidate(0).demos(self.demos.total))
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        let labelled = search.labelled_demos();
        if labelled.iter().all(Vec::is_empty) {
            return Err(bad_option(
                "the examples fit no predictor's inputs and outputs by name and type; \
                 `Bootstrap` makes demos without labels",
            ));
        }
        let candidate = search.original_with_demos(&DemoPools::new(), &labelled, self.demos);
        search.submit(vec![Submission::new(candidate, [ORIGINAL])]).await
    }
}
