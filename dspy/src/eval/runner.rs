//! Runs examples several at a time, and stops when their errors show that going on is useless.
//!
//! Evaluations and optimizers both use it, so they have one rule for a server that falls silent.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use indicatif::ProgressBar;

use super::stop::{ends_run, is_outage, is_rejected, is_unanswered, stopped_by};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::program::InOrder;
use crate::util::sync::lock;

/// One example may cause a timeout or a server error, but this many in a row are the server's fault.
const MAX_UNANSWERED_IN_A_ROW: usize = 3;
/// If this many requests are rejected before any is accepted, a setting is wrong.
const MAX_REJECTED_AT_START: usize = 32;
/// How many more tries an example gets under [`Tolerance::RetryOutages`].
const OUTAGE_RETRIES: usize = 4;
const SILENCE: &str = "the server has stopped answering, or needs a longer `timeout`";
const OUTAGE: &str = "the server is away or busy, or lacks the model";

/// Which errors may be scored as 0 without ending the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tolerance {
    /// Any number of errors, but no outage.
    OwnFaults,
    /// The same, except that an example that meets an outage is first tried again. It is for runs
    /// that would lose much paid work by stopping.
    RetryOutages,
    /// Any number of errors, as long as each example got a reply.
    Answered,
    /// This many errors of any kind.
    AtMost(usize),
}

/// The result of one example, which may hold an error.
pub(crate) trait Fallible {
    fn error(&self) -> Option<&Error>;
}

impl<T> Fallible for Result<T> {
    fn error(&self) -> Option<&Error> {
        self.as_ref().err()
    }
}

/// A bar of this length, which is drawn only if it is wanted and standard error is a terminal.
pub(crate) fn progress_bar(is_wanted: bool, length: usize) -> ProgressBar {
    if is_wanted { ProgressBar::new(length as u64) } else { ProgressBar::hidden() }
}

/// Runs the examples of one evaluation or search, in one batch or in many.
pub(crate) struct Runner {
    concurrency: usize,
    tolerance: Tolerance,
    bar: ProgressBar,
    log: Mutex<ErrorLog>,
    /// It is held during retries, so that a struggling server gets them one at a time.
    retrying: tokio::sync::Mutex<()>,
    stop_cause: OnceLock<Error>,
}

#[derive(Default)]
struct ErrorLog {
    /// How many examples the batches so far have had.
    examples: usize,
    errors: usize,
    has_accepted: bool,
    /// The errors of the examples that got no reply, by position over all the batches. Positions
    /// are used because such examples tend to end together, whatever their order.
    unanswered: HashMap<usize, Error>,
}

impl ErrorLog {
    /// How many unanswered examples in a row include the one at this position.
    fn unanswered_around(&self, position: usize) -> usize {
        let is_unanswered = |other: &usize| self.unanswered.contains_key(other);
        let before = (0..position).rev().take_while(is_unanswered).count();
        before + (position..).take_while(is_unanswered).count()
    }
}

impl Runner {
    pub fn new(concurrency: usize, tolerance: Tolerance, bar: ProgressBar) -> Self {
        Self {
            concurrency,
            tolerance,
            bar,
            log: Mutex::default(),
            retrying: tokio::sync::Mutex::default(),
            stop_cause: OnceLock::new(),
        }
    }

    /// Goes on even if the first requests are all rejected, for work that can be done without.
    pub fn allowing_rejections(self) -> Self {
        lock(&self.log).has_accepted = true;
        self
    }

    /// Calls `run_one` with each index below `count`, and gives the results in order. Once the run
    /// has stopped no more examples start, so [`check`](Self::check) before relying on the length.
    pub async fn run<T, F>(
        &self,
        cx: &Context,
        count: usize,
        run_one: impl Fn(usize) -> F + Sync,
    ) -> Vec<T>
    where
        T: Fallible + Send,
        F: Future<Output = T> + Send,
    {
        let first_position = {
            let mut log = lock(&self.log);
            log.examples += count;
            log.examples - count
        };
        let run_one = &run_one;
        let job = |index: usize| async move {
            if self.is_stopped() {
                return None;
            }
            let mut result = run_one(index).await;
            if self.should_retry(&result) {
                let _one_at_a_time = self.retrying.lock().await;
                for _ in 0..OUTAGE_RETRIES {
                    if self.should_retry(&result) {
                        result = run_one(index).await;
                    }
                }
            }
            self.record(cx, first_position + index, result.error());
            self.bar.inc(1);
            Some(result)
        };
        let jobs = (0..count).take_while(|_| !self.is_stopped()).map(job);
        let results = InOrder::new(jobs).concurrency(self.concurrency).all().await;
        results.into_iter().flatten().collect()
    }

    /// Judges the end of the last batch, where no later reply can show that the server is still
    /// there. Two unanswered examples or one outage stop the run.
    pub fn finish(&self) {
        self.bar.finish_and_clear();
        let log = lock(&self.log);
        let last = log.examples.saturating_sub(1);
        if let Some(error) = log.unanswered.get(&last)
            && (log.unanswered_around(last) > 1 || is_outage(error))
        {
            self.stop(stopped_by(SILENCE, error));
        }
    }

    /// Starts no more examples. The first cause that is given is the one that is kept.
    pub fn stop(&self, cause: Error) {
        self.stop_cause.get_or_init(|| cause);
    }

    pub fn stop_cause(&self) -> Option<&Error> {
        self.stop_cause.get()
    }

    /// Fails with the cause if the run has stopped.
    pub fn check(&self) -> Result<()> {
        self.stop_cause().cloned().map_or(Ok(()), Err)
    }

    /// Whether an example's error came from what stopped the run. Such an example was not really
    /// tried, so it must be left out rather than scored 0.
    pub fn was_cut_short(&self, cx: &Context, error: &Error) -> bool {
        let Some(cause) = self.stop_cause() else { return false };
        let errors = lock(&self.log).errors;
        let is_over_limit = matches!(self.tolerance, Tolerance::AtMost(most) if errors > most);
        let server_failed = !is_over_limit && is_unanswered(cause);
        ends_run(cx, error) || (server_failed && is_unanswered(error))
    }

    fn is_stopped(&self) -> bool {
        self.stop_cause().is_some()
    }

    fn should_retry(&self, result: &impl Fallible) -> bool {
        self.tolerance == Tolerance::RetryOutages
            && result.error().is_some_and(is_outage)
            && !self.is_stopped()
    }

    /// Notes how an example ended, and stops the run if that calls for it.
    fn record(&self, cx: &Context, position: usize, error: Option<&Error>) {
        let mut log = lock(&self.log);
        log.has_accepted |= !error.is_some_and(is_rejected);
        let Some(error) = error else { return };
        if ends_run(cx, error) {
            return self.stop(error.clone());
        }
        log.errors += 1;
        if is_unanswered(error) {
            log.unanswered.insert(position, error.clone());
        }
        if let Some(reason) = self.reason_to_stop(&log, position, error) {
            self.stop(stopped_by(&reason, error));
        }
    }

    fn reason_to_stop(&self, log: &ErrorLog, position: usize, error: &Error) -> Option<String> {
        match self.tolerance {
            Tolerance::AtMost(most) if log.errors > most => {
                Some(format!("errors exceed `max_errors({most})`"))
            }
            Tolerance::OwnFaults if is_outage(error) => {
                Some(format!("{OUTAGE} (`max_errors` would score such an example 0)"))
            }
            Tolerance::RetryOutages if is_outage(error) => Some(OUTAGE.into()),
            Tolerance::Answered if is_unanswered(error) => Some("a case got no reply".into()),
            _ if log.unanswered_around(position) >= MAX_UNANSWERED_IN_A_ROW
                && is_unanswered(error) =>
            {
                Some(SILENCE.into())
            }
            _ if !log.has_accepted && log.errors >= MAX_REJECTED_AT_START.min(log.examples) => {
                Some(format!("none of the first {} examples got a reply", log.errors))
            }
            _ => None,
        }
    }
}
