use crate::error::Result;
use crate::optimize::search::{DemoLimits, ORIGINAL, Submission, TraceLimits};
use crate::optimize::{Algorithm, Optimizer, Plan, Search, TaskSize};
use crate::util::options::check_count;

const MAX_ROUNDS: usize = 64;

/// Runs the program on training examples, and makes demos of the calls in the runs that pass.
/// So inner steps, reasoning and tool calls get demos with no labels of their own. Labelled
/// examples fill the rest. The demos stay if they raise the validation score.
///
/// ```no_run
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # async fn tune(cx: &Context, train: &[ExampleOf<Qa>], val: &[ExampleOf<Qa>]) -> Result<()> {
/// let mut program = ChainOfThought::<Qa>::new();
/// let metric = |example: &ExampleOf<Qa>, out: &QaOutput| example.expected == *out;
/// let run = Bootstrap::new(metric).max_demos(4).compile(cx, &mut program, train, val).await?;
/// # Ok(()) }
/// ```
pub type Bootstrap<'m, I, L, O> = Optimizer<'m, BootstrapAlgorithm, I, L, O>;

/// The algorithm of [`Bootstrap`].
#[derive(Debug, Clone)]
pub struct BootstrapAlgorithm {
    demos: DemoLimits,
    pub(in crate::optimize) rounds: usize,
}

impl Default for BootstrapAlgorithm {
    fn default() -> Self {
        Self { demos: DemoLimits::default(), rounds: 1 }
    }
}

impl<I, L, O> Bootstrap<'_, I, L, O> {
    /// Sets how often an example may be tried, each time as another sample, from 1 to 64. The
    /// default is 1.
    pub fn rounds(mut self, rounds: usize) -> Self {
        self.algorithm_mut().rounds = rounds;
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

impl Algorithm for BootstrapAlgorithm {
    fn name(&self) -> &'static str {
        "Bootstrap"
    }

    fn plan(&self, size: TaskSize) -> Result<Plan> {
        check_count("rounds", self.rounds, MAX_ROUNDS)?;
        let teacher_runs = size.train * self.rounds;
        let plan = Plan::single_candidate(teacher_runs);
        Ok(plan.teacher_runs(teacher_runs).demos(self.demos.total))
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        let labelled = search.labelled_demos();
        let teacher = search.teacher_candidate(&labelled, self.demos);
        let passes = self.demos.bootstrapped.min(self.demos.total);
        let limits = TraceLimits { passes, rounds: self.rounds, ..TraceLimits::default() };
        let runs = search.passing_runs(&teacher, limits).await?;
        let traced = search.traced_demos(&runs);
        let candidate = search.original_with_demos(&traced, &labelled, self.demos);
        search.submit(vec![Submission::new(candidate, [ORIGINAL])]).await
    }
}
