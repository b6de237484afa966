use super::engine::{Algorithm, ORIGINAL, Search};
use super::options::optimizer;
use crate::error::Result;
use crate::lm::Embedder;
use crate::program::Nearest;
use crate::util::options::check_nonzero;

optimizer! {
    /// Gives each predictor the whole training set, of which each call shows the demos nearest to
    /// its input. A predictor that the labels do not fit gets the calls of passing runs. The demos
    /// stay unless they lower the validation score, and are saved with the program.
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
    KnnFewShot(Settings): teaches
}

#[derive(Debug, Clone)]
struct Settings {
    nearest: Nearest,
}

impl Default for Settings {
    fn default() -> Self {
        Self { nearest: Nearest::new(4) }
    }
}

impl<I, L, O> KnnFewShot<'_, I, L, O> {
    /// Sets how many demos a call shows. The default is 4.
    pub fn k(mut self, demos: usize) -> Self {
        self.settings.nearest.k = demos;
        self
    }

    /// Compares inputs with this embedder. Without one, it compares their words, by TF-IDF.
    ///
    /// After `load`, give it to the program again with
    /// [`attach_embedder`](crate::Parameters::attach_embedder).
    pub fn embedder(mut self, embedder: &Embedder) -> Self {
        self.settings.nearest = self.settings.nearest.embedder(embedder);
        self
    }
}

impl Algorithm for Settings {
    const NAME: &'static str = "KnnFewShot";
    const RACES: bool = false;

    fn check(&self) -> Result<()> {
        check_nonzero("k", self.nearest.k)
    }

    fn effort(&self, train: usize, val: usize) -> usize {
        train + 2 * val
    }

    fn most_demos(&self) -> usize {
        self.nearest.k
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        let (mut candidate, mut labelled) = (search.original(), search.labelled_demos());
        let mut unlabelled = search.open_parts();
        unlabelled.retain(|&part| !search.are_whole(part, &labelled));
        if !unlabelled.is_empty() {
            let runs = search.passing_runs(&candidate, (usize::MAX, usize::MAX), 1).await?;
            let mut traced = search.traced_demos(&runs);
            unlabelled.retain(|&part| !traced[part].is_empty());
            unlabelled.into_iter().for_each(|it| labelled[it] = std::mem::take(&mut traced[it]));
        }
        for (choice, demos) in candidate.iter_mut().zip(labelled).filter(|it| !it.1.is_empty()) {
            (choice.demos, choice.nearest) = (demos, Some(self.nearest.clone()));
        }
        search.enter(vec![(candidate, vec![ORIGINAL])]).await
    }
}
