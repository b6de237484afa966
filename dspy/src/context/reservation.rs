//! Sets aside the most that a request can use in every budget, before the request is sent.

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use super::ledger::{Account, Amount, Ledger};
use super::shared_account::{Claim, Hold};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{PromptSize, TokenBound};
use crate::record::Usage;
use crate::util::sync::lock;

/// No answer fits in less, and OpenAI refuses a lower limit.
const SHORTEST_REPLY_TOKENS: u32 = 16;
/// Until a server has answered, requests to it go one at a time, unless the budget has room for
/// each to carry a hidden prompt of this length, which fills most context windows.
const LONGEST_HIDDEN_PROMPT_TOKENS: u64 = 200_000;
/// No process hears when another's request ends, so it asks again after a pause between these.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// What a budget in tokens or dollars needs to know about a request.
pub(super) struct Quote<'a> {
    /// `None` for a request that is not charged by the token.
    pub prompt: Option<&'a PromptSize>,
    /// The longest reply that the request wants.
    pub reply_tokens: u32,
    pub worst_cost: &'a (dyn Fn(Usage) -> Option<f64> + Sync),
}

impl Quote<'_> {
    fn amount(&self, input_tokens: u64, reply_tokens: u32) -> Amount {
        let usage = Usage::new(input_tokens, reply_tokens.into());
        Amount { tokens: usage.total_tokens(), usd: (self.worst_cost)(usage).unwrap_or_default() }
    }
}

/// The most that the budgets allow a request to use.
#[derive(Clone, Copy, Default)]
pub(super) struct Allowance {
    pub input_tokens: u64,
    /// The limit that the request has to carry, where a budget bounds its reply.
    pub reply_tokens: Option<u32>,
    pub amount: Amount,
    is_unmeasured: bool,
    /// The position of the budget that left less room for the reply than the request wanted.
    shortened_by: Option<usize>,
}

/// An allowance that is set aside. Dropping it gives back whatever was not charged.
pub(super) struct Reservation<'a> {
    ledgers: &'a [Arc<Ledger>],
    pub allowance: Allowance,
    /// `None` until the request has been sent.
    charged: Option<Amount>,
    /// The same allowance in the stores of the shared budgets.
    holds: Vec<Box<dyn Hold>>,
}

/// The answer to one try at a reservation.
enum Availability<'a> {
    Reserved(Reservation<'a>),
    /// Other requests' reservations in this ledger are in the way.
    BlockedBy(&'a Ledger),
}

impl<'a> Reservation<'a> {
    /// Waits while only other requests' reservations are in the way, as most of those come back.
    /// `quote` is `None` where no budget limits tokens or dollars.
    pub async fn make(ledgers: &'a [Arc<Ledger>], quote: Option<&Quote<'_>>) -> Result<Self> {
        if ledgers.iter().all(|ledger| ledger.shared.is_none()) {
            return Self::make_in_process(ledgers, quote).await;
        }
        Box::pin(Self::make_shared(ledgers, quote)).await
    }

    async fn make_shared(ledgers: &'a [Arc<Ledger>], quote: Option<&Quote<'_>>) -> Result<Self> {
        let mut pause = SHORTEST_PAUSE;
        loop {
            for ledger in ledgers {
                ledger.refresh().await?;
            }
            let mut reservation = Self::make_in_process(ledgers, quote).await?;
            if reservation.hold_in_stores(quote).await? {
                return Ok(reservation);
            }
            drop(reservation);
            // Callers that wake together could keep taking one budget each of two that they need.
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }

    /// Whether every shared budget had room for the allowance.
    async fn hold_in_stores(&mut self, quote: Option<&Quote<'_>>) -> Result<bool> {
        let unmeasured = quote.filter(|_| self.allowance.is_unmeasured);
        let claim = Claim {
            amount: self.allowance.amount,
            hidden_prompt: unmeasured.map(|quote| quote.amount(LONGEST_HIDDEN_PROMPT_TOKENS, 0)),
        };
        for ledger in self.ledgers {
            let Some(shared) = ledger.shared.clone() else { continue };
            let hold = shared.hold(claim, ledger.limit).await;
            match hold.map_err(|cause| ledger.unchecked(cause))? {
                Some(hold) => self.holds.push(hold),
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    async fn make_in_process(
        ledgers: &'a [Arc<Ledger>],
        quote: Option<&Quote<'_>>,
    ) -> Result<Self> {
        let mut availability = Self::try_make(ledgers, quote)?;
        loop {
            let ledger = match availability {
                Availability::Reserved(reservation) => return Ok(reservation),
                Availability::BlockedBy(ledger) => ledger,
            };
            let _first_in_line = ledger.queue.lock().await;
            availability = loop {
                // This listens from before the try, so that no settlement is missed.
                let settled = ledger.settled.notified();
                match Self::try_make(ledgers, quote)? {
                    Availability::BlockedBy(full) if std::ptr::eq(full, ledger) => settled.await,
                    other => break other,
                }
            };
        }
    }

    fn try_make(ledgers: &'a [Arc<Ledger>], quote: Option<&Quote>) -> Result<Availability<'a>> {
        let mut accounts = Accounts::lock(ledgers);
        accounts.check_calls()?;
        let mut allowance = Allowance::default();
        if let Some(quote) = quote {
            allowance = accounts.allowance_for(quote)?;
            if let Some(ledger) = accounts.without_room_for(allowance, quote) {
                return Ok(Availability::BlockedBy(ledger));
            }
        }
        for (_, account) in &mut accounts.0 {
            account.reserved = account.reserved.plus(allowance.amount);
            account.calls += 1;
            account.open_reservations += 1;
            account.unmeasured_reservations += u64::from(allowance.is_unmeasured);
        }
        Ok(Availability::Reserved(Self { ledgers, allowance, charged: None, holds: Vec::new() }))
    }

    /// Blames a reply that was cut short on the budget that shortened it, if one did.
    pub fn explain(&self, error: Error) -> Error {
        let Allowance { shortened_by, reply_tokens, .. } = self.allowance;
        let (Some(position), Some(tokens), ErrorKind::Truncated) =
            (shortened_by, reply_tokens, error.kind())
        else {
            return error;
        };
        let ledger = &self.ledgers[position];
        let message =
            format!("{} left room for {tokens} tokens, and the reply needed more", ledger.title());
        error.with_kind(ErrorKind::Budget).with_message(message).with_budget_name(ledger.name())
    }

    /// Ends the reservation of a request that was sent. The stores of shared budgets are told in
    /// the background, and the future waits for that.
    pub fn charge(mut self, amount: Amount) -> impl Future<Output = ()> + Send + use<> {
        self.charged = Some(amount);
        let holds = std::mem::take(&mut self.holds);
        drop(self);
        let charges: Vec<_> = holds.into_iter().map(|hold| hold.charge(amount)).collect();
        async {
            for charge in charges {
                charge.await;
            }
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        for ledger in self.ledgers {
            let mut account = lock(&ledger.account);
            account.open_reservations -= 1;
            account.unmeasured_reservations -= u64::from(self.allowance.is_unmeasured);
            // Starting again from zero keeps rounding errors from adding up.
            account.reserved = match account.open_reservations {
                0 => Amount::default(),
                _ => account.reserved.minus(self.allowance.amount),
            };
            match self.charged {
                Some(amount) => account.spent = account.spent.plus(amount),
                None => account.calls = account.calls.saturating_sub(1),
            }
            drop(account);
            ledger.settled.notify_waiters();
        }
    }
}

/// Whether every budget could afford a request with no reply, once other requests have ended.
pub(super) fn is_affordable(ledgers: &[Arc<Ledger>], quote: &Quote) -> bool {
    let input_tokens = quote.prompt.map_or(0, |prompt| prompt.bound().tokens);
    Accounts::lock(ledgers).short_of(quote.amount(input_tokens, 0)).next().is_none()
}

/// The accounts of all of a context's budgets, locked together.
struct Accounts<'a>(Vec<(&'a Ledger, MutexGuard<'a, Account>)>);

impl<'a> Accounts<'a> {
    fn lock(ledgers: &'a [Arc<Ledger>]) -> Self {
        Self(ledgers.iter().map(|ledger| (&**ledger, lock(&ledger.account))).collect())
    }

    fn check_calls(&mut self) -> Result<()> {
        for (ledger, account) in &mut self.0 {
            if let Some(limit) = ledger.limit.calls
                && account.calls >= limit
            {
                account.fell_short = true;
                return Err(ledger.ran_out(&format!("{limit} calls is used up")));
            }
        }
        Ok(())
    }

    /// The budgets that have spent too much to afford `need`.
    fn short_of(&self, need: Amount) -> impl Iterator<Item = (&Ledger, &Account)> {
        let accounts = self.0.iter().map(|(ledger, account)| (*ledger, &**account));
        accounts.filter(move |(ledger, account)| !ledger.covers(account.spent.plus(need)))
    }

    /// The largest allowance that every budget can afford, up to what the request wants.
    fn allowance_for(&mut self, quote: &Quote) -> Result<Allowance> {
        let shortest_reply = quote.reply_tokens.min(SHORTEST_REPLY_TOKENS);
        let bound = quote.prompt.map(PromptSize::bound).unwrap_or_default();
        let (input_tokens, is_unmeasured) = self.input_tokens(bound, quote, shortest_reply);

        let wanted = quote.amount(input_tokens, quote.reply_tokens);
        for (ledger, account) in &mut self.0 {
            account.fell_short |= !ledger.covers(account.spent.plus(wanted));
        }
        let least = quote.amount(input_tokens, shortest_reply);
        if let Some((ledger, account)) = self.short_of(least).next() {
            return Err(ledger.refusal(account, least));
        }
        let reply_tokens = largest(shortest_reply, quote.reply_tokens, |reply_tokens| {
            self.short_of(quote.amount(input_tokens, reply_tokens)).next().is_none()
        });
        let amount = quote.amount(input_tokens, reply_tokens);
        let mut shortened_by = None;
        if reply_tokens < quote.reply_tokens {
            let longer = quote.amount(input_tokens, reply_tokens + 1);
            let mut accounts = self.0.iter();
            shortened_by =
                accounts.position(|(ledger, account)| !ledger.covers(account.spent.plus(longer)));
        }
        let reply_tokens = Some(reply_tokens);
        Ok(Allowance { input_tokens, reply_tokens, amount, is_unmeasured, shortened_by })
    }

    /// The input tokens to set aside, and whether the server may add more than that.
    ///
    /// The count of a long prompt leaves room for a large overhead that may not exist. If that
    /// barred every small budget, no short prompt would ever be sent to show the truth. So a
    /// budget that has spent nothing may send one request as if the server were unmeasured.
    fn input_tokens(&self, bound: TokenBound, quote: &Quote, reply_tokens: u32) -> (u64, bool) {
        let mut short = self.short_of(quote.amount(bound.tokens, reply_tokens)).peekable();
        if short.peek().is_some() && short.all(|(_, account)| account.spent.tokens == 0) {
            (bound.with_proven_overhead, true)
        } else {
            (bound.tokens, bound.is_unmeasured)
        }
    }

    /// A budget in which the requests in flight leave too little room for `allowance`.
    fn without_room_for(&self, allowance: Allowance, quote: &Quote) -> Option<&'a Ledger> {
        let blocking = self.0.iter().find(|(ledger, account)| {
            let mut total = account.spent.plus(account.reserved).plus(allowance.amount);
            if allowance.is_unmeasured && account.unmeasured_reservations > 0 {
                let hidden_prompt = quote.amount(LONGEST_HIDDEN_PROMPT_TOKENS, 0);
                total = total.plus(hidden_prompt.times(account.unmeasured_reservations + 1));
            }
            !ledger.covers(total)
        });
        blocking.map(|(ledger, _)| *ledger)
    }
}

/// The largest number from `low` to `high` that is affordable, given that `low` is.
fn largest(mut low: u32, mut high: u32, is_affordable: impl Fn(u32) -> bool) -> u32 {
    if is_affordable(high) {
        return high;
    }
    while high - low > 1 {
        let middle = low.midpoint(high);
        if is_affordable(middle) {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}
