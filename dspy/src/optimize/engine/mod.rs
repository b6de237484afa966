//! The search that every optimizer drives.
//!
//! An optimizer only makes candidates. The engine scores them all on one order of validation
//! examples, a few at a time, and spends its plan on those that may still be the best.

mod checkpoint;
mod demos;
mod forecast;
mod formats;
mod grid;
mod propose;
mod race;
mod runner;
mod silence;
mod stock;
mod surrogate;
mod task;
mod verdict;

use std::collections::HashSet;

use fastrand::Rng;

pub(super) use self::demos::DemoLimits;
pub use self::forecast::Forecast;
pub(super) use self::forecast::forecast;
pub(super) use self::grid::Grid;
pub(super) use self::propose::{Ask, Method, describe_call};
pub use self::race::Strategy;
use self::runner::Runner;
pub(super) use self::runner::{Job, Rollout};
use self::silence::Silence;
pub(super) use self::stock::Candidate;
use self::stock::Stock;
use self::task::Data;
pub(super) use self::task::{Part, Task, Typed};
use super::Run;
use super::options::Options;
use crate::context::{Context, Kind};
use crate::error::{ErrorKind, Result};
use crate::program::Format;

/// The place of the program as it came, among the entries.
pub(super) const ORIGINAL: usize = 0;
/// The winner meets the original on at least this many examples, where there are as many.
const FEWEST_SHARED: usize = 50;

/// What tells one optimizer from another.
pub(super) trait Algorithm: Sync {
    const NAME: &'static str;
    /// Whether it chooses among candidates. If not, its one candidate meets the original on every
    /// validation example, and wins a tie.
    const RACES: bool = true;
    /// How many quarters of its effort a race adds for each further step of the program.
    const GROWTH: usize = 1;

    /// Refuses a setting that is out of range.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn most_examples(&self) -> usize {
        usize::MAX
    }

    /// How many runs and proposals a program of one step gets, for sets of these sizes.
    fn effort(&self, train: usize, val: usize) -> usize;

    /// The most demos that a prompt gains, for an estimate.
    fn most_demos(&self) -> usize {
        0
    }

    fn search(&self, search: &mut Search<'_>) -> impl Future<Output = Result<()>> + Send;
}

/// How a search means to spend. It counts runs of the program and proposals, whether or not a cache
/// answers them, so that a warm cache or a checkpoint never changes the result.
#[derive(Debug, Clone, Copy)]
pub(super) struct Plan {
    pub effort: usize,
    /// How many validation examples it uses.
    pub examples: usize,
    /// On how many of them the winner has to meet the original.
    shared: usize,
    /// How many a candidate is given at a time.
    block: usize,
}

impl Plan {
    fn new<A: Algorithm>(
        algorithm: &A,
        options: &Options,
        data: &Data,
        parts: &[Part],
    ) -> Result<Self> {
        algorithm.check()?;
        data.check(parts)?;
        let val = data.val().len();
        let mut examples = val.min(algorithm.most_examples());
        let mut effort = algorithm.effort(data.train().len(), examples);
        if A::RACES {
            let more_steps = parts.iter().filter(|part| !part.is_frozen).count().clamp(1, 5) - 1;
            effort += effort * more_steps * A::GROWTH / 4;
        }
        let cap = options.budget.and_then(|budget| budget.limit().calls);
        let affordable = cap.map_or(u64::MAX, |calls| calls / parts.len().max(1) as u64);
        effort = effort.min(affordable.try_into().unwrap_or(usize::MAX));
        let mut shared = match A::RACES {
            true => examples.min(FEWEST_SHARED.max(effort / 8)).min(effort.div_ceil(3).max(1)),
            false => examples,
        };
        let block = (effort.isqrt() / 4).max(4);
        if options.validates_fully {
            effort += 2 * (val - shared);
            (examples, shared) = (val, val);
        }
        Ok(Self { effort, examples, shared, block })
    }

    /// How many examples a new candidate is given.
    pub fn entry(&self) -> usize {
        (self.block + self.block / 2).min(self.examples)
    }
}

/// A candidate that has been scored.
pub(super) struct Entry {
    pub candidate: Candidate,
    /// The entries that it was made from.
    pub parents: Vec<usize>,
    /// Its scores on the first validation examples, in the shared order.
    pub scores: Vec<f64>,
    /// The search's calls when it was last scored.
    calls: u64,
}

impl Entry {
    pub fn mean(&self) -> f64 {
        self.scores.iter().sum::<f64>() / self.scores.len().max(1) as f64
    }
}

pub(super) struct Search<'a> {
    name: &'static str,
    races: bool,
    options: &'a Options,
    pub parts: Vec<Part<'a>>,
    pub data: Data,
    pub plan: Plan,
    pub random: Rng,
    pub stock: Stock,
    pub entries: Vec<Entry>,
    /// What is believed of each entry.
    beliefs: surrogate::Beliefs,
    runner: Runner<'a>,
    val_order: Vec<usize>,
    /// The training rows that this pass over them has yet to give.
    train_queue: Vec<usize>,
    /// For each part, the formats that give it different prompts, with their lengths.
    formats: Vec<Vec<(Format, usize)>>,
    /// The calls made and the leader's estimated score, after each round.
    curve: Vec<(u64, f64)>,
    steps_told: usize,
    proposals: usize,
    /// Of the original's validation runs, whose zeros would pass for a gain.
    original_silence: Silence,
    proposer_silence: Silence,
}

impl<'a> Search<'a> {
    pub fn new<A: Algorithm>(
        algorithm: &A,
        options: &'a Options,
        cx: &Context,
        task: &'a dyn Task,
    ) -> Result<Self> {
        let (parts, data) = (task::parts(task, options)?, task.data()?);
        let plan = Plan::new(algorithm, options, &data, &parts)?;
        let mut random = Rng::with_seed(options.seed);
        let mut val_order: Vec<_> = data.val().collect();
        random.shuffle(&mut val_order);
        let mut stock = Stock::default();
        let candidate = stock.original(&parts, &data);
        let is_tried = A::RACES && options.searches_formats;
        Ok(Self {
            name: A::NAME,
            races: A::RACES,
            runner: Runner::new(cx, options, task, &parts, plan.effort)?,
            formats: parts.iter().map(|part| formats::distinct(cx, part, is_tried)).collect(),
            entries: vec![Entry { candidate, parents: Vec::new(), scores: Vec::new(), calls: 0 }],
            beliefs: surrogate::Beliefs::default(),
            train_queue: Vec::new(),
            curve: Vec::new(),
            steps_told: 0,
            proposals: 0,
            original_silence: Silence::default(),
            proposer_silence: Silence::default(),
            options,
            parts,
            data,
            plan,
            random,
            stock,
            val_order,
        })
    }

    pub fn original(&self) -> Candidate {
        self.entries[ORIGINAL].candidate.clone()
    }

    /// The places of the parts that may change.
    pub fn open_parts(&self) -> Vec<usize> {
        (0..self.parts.len()).filter(|&part| !self.parts[part].is_frozen).collect()
    }

    /// The next training rows, with no repeats among them. Each pass over the set is shuffled.
    pub fn next_train(&mut self, count: usize) -> Vec<usize> {
        let (mut rows, mut given) = (Vec::new(), HashSet::new());
        while rows.len() < count.min(self.data.train().len()) {
            if self.train_queue.is_empty() {
                self.train_queue.extend(self.data.train());
                self.random.shuffle(&mut self.train_queue);
            }
            rows.extend(self.train_queue.pop().filter(|&row| given.insert(row)));
        }
        rows
    }

    /// Runs the program once for each job. No example sees a demo that was made from it.
    pub async fn run(&mut self, mut jobs: Vec<Job>) -> Result<Vec<Rollout>> {
        for job in &mut jobs {
            self.stock.hide(&mut job.candidate, self.data.first_alike(job.row));
        }
        let (step, span) = self.runner.cx.clone().open(Kind::Step, || "step".into());
        let result = self.runner.run(&step, &jobs, &self.stock, &self.data, &self.parts).await;
        if let Ok(rollouts @ [_, ..]) = result.as_deref() {
            let sum: f64 = rollouts.iter().map(|rollout| rollout.score.value()).sum();
            span.set_count("dspy.examples", rollouts.len());
            span.set("dspy.score", sum / rollouts.len() as f64);
        }
        span.end(result.as_ref().err());
        result
    }
}

pub(super) async fn optimize<A: Algorithm>(
    algorithm: &A,
    options: &Options,
    cx: &Context,
    task: &dyn Task,
) -> Result<Run> {
    let (cx, span) = cx.clone().open(Kind::Optimizer, || format!("optimize {}", A::NAME));
    let result = span.over(search(algorithm, options, &cx, task)).await;
    span.set("dspy.score", result.as_ref().ok().map(Run::score));
    span.end(result.as_ref().err());
    result
}

async fn search<A: Algorithm>(
    algorithm: &A,
    options: &Options,
    cx: &Context,
    task: &dyn Task,
) -> Result<Run> {
    let mut search = Search::new(algorithm, options, cx, task)?;
    let work = async {
        search.data.check_val()?;
        // First, so that a bad key costs no proposal and a cap always leaves something to report.
        search.advance(vec![(ORIGINAL, search.plan.entry().min(search.plan.shared))]).await?;
        algorithm.search(&mut search).await?;
        search.confirm().await?;
        search.runner.silence.check()
    };
    match work.await {
        Ok(()) => Ok(search.verdict(None)),
        Err(cap) if cap.kind() == ErrorKind::Budget && search.has_baseline() => {
            Ok(search.verdict(Some(cap.to_string())))
        }
        Err(error) => Err(search.runner.spend().charge_to(error)),
    }
}
