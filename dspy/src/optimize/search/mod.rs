//! What an [`Algorithm`] works with.
//!
//! An algorithm only makes [`Candidate`]s. The [`Search`] scores them all on one order of
//! validation examples, a few at a time, and spends its plan on those that may still be the best.
//! The algorithm can run the program on training examples, but it never sees a validation example.
//!
//! The winner is then compared with the original on examples that took no part in choosing it: the
//! validation examples that the race did not reach, and the training examples that the algorithm
//! neither ran nor read. The `Search` keeps track of those, so an algorithm has nothing to do.

mod candidate;
mod confirm;
mod demos;
mod executor;
mod formats;
mod job;
mod length;
mod prompts;
mod propose;
mod race;
mod shorten;
mod stages;
mod strategy;
mod surrogate;
mod unused;
mod verdict;

use std::collections::HashSet;
use std::fmt;

pub use fastrand::Rng;
use serde_json::Value;

use self::candidate::PromptStore;
pub use self::candidate::{Candidate, Choice, DemoId, InstructionId, Submission};
use self::confirm::Comparison;
pub use self::demos::{DemoLimits, DemoPools, TraceLimits};
use self::executor::Executor;
use self::formats::FormatOption;
pub use self::job::{Job, Rollout};
pub use self::propose::{Case, ProposalMethod, ProposalRequest};
pub use self::race::ScoredCandidate;
pub(super) use self::stages::optimize;
pub use self::strategy::Strategy;
use self::surrogate::Surrogate;
use self::unused::SeenRows;
use super::Algorithm;
use super::dataset::Dataset;
use super::options::Options;
pub use super::predictors::NamedPredictor;
use super::predictors::with_options;
use super::schedule::Schedule;
use super::task::Task;
use crate::context::{Context, Kind};
use crate::error::Result;
use crate::lm::Lm;
use crate::predict::policy::Models;
use crate::program::{Demo, Example};
use crate::util::options::bad_option;

/// The index in [`Search::scored`] of the program as it came.
pub const ORIGINAL: usize = 0;

/// One optimization in progress, which [`Algorithm::search`] drives.
///
/// Its methods take and give three kinds of index: a *predictor* is an index into
/// [`predictors`](Self::predictors), a *row* is one into [`train`](Self::train), and a candidate
/// that has been scored is named by its index in [`scored`](Self::scored).
pub struct Search<'a> {
    name: &'static str,
    options: &'a Options,
    predictors: Vec<NamedPredictor<'a>>,
    dataset: Dataset,
    schedule: Schedule,
    rng: Rng,
    store: PromptStore,
    scored: Vec<ScoredCandidate>,
    surrogate: Surrogate,
    executor: Executor<'a>,
    /// The validation rows, in the order in which every candidate gets them.
    validation_order: Vec<usize>,
    /// The training rows in a random order. The first ones are kept back for the confirmation.
    train_order: Vec<usize>,
    seen_rows: SeenRows,
    /// The training rows that the current pass over them has not given out yet.
    train_queue: Vec<usize>,
    /// For each predictor, the formats that give it different prompts.
    formats: Vec<Vec<FormatOption>>,
    /// The calls made and the leader's estimated score, after each round.
    curve: Vec<(u64, f64)>,
    events_emitted: usize,
    proposals_made: usize,
    /// Why each proposal that gave no new instruction was skipped.
    skipped_proposals: Vec<String>,
    /// The candidate to compare with the original, once the race is over.
    winner: Option<usize>,
    comparison: Comparison,
    /// The last refusal of a budget.
    stopped: Option<String>,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        algorithm: &impl Algorithm,
        options: &'a Options,
        cx: &Context,
        task: &'a dyn Task,
    ) -> Result<Self> {
        let predictors = with_options(task.predictors(), options)?;
        let dataset = task.dataset()?;
        let schedule = Schedule::new(algorithm, options, &dataset, &predictors)?;
        dataset.check(&predictors)?;

        let mut rng = Rng::with_seed(options.seed);
        let mut validation_order: Vec<_> = dataset.validation().collect();
        rng.shuffle(&mut validation_order);
        let mut train_order: Vec<_> = dataset.train().collect();
        rng.clone().shuffle(&mut train_order);
        let mut store = PromptStore::default();
        let original = store.add_original(&predictors, &dataset);
        let tries_formats = schedule.plan.is_race && options.formats.unwrap_or(true);
        let formats_of = |predictor| formats::distinct(cx, predictor, tries_formats);
        let search = Self {
            name: algorithm.name(),
            executor: Executor::new(cx, options, task, &predictors, schedule.total_runs())?,
            formats: predictors.iter().map(formats_of).collect(),
            scored: vec![ScoredCandidate::new(Submission::new(original, []))],
            surrogate: Surrogate::default(),
            train_queue: Vec::new(),
            curve: Vec::new(),
            events_emitted: 0,
            proposals_made: 0,
            skipped_proposals: Vec::new(),
            seen_rows: SeenRows::new(train_order.len()),
            winner: None,
            comparison: Comparison::default(),
            stopped: None,
            options,
            predictors,
            dataset,
            schedule,
            rng,
            store,
            validation_order,
            train_order,
        };
        search.check_original_fits()?;
        algorithm.check(&search)?;
        Ok(search)
    }

    /// The program's predictors, in the order in which a [`Candidate`] has their choices.
    pub fn predictors(&self) -> &[NamedPredictor<'a>] {
        &self.predictors
    }

    /// The predictors that are not frozen. There is at least one.
    pub fn tunable_predictors(&self) -> Vec<usize> {
        (0..self.predictors.len()).filter(|&index| !self.predictors[index].is_frozen).collect()
    }

    /// The context of the search, with its budgets and its cache.
    pub fn context(&self) -> &Context {
        &self.executor.cx
    }

    /// The model that answers a predictor first: its own, or else the context's.
    pub fn lm_of(&self, predictor: usize) -> Lm {
        Models::first_of(self.predictors[predictor].predictor, self.context())
    }

    /// A bar for other work than runs, unless the user has turned progress off.
    #[cfg(feature = "finetune")]
    pub(super) fn progress_bar(&self, steps: usize) -> indicatif::ProgressBar {
        crate::eval::runner::progress_bar(self.options.progress, steps)
    }

    /// The program as it came, to be changed into a new candidate.
    pub fn original(&self) -> Candidate {
        self.scored[ORIGINAL].candidate.clone()
    }

    /// The random number generator, which starts from the optimizer's seed.
    pub fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    /// Stores an instruction for use in candidates. The same text always gets the same id.
    pub fn add_instruction(&mut self, text: impl Into<String>) -> InstructionId {
        self.store.add_instruction(text.into(), None)
    }

    /// The text of an instruction.
    pub fn instruction(&self, id: InstructionId) -> &str {
        self.store.instruction(id)
    }

    /// Stores a demo for use in candidates. If it shows the input of a training example, it is
    /// left out of the runs on that example.
    pub fn add_demo(&mut self, demo: Demo) -> DemoId {
        let source = self.dataset.source_of(&demo);
        self.store.add_demo(demo, source)
    }

    /// The demo with this id. Reading it excludes its source example from the held-out examples.
    pub fn demo(&self, id: DemoId) -> &Demo {
        self.mark_source_seen(id);
        self.store.demo(id)
    }

    /// All the training examples, as JSON. After this call, none of them can serve as a held-out
    /// example for the final comparison. Prefer [`train_len`](Self::train_len) and
    /// [`train_example`](Self::train_example) if they are enough.
    pub fn train(&self) -> &[Example<Value, Value>] {
        self.dataset.train().for_each(|row| self.seen_rows.insert(row));
        &self.dataset.rows[self.dataset.train()]
    }

    /// How many training examples there are.
    pub fn train_len(&self) -> usize {
        self.dataset.train().len()
    }

    /// One training example, as JSON.
    ///
    /// # Errors
    /// If there is no such row.
    pub fn train_example(&self, row: usize) -> Result<&Example<Value, Value>> {
        if !self.dataset.train().contains(&row) {
            return Err(bad_option(format!("there is no training row {row}")));
        }
        self.seen_rows.insert(row);
        Ok(&self.dataset.rows[row])
    }

    /// Up to `count` different training rows. Successive calls go through the set in a random
    /// order before they start again. Where the validation set is too small to confirm the winner
    /// of a race, up to half of the rows are kept back for that.
    pub fn next_train_rows(&mut self, count: usize) -> Vec<usize> {
        let learning_rows = &self.train_order[self.schedule.spare_train..];
        let mut rows = Vec::new();
        let mut given = HashSet::new();
        while rows.len() < count.min(learning_rows.len()) {
            if self.train_queue.is_empty() {
                self.train_queue.extend(learning_rows);
                self.train_queue.sort_unstable();
                self.rng.shuffle(&mut self.train_queue);
            }
            rows.extend(self.train_queue.pop().filter(|&row| given.insert(row)));
        }
        rows
    }

    /// Runs the program and the metric once for each job, and gives the results in order. A job
    /// that has been run before is not run again. A run that fails scores 0.
    ///
    /// # Errors
    /// Whatever ends the search, such as a used-up budget or a silent server, and a job whose row
    /// is not in the training set.
    pub async fn run(&mut self, jobs: Vec<Job>) -> Result<Vec<Rollout>> {
        for job in &jobs {
            self.store.check(&job.candidate, &self.predictors)?;
            self.train_example(job.row)?;
        }
        self.run_any_rows(jobs).await
    }

    async fn run_any_rows(&mut self, mut jobs: Vec<Job>) -> Result<Vec<Rollout>> {
        for job in &mut jobs {
            // A demo that was made from the example would give away its answer.
            let row = self.dataset.first_with_same_input(job.row);
            self.store.remove_demos_from_row(&mut job.candidate, row);
        }
        let (step_cx, span) = self.executor.cx.clone().open(Kind::Step, || "step".into());
        let result =
            self.executor.run(&step_cx, &jobs, &self.store, &self.dataset, &self.predictors).await;
        if let Ok(rollouts) = &result
            && !rollouts.is_empty()
        {
            let sum: f64 = rollouts.iter().map(|rollout| rollout.score.value()).sum();
            span.set_count("dspy.examples", rollouts.len());
            span.set("dspy.score", sum / rollouts.len() as f64);
        }
        span.end(result.as_ref().err());
        result
    }

    /// Fails if the server fell silent at the end of the runs so far, or if they all failed.
    pub(super) fn check_runs(&self) -> Result<()> {
        self.executor.finish()?;
        self.executor.check_has_scored()
    }
}

impl fmt::Debug for Search<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Search")
            .field("algorithm", &self.name)
            .field("candidates", &self.scored.len())
            .field("progress", &self.progress())
            .finish_non_exhaustive()
    }
}
