use super::engine::{Algorithm, DemoLimits, ORIGINAL, Search};
use super::options::optimizer;
use crate::error::Result;
use crate::util::options::check_count;

const MOST_ROUNDS: usize = 64;

optimizer! {
    /// Runs the program on training examples, and makes demos of the calls in the runs that pass.
    /// So inner steps, reasoning and tool calls get demos with no labels of their own. Labelled
    /// examples fill the rest. The demos stay unless they lower the validation score.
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
    Bootstrap(Settings): teaches, limits_demos
}

#[derive(Debug, Clone)]
pub(super) struct Settings {
    demos: DemoLimits,
    pub rounds: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { demos: DemoLimits::default(), rounds: 1 }
    }
}

impl<I, L, O> Bootstrap<'_, I, L, O> {
    /// Sets how often an example may be tried, each time as another sample, from 1 to 64. The
    /// default is 1.
    pub fn rounds(mut self, rounds: usize) -> Self {
        self.settings.rounds = rounds;
        self
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.settings
    }
}

impl Algorithm for Settings {
    const NAME: &'static str = "Bootstrap";
    const RACES: bool = false;

    fn check(&self) -> Result<()> {
        check_count("rounds", self.rounds, MOST_ROUNDS)
    }

    fn effort(&self, train: usize, val: usize) -> usize {
        train.saturating_mul(self.rounds).saturating_add(2 * val)
    }

    fn most_demos(&self) -> usize {
        self.demos.total
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        let labelled = search.labelled_demos();
        let teacher = search.teacher(&labelled, self.demos);
        let wanted = self.demos.bootstrapped.min(self.demos.total);
        let runs = search.passing_runs(&teacher, (wanted, usize::MAX), self.rounds).await?;
        let traced = search.traced_demos(&runs);
        let candidate = search.with_demos(search.original(), [&traced, &labelled], self.demos);
        search.enter(vec![(candidate, vec![ORIGINAL])]).await
    }
}
