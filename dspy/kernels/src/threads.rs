//! The threads that all kernels share.

use std::sync::LazyLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Several tasks for each thread let one that is ahead take work from one that is behind.
const TASKS_PER_THREAD: usize = 4;

/// It is `None` where no thread can be started.
static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    // Fine-tuning runs partly on candle, so its variable limits both.
    let threads = std::env::var("CANDLE_NUM_THREADS").ok().and_then(|count| count.parse().ok());
    let builder = ThreadPoolBuilder::new().thread_name(|_| "dspy-kernel".into());
    builder.num_threads(threads.unwrap_or(0)).build().ok()
});

/// Runs `work` on one of the kernels' threads. A series of kernels starts faster from there.
pub fn on_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    match &*POOL {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// The result of `work` for each item, in order.
pub fn map_in_parallel<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    if items.len() < 2 {
        return items.into_iter().map(work).collect();
    }
    on_threads(|| items.into_par_iter().with_max_len(1).map(&work).collect())
}

/// Into how many tasks a product is split.
pub(crate) fn task_count() -> usize {
    POOL.as_ref().map_or(1, ThreadPool::current_num_threads) * TASKS_PER_THREAD
}
