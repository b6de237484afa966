//! Takes a window of inputs through their passes, and starts a round whenever all of them wait.

use std::collections::{BTreeMap, VecDeque};
use std::iter::Fuse;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;

use super::batches::{Batches, Unstored};
use super::rows::Rows;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::journal::{
    Cursor, Deferral, DeferredEnding, FileStore, Journal, NewCall, StepId, run_deferring,
};
use crate::lm::Lm;
use crate::lm::hosts::batch::BatchApi;
use crate::predict::policy::Models;
use crate::program::{DEFAULT_CONCURRENCY, Parameters};
use crate::util::options::check_nonzero;
use crate::util::sync::lock;

const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(60);
const DEFAULT_OPEN_INPUTS: usize = 20_000;
/// How many results may wait behind an unfinished input, for each input that may be open.
const RESULTS_PER_OPEN_INPUT: usize = 4;
/// How long a round waits for requests that are held up, as by a budget that the others fill.
const PATIENCE_WITH_REQUESTS: Duration = Duration::from_millis(250);
/// The same for the user's code, which may itself be waiting for room in such a budget.
const PATIENCE_WITH_PASSES: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub(crate) struct JobOptions {
    pub path: PathBuf,
    pub poll_interval: Duration,
    pub max_open_inputs: usize,
    pub concurrency: usize,
}

impl Default for JobOptions {
    fn default() -> Self {
        Self {
            path: PathBuf::new(),
            poll_interval: DEFAULT_POLL_INTERVAL,
            max_open_inputs: DEFAULT_OPEN_INPUTS,
            concurrency: DEFAULT_CONCURRENCY,
        }
    }
}

/// Runs the program on an input, and gives its result with the error in that, if there is one.
type Run<'a, I, T> = Box<dyn Fn(Context, I) -> BoxFuture<'a, (T, Option<Error>)> + Send + 'a>;

/// Gives an input as JSON. Its steps are stored under that, so that a journal which is used again
/// for other inputs cannot replay one input's steps for another.
type Describe<'a, I> = Box<dyn Fn(&I) -> serde_json::Result<Value> + Send + 'a>;

pub(crate) struct Job<'a, I, T> {
    pub options: JobOptions,
    cx: Context,
    root: StepId,
    inputs: Fuse<Box<dyn Iterator<Item = I> + Send + 'a>>,
    describe: Describe<'a, I>,
    run: Run<'a, I, T>,
    /// `None` until the first result is asked for.
    journal: Option<(Journal, FileStore)>,
    /// The job's own error, which it does not go on after.
    failure: Option<Error>,
    /// The inputs whose results have not been taken, in order.
    window: VecDeque<Slot<I, T>>,
    taken: usize,
    open_inputs: usize,
    /// The inputs that are due for a pass, by their place among all the inputs.
    ready: VecDeque<usize>,
    passes: FuturesUnordered<BoxFuture<'a, (usize, DeferredEnding<T>)>>,
    /// Calls start together and in the order of their inputs. So a short budget goes to the first
    /// inputs, and of identical requests, the same one is sent after a restart.
    #[expect(clippy::vec_box, reason = "a call moves in and out of futures, and is large")]
    unstarted_calls: BTreeMap<usize, Vec<Box<NewCall>>>,
    calls: FuturesUnordered<BoxFuture<'static, EndedCall>>,
    rows: Arc<Rows>,
    unstored: Unstored,
    /// Either this is there, or a round has it.
    batches: Option<Box<Batches>>,
    round: Option<BoxFuture<'static, Result<Box<Batches>>>>,
}

enum Slot<I, T> {
    Open { input: I, calls_in_flight: usize, unstored_errors: Vec<(StepId, Error)> },
    Done(Box<Result<T>>),
}

struct EndedCall {
    place: usize,
    id: StepId,
    /// The inner error is one that the journal does not keep.
    stored: Result<Option<Error>>,
}

impl<'a, I: Clone + Send + 'a, T: Send + 'a> Job<'a, I, T> {
    /// `root` keeps apart the runs of different programs that share a journal.
    pub fn new<F: Future<Output = (T, Option<Error>)> + Send + 'a>(
        cx: &Context,
        options: JobOptions,
        root: StepId,
        inputs: Box<dyn Iterator<Item = I> + Send + 'a>,
        describe: Describe<'a, I>,
        run: impl Fn(Context, I) -> F + Send + 'a,
    ) -> Self {
        Self {
            options,
            cx: cx.without_updates(),
            root,
            inputs: inputs.fuse(),
            describe,
            run: Box::new(move |cx, input| run(cx, input).boxed()),
            journal: None,
            failure: None,
            window: VecDeque::new(),
            taken: 0,
            open_inputs: 0,
            ready: VecDeque::new(),
            passes: FuturesUnordered::new(),
            unstarted_calls: BTreeMap::new(),
            calls: FuturesUnordered::new(),
            rows: Arc::default(),
            unstored: Unstored::default(),
            batches: None,
            round: None,
        }
    }

    /// The next input's result. Its error is one that stopped the program from outside.
    pub async fn next(&mut self) -> Result<Option<Result<T>>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.advance().await.inspect_err(|error| self.failure = Some(error.clone()))
    }

    async fn advance(&mut self) -> Result<Option<Result<T>>> {
        let journal = self.open().await?;
        loop {
            if let Some(Slot::Done(result)) =
                self.window.pop_front_if(|slot| matches!(slot, Slot::Done(_)))
            {
                self.taken += 1;
                return Ok(Some(*result));
            }
            self.start_passes(&journal);
            if self.window.is_empty() {
                return Ok(None);
            }
            if self.passes.is_empty() {
                self.start_calls()?;
            }
            let patience = self.patience();
            tokio::select! {
                biased;
                Some(call) = self.calls.next() => self.end_call(call)?,
                Some((place, ending)) = self.passes.next() => self.end_pass(place, ending),
                Some(batches) = OptionFuture::from(self.round.as_mut()) => {
                    self.round = None;
                    self.batches = Some(batches?);
                }
                () = self.rows.arrival.notified() => {}
                () = tokio::time::sleep(patience), if self.round.is_none() => {
                    if self.unstarted_calls.is_empty() {
                        self.start_round();
                    }
                    self.start_calls()?;
                }
            }
        }
    }

    async fn open(&mut self) -> Result<Journal> {
        if let Some((journal, _)) = &self.journal {
            return Ok(journal.clone());
        }
        let JobOptions { path, poll_interval, max_open_inputs, concurrency } = &self.options;
        check_nonzero("poll_every", *poll_interval)?;
        check_nonzero("max_open_inputs", *max_open_inputs)?;
        check_nonzero("concurrency", *concurrency)?;
        let file = FileStore::open_exclusive(path)?;
        let journal = Journal::new(file.clone());
        let rows = Arc::clone(&self.rows);
        let batches =
            Batches::open(journal.clone(), rows, Arc::clone(&self.unstored), *poll_interval);
        self.batches = Some(Box::new(batches.await?));
        self.journal = Some((journal.clone(), file));
        Ok(journal)
    }

    /// How long nothing has to happen before the rows so far are sent.
    fn patience(&self) -> Duration {
        if !self.passes.is_empty() {
            PATIENCE_WITH_PASSES
        } else if self.rows.count() < self.calls.len() {
            PATIENCE_WITH_REQUESTS
        } else {
            Duration::ZERO
        }
    }

    fn start_round(&mut self) {
        if let Some(mut batches) = self.batches.take() {
            self.round = Some(Box::pin(async move { batches.run_round().await.map(|()| batches) }));
        }
    }

    fn start_passes(&mut self, journal: &Journal) {
        while self.passes.len() < self.options.concurrency
            && let Some(place) = self.ready.pop_front().or_else(|| self.take_input())
            && let Slot::Open { input, unstored_errors, .. } = &self.window[place - self.taken]
        {
            // An input that does not serialize fails in the program, which says why.
            let subject = ("input", place, (self.describe)(input).ok());
            let cursor = Cursor::new(journal.clone(), self.root.child(&subject));
            let deferral = Deferral { route, unstored_errors: unstored_errors.clone() };
            let program = |cx| (self.run)(cx, input.clone());
            let pass = run_deferring(&self.cx, cursor, deferral, program);
            self.passes.push(Box::pin(async move { (place, pass.await) }));
        }
    }

    /// Adds an input to the window if it has room, and gives its place.
    fn take_input(&mut self) -> Option<usize> {
        let most_open = self.options.max_open_inputs;
        let most_held = most_open.saturating_mul(RESULTS_PER_OPEN_INPUT);
        if self.open_inputs >= most_open || self.window.len() >= most_held {
            return None;
        }
        let input = self.inputs.next()?;
        self.open_inputs += 1;
        self.window.push_back(Slot::Open {
            input,
            calls_in_flight: 0,
            unstored_errors: Vec::new(),
        });
        Some(self.taken + self.window.len() - 1)
    }

    fn end_pass(&mut self, place: usize, ending: DeferredEnding<T>) {
        let slot = &mut self.window[place - self.taken];
        match (ending, &mut *slot) {
            (DeferredEnding::Finished(result), _) => {
                *slot = Slot::Done(Box::new(result));
                self.open_inputs -= 1;
            }
            (DeferredEnding::Deferred(calls), Slot::Open { calls_in_flight, .. }) => {
                *calls_in_flight = calls.len();
                self.unstarted_calls.insert(place, calls);
            }
            (DeferredEnding::Deferred(_), Slot::Done(_)) => {}
        }
    }

    fn start_calls(&mut self) -> Result<()> {
        for (place, calls) in std::mem::take(&mut self.unstarted_calls) {
            for call in calls {
                let lm = self.rows.lm_for(&call)?;
                self.calls.push(Box::pin(send(place, call, lm)));
            }
        }
        Ok(())
    }

    fn end_call(&mut self, EndedCall { place, id, stored }: EndedCall) -> Result<()> {
        let error = stored?;
        lock(&self.unstored).remove(&id);
        if let Slot::Open { calls_in_flight, unstored_errors, .. } =
            &mut self.window[place - self.taken]
        {
            unstored_errors.extend(error.map(|error| (id, error)));
            *calls_in_flight -= 1;
            if *calls_in_flight == 0 {
                self.ready.push_back(place);
            }
        }
        Ok(())
    }
}

impl<I, T> Drop for Job<'_, I, T> {
    fn drop(&mut self) {
        self.journal.iter().for_each(|(_, file)| file.unlock());
    }
}

async fn send(place: usize, call: Box<NewCall>, lm: Lm) -> EndedCall {
    let id = call.id();
    let sent = call.send_deferred(&lm).await;
    let stored = sent.map(|sent| if sent.is_stored() { None } else { sent.result.err() });
    EndedCall { place, id, stored }
}

/// Whether a model's calls go in batches. Those of a free model with no batch API are made at once.
fn route(lm: &Lm) -> Result<bool> {
    match BatchApi::check(lm) {
        Ok(()) => Ok(true),
        Err(_) if lm.is_free() => Ok(false),
        Err(error) => Err(error),
    }
}

/// Refuses a program whose first choice of model for some step cannot be used.
pub(crate) fn check_models(cx: &Context, program: &(impl Parameters + ?Sized)) -> Result<()> {
    let named = program.named_predictors();
    named.iter().try_for_each(|(_, predictor)| route(&Models::first_of(predictor, cx)).map(drop))
}
