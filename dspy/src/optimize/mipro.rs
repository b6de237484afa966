use super::engine::{Algorithm, Ask, DemoLimits, Grid, Method, Search, Strategy, describe_call};
use super::options::{Auto, optimizer};
use crate::error::Result;

/// How many worked examples each proposal is grounded in.
const EXAMPLES_SHOWN: usize = 3;

optimizer! {
    /// Tunes instructions, demos and formats together, after MIPROv2 (Opsahl-Ong et al., 2024).
    ///
    /// It draws sets of demos, has a model propose instructions from the data and the program's
    /// types, and races the combinations.
    ///
    /// ```no_run
    /// # use dspy::prelude::*;
    /// # sig!(Qa: question -> answer);
    /// # async fn tune(cx: &Context, train: &[ExampleOf<Qa>], val: &[ExampleOf<Qa>]) -> Result<()> {
    /// let mut program = Predict::<Qa>::new();
    /// let metric = |example: &ExampleOf<Qa>, out: &QaOutput| example.expected == *out;
    /// let run = Mipro::new(metric).auto(Auto::Light).compile(cx, &mut program, train, val).await?;
    /// # Ok(()) }
    /// ```
    Mipro(Settings): teaches, proposes, races, limits_demos
}

#[derive(Debug, Clone, Default)]
struct Settings {
    auto: Auto,
    demos: DemoLimits,
    strategy: Strategy,
}

impl<I, L, O> Mipro<'_, I, L, O> {
    /// Sets how long it searches. The default is [`Auto::Light`].
    pub fn auto(mut self, auto: Auto) -> Self {
        self.settings.auto = auto;
        self
    }

    /// Sets how it picks the candidates to score next. The default is [`Strategy::Bayesian`].
    pub fn strategy(mut self, strategy: Strategy) -> Self {
        self.settings.strategy = strategy;
        self
    }
}

impl Algorithm for Settings {
    const NAME: &'static str = "Mipro";
    // Each step brings both instructions and demos to choose among.
    const GROWTH: usize = 2;

    fn most_examples(&self) -> usize {
        self.auto.most_examples()
    }

    fn effort(&self, _: usize, val: usize) -> usize {
        let (per_example, for_many) =
            self.auto.pick((4, 168 + val), (8, 340 + 2 * val), (12, 500 + 3 * val));
        (per_example * val + 12).min(for_many)
    }

    fn most_demos(&self) -> usize {
        self.demos.total
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        search.enter_formats().await?;
        let count = self.auto.pick(10, 18, 26).min(search.affordable_entries());
        let mut grid = Grid::of_demos(search, count, self.demos).await?;
        let (original, parts) = (search.original(), search.open_parts());
        let proposals = (count - 1).max(1).min(search.room() / 4 / parts.len());
        let description = if proposals > 0 { search.describe_data().await? } else { None };
        let mut asks = Vec::new();
        for &part in parts.iter().cycle().take(parts.len() * proposals) {
            let shown = search.random.choose_multiple(&grid.samples[part], EXAMPLES_SHOWN);
            let examples = shown.into_iter().map(|&demo| describe_call(search.stock.demo(demo)));
            let facts = description.iter().cloned().chain(examples).collect();
            asks.push(Ask { part, from: original[part].instruction, method: Method::Write(facts) });
        }
        for (&part, id) in parts.iter().cycle().zip(search.propose(asks).await?) {
            let known = &mut grid.instructions[part];
            known.extend(id.filter(|id| !known.contains(id)));
        }
        grid.race(search, self.strategy).await
    }
}
