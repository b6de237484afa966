//! Runs jobs several at a time, and gives their results in order.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{Stream, StreamExt};
use indicatif::ProgressBar;
use tokio::sync::Semaphore;

pub(crate) const DEFAULT_CONCURRENCY: usize = 8;
/// How many results may wait behind a slow job, for each job in flight.
const LOOKAHEAD: usize = 16;

pub(crate) struct InOrder<'a, T> {
    jobs: std::iter::Fuse<Box<dyn Iterator<Item = BoxFuture<'a, T>> + Send + 'a>>,
    window: usize,
    permits: Arc<Semaphore>,
    started: FuturesOrdered<BoxFuture<'a, T>>,
    bar: Option<ProgressBar>,
}

impl<'a, T: Send + 'a> InOrder<'a, T> {
    /// A job is not polled until it is its turn.
    pub fn new<F: Future<Output = T> + Send + 'a>(
        jobs: impl Iterator<Item = F> + Send + 'a,
    ) -> Self {
        let jobs: Box<dyn Iterator<Item = _> + Send> =
            Box::new(jobs.map(|job| Box::pin(job) as BoxFuture<'a, T>));
        let (permits, started) = (Arc::new(Semaphore::new(0)), FuturesOrdered::new());
        Self { jobs: jobs.fuse(), window: 0, permits, started, bar: None }
            .concurrency(DEFAULT_CONCURRENCY)
    }

    pub fn concurrency(mut self, jobs: usize) -> Self {
        let jobs = jobs.clamp(1, Semaphore::MAX_PERMITS / LOOKAHEAD);
        (self.window, self.permits) = (jobs * LOOKAHEAD, Arc::new(Semaphore::new(jobs)));
        self
    }

    /// Gives `result()` in place of each job that is not queued yet.
    pub fn replace_jobs(self, result: fn() -> T) -> Self {
        Self { started: self.started, ..Self::new(self.jobs.map(move |_| async move { result() })) }
    }

    /// Whether to show a progress bar, if standard error is a terminal.
    pub fn progress(mut self, shown: bool) -> Self {
        let len = self.jobs.size_hint().1;
        self.bar = shown
            .then(|| len.map_or_else(ProgressBar::new_spinner, |len| ProgressBar::new(len as u64)));
        self
    }

    /// Queues jobs, up to `ahead` more than run at once.
    pub fn start(&mut self, ahead: usize) {
        let most = self.window.min(ahead.saturating_add(self.window / LOOKAHEAD));
        while self.started.len() < most
            && let Some(job) = self.jobs.next()
        {
            let (permits, bar) = (Arc::clone(&self.permits), self.bar.clone());
            self.started.push_back(Box::pin(async move {
                let _permit = permits.acquire().await;
                let result = job.await;
                bar.inspect(|bar| bar.inc(1));
                result
            }));
        }
    }

    /// The next result of the jobs that are queued already.
    pub fn poll_started(&mut self, task: &mut task::Context<'_>) -> Poll<Option<T>> {
        self.started.poll_next_unpin(task)
    }

    pub fn all(mut self) -> BoxFuture<'a, Vec<T>> {
        // Every result is kept anyway, so one slow job need not hold up the rest for long.
        self.window = self.window.saturating_mul(LOOKAHEAD);
        Box::pin(self.collect())
    }
}

// Each job is boxed, so nothing here is ever pinned in place.
impl<T> Unpin for InOrder<'_, T> {}

impl<'a, T: Send + 'a> Stream for InOrder<'a, T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Option<T>> {
        self.start(usize::MAX);
        self.poll_started(task)
    }
}
