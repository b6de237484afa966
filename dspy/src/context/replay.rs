//! Accounts for a call that was paid for earlier in a run, and is now answered from its journal.
//!
//! It counts once for the run's prediction and once for each budget. It is no new spending, so it
//! has no span and no [`Event::Tokens`].

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cache::as_hit;
use super::ledger::Amount;
use super::{Context, Event};
use crate::error::Result;
use crate::lm::{Lm, Reply, Request};
use crate::record::{Spend, Usage};
use crate::util::stored::sha256;
use crate::util::sync::lock;

/// What a step spent, and which budgets know of it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Bill {
    usage: Usage,
    cost: Option<f64>,
    pub calls: u64,
    budgets: Vec<u64>,
}

impl Context {
    /// The bill for what was spent under this context.
    pub(crate) fn bill(&self, spend: Spend, calls: u64) -> Bill {
        let budgets = self.env.ledgers.iter().map(|ledger| ledger.id).collect();
        Bill { usage: spend.usage, cost: spend.cost, calls, budgets }
    }

    /// Counts a replayed step for the calls in progress, and for each budget that has not paid yet.
    pub(crate) fn count_replayed(&self, step: &str, bill: &Bill) {
        self.count_spending(Spend::new(bill.usage, bill.cost));
        let amount = Amount { tokens: bill.usage.total_tokens(), usd: bill.cost.unwrap_or(0.0) };
        if bill.calls == 0 && amount.tokens == 0 {
            return;
        }
        let step = sha256(step).first_chunk().copied().unwrap_or_default();
        for ledger in &self.env.ledgers {
            // A budget that processes share remembers what it has paid, wherever that was.
            if ledger.shared.is_some() || bill.budgets.contains(&ledger.id) {
                continue;
            }
            let mut account = lock(&ledger.account);
            if account.replayed_steps.insert(step) {
                account.spent = account.spent.plus(amount);
                account.calls = account.calls.saturating_add(bill.calls);
            }
        }
    }

    /// Tells subscribers of a replayed model call as they would be told of a cache hit.
    pub(crate) async fn report_replayed(
        &self,
        lm: &Lm,
        request: Arc<Request>,
        result: &Result<Reply>,
    ) {
        if self.env.subscribers.is_empty() {
            return;
        }
        // A middleware may take text out of the request that subscribers must not see.
        let Ok(request) = lm.prepare(request).await else { return };
        let model = || lm.model().to_owned();
        self.emit_with(|path| Event::ModelStart {
            path,
            model: model(),
            request: Arc::clone(&request),
        });
        let result = result.clone().map(as_hit).map_err(|error| Spend::default().charge_to(error));
        self.emit_with(|path| Event::ModelEnd {
            path,
            model: model(),
            request,
            result,
            latency: Duration::ZERO,
        });
    }
}
