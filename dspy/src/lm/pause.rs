//! A server's `Retry-After`, which holds for every call to it and not only for the one that got it.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::error::{Error, ErrorKind, Result};
use crate::http::retry::LONGEST_WAIT;
use crate::record::Usage;
use crate::util::sync::lock;

#[derive(Default)]
pub(crate) struct Pause {
    /// The failure that named a wait, and when it came.
    cause: Mutex<Option<(Error, Instant)>>,
}

impl Pause {
    /// Starts or lengthens the pause, if the failure names a wait.
    pub fn note(&self, error: &Error) {
        if matches!(error.kind(), ErrorKind::RateLimited | ErrorKind::Server)
            && let Some(wait) = error.retry_after()
            && wait > self.remaining().map_or(Duration::ZERO, |(_, left)| left)
        {
            *lock(&self.cause) = Some((error.clone(), Instant::now()));
        }
    }

    /// Waits for the end of the pause. If that is too far off, or the caller `has_alternative`, it
    /// gives the server's refusal again without asking the server.
    pub async fn wait(&self, has_alternative: &impl Fn(&Error) -> bool) -> Result<()> {
        while let Some((cause, left)) = self.remaining() {
            if left > LONGEST_WAIT || has_alternative(&cause) {
                let cause = cause.context("not sent, as the server has asked for a pause");
                return Err(cause
                    .with_retry_after(left)
                    .with_usage(Usage::default())
                    .with_cost(0.0));
            }
            sleep(left).await;
        }
        Ok(())
    }

    fn remaining(&self) -> Option<(Error, Duration)> {
        let cause = lock(&self.cause);
        let (error, since) = cause.as_ref()?;
        let wait = error.retry_after()?;
        let elapsed = since.elapsed();
        // One absurd header must not keep the model from ever being asked again.
        (elapsed < wait.min(LONGEST_WAIT)).then(|| (error.clone(), wait - elapsed))
    }
}
