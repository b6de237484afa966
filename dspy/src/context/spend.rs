//! What every request shares, to a model or not: the time budget, retries and the accounts.

use std::time::Duration;

use tokio::time::Instant;

use super::ledger::Reservation;
use super::{Context, Event, Tariff};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::Permit;
use crate::record::{Bill, Usage};

/// A request that has left. If it is dropped unanswered, its cost is unknown rather than zero.
pub(super) struct Unanswered<'a>(pub &'a Context);

impl Unanswered<'_> {
    pub fn answered(self) {
        std::mem::forget(self);
    }
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.0.count_spending(Usage::default(), None);
    }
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

    /// Reserves and sends, again for as long as `delay` gives a wait for the failure.
    pub(crate) async fn retrying<R, T, Reserve, Try>(
        &self,
        reserve: impl Fn() -> Reserve,
        send: impl Fn(R) -> Try,
        delay: impl Fn(&Error, u32) -> Option<Duration>,
    ) -> Result<T>
    where
        Reserve: Future<Output = Result<R>>,
        Try: Future<Output = Result<T>>,
    {
        let mut retries = 0;
        let mut reservation = reserve().await?;
        loop {
            let error = match send(reservation).await {
                Err(error) => error,
                success => return success,
            };
            let Some(delay) = delay(&error, retries) else { return Err(error) };
            self.emit_with(|path| Event::Retry { path, error: error.clone(), delay });
            self.log_retry(&error, delay);
            tokio::time::sleep(delay).await;
            retries += 1;
            reservation = reserve().await.map_err(|refusal| {
                let message = format!("{refusal}, so this failure was not retried: {error}");
                Error::new(ErrorKind::Budget, message)
            })?;
        }
    }

    /// Makes a request that generates no tokens, within the budgets and with retries.
    pub(crate) async fn buy<T, Admit, Try>(
        &self,
        tariff: Tariff<'_>,
        input_tokens: u64,
        max_retries: u32,
        admit: impl Fn() -> Admit,
        send: impl Fn() -> Try,
    ) -> Result<(T, Bill)>
    where
        Admit: Future<Output = Permit>,
        Try: Future<Output = Result<(T, Bill)>>,
    {
        if !self.env.ledgers.is_empty() {
            self.mark_contended();
        }
        let (admit, send) = (&admit, &send);
        let reserve =
            || Reservation::make_for(&self.env.ledgers, tariff, move || Ok(input_tokens), 0);
        let send = |mut reservation| async move {
            let permit = admit().await;
            Reservation::mark_sent(&mut reservation);
            let sent = Unanswered(self);
            let mut result = send().await;
            sent.answered();
            let outcome = result.as_mut().map(|(_, bill)| *bill);
            self.account(tariff.seller, outcome, permit, reservation);
            result
        };
        let delay = |error: &Error, retries| crate::lm::retry_delay(error, retries, max_retries);
        self.in_time(self.retrying(reserve, send, delay)).await
    }

    /// Books one finished try. Where it reports nothing, what was set aside for it is charged.
    pub(super) fn account(
        &self,
        seller: &str,
        outcome: Result<Bill, &mut Error>,
        permit: Permit,
        reservation: Reservation<'_>,
    ) {
        let failed = outcome.is_err();
        // A stream may state its usage at the start, and then go on for long before it breaks.
        let broke_off = outcome
            .as_ref()
            .is_err_and(|error| error.is_retryable() || error.kind() == ErrorKind::TooLarge);
        let (usage, cost) = outcome.unwrap_or_else(|error| {
            // A request that was turned away cost nothing. One that broke off may be billed.
            if error.status().is_some_and(|status| status >= 300) {
                *error = error.clone().with_cost(0.0);
            }
            (error.usage(), error.cost())
        });
        self.report_outages(|| permit.take_health_changes());
        permit.settle(if broke_off { Usage::default() } else { usage });
        if broke_off && usage.total_tokens() > 0 {
            reservation.settle_at_least(usage, cost);
        } else if usage.total_tokens() > 0 || failed && cost == Some(0.0) {
            reservation.settle(usage, cost);
        } else if let Some(usd) = cost {
            reservation.settle_cost(usd);
        }
        self.count_spending(usage, cost);
        if usage.total_tokens() > 0 {
            self.emit_with(|path| Event::Tokens { path, model: seller.into(), usage, cost });
        }
    }
}
