use super::engine::{Algorithm, DemoLimits, ORIGINAL, Search};
use super::options::optimizer;
use crate::error::Result;
use crate::util::options::bad_option;

optimizer! {
    /// Gives each predictor some training examples as demos, and keeps them unless they lower the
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
    LabeledFewShot(Settings):
}

#[derive(Debug, Clone, Default)]
struct Settings {
    demos: DemoLimits,
}

impl<I, L, O> LabeledFewShot<'_, I, L, O> {
    /// Sets how many demos each predictor gets. The default is 16.
    pub fn k(mut self, demos: usize) -> Self {
        self.settings.demos.total = demos;
        self
    }
}

impl Algorithm for Settings {
    const NAME: &'static str = "LabeledFewShot";
    const RACES: bool = false;

    fn effort(&self, _: usize, val: usize) -> usize {
        2 * val
    }

    fn most_demos(&self) -> usize {
        self.demos.total
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        let labelled = search.labelled_demos();
        if labelled.iter().all(Vec::is_empty) {
            return Err(bad_option(
                "the examples fit no predictor's inputs and outputs by name and type; \
                 `Bootstrap` makes demos without labels",
            ));
        }
        let candidate = search.with_demos(search.original(), [&[], &labelled], self.demos);
        search.enter(vec![(candidate, vec![ORIGINAL])]).await
    }
}
