//! The timeout of one try.

use std::pin::Pin;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::error::{Error, ErrorKind, Result};
use crate::util::sync::lock;

/// A model that has been silent this long is more likely at work than stuck. The try is then billed,
/// and another would be as slow.
const SHORTEST_UNRETRIED_LIMIT: Duration = Duration::from_secs(300);

/// Ends work that has shown no progress for too long.
pub(crate) struct Watchdog {
    last_progress: Mutex<Instant>,
}

impl Watchdog {
    pub fn start() -> Self {
        Self { last_progress: Mutex::new(Instant::now()) }
    }

    /// Starts the wait anew.
    pub fn feed(&self) {
        *lock(&self.last_progress) = Instant::now();
    }

    fn idle(&self) -> Duration {
        lock(&self.last_progress).elapsed()
    }

    pub async fn guard<T>(
        &self,
        limit: Option<Duration>,
        mut work: Pin<&mut impl Future<Output = Result<T>>>,
    ) -> Result<T> {
        let Some(limit) = limit else { return work.await };
        loop {
            if let Ok(outcome) = timeout(limit.saturating_sub(self.idle()), &mut work).await {
                return outcome;
            }
            if self.idle() >= limit {
                let message =
                    format!("no reply within {limit:?}; raise `timeout` for a slow model");
                let error = Error::new(ErrorKind::Timeout, message);
                return Err(error.with_retryable(limit < SHORTEST_UNRETRIED_LIMIT));
            }
        }
    }
}
