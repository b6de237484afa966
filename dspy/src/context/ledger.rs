//! Keeps budgets: reserves before a request, settles after it.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use tokio::time::Instant;

use super::{Budget, Remaining};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Lm, Request};
use crate::record::Usage;
use crate::util::sync::lock;

/// The reply length that is set aside when `max_tokens` is unset. Asking for all that a large
/// budget allows would be refused by the provider, and would let only one call run at a time.
pub(crate) const DEFAULT_REPLY_TOKENS: u32 = 4096;
/// No answer fits in less, and OpenAI refuses a lower limit.
const SHORTEST_REPLY_TOKENS: u32 = 16;

pub(super) struct Ledger {
    limit: Remaining,
    pub deadline: Option<Instant>,
    account: Mutex<Account>,
    /// Calls that wait for room line up here, so that a settlement wakes only the first.
    queue: tokio::sync::Mutex<()>,
    settled: Notify,
}

#[derive(Default)]
struct Account {
    spent: Amount,
    reserved: Amount,
    /// Requests that have left, or are about to.
    calls: u64,
    open_reservations: usize,
    /// The most by which a prompt has passed its estimate, as when a server adds one of its own.
    undercount: u64,
    /// Whether it has refused a request, or shortened its reply.
    fell_short: bool,
}

#[derive(Clone, Copy, Default)]
struct Amount {
    tokens: u64,
    usd: f64,
}

impl Amount {
    fn plus(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_add(other.tokens), usd: self.usd + other.usd }
    }
}

impl Ledger {
    pub fn new(Budget(limit): Budget) -> Self {
        let deadline = limit.time.and_then(|time| Instant::now().checked_add(time));
        Self {
            limit,
            deadline,
            account: Mutex::default(),
            queue: Default::default(),
            settled: Notify::new(),
        }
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
        Remaining {
            tokens: self.limit.tokens.map(|limit| limit.saturating_sub(used.tokens)),
            usd: self.limit.usd.map(|limit| (limit - used.usd).max(0.0)),
            calls: self.limit.calls.map(|limit| limit.saturating_sub(account.calls)),
            time: self
                .deadline
                .map(|it| it.saturating_duration_since(Instant::now()))
                .or(self.limit.time),
        }
    }

    pub fn has_fallen_short(&self) -> bool {
        lock(&self.account).fell_short || self.deadline.is_some_and(|it| it <= Instant::now())
    }

    fn covers(&self, amount: Amount) -> bool {
        self.limit.tokens.is_none_or(|limit| amount.tokens <= limit)
            && self.limit.usd.is_none_or(|limit| amount.usd <= limit)
    }

    fn refusal(&self, account: &Account, need: Amount) -> Error {
        let message = match (self.limit.tokens, self.limit.usd) {
            (Some(limit), _) if account.spent.plus(need).tokens > limit => {
                let left = limit.saturating_sub(account.spent.tokens);
                format!(
                    "the budget of {limit} tokens has {left} left, and the call needs about {}",
                    need.tokens
                )
            }
            (_, limit) => {
                let limit = limit.unwrap_or_default();
                let left = (limit - account.spent.usd).max(0.0);
                format!(
                    "the budget of ${limit} has ${left:.6} left, and the call needs about ${:.6}",
                    need.usd
                )
            }
        };
        Error::unspent(ErrorKind::Budget, message)
    }
}

/// Who charges for a request, and the most that a given usage can cost.
#[derive(Clone, Copy)]
pub(crate) struct Tariff<'a> {
    pub seller: &'a str,
    pub cost_of: &'a (dyn Fn(Usage) -> Option<f64> + Sync),
}

/// The most that a request can use, as a function of its reply's length.
#[derive(Clone, Copy)]
struct Quote<'a> {
    tariff: Tariff<'a>,
    input_tokens: u64,
    reply_tokens: u32,
}

impl Quote<'_> {
    fn at(&self, reply_tokens: u32) -> Amount {
        let usage = Usage::new(self.input_tokens, reply_tokens.into());
        Amount {
            tokens: usage.total_tokens(),
            usd: (self.tariff.cost_of)(usage).unwrap_or_default(),
        }
    }
}

/// A request's input tokens, for a limit that has to hold.
pub(crate) fn bounded_estimate(lm: &Lm, request: &Request) -> Result<u64> {
    if request.attachments().any(|media| media.tokens.is_none()) {
        let message = "under a limit on tokens or cost, an attachment needs an estimate: give one with `with_tokens`";
        return Err(Error::unspent(ErrorKind::Budget, message));
    }
    Ok(lm.estimate_tokens(request))
}

/// What is set aside for one request. If it is dropped once sent, all of it is charged, because
/// the provider may bill a request that we gave up on.
pub(super) struct Reservation<'a> {
    ledgers: &'a [Arc<Ledger>],
    amount: Amount,
    charge: Option<Amount>,
    /// The prompt's tokens as estimated, where a budget counts them.
    estimate: Option<u64>,
    /// The limit that the request has to carry, where a budget bounds its reply.
    pub reply_tokens: Option<u32>,
    /// Whether the budget made that limit lower than it would have been.
    pub is_squeezed: bool,
}

impl<'a> Reservation<'a> {
    pub async fn make(ledgers: &'a [Arc<Ledger>], lm: &Lm, request: &Request) -> Result<Self> {
        let cost_of = &|usage| lm.worst_cost_of(request, usage);
        let tariff = Tariff { seller: lm.model(), cost_of };
        let reply_tokens = request.settings.max_tokens.unwrap_or(DEFAULT_REPLY_TOKENS);
        Self::make_for(ledgers, tariff, || bounded_estimate(lm, request), reply_tokens).await
    }

    /// Waits while only other calls' reservations are in the way, as most of those come back.
    pub async fn make_for(
        ledgers: &'a [Arc<Ledger>],
        tariff: Tariff<'_>,
        input_tokens: impl FnOnce() -> Result<u64>,
        reply_tokens: u32,
    ) -> Result<Self> {
        let limits_cost = ledgers.iter().any(|ledger| ledger.limit.usd.is_some());
        if limits_cost && (tariff.cost_of)(Usage::new(1, 1)).is_none() {
            for ledger in ledgers {
                lock(&ledger.account).fell_short |= ledger.limit.usd.is_some();
            }
            let message = format!(
                "the price of {} is unknown, so a limit in dollars cannot hold; set it with its builder's `price`",
                tariff.seller
            );
            return Err(Error::unspent(ErrorKind::Budget, message));
        }
        let is_metered = limits_cost || ledgers.iter().any(|ledger| ledger.limit.tokens.is_some());
        let input_tokens = is_metered.then(input_tokens).transpose()?;
        let quote = input_tokens.map(|input_tokens| Quote { tariff, input_tokens, reply_tokens });

        let mut place: Option<(&Ledger, _)> = None;
        loop {
            let settled = place.as_ref().map(|(ledger, _)| ledger.settled.notified());
            match (Self::try_make(ledgers, quote)?, &place, settled) {
                (Ok(reservation), ..) => return Ok(reservation),
                (Err(full), Some((queued, _)), Some(settled)) if std::ptr::eq(full, *queued) => {
                    settled.await
                }
                (Err(full), ..) => {
                    drop(place.take());
                    place = Some((full, full.queue.lock().await));
                }
            }
        }
    }

    /// The reservation, or the ledger that has no room just now.
    fn try_make(
        ledgers: &'a [Arc<Ledger>],
        quote: Option<Quote>,
    ) -> Result<Result<Self, &'a Ledger>> {
        let mut accounts: Vec<_> =
            ledgers.iter().map(|ledger| (&**ledger, lock(&ledger.account))).collect();
        let estimate = quote.map(|quote| quote.input_tokens);
        let undercount = accounts.iter().map(|(_, it)| it.undercount).max().unwrap_or(0);
        let quote = quote.map(|quote| match quote.reply_tokens {
            // Only a language model's server adds a prompt.
            0 => quote,
            _ => Quote { input_tokens: quote.input_tokens.saturating_add(undercount), ..quote },
        });
        for (ledger, account) in &mut accounts {
            let most = quote.map(|quote| account.spent.plus(quote.at(quote.reply_tokens)));
            account.fell_short |= most.is_some_and(|most| !ledger.covers(most));
            if let Some(limit) = ledger.limit.calls.filter(|limit| account.calls >= *limit) {
                account.fell_short = true;
                return Err(Error::unspent(
                    ErrorKind::Budget,
                    format!("the budget of {limit} calls is used up"),
                ));
            }
        }
        let mut reply_tokens = None;
        if let Some(quote) = quote {
            let short_of = |tokens| {
                accounts
                    .iter()
                    .find(|(ledger, account)| !ledger.covers(account.spent.plus(quote.at(tokens))))
            };
            let shortest = quote.reply_tokens.min(SHORTEST_REPLY_TOKENS);
            if let Some((ledger, account)) = short_of(shortest) {
                return Err(ledger.refusal(account, quote.at(shortest)));
            }
            reply_tokens =
                Some(largest(shortest, quote.reply_tokens, |tokens| short_of(tokens).is_none()));
        }
        let amount =
            quote.zip(reply_tokens).map(|(quote, tokens)| quote.at(tokens)).unwrap_or_default();
        if let Some((full, _)) = accounts
            .iter()
            .find(|(ledger, it)| !ledger.covers(it.spent.plus(it.reserved).plus(amount)))
        {
            return Ok(Err(full));
        }
        for (_, account) in &mut accounts {
            account.reserved = account.reserved.plus(amount);
            account.calls += 1;
            account.open_reservations += 1;
        }
        let is_squeezed = reply_tokens < quote.map(|quote| quote.reply_tokens);
        Ok(Ok(Self { ledgers, amount, charge: None, estimate, reply_tokens, is_squeezed }))
    }

    pub fn mark_sent(&mut self) {
        self.charge = Some(self.amount);
    }

    /// Settles a request that stated its cost but no tokens.
    pub fn settle_cost(mut self, usd: f64) {
        self.charge = Some(Amount { usd, ..self.amount });
    }

    /// Settles a request that may have used more than it stated.
    pub fn settle_at_least(mut self, usage: Usage, cost: Option<f64>) {
        let Amount { tokens, usd } = self.amount;
        let (tokens, usd) = (tokens.max(usage.total_tokens()), usd.max(cost.unwrap_or_default()));
        self.charge = Some(Amount { tokens, usd });
    }

    pub fn settle(mut self, usage: Usage, cost: Option<f64>) {
        if let Some(excess) = self.estimate.and_then(|it| usage.input_tokens.checked_sub(it)) {
            for ledger in self.ledgers {
                let mut account = lock(&ledger.account);
                account.undercount = account.undercount.max(excess);
            }
        }
        self.charge =
            Some(Amount { tokens: usage.total_tokens(), usd: cost.unwrap_or(self.amount.usd) });
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        for ledger in self.ledgers {
            let mut account = lock(&ledger.account);
            account.open_reservations -= 1;
            // Starting again from zero keeps rounding errors from adding up.
            account.reserved = match account.open_reservations {
                0 => Amount::default(),
                _ => Amount {
                    tokens: account.reserved.tokens.saturating_sub(self.amount.tokens),
                    usd: account.reserved.usd - self.amount.usd,
                },
            };
            match self.charge {
                Some(charge) => account.spent = account.spent.plus(charge),
                None => account.calls -= 1,
            }
            drop(account);
            ledger.settled.notify_waiters();
        }
    }
}

/// The largest number from `low` to `high` that is affordable, given that `low` is.
fn largest(mut low: u32, mut high: u32, is_affordable: impl Fn(u32) -> bool) -> u32 {
    if is_affordable(high) {
        return high;
    }
    while high - low > 1 {
        let middle = low.midpoint(high);
        *(if is_affordable(middle) { &mut low } else { &mut high }) = middle;
    }
    low
}
