use super::grid::{Grid, planned_teacher_runs};
use super::{Auto, NEAREST_DEMOS};
use crate::error::Result;
use crate::optimize::search::{DemoLimits, ProposalMethod, ProposalRequest};
use crate::optimize::{Algorithm, Optimizer, Plan, Search, Strategy, TaskSize};
use crate::program::Nearest;
use crate::util::options::check_nonzero_if_set;

/// How many worked examples each proposal is grounded in.
const EXAMPLES_SHOWN: usize = 3;

/// Tunes instructions, demos and formats together, after MIPROv2 (Opsahl-Ong et al., 2024).
///
/// It draws sets of demos, has a model propose instructions from the data and the program's
/// types, and compares the combinations. One of the choices is to show each call the training
/// examples nearest to its input, as [`KnnFewShot`](crate::KnnFewShot) does. If that wins, the
/// program and its saved file hold the training set; `nearest(None)` rules it out.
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
pub type Mipro<'m, I, L, O> = Optimizer<'m, MiproAlgorithm, I, L, O>;

/// The algorithm of [`Mipro`].
#[derive(Debug, Clone)]
pub struct MiproAlgorithm {
    auto: Auto,
    demos: DemoLimits,
    nearest: Option<Nearest>,
    strategy: Strategy,
}

impl Default for MiproAlgorithm {
    fn default() -> Self {
        Self {
            auto: Auto::default(),
            demos: DemoLimits::default(),
            nearest: Some(Nearest::new(NEAREST_DEMOS)),
            strategy: Strategy::default(),
        }
    }
}

impl<I, L, O> Mipro<'_, I, L, O> {
    /// Sets how long it searches. The default is [`Auto::Light`].
    pub fn auto(mut self, auto: Auto) -> Self {
        self.algorithm_mut().auto = auto;
        self
    }

    /// Sets how it picks the candidates to score next. The default is [`Strategy::Bayesian`].
    pub fn strategy(mut self, strategy: Strategy) -> Self {
        self.algorithm_mut().strategy = strategy;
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

    /// Sets how each call chooses the demos nearest to its input. `None` leaves this option out of
    /// the search. The default is the 4 demos whose inputs are most similar by TF-IDF.
    ///
    /// If this option wins, the program and its saved file hold up to 10,000 training examples,
    /// and the program cannot be saved for Python.
    pub fn nearest(mut self, nearest: impl Into<Option<Nearest>>) -> Self {
        self.algorithm_mut().nearest = nearest.into();
        self
    }
}

impl MiproAlgorithm {
    /// How many instructions, and how many sets of demos, each predictor has to choose from.
    fn options_per_predictor(&self) -> usize {
        match self.auto {
            Auto::Light => 10,
            Auto::Medium => 18,
            Auto::Heavy => 26,
        }
    }
}

impl Algorithm for MiproAlgorithm {
    fn name(&self) -> &'static str {
        "Mipro"
    }

    fn plan(&self, size: TaskSize) -> Result<Plan> {
        check_nonzero_if_set("k", self.nearest.as_ref().map(|nearest| nearest.k))?;
        let examples = self.auto.validation_examples(size);
        // The first term limits the runs on a small validation set, and the second on a large one.
        let runs = match self.auto {
            Auto::Light => (4 * examples + 12).min(80 + examples),
            Auto::Medium => (8 * examples + 12).min(280 + 2 * examples),
            Auto::Heavy => (12 * examples + 12).min(440 + 3 * examples),
        };
        Ok(Plan::race(runs)
            .validation_examples(examples)
            // Each further predictor brings both instructions and demos to choose among.
            .growth(0.5)
            .proposals(self.options_per_predictor() * size.predictors)
            .teacher_runs(planned_teacher_runs(runs))
            .demos(self.demos.total))
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        let options = self.options_per_predictor().min(search.affordable_candidates());
        let mut grid = Grid::of_demos(search, options, self.demos, self.nearest.as_ref()).await?;

        let original = search.original();
        let predictors = search.tunable_predictors();
        let proposals_each = (options - 1).max(1).min(search.runs_left() / 4 / predictors.len());
        let description =
            if proposals_each > 0 { search.describe_training_set().await? } else { None };
        let mut requests = Vec::new();
        for _ in 0..proposals_each {
            for &predictor in &predictors {
                let shown = search.rng().choose_multiple(&grid.examples[predictor], EXAMPLES_SHOWN);
                let examples = shown.into_iter().map(|&demo| search.describe_demo(demo));
                let facts = description.iter().cloned().chain(examples).collect();
                let current = original[predictor].instruction;
                let method = ProposalMethod::Write(facts);
                requests.push(ProposalRequest { predictor, current, method });
            }
        }
        let proposals = search.propose(requests).await?;
        for (&predictor, proposal) in predictors.iter().cycle().zip(proposals) {
            let instructions = &mut grid.instructions[predictor];
            if let Some(id) = proposal.filter(|id| !instructions.contains(id)) {
                instructions.push(id);
            }
        }
        grid.race(search, self.strategy).await
    }
}
