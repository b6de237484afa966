//! The accounts of one budget: what has been spent, and what is set aside for requests in flight.

use std::sync::Mutex;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::{Budget, Remaining};
use crate::error::{Error, ErrorKind};
use crate::util::sync::lock;

pub(super) struct Ledger {
    pub limit: Remaining,
    pub deadline: Option<Instant>,
    pub account: Mutex<Account>,
    /// Calls that wait for room line up here, so that a settlement wakes only the first.
    pub queue: tokio::sync::Mutex<()>,
    pub settled: Notify,
}

#[derive(Default)]
pub(super) struct Account {
    pub spent: Amount,
    pub reserved: Amount,
    /// Requests that have left, or are about to.
    pub calls: u64,
    pub open_reservations: usize,
    /// The open reservations of requests to which the server may add an unknown prompt.
    pub unmeasured_reservations: u64,
    /// Whether the budget has refused a request, or shortened its reply.
    pub fell_short: bool,
}

/// Tokens and US dollars.
#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    pub tokens: u64,
    pub usd: f64,
}

impl Amount {
    pub fn plus(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_add(other.tokens), usd: self.usd + other.usd }
    }

    pub fn minus(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_sub(other.tokens), usd: self.usd - other.usd }
    }

    pub fn times(self, factor: u64) -> Self {
        Self { tokens: self.tokens.saturating_mul(factor), usd: self.usd * factor as f64 }
    }
}

impl Ledger {
    pub fn new(Budget(limit): Budget) -> Self {
        let deadline = limit.time.and_then(|time| Instant::now().checked_add(time));
        Self {
            limit,
            deadline,
            account: Mutex::default(),
            queue: tokio::sync::Mutex::default(),
            settled: Notify::new(),
        }
    }

    /// Whether the budget limits tokens or dollars.
    pub fn is_metered(&self) -> bool {
        self.limit.tokens.is_some() || self.limit.usd.is_some()
    }

    pub fn remaining(&self) -> Remaining {
        let account = lock(&self.account);
        self.left_after(account.spent.plus(account.reserved), &account)
    }

    /// Unlike [`remaining`](Self::remaining), this counts on getting back what is set aside.
    pub fn unspent(&self) -> Remaining {
        let account = lock(&self.account);
        self.left_after(account.spent, &account)
    }

    fn left_after(&self, used: Amount, account: &Account) -> Remaining {
        let time_left = |deadline: Instant| deadline.saturating_duration_since(Instant::now());
        Remaining {
            tokens: self.limit.tokens.map(|limit| limit.saturating_sub(used.tokens)),
            usd: self.limit.usd.map(|limit| (limit - used.usd).max(0.0)),
            calls: self.limit.calls.map(|limit| limit.saturating_sub(account.calls)),
            time: self.deadline.map(time_left).or(self.limit.time),
        }
    }

    pub fn mark_fallen_short(&self) {
        lock(&self.account).fell_short = true;
    }

    pub fn has_fallen_short(&self) -> bool {
        let is_late = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        is_late || lock(&self.account).fell_short
    }

    /// Whether a total of `amount` is within the limits on tokens and dollars.
    pub fn covers(&self, amount: Amount) -> bool {
        self.limit.tokens.is_none_or(|limit| amount.tokens <= limit)
            && self.limit.usd.is_none_or(|limit| amount.usd <= limit)
    }

    /// The error for a request that may use `need`, when that is more than is left.
    pub fn refusal(&self, account: &Account, need: Amount) -> Error {
        let spent = account.spent;
        let shortfall = match self.limit.tokens {
            Some(limit) if spent.plus(need).tokens > limit => {
                let left = limit.saturating_sub(spent.tokens);
                let need = need.tokens;
                format!("{limit} tokens has {left} left, and the call may need up to {need}")
            }
            _ => {
                let limit = self.limit.usd.unwrap_or_default();
                let left = (limit - spent.usd).max(0.0);
                let need = need.usd;
                format!("${limit} has ${left:.6} left, and the call may need up to ${need:.6}")
            }
        };
        Error::unspent(ErrorKind::Budget, format!("the budget of {shortfall}"))
    }
}
