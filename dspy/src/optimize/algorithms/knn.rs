use std::mem::take;

use super::NEAREST_DEMOS;
use crate::embed::Embedder;
use crate::error::Result;
use crate::optimize::search::{ORIGINAL, Submission, TraceLimits};
use crate::optimize::{Algorithm, Optimizer, Plan, Search, TaskSize};
use crate::program::Nearest;
use crate::util::options::check_nonzero;

/// Gives each predictor the whole training set, of which each call shows the demos nearest to
/// its input. A predictor that the labels do not fit gets the calls of passing runs. The demos
/// stay if they raise the validation score, and are saved with the program.
///
/// ```no_run
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # async fn tune(cx: &Context, train: &[ExampleOf<Qa>], val: &[ExampleOf<Qa>]) -> Result<()> {
/// let mut program = Predict::<Qa>::new();
/// let metric = |example: &ExampleOf<Qa>, out: &QaOutput| example.expected == *out;
/// let run = KnnFewShot::new(metric).k(5).compile(cx, &mut program, train, val).await?;
/// # Ok(()) }
/// ```
pub type KnnFewShot<'m, I, L, O> = Optimizer<'m, KnnFewShotAlgorithm, I, L, O>;

/// The algorithm of [`KnnFewShot`].
#[derive(Debug, Clone)]
pub struct KnnFewShotAlgorithm {
    nearest: Nearest,
}

impl Default for KnnFewShotAlgorithm {
    fn default() -> Self {
        Self { nearest: Nearest::new(NEAREST_DEMOS) }
    }
}

impl<I, L, O> KnnFewShot<'_, I, L, O> {
    /// Sets how many demos a call shows. The default is 4.
    pub fn k(mut self, demos: usize) -> Self {
        self.algorithm_mut().nearest.k = demos;
        self
    }

    /// Compares inputs with this embedder. Without one, it compares their words, by TF-IDF.
    ///
    /// After `load`, give it to the program again with
    /// [`attach_embedder`](crate::Parameters::attach_embedder).
    pub fn embedder(mut self, embedder: &Embedder) -> Self {
        self.algorithm_mut().nearest = self.algorithm().nearest.clone().embedder(embedder);
        self
    }
}

impl Algorithm for KnnFewShotAlgorithm {
    fn name(&self) -> &'static str {
        "KnnFewShot"
    }

    fn plan(&self, size: TaskSize) -> Result<Plan> {
        check_nonzero("k", self.nearest.k)?;
        let plan = Plan::single_candidate(size.train);
        Ok(plan.teacher_runs(size.train).demos(self.nearest.k))
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        let mut candidate = search.original();
        let mut pools = search.labelled_demos();
        let mut needing_traces = search.tunable_predictors();
        needing_traces.retain(|&predictor| !search.is_fully_labelled(predictor, &pools));
        if !needing_traces.is_empty() {
            let runs = search.passing_runs(&candidate, TraceLimits::default()).await?;
            let mut traced = search.traced_demos(&runs);
            for predictor in needing_traces {
                if !traced[predictor].is_empty() {
                    pools[predictor] = take(&mut traced[predictor]);
                }
            }
        }
        for (choice, demos) in candidate.iter_mut().zip(pools) {
            if !demos.is_empty() {
                choice.demos = demos;
                choice.nearest = Some(self.nearest.clone());
            }
        }
        search.submit(vec![Submission::new(candidate, [ORIGINAL])]).await
    }
}
