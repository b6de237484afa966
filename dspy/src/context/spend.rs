//! The one path of every request that costs something: reserve, wait for the limits, send, account.

use std::time::Duration;

use tokio::time::Instant;

use super::ledger::Amount;
use super::reservation::{Quote, Reservation, is_affordable};
use super::{Context, Event};
use crate::error::{Error, ErrorKind, Result};
use crate::http::retry;
use crate::lm::{Permit, PromptSize};
use crate::record::{Spend, Usage};
use crate::util::sync::{catch_panic, lock};

/// A request that counts against budgets, to a model, an embedder or a paid search service.
pub(crate) trait PaidRequest: Sync {
    type Output: Send;

    /// The model or service, as events and errors name it.
    fn name(&self) -> &str;

    /// The most that `usage` can cost in US dollars, or `None` where the price is unknown.
    fn worst_cost(&self, usage: Usage) -> Option<f64>;

    /// The prompt, or `None` if the request is not charged by the token.
    fn prompt_size(&self) -> Result<Option<PromptSize>> {
        Ok(None)
    }

    /// Roughly how many tokens the prompt has.
    fn estimated_tokens(&self) -> u64 {
        0
    }

    /// The longest reply that the request wants under a budget.
    fn reply_tokens(&self) -> u32 {
        0
    }

    /// Waits until the limits on rate and concurrency allow one try.
    fn admit(&self) -> impl Future<Output = Permit> + Send {
        async { Permit::default() }
    }

    /// Makes one try. `reply_tokens` is the limit that a budget puts on the reply.
    fn send(
        &self,
        reply_tokens: Option<u32>,
    ) -> impl Future<Output = Result<(Self::Output, Spend)>> + Send;

    /// How long to wait before another try, or `None` to give up.
    fn retry_delay(&self, error: &Error, retries_so_far: u32) -> Option<Duration>;
}

impl Context {
    /// Cancels `work` when a time budget ends.
    pub(crate) async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let out_of_time = || Error::new(ErrorKind::Budget, "the time budget is used up");
        match self.env.ledgers.iter().filter_map(|ledger| ledger.deadline).min() {
            Some(deadline) if deadline <= Instant::now() => Err(out_of_time()),
            Some(deadline) => {
                tokio::time::timeout_at(deadline, work).await.unwrap_or_else(|_| Err(out_of_time()))
            }
            None => work.await,
        }
    }

    /// Runs the retry loop, and tells subscribers and the span of each retry.
    pub(crate) async fn retrying<T, Try: Future<Output = Result<T>>>(
        &self,
        one_try: impl FnMut(Option<Error>) -> Try,
        delay_after: impl Fn(&Error, u32) -> Option<Duration>,
    ) -> Result<T> {
        retry::run(one_try, |error, retries_so_far| {
            let delay = delay_after(error, retries_so_far)?;
            self.emit_with(|path| Event::Retry { path, error: error.clone(), delay });
            self.log_retry(error, delay);
            Some(delay)
        })
        .await
    }

    /// Sends a request within the budgets and limits, with retries, and accounts for each try.
    /// The caller applies the time budget, with [`in_time`](Self::in_time).
    pub(crate) async fn send_paid<R: PaidRequest>(&self, request: &R) -> Result<R::Output> {
        let is_metered = self.is_metered();
        let mut prompt = None;
        if is_metered {
            self.check_price_is_known(request)?;
            prompt = request.prompt_size()?;
        }
        let prompt = prompt.as_ref();
        let worst_cost = &|usage| request.worst_cost(usage);
        let quote =
            is_metered.then(|| Quote { prompt, reply_tokens: request.reply_tokens(), worst_cost });
        let quote = quote.as_ref();
        let one_try = |previous: Option<Error>| async move {
            match (Reservation::make(&self.env.ledgers, quote).await, previous) {
                (Ok(reservation), _) => self.try_paid(request, prompt, reservation).await,
                (Err(refusal), None) => Err(refusal),
                (Err(refusal), Some(failure)) => {
                    let message = format!("{refusal}, so this failure was not retried: {failure}");
                    Err(Error::new(ErrorKind::Budget, message)
                        .with_budget_name(refusal.budget_name()))
                }
            }
        };
        self.retrying(one_try, |error, retries| request.retry_delay(error, retries)).await
    }

    /// Whether a budget limits tokens or dollars.
    pub(super) fn is_metered(&self) -> bool {
        self.env.ledgers.iter().any(|ledger| ledger.is_metered())
    }

    /// Whether the budgets have enough left for the prompt of `request`.
    pub(super) fn can_afford(&self, request: &impl PaidRequest) -> Result<bool> {
        if !self.is_metered() {
            return Ok(true);
        }
        let prompt = request.prompt_size()?;
        let worst_cost = &|usage| request.worst_cost(usage);
        let quote = Quote { prompt: prompt.as_ref(), reply_tokens: 0, worst_cost };
        Ok(is_affordable(&self.env.ledgers, &quote))
    }

    fn check_price_is_known(&self, request: &impl PaidRequest) -> Result<()> {
        let mut in_dollars =
            self.env.ledgers.iter().filter(|ledger| ledger.limit.usd.is_some()).peekable();
        if in_dollars.peek().is_none() || request.worst_cost(Usage::new(1, 1)).is_some() {
            return Ok(());
        }
        for ledger in in_dollars {
            lock(&ledger.account).fell_short = true;
        }
        let message = format!(
            "the price of {} is unknown, so a limit in dollars cannot hold; set it with its \
             builder's `price`",
            request.name()
        );
        Err(Error::unspent(ErrorKind::Budget, message))
    }

    async fn try_paid<R: PaidRequest>(
        &self,
        request: &R,
        prompt: Option<&PromptSize>,
        reservation: Reservation<'_>,
    ) -> Result<R::Output> {
        let reply_tokens = reservation.allowance.reply_tokens;
        let permit = request.admit().await;
        let mut sent = SentRequest { cx: self, request, reservation: Some(reservation) };
        let mut result = catch_panic(|| request.name().into(), request.send(reply_tokens)).await;

        // A request that was turned away cost nothing. One that broke off may be billed.
        if let Err(error) = &mut result
            && error.status().is_some_and(|status| status >= 300)
        {
            *error = error.clone().with_cost(0.0);
        }
        let (reported, report) = match &result {
            Ok((_, spend)) => (*spend, UsageReport::of_reply(*spend)),
            Err(error) => (Spend::new(error.usage(), error.cost()), UsageReport::of_error(error)),
        };
        // This comes before the settlement, which wakes the requests that wait to learn from it.
        if let Some(prompt) = prompt
            && (result.is_ok() || reported.usage.input_tokens > 0)
        {
            prompt.record(reported.usage.input_tokens);
        }
        self.emit_pending(|path| permit.take_events(path));
        permit.settle(if report == UsageReport::Complete {
            reported.usage
        } else {
            Usage::default()
        });
        if let Some(reservation) = sent.reservation.take() {
            result = result.map_err(|error| reservation.explain(error));
            sent.settle(reservation, reported, report).await;
        }
        result.map(|(output, _)| output)
    }
}

/// How much of its spending a try has reported.
#[derive(Clone, Copy, PartialEq)]
enum UsageReport {
    Complete,
    /// It stated its cost, but no tokens.
    CostOnly(f64),
    /// It may have used more than it stated, as it broke off, was dropped or stated nothing.
    Incomplete,
}

impl UsageReport {
    fn of_reply(spend: Spend) -> Self {
        match spend.cost {
            _ if spend.usage.total_tokens() > 0 => Self::Complete,
            Some(usd) => Self::CostOnly(usd),
            None => Self::Incomplete,
        }
    }

    fn of_error(error: &Error) -> Self {
        let has_tokens = error.usage().total_tokens() > 0;
        // A stream may state its usage at the start, and then go on for long before it breaks.
        let broke_off = error.is_retryable() || error.kind() == ErrorKind::TooLarge;
        if has_tokens && broke_off {
            Self::Incomplete
        } else if error.cost() == Some(0.0) {
            Self::Complete
        } else {
            Self::of_reply(Spend::new(error.usage(), error.cost()))
        }
    }
}

/// A request that has left. The provider may bill it even if we stop waiting for the answer, so
/// dropping it unsettled charges all that was set aside.
struct SentRequest<'a, R: PaidRequest> {
    cx: &'a Context,
    request: &'a R,
    /// `None` once the request is settled.
    reservation: Option<Reservation<'a>>,
}

impl<R: PaidRequest> SentRequest<'_, R> {
    /// Charges the budgets, and tells the module calls in progress and the subscribers.
    /// The future only waits until the stores of shared budgets have been told.
    fn settle(
        &self,
        reservation: Reservation<'_>,
        reported: Spend,
        report: UsageReport,
    ) -> impl Future<Output = ()> + Send + use<R> {
        let allowance = reservation.allowance;
        let reserved = allowance.amount;
        let tokens = reported.usage.total_tokens();
        let usd = reported.cost.unwrap_or(reserved.usd);
        let charge = match report {
            UsageReport::Complete => Amount { tokens, usd },
            UsageReport::CostOnly(usd) => Amount { tokens: reserved.tokens, usd },
            UsageReport::Incomplete => {
                Amount { tokens: tokens.max(reserved.tokens), usd: usd.max(reserved.usd) }
            }
        };
        let stored = reservation.charge(charge);
        self.cx.count_spending(reported);
        self.emit(reported, false);

        // The rest of the charge gets an event too, so that events add up to what budgets spent.
        let extra_tokens = charge.tokens - tokens;
        let unreported_input = allowance.input_tokens.saturating_sub(reported.usage.input_tokens);
        let extra_input = unreported_input.min(extra_tokens);
        let extra = Usage::new(extra_input, extra_tokens - extra_input);
        if extra_tokens > 0 {
            let is_priced = self.request.worst_cost(extra).is_some();
            let usd_in_events = if tokens > 0 { reported.cost.unwrap_or_default() } else { 0.0 };
            self.emit(Spend::new(extra, is_priced.then_some(charge.usd - usd_in_events)), true);
        }
        stored
    }

    fn emit(&self, Spend { usage, cost }: Spend, is_estimate: bool) {
        if usage.total_tokens() > 0 {
            self.cx.emit_with(|path| {
                let model = self.request.name().into();
                Event::Tokens { path, model, usage, cost, is_estimate }
            });
        }
    }
}

impl<R: PaidRequest> Drop for SentRequest<'_, R> {
    fn drop(&mut self) {
        let Some(reservation) = self.reservation.take() else { return };
        drop(self.settle(reservation, Spend::new(Usage::default(), None), UsageReport::Incomplete));
        // Nothing was set aside without a budget, but the provider may still bill the prompt.
        if !self.cx.is_metered() {
            let usage = Usage::new(self.request.estimated_tokens(), 0);
            self.emit(Spend::new(usage, self.request.worst_cost(usage)), true);
        }
    }
}
