use super::engine::{Algorithm, DemoLimits, Grid, Search, Strategy};
use super::options::{Auto, optimizer};
use crate::error::Result;
use crate::util::options::check_count;

optimizer! {
    /// Draws many sets of demos, labelled and bootstrapped, and races them. It needs no proposer.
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
    RandomSearch(Settings): teaches, races, limits_demos
}

#[derive(Debug, Clone)]
struct Settings {
    demos: DemoLimits,
    candidates: usize,
}

const DEFAULT_CANDIDATES: usize = 32;
const MOST_CANDIDATES: usize = 256;

impl Default for Settings {
    fn default() -> Self {
        Self { demos: DemoLimits::default(), candidates: DEFAULT_CANDIDATES }
    }
}

impl<I, L, O> RandomSearch<'_, I, L, O> {
    /// Sets how many sets are drawn, from 1 to 256, and the plan in proportion. The default is 32.
    pub fn candidates(mut self, sets: usize) -> Self {
        self.settings.candidates = sets;
        self
    }
}

impl Algorithm for Settings {
    const NAME: &'static str = "RandomSearch";

    fn check(&self) -> Result<()> {
        check_count("candidates", self.candidates, MOST_CANDIDATES)
    }

    fn most_examples(&self) -> usize {
        Auto::Heavy.most_examples()
    }

    fn effort(&self, _: usize, val: usize) -> usize {
        2 * val + 20 + 7 * val * self.candidates / DEFAULT_CANDIDATES
    }

    fn most_demos(&self) -> usize {
        self.demos.total
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        search.enter_formats().await?;
        let count = self.candidates.min(search.affordable_entries());
        Grid::of_demos(search, count, self.demos).await?.race(search, Strategy::Bayesian).await
    }
}
