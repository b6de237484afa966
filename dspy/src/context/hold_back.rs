//! Lets a module keep part of its budgets for later, and lets a caller learn that they ran short.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::{Budget, Context, Remaining};
use crate::error::Error;

/// For each budget that is a part of another, the budget that a user set. Both are positions among
/// the context's budgets.
#[derive(Clone, Default)]
struct BudgetOrigins(HashMap<usize, usize>);

/// Hears when a module returns a lesser result, rather than an error, for want of budget.
#[derive(Clone)]
pub(crate) struct BudgetWatch {
    /// How many budgets are watched. Later ones are the module's own business.
    budgets: usize,
    refusal: Arc<OnceLock<Error>>,
}

impl BudgetWatch {
    /// Watches the budgets that `cx` has now, once it is added to that context as a value.
    pub fn of(cx: &Context) -> Self {
        Self { budgets: cx.env.ledgers.len(), refusal: Arc::default() }
    }

    /// The first refusal that a module went on after.
    pub fn refusal(&self) -> Option<&Error> {
        self.refusal.get()
    }
}

impl Context {
    /// A context that leaves `share` of what each budget has unspent, and `calls` of its calls but
    /// no more than half, for what comes after it.
    pub(crate) fn holding_back(&self, share: f64, calls: u64) -> Self {
        let mut cx = self.clone();
        let mut origins = self.value::<BudgetOrigins>().cloned().unwrap_or_default();
        for (position, ledger) in self.env.ledgers.iter().enumerate() {
            let left = ledger.unspent();
            origins.0.insert(cx.env.ledgers.len(), self.origin_of_budget(position));
            cx = cx.with_budget(Budget(Remaining {
                tokens: left.tokens.map(|tokens| tokens - (tokens as f64 * share) as u64),
                usd: left.usd.map(|usd| usd * (1.0 - share)),
                calls: left.calls.map(|left| left - calls.min(left / 2)),
                time: left.time.map(|time| time - time.mul_f64(share)),
            }));
        }
        cx.with_value(origins)
    }

    /// Tells a [`BudgetWatch`] that the module goes on with less after this refusal by a budget.
    pub(crate) fn report_budget_refusal(&self, refusal: &Error) {
        let Some(watch) = self.value::<BudgetWatch>() else { return };
        for (position, ledger) in self.env.ledgers.iter().enumerate() {
            let origin = self.origin_of_budget(position);
            if origin < watch.budgets && ledger.has_fallen_short() {
                self.env.ledgers[origin].mark_fallen_short();
                watch.refusal.get_or_init(|| refusal.clone());
            }
        }
    }

    fn origin_of_budget(&self, position: usize) -> usize {
        let origins = self.value::<BudgetOrigins>();
        origins.and_then(|origins| origins.0.get(&position).copied()).unwrap_or(position)
    }
}
