//! The retry loop, and the usual rule for whether and when to try again.

use std::time::Duration;

use crate::error::{Error, Result};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// A server that asks for more than this gets no retry: the caller is told, and can decide.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Makes tries until one succeeds, or until `delay_after` gives no wait for a failure.
///
/// `one_try` gets the failure that it follows, if any. `delay_after` gets a failure and the number
/// of retries so far.
pub(crate) async fn run<T, Try: Future<Output = Result<T>>>(
    mut one_try: impl FnMut(Option<Error>) -> Try,
    mut delay_after: impl FnMut(&Error, u32) -> Option<Duration>,
) -> Result<T> {
    let mut retries_so_far = 0;
    let mut previous = None;
    loop {
        let error = match one_try(previous).await {
            Err(error) => error,
            success => return success,
        };
        let Some(wait) = delay_after(&error, retries_so_far) else { return Err(error) };
        tokio::time::sleep(wait).await;
        retries_so_far = retries_so_far.saturating_add(1);
        previous = Some(error);
    }
}

/// The wait that the server asked for, or else an exponential backoff. `None` means giving up.
pub(crate) fn delay(error: &Error, retries_so_far: u32, max_retries: u32) -> Option<Duration> {
    if !error.is_retryable() || retries_so_far >= max_retries {
        return None;
    }
    // The jitter keeps calls that failed together from coming back together.
    match error.retry_after() {
        Some(wait) if wait > LONGEST_WAIT => None,
        Some(wait) => Some(wait + wait.mul_f64(fastrand::f64() * 0.1)),
        None => {
            let backoff = FIRST_DELAY.saturating_mul(2u32.saturating_pow(retries_so_far));
            Some(backoff.min(LONGEST_BACKOFF).mul_f64(1.0 - fastrand::f64() * 0.25))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn backoff_doubles_up_to_a_cap() {
        let error = Error::new(ErrorKind::Server, "");
        for (retries, most) in [(0, 500), (1, 1000), (4, 8000), (u32::MAX - 1, 8000)] {
            let millis = delay(&error, retries, u32::MAX).unwrap().as_millis();
            assert!((most * 3 / 4..=most).contains(&millis), "{retries}: {millis}");
        }
    }

    #[test]
    fn the_server_is_obeyed_within_reason() {
        let asked = |wait| Error::new(ErrorKind::RateLimited, "").with_retry_after(wait);
        assert!(delay(&asked(Duration::from_secs(30)), 0, 2).unwrap() >= Duration::from_secs(30));
        assert_eq!(delay(&asked(Duration::MAX), 0, 2), None);
        assert_eq!(delay(&asked(Duration::ZERO), 2, 2), None);
        assert_eq!(delay(&Error::new(ErrorKind::Auth, ""), 0, 2), None);
    }
}
