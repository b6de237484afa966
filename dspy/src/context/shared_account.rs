//! The accounts of a budget that several processes spend from.
//!
//! Each process decides what a request may use from a fresh copy of the accounts, as it does for a
//! budget of its own. The store then has the last word: it sets that amount aside in one step, or
//! says that other requests are in the way.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Remaining;
use super::ledger::Amount;
use crate::error::Result;

pub(crate) trait SharedAccount: Send + Sync {
    /// The name that the user gave it.
    fn name(&self) -> &str;

    /// What tells it from every other account, in any store.
    #[cfg(feature = "redis")]
    fn identity(&self) -> &str;

    fn read(&self) -> BoxFuture<'_, Result<Totals>>;

    /// Sets the claim aside, unless that would pass `limit` beside the requests in flight.
    fn hold(self: Arc<Self>, claim: Claim, limit: Remaining) -> HoldFuture;
}

pub(crate) type HoldFuture = BoxFuture<'static, Result<Option<Box<dyn Hold>>>>;

/// What all processes have spent, apart from requests in flight, and the requests they have made.
#[derive(Clone, Copy)]
pub(crate) struct Totals {
    pub spent: Amount,
    pub calls: u64,
}

/// What one request may use.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "redis"), expect(dead_code, reason = "only a store reads it"))]
pub(crate) struct Claim {
    pub amount: Amount,
    /// What more it may use, if the server may add a prompt of unknown length.
    pub hidden_prompt: Option<Amount>,
}

/// An amount that is set aside in the store. Dropping it gives the amount back.
pub(crate) trait Hold: Send + Sync {
    /// Puts what the request used in its place. That happens even if the future is dropped.
    fn charge(self: Box<Self>, amount: Amount) -> BoxFuture<'static, ()>;
}
