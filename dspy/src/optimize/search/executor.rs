//! Runs the program for a search: once for each job, within the budget, and through the checkpoint.

use std::collections::{HashMap, HashSet};

use indicatif::ProgressBar;

use super::candidate::{Choice, PromptStore};
use super::{Job, Rollout};
use crate::context::{Budget, Cache, Context, MemoryFailureStore, Remaining};
use crate::error::{Error, Result};
use crate::eval::runner::{Runner, Tolerance, progress_bar};
use crate::eval::stop::{is_unanswered, stopped_by};
use crate::eval::{Score, Spend};
use crate::optimize::checkpoint::Checkpoint;
use crate::optimize::dataset::Dataset;
use crate::optimize::options::Options;
use crate::optimize::predictors::{NamedPredictor, check_feedback};
use crate::optimize::task::{RowOutcome, Task};
use crate::program::{ByPredictor, Demo, UnlistedPredictors};

/// A metric that fails this often before it gives one score is taken to be broken.
const MAX_METRIC_FAILURES: usize = 32;

/// A job with the context that applies its candidate.
struct PreparedJob<'j> {
    job: &'j Job,
    cx: Context,
    /// See [`Checkpoint::failed_run`].
    earlier_failure: Option<Error>,
}

#[derive(Default)]
struct TokenCount {
    tokens: u64,
    calls: u64,
}

pub(super) struct Executor<'a> {
    options: &'a Options,
    task: &'a dyn Task,
    /// The context of judges and proposals. It has the budget and the cache.
    pub cx: Context,
    /// The context of the program. It adds the predictors' names, and watches for unlisted ones.
    program_cx: Context,
    /// It has the budgets of the whole optimization, while the others may have only a share.
    whole_budget_cx: Context,
    has_budget: bool,
    unlisted: UnlistedPredictors,
    pub checkpoint: Option<Checkpoint>,
    bar: ProgressBar,
    runner: Runner,
    /// The proposer may be on another server, so its silence is judged apart from the program's.
    pub proposer_runner: Runner,
    rollouts: HashMap<Job, Rollout>,
    pub first_error: Option<Error>,
    has_scored: bool,
    metric_failures: usize,
    spend: Spend,
    /// How many runs of the plan have been used.
    pub runs_used: usize,
    /// What the calls that reached a model took, by predictor and choice.
    token_counts: HashMap<(usize, Choice), TokenCount>,
}

impl<'a> Executor<'a> {
    pub fn new(
        cx: &Context,
        options: &'a Options,
        task: &'a dyn Task,
        predictors: &[NamedPredictor],
        planned_runs: usize,
    ) -> Result<Self> {
        let checkpoint = options.checkpoint.as_deref().map(Checkpoint::open).transpose()?;
        // Candidates that share a step have to see the same result of it, good or bad.
        let cache = cx.cache().cloned().unwrap_or_else(Cache::memory);
        let mut cx = match &checkpoint {
            Some(checkpoint) => cx
                .with_cache(cache.behind(checkpoint.clone()).keep_rejected())
                .with_failure_store(checkpoint.clone()),
            None => cx
                .with_cache(cache.keep_rejected())
                .with_failure_store(MemoryFailureStore::default()),
        };
        if let Some(budget) = options.budget {
            cx = cx.with_budget(budget);
        }
        let has_budget = cx.remaining() != Remaining::default();
        // This budget never runs out. It is there to count the requests.
        let cx = cx.with_budget(Budget::calls(u64::MAX)).without_updates().aside();

        let names = predictors.iter().map(|named| (named.predictor.key(), named.name.clone()));
        let unlisted = UnlistedPredictors::from_now();
        let program_cx =
            cx.with_value(unlisted.clone()).with_predictor_names(ByPredictor(names.collect()));
        let bar = progress_bar(options.progress, planned_runs);
        let (runner, proposer_runner) = runners(options, &bar);
        Ok(Self {
            program_cx: program_cx.aside(),
            whole_budget_cx: cx.clone(),
            has_budget,
            bar,
            runner,
            proposer_runner,
            rollouts: HashMap::new(),
            first_error: None,
            has_scored: false,
            metric_failures: 0,
            spend: Spend::default(),
            runs_used: 0,
            token_counts: HashMap::new(),
            options,
            task,
            cx,
            unlisted,
            checkpoint,
        })
    }

    /// How many requests have reached a model, retries included.
    pub fn calls(&self) -> u64 {
        u64::MAX - self.whole_budget_cx.remaining_innermost().calls.unwrap_or(u64::MAX)
    }

    pub fn calls_left(&self) -> usize {
        self.cx.remaining().calls.and_then(|calls| calls.try_into().ok()).unwrap_or(usize::MAX)
    }

    pub fn has_budget(&self) -> bool {
        self.has_budget
    }

    /// Holds the runs from now on to a part of the budgets.
    pub fn limit_budget(&mut self, part: Budget) {
        self.cx = self.cx.with_budget(part);
        self.program_cx = self.program_cx.with_budgets_of(&self.cx);
    }

    /// Undoes [`limit_budget`](Self::limit_budget), and lets runs start again if it stopped them.
    pub fn restore_budget(&mut self, has_run_out: bool) {
        self.cx = self.cx.with_budgets_of(&self.whole_budget_cx);
        self.program_cx = self.program_cx.with_budgets_of(&self.whole_budget_cx);
        if has_run_out {
            (self.runner, self.proposer_runner) = runners(self.options, &self.bar);
        }
    }

    pub fn error_count(&self) -> usize {
        self.errors().count()
    }

    pub fn unanswered_count(&self) -> usize {
        self.errors().filter(|error| is_unanswered(error)).count()
    }

    fn errors(&self) -> impl Iterator<Item = &Error> {
        self.rollouts.values().filter_map(|rollout| rollout.error.as_ref())
    }

    /// The mean tokens of this predictor's calls with this choice, unless a cache answered them all.
    pub fn tokens_per_call(&self, predictor: usize, choice: &Choice) -> Option<f64> {
        let count = self.token_counts.get(&(predictor, choice.clone()))?;
        Some(count.tokens as f64 / count.calls as f64)
    }

    /// What the search has spent so far. Asking also frees the attempts that the contexts collect.
    pub fn spend(&mut self) -> Spend {
        self.program_cx.take_tally();
        self.spend += self.cx.take_tally().spend;
        self.spend
    }

    /// Gives all the rollouts or none, so that what a budget leaves does not depend on timing.
    pub async fn run(
        &mut self,
        step_cx: &Context,
        jobs: &[Job],
        store: &PromptStore,
        dataset: &Dataset,
        predictors: &[NamedPredictor<'_>],
    ) -> Result<Vec<Rollout>> {
        let prepared = self.prepare(step_cx, jobs, store, dataset, predictors)?;
        let (failed_before, others): (Vec<_>, Vec<_>) =
            prepared.into_iter().partition(|prepared| prepared.earlier_failure.is_some());
        let mut outcomes = self.execute(&others, predictors).await?;
        // While the checkpoint answers every request, the program is the one that wrote it, and
        // the runs that failed then would fail again.
        let is_same_program = !others.is_empty() && self.calls() == 0;
        if !is_same_program {
            outcomes.extend(self.execute(&failed_before, predictors).await?);
        }

        let mut outcomes = outcomes.into_iter();
        for PreparedJob { job, earlier_failure, .. } in others.into_iter().chain(failed_before) {
            let rollout = match outcomes.next() {
                Some(outcome) => {
                    self.count_tokens(job, &outcome, predictors);
                    self.rollout(job, outcome, dataset, predictors)
                }
                None => Rollout {
                    row: job.row,
                    score: Score::new(0.0),
                    error: earlier_failure,
                    metric_failed: false,
                    calls: Vec::new(),
                },
            };
            self.record(job, rollout)?;
        }
        self.spend();
        Ok(jobs.iter().map(|job| self.rollouts[job].clone()).collect())
    }

    /// Forgets the jobs on which the metric failed, so that they can be run again.
    pub fn forget_metric_failures(&mut self, jobs: &[Job]) {
        for job in jobs {
            if self.rollouts.get(job).is_some_and(|rollout| rollout.metric_failed) {
                self.rollouts.remove(job);
            }
        }
    }

    /// Fails if the search was stopped, or if the server fell silent at its very end.
    pub fn finish(&self) -> Result<()> {
        self.proposer_runner.check()?;
        self.runner.finish();
        self.runner.check()
    }

    /// Fails unless some run has ended without an error. Zeros alone say nothing about a prompt.
    pub fn check_has_scored(&self) -> Result<()> {
        match &self.first_error {
            Some(error) if !self.has_scored => {
                let reason = format!("all {} runs ended in an error", self.rollouts.len());
                Err(stopped_by(&reason, error))
            }
            _ => Ok(()),
        }
    }

    /// Gives a context to each job that has not been run yet.
    #[expect(clippy::mutable_key_type, reason = "`Nearest` hashes only its settings")]
    fn prepare<'j>(
        &self,
        step_cx: &Context,
        jobs: &'j [Job],
        store: &PromptStore,
        dataset: &Dataset,
        predictors: &[NamedPredictor],
    ) -> Result<Vec<PreparedJob<'j>>> {
        let mut prepared = Vec::new();
        let mut seen = HashSet::new();
        let mut overlays = HashMap::new();
        for job in jobs {
            if self.rollouts.contains_key(job) || !seen.insert(job) {
                continue;
            }
            if !overlays.contains_key(&job.candidate) {
                let state = store.state(&job.candidate, predictors);
                let cx = self.task.overlay(&self.program_cx.under(step_cx), &state)?;
                overlays.insert(&job.candidate, (cx, state));
            }
            let (cx, state) = &overlays[&job.candidate];
            let mut cx = if job.sample == 0 { cx.clone() } else { cx.with_sample(job.sample) };
            if job.by_teacher
                && let Some(teacher) = &self.options.teacher
            {
                cx = cx.with_forced_lm(teacher.clone());
            }
            let input = &dataset.rows[job.row].input;
            let earlier_failure = self
                .checkpoint
                .as_ref()
                .and_then(|checkpoint| checkpoint.failed_run(cx.lm(), state, input, job.sample));
            prepared.push(PreparedJob { job, cx, earlier_failure });
        }
        Ok(prepared)
    }

    async fn execute(
        &self,
        jobs: &[PreparedJob<'_>],
        predictors: &[NamedPredictor<'_>],
    ) -> Result<Vec<RowOutcome>> {
        let run_one = |index: usize| async move {
            let PreparedJob { job, cx, .. } = &jobs[index];
            let result = self.task.run(cx, &self.cx, job.row).await;
            let feedback = check_feedback(&result.outcome.score, &result.outcome.trace, predictors);
            if let Err(error) = self.unlisted.check().and(feedback) {
                self.runner.stop(error);
            }
            result
        };
        let outcomes = self.runner.run(&self.cx, jobs.len(), run_one).await;
        self.checkpoint.iter().try_for_each(Checkpoint::check)?;
        self.runner.check()?;
        Ok(outcomes)
    }

    fn count_tokens(&mut self, job: &Job, result: &RowOutcome, predictors: &[NamedPredictor]) {
        if job.by_teacher {
            return;
        }
        for attempt in &result.outcome.attempts {
            let tokens = attempt.usage.total_tokens();
            if let Some(predictor) = index_of(predictors, &attempt.predictor)
                && tokens > 0
            {
                let key = (predictor, job.candidate[predictor].clone());
                let count = self.token_counts.entry(key).or_default();
                count.tokens = count.tokens.saturating_add(tokens);
                count.calls += 1;
            }
        }
    }

    fn rollout(
        &self,
        job: &Job,
        RowOutcome { outcome, has_output }: RowOutcome,
        dataset: &Dataset,
        predictors: &[NamedPredictor],
    ) -> Rollout {
        let mut calls = Vec::new();
        if dataset.train().contains(&job.row) {
            for call in outcome.trace.calls() {
                let predictor = index_of(predictors, call.predictor());
                calls.extend(predictor.zip(Demo::new(&call.input(), &call.output()).ok()));
            }
        }
        let score = match self.options.pass_at {
            Some(mark) => outcome.score.pass_at(mark),
            None => outcome.score,
        };
        let metric_failed = has_output && outcome.error.is_some();
        Rollout { row: job.row, score, error: outcome.error, metric_failed, calls }
    }

    fn record(&mut self, job: &Job, rollout: Rollout) -> Result<()> {
        self.runs_used += 1;
        self.has_scored |= rollout.error.is_none();
        self.metric_failures += usize::from(rollout.metric_failed);
        if self.first_error.is_none() {
            self.first_error.clone_from(&rollout.error);
        }
        if let Some(error) = &rollout.error
            && self.metric_failures >= MAX_METRIC_FAILURES
            && !self.has_scored
        {
            let reason = format!("the metric failed on the first {MAX_METRIC_FAILURES} outputs");
            self.runner.stop(stopped_by(&reason, error));
        }
        self.rollouts.insert(job.clone(), rollout);
        self.runner.check()
    }
}

impl Drop for Executor<'_> {
    fn drop(&mut self) {
        self.checkpoint.iter().for_each(Checkpoint::unlock);
    }
}

/// The runners of the program and of the proposer.
fn runners(options: &Options, bar: &ProgressBar) -> (Runner, Runner) {
    let runner = || Runner::new(options.concurrency, Tolerance::RetryOutages, bar.clone());
    (runner(), runner().allowing_rejections())
}

fn index_of(predictors: &[NamedPredictor], name: &str) -> Option<usize> {
    predictors.iter().position(|predictor| predictor.name == name)
}
