//! Runs the program and the proposer: concurrently, once each, and within the cap.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use indicatif::ProgressBar;
use serde::Serialize;

use super::checkpoint::Checkpoint;
use super::silence::Silence;
use super::stock::{Candidate, Choice, Stock};
use super::task::{Data, Part, Task, check_feedback};
use crate::context::{Budget, Cache, Context};
use crate::error::{Error, Result};
use crate::eval::stop::{
    OUTAGE, SILENCE, ends_run, is_outage, is_turned_away, is_unanswered, stopped_by,
};
use crate::eval::{Outcome, Score, Spend};
use crate::optimize::options::Options;
use crate::program::{ByPredictor, Demo, InOrder, UnlistedPredictors};

/// A few runs in a row with no reply may be one candidate's doing, but not this many.
const MOST_UNANSWERED: usize = 16;

/// One run of the program.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Job {
    /// Shared by its rows, as it may list every training example.
    pub candidate: Arc<Candidate>,
    pub row: usize,
    pub sample: u32,
    pub by_teacher: bool,
}

impl Job {
    pub fn new(candidate: &Candidate, row: usize) -> Self {
        Self { candidate: Arc::new(candidate.clone()), row, sample: 0, by_teacher: false }
    }

    pub fn on_each(candidate: &Candidate, rows: impl IntoIterator<Item = usize>) -> Vec<Self> {
        let first = Self::new(candidate, 0);
        rows.into_iter().map(|row| Self { row, ..first.clone() }).collect()
    }
}

/// How a job went.
#[derive(Clone)]
pub(crate) struct Rollout {
    pub row: usize,
    pub score: Score,
    pub error: Option<Error>,
    /// Each call of one of the program's parts, by its place. Kept for training rows only.
    pub calls: Vec<(usize, Demo)>,
}

impl Rollout {
    pub fn calls_of(&self, part: usize) -> Vec<&Demo> {
        self.calls.iter().filter(|call| call.0 == part).map(|call| &call.1).collect()
    }
}

pub(super) struct Runner<'a> {
    options: &'a Options,
    task: &'a dyn Task,
    /// Has the cap, the cache and the meter. Judges and proposals run under it as it is.
    pub cx: Context,
    /// Also has the predictors' names, and watches for strays.
    program_cx: Context,
    strays: UnlistedPredictors,
    checkpoint: Option<Checkpoint>,
    done: HashMap<Job, Rollout>,
    unanswered_in_a_row: AtomicUsize,
    was_answered: bool,
    pub silence: Silence,
    bar: ProgressBar,
    spend: Spend,
    /// How much of the plan has gone.
    pub used: usize,
    /// The tokens and the number of each choice's real calls, by part.
    pub tokens: HashMap<(usize, Choice), (u64, u64)>,
    /// Why each proposal that came to nothing did.
    pub skipped_proposals: Vec<String>,
}

impl<'a> Runner<'a> {
    pub fn new(
        cx: &Context,
        options: &'a Options,
        task: &'a dyn Task,
        parts: &[Part],
        effort: usize,
    ) -> Result<Self> {
        let checkpoint = options.checkpoint.as_deref().map(Checkpoint::open).transpose()?;
        let cache = cx.cache().cloned().unwrap_or_else(Cache::memory);
        let cache = checkpoint.iter().fold(cache, |cache, it| cache.behind(it.clone()));
        // Candidates that share a step have to see the same reply to it, good or bad.
        let cache = cache.keep_rejected();
        let cx = options.budget.iter().fold(cx.with_cache(cache), |cx, cap| cx.with_budget(*cap));
        let cx = cx.with_budget(Budget::calls(u64::MAX));
        let cx = cx.without_updates().aside();
        let names = parts.iter().map(|part| (part.predictor.key(), part.name.clone())).collect();
        let strays = UnlistedPredictors::from_now();
        let watched = cx.with_value(strays.clone());
        let shown = options.progress.then(|| ProgressBar::new(effort as u64));
        Ok(Self {
            program_cx: watched.with_predictor_names(ByPredictor(names)).aside(),
            bar: shown.unwrap_or_else(ProgressBar::hidden),
            done: HashMap::new(),
            unanswered_in_a_row: AtomicUsize::new(0),
            was_answered: false,
            silence: Silence::default(),
            spend: Spend::default(),
            used: 0,
            tokens: HashMap::new(),
            skipped_proposals: Vec::new(),
            options,
            task,
            cx,
            strays,
            checkpoint,
        })
    }

    /// The requests that have reached a model, retries included.
    pub fn calls(&self) -> u64 {
        u64::MAX - self.cx.remaining_innermost().calls.unwrap_or(u64::MAX)
    }

    pub fn unanswered(&self) -> usize {
        self.done.values().filter(|it| it.error.as_ref().is_some_and(is_unanswered)).count()
    }

    pub fn spend(&mut self) -> Spend {
        // The names' scope keeps a copy of everything, which nothing reads.
        self.program_cx.take_tally();
        self.spend += self.cx.take_tally().spend;
        self.spend
    }

    /// Gives all the rollouts or none, so that where a cap falls does not depend on timing.
    pub async fn run(
        &mut self,
        step: &Context,
        jobs: &[Job],
        stock: &Stock,
        data: &Data,
        parts: &[Part<'_>],
    ) -> Result<Vec<Rollout>> {
        let (mut seen, mut contexts, mut fresh) = (HashSet::new(), HashMap::new(), Vec::new());
        for job in jobs.iter().filter(|job| !self.done.contains_key(job) && seen.insert(*job)) {
            if !contexts.contains_key(&job.candidate) {
                let state = stock.state(&job.candidate, parts);
                let cx = self.task.overlay(&self.program_cx.under(step), &state)?;
                contexts.insert(&job.candidate, (cx, self.key(&state)));
            }
            let (cx, state) = &contexts[&job.candidate];
            let mut cx = cx.with_sample(job.sample);
            if let Some(teacher) = self.options.teacher.as_ref().filter(|_| job.by_teacher) {
                cx = cx.with_forced_lm(teacher.clone());
            }
            let key = self.key_under(&cx, &(state, &data.rows[job.row].input, job.sample));
            fresh.push((job, cx, key));
        }
        let this = &*self;
        let outcomes = self.each(fresh.len(), |at| {
            let (job, cx, key) = &fresh[at];
            this.attempt(job.row, cx, key, parts)
        });
        let mut outcomes = outcomes.await?;
        // One more try, alone, as all that the search has paid for is at stake.
        for ((job, cx, key), outcome) in fresh.iter().zip(&mut outcomes) {
            if outage_in(outcome).is_some() {
                *outcome = self.attempt(job.row, cx, key, parts).await?;
                outage_in(outcome).map_or(Ok(()), |error| Err(stopped_by(OUTAGE, error)))?;
            }
        }
        self.used += fresh.len();
        let mut failure = None;
        for ((job, ..), outcome) in fresh.into_iter().zip(outcomes) {
            let rollout = self.rollout(job, outcome, data, parts);
            self.silence.note(rollout.error.as_ref());
            failure = rollout.error.clone().filter(is_turned_away);
            self.was_answered |= failure.is_none();
            self.done.insert(job.clone(), rollout);
        }
        self.spend();
        if let Some(error) = failure.filter(|_| !self.was_answered) {
            return Err(stopped_by("none of the first examples got a reply", &error));
        }
        Ok(jobs.iter().map(|job| self.done[job].clone()).collect())
    }

    /// Does each piece of work, and starts no more once one has failed.
    pub async fn each<T: Send, F: Future<Output = Result<T>> + Send>(
        &self,
        count: usize,
        work: impl Fn(usize) -> F + Sync,
    ) -> Result<Vec<T>> {
        let (cause, work, bar) = (&OnceLock::new(), &work, &self.bar);
        let jobs = (0..count).map(|at| async move {
            if cause.get().is_some() {
                return None;
            }
            let result = work(at).await.map_err(|error| cause.get_or_init(|| error));
            bar.inc(1);
            result.ok()
        });
        let results = InOrder::new(jobs).concurrency(self.options.concurrency).all().await;
        self.checkpoint.iter().try_for_each(Checkpoint::check)?;
        cause.get().cloned().map_or_else(|| Ok(results.into_iter().flatten().collect()), Err)
    }

    /// The inner error is one that an earlier run met, and that scores 0 again.
    async fn attempt(
        &self,
        row: usize,
        cx: &Context,
        key: &str,
        parts: &[Part<'_>],
    ) -> Result<Result<Outcome>> {
        if let Some(error) = self.known_failure(key) {
            return Ok(Err(error));
        }
        let outcome = self.task.run(cx, &self.cx, row).await;
        self.strays.check()?;
        check_feedback(&outcome, parts)?;
        let error = outcome.error.as_ref();
        if let Some(error) = error.filter(|error| ends_run(&self.cx, error)) {
            return Err(error.clone());
        }
        match error.filter(|it| is_unanswered(it)) {
            None => self.unanswered_in_a_row.store(0, Relaxed),
            Some(_) if self.unanswered_in_a_row.fetch_add(1, Relaxed) + 1 < MOST_UNANSWERED => {}
            Some(error) => return Err(stopped_by(SILENCE, error)),
        }
        if let Some(error) = error.filter(|error| !error.attempts().is_empty()) {
            self.note_failure(key, error);
        }
        Ok(Ok(outcome))
    }

    fn rollout(
        &mut self,
        job: &Job,
        outcome: Result<Outcome>,
        data: &Data,
        parts: &[Part],
    ) -> Rollout {
        let (row, mut calls) = (job.row, Vec::new());
        let Outcome { score, error, attempts, trace, .. } = match outcome {
            Ok(outcome) => outcome,
            Err(error) => {
                return Rollout { row, score: Score::new(0.0), error: Some(error), calls };
            }
        };
        let place = |name: &str| parts.iter().position(|part| part.name == name);
        let paid = attempts.iter().filter(|it| it.usage.total_tokens() > 0 && !job.by_teacher);
        for (part, usage) in paid.filter_map(|it| Some((place(&it.predictor)?, it.usage))) {
            let sums = self.tokens.entry((part, job.candidate[part].clone())).or_default();
            *sums = (sums.0.saturating_add(usage.total_tokens()), sums.1 + 1);
        }
        // A checkpoint keeps a failure without its trace, and a resumed run has to see the same.
        if data.train().contains(&row) && !error.as_ref().is_some_and(Checkpoint::keeps) {
            calls.extend(trace.calls().filter_map(|call| {
                Some((place(call.predictor())?, Demo::new(&call.input(), &call.output()).ok()?))
            }));
        }
        let score = self.options.pass_mark.into_iter().fold(score, Score::pass_at);
        Rollout { row, score, error, calls }
    }

    fn key(&self, value: &impl Serialize) -> String {
        if self.checkpoint.is_none() {
            return String::new();
        }
        crate::util::stored::digest(serde_json::to_vec(value).unwrap_or_default())
    }

    /// Names a piece of work for the checkpoint, if there is one.
    pub fn key_under(&self, cx: &Context, work: &impl Serialize) -> String {
        self.key(&(cx.lm().identity(), cx.lm().settings(), work))
    }

    pub fn known_failure(&self, key: &str) -> Option<Error> {
        self.checkpoint.as_ref()?.failure(key)
    }

    pub fn note_failure(&self, key: &str, error: &Error) {
        self.checkpoint.iter().for_each(|checkpoint| checkpoint.note_failure(key, error));
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        self.checkpoint.iter().for_each(Checkpoint::release);
    }
}

fn outage_in(outcome: &Result<Outcome>) -> Option<&Error> {
    outcome.as_ref().ok()?.error.as_ref().filter(|error| is_outage(error))
}
