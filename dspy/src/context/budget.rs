use std::time::Duration;

use super::ledger::Amount;

/// A limit on what a context and its descendants may spend.
///
/// Before each request, retries included, the most that it could use is set aside, and the reply's
/// length is limited to fit. What it did not use is given back. A request that cannot be afforded
/// is an [`ErrorKind::Budget`](crate::ErrorKind::Budget) and is not sent.
///
/// ```
/// use std::time::Duration;
/// use dspy::prelude::*;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::always("Hi").context();
/// let cx = cx.with_budget(Budget::calls(1).and(Budget::time(Duration::from_secs(30))));
/// cx.chat([Message::user("Hello")]).await?;
///
/// let error = cx.chat([Message::user("Hello again")]).await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Budget);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Budget(pub(super) Remaining);

impl Budget {
    /// At most this many input and output tokens.
    pub fn tokens(tokens: u64) -> Self {
        Self(Remaining { tokens: Some(tokens), ..Remaining::default() })
    }

    /// At most this many US dollars. A model whose price is unknown is refused. A negative
    /// amount or NaN allows only what is free.
    pub fn usd(usd: f64) -> Self {
        Self(Remaining { usd: Some(usd.max(0.0)), ..Remaining::default() })
    }

    /// At most this many requests.
    pub fn calls(calls: u64) -> Self {
        Self(Remaining { calls: Some(calls), ..Remaining::default() })
    }

    /// At most this long from when it is added to a context. A request in flight is cancelled.
    pub fn time(time: Duration) -> Self {
        Self(Remaining { time: Some(time), ..Remaining::default() })
    }

    #[cfg(feature = "distill")]
    pub(crate) fn of(limit: Remaining) -> Self {
        Self(limit)
    }

    pub(crate) fn limit(self) -> Remaining {
        self.0
    }

    /// Both limits at once.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self(self.0.least(other.0))
    }
}

/// What is left of a context's budgets. `None` means no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Remaining {
    /// Input and output tokens.
    pub tokens: Option<u64>,
    /// US dollars.
    pub usd: Option<f64>,
    /// Requests.
    pub calls: Option<u64>,
    /// Time.
    pub time: Option<Duration>,
}

impl Remaining {
    /// What these limits leave once this much is used.
    pub(crate) fn after(self, used: Amount, calls: u64) -> Self {
        Self {
            tokens: self.tokens.map(|limit| limit.saturating_sub(used.tokens)),
            usd: self.usd.map(|limit| (limit - used.usd).max(0.0)),
            calls: self.calls.map(|limit| limit.saturating_sub(calls)),
            time: self.time,
        }
    }

    pub(super) fn least(self, other: Self) -> Self {
        fn least<T: PartialOrd>(a: Option<T>, b: Option<T>) -> Option<T> {
            a.into_iter().chain(b).reduce(|a, b| if b < a { b } else { a })
        }
        Self {
            tokens: least(self.tokens, other.tokens),
            usd: least(self.usd, other.usd),
            calls: least(self.calls, other.calls),
            time: least(self.time, other.time),
        }
    }
}
