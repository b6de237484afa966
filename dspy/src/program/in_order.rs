//! Runs jobs several at a time, and gives their results in order.

use std::collections::VecDeque;
use std::iter::Fuse;
use std::pin::Pin;
use std::task::{self, Poll, ready};

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{Stream, StreamExt};
use indicatif::ProgressBar;

pub(crate) const DEFAULT_CONCURRENCY: usize = 8;
/// The most results that may wait behind a slow job, for each job in flight. A job has to be this
/// many times slower than the rest before it holds them up.
const MOST_WAITING_PER_JOB: usize = 512;
/// The same limit before any result has been taken. It grows by one with each result, so that
/// little is wasted on a reader who stops early.
const FIRST_WAITING_PER_JOB: usize = 4;

pub(crate) struct InOrder<'a, T> {
    jobs: Fuse<Box<dyn Iterator<Item = BoxFuture<'a, T>> + Send + 'a>>,
    concurrency: usize,
    /// Each running job gives its place among all the jobs, and its result.
    running: FuturesUnordered<BoxFuture<'a, (usize, T)>>,
    /// A slot for each job that has started and whose result has not been taken, in order.
    results: VecDeque<Option<T>>,
    taken: usize,
    /// Whether the reader keeps every result, so that a limit on waiting ones would save nothing.
    keeps_all: bool,
    bar: Option<ProgressBar>,
}

impl<'a, T: Send + 'a> InOrder<'a, T> {
    /// A job is not taken from `jobs` until it can start.
    pub fn new<F: Future<Output = T> + Send + 'a>(
        jobs: impl Iterator<Item = F> + Send + 'a,
    ) -> Self {
        let jobs: Box<dyn Iterator<Item = _> + Send> =
            Box::new(jobs.map(|job| Box::pin(job) as BoxFuture<'a, T>));
        Self {
            jobs: jobs.fuse(),
            concurrency: DEFAULT_CONCURRENCY,
            running: FuturesUnordered::new(),
            results: VecDeque::new(),
            taken: 0,
            keeps_all: false,
            bar: None,
        }
    }

    pub fn concurrency(mut self, jobs: usize) -> Self {
        self.concurrency = jobs.max(1);
        self
    }

    /// Whether to show a progress bar, if standard error is a terminal.
    pub fn progress(mut self, shown: bool) -> Self {
        let new_bar = || match self.jobs.size_hint() {
            (_, Some(len)) => ProgressBar::new(len as u64),
            (_, None) => ProgressBar::new_spinner(),
        };
        self.bar = shown.then(new_bar);
        self
    }

    pub fn all(mut self) -> BoxFuture<'a, Vec<T>> {
        self.keeps_all = true;
        Box::pin(self.collect())
    }

    fn may_start_another(&self) -> bool {
        let per_job = self.taken.saturating_add(FIRST_WAITING_PER_JOB).min(MOST_WAITING_PER_JOB);
        let has_space = self.results.len() < self.concurrency.saturating_mul(per_job);
        self.running.len() < self.concurrency && (has_space || self.keeps_all)
    }

    fn start_jobs(&mut self) {
        while self.may_start_another()
            && let Some(job) = self.jobs.next()
        {
            let place = self.taken + self.results.len();
            self.results.push_back(None);
            self.running.push(Box::pin(async move { (place, job.await) }));
        }
    }
}

// Each job is boxed, so nothing here is ever pinned in place.
impl<T> Unpin for InOrder<'_, T> {}

impl<'a, T: Send + 'a> Stream for InOrder<'a, T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Option<T>> {
        loop {
            if let Some(result) = self.results.pop_front_if(|slot| slot.is_some()) {
                self.taken += 1;
                return Poll::Ready(result);
            }
            self.start_jobs();
            let Some((place, result)) = ready!(self.running.poll_next_unpin(task)) else {
                return Poll::Ready(None);
            };
            let index = place - self.taken;
            self.results[index] = Some(result);
            if let Some(bar) = &self.bar {
                bar.inc(1);
            }
        }
    }
}
