//! The accounts of one budget: what has been spent, and what is set aside for requests in flight.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use tokio::time::Instant;

use super::shared_account::SharedAccount;
use super::{Budget, Remaining};
use crate::error::{Error, ErrorKind, Result};
use crate::util::sync::lock;
use crate::util::unique::unique_number;

pub(super) struct Ledger {
    /// Lets a journal say which budgets have paid for a call.
    pub id: u64,
    pub limit: Remaining,
    pub deadline: Option<Instant>,
    pub account: Mutex<Account>,
    /// Calls that wait for room line up here, so that a settlement wakes only the first.
    pub queue: tokio::sync::Mutex<()>,
    pub settled: Notify,
    /// The true accounts of a budget that processes share, of which `account` is a copy.
    pub shared: Option<Arc<dyn SharedAccount>>,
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
    /// The steps that were paid for elsewhere, and have been counted here when they were replayed.
    pub replayed_steps: HashSet<[u8; 8]>,
}

/// Tokens and US dollars.
#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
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
            id: unique_number(),
            limit,
            deadline,
            account: Mutex::default(),
            queue: tokio::sync::Mutex::default(),
            settled: Notify::new(),
            shared: None,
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
        let time = self.deadline.map(time_left).or(self.limit.time);
        Remaining { time, ..self.limit.after(used, account.calls) }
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
        self.ran_out(&shortfall)
    }

    /// The error for a budget that has too little left. `shortfall` starts with its limit.
    pub fn ran_out(&self, shortfall: &str) -> Error {
        let message = format!("{} of {shortfall}", self.title());
        Error::unspent(ErrorKind::Budget, message).with_budget_name(self.name())
    }

    pub fn name(&self) -> Option<&str> {
        self.shared.as_ref().map(|shared| shared.name())
    }

    /// What a message calls the budget.
    pub fn title(&self) -> String {
        self.name().map_or("the budget".into(), |name| format!("the budget {name:?}"))
    }

    /// Brings the copy of a shared budget's accounts up to date.
    pub async fn refresh(&self) -> Result<()> {
        let Some(shared) = &self.shared else { return Ok(()) };
        let totals = shared.read().await.map_err(|cause| self.unchecked(cause))?;
        let mut account = lock(&self.account);
        account.spent = totals.spent;
        account.calls = totals.calls;
        Ok(())
    }

    /// The error for a shared budget whose store gave this one. To go on would be to spend unseen.
    pub fn unchecked(&self, cause: Error) -> Error {
        if cause.kind() == ErrorKind::Config {
            return cause;
        }
        self.mark_fallen_short();
        let message = format!("{} cannot be checked, so nothing was sent: {cause}", self.title());
        Error::unspent(ErrorKind::Budget, message)
    }
}
