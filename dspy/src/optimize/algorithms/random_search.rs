use super::Auto;
use super::grid::{Grid, planned_teacher_runs};
use crate::error::Result;
use crate::optimize::search::DemoLimits;
use crate::optimize::{Algorithm, Optimizer, Plan, Search, Strategy, TaskSize};
use crate::util::options::check_count;

const DEFAULT_CANDIDATES: usize = 32;
const MAX_CANDIDATES: usize = 256;

/// Draws many random sets of labelled and bootstrapped demos, and compares them on the validation
/// set. It does not change the instructions.
///
/// ```no_run
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # async fn tune(cx: &Context, train: &[ExampleOf<Qa>], val: &[ExampleOf<Qa>]) -> Result<()> {
/// let mut program = Predict::<Qa>::new();
/// let metric = |example: &ExampleOf<Qa>, out: &QaOutput| example.expected == *out;
/// let run = RandomSearch::new(metric).seed(1).compile(cx, &mut program, train, val).await?;
/// # Ok(()) }
/// ```
pub type RandomSearch<'m, I, L, O> = Optimizer<'m, RandomSearchAlgorithm, I, L, O>;

/// The algorithm of [`RandomSearch`].
#[derive(Debug, Clone)]
pub struct RandomSearchAlgorithm {
    demos: DemoLimits,
    candidates: usize,
}

impl Default for RandomSearchAlgorithm {
    fn default() -> Self {
        Self { demos: DemoLimits::default(), candidates: DEFAULT_CANDIDATES }
    }
}

impl<I, L, O> RandomSearch<'_, I, L, O> {
    /// Sets how many sets of demos are drawn, from 1 to 256. The number of program runs grows in
    /// proportion. The default is 32.
    pub fn candidates(mut self, sets: usize) -> Self {
        self.algorithm_mut().candidates = sets;
        self
    }

    /// Sets the most demos that a predictor gets in all. The default is 16.
    pub fn max_demos(mut self, demos: usize) -> Self {
        self.algorithm_mut().demos.total = demos;
        self
    }

    /// Sets how many of them may come from passing traces. The default is 4.
    pub fn max_bootstrapped(mut self, demos: usize) -> Self {
        self.algorithm_mut().demos.bootstrapped = demos;
        self
    }
}

impl Algorithm for RandomSearchAlgorithm {
    fn name(&self) -> &'static str {
        "RandomSearch"
    }

    fn plan(&self, size: TaskSize) -> Result<Plan> {
        check_count("candidates", self.candidates, MAX_CANDIDATES)?;
        let examples = Auto::Heavy.validation_examples(size);
        let runs = 20 + 7 * examples * self.candidates / DEFAULT_CANDIDATES;
        Ok(Plan::race(runs)
            .validation_examples(examples)
            .teacher_runs(planned_teacher_runs(runs))
            .demos(self.demos.total))
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        let demo_sets = self.candidates.min(search.affordable_candidates());
        let grid = Grid::of_demos(search, demo_sets, self.demos, None).await?;
        grid.race(search, Strategy::Bayesian).await
    }
}
