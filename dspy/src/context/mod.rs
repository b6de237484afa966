//! The [`Context`] that every call takes: its model, [`Budget`]s, [`Cache`], subscribers and values.

mod blocking;
mod budget;
mod cache;
mod call;
mod call_log;
mod chat;
mod embed;
mod failures;
mod hold_back;
mod ledger;
mod own_task;
mod rating;
mod replay;
mod reservation;
mod scope;
mod shared_account;
mod span;
mod spend;
mod subscribers;
mod updates;
mod values;

use std::fmt;
use std::sync::Arc;

pub use budget::{Budget, Remaining};
pub use cache::{Cache, CacheClaim, CacheStore};
pub use call_log::CallLog;
pub use chat::ChatUpdate;
pub(crate) use failures::{FailureStore, MemoryFailureStore};
pub(crate) use hold_back::BudgetWatch;
#[cfg(feature = "redis")]
pub(crate) use ledger::Amount;
#[cfg(feature = "otel")]
pub(crate) use rating::SCORE_TARGET;
pub use rating::{Rating, ScoreValue};
pub(crate) use replay::Bill;
pub(crate) use scope::{Tally, short_name};
#[cfg(feature = "redis")]
pub(crate) use shared_account::{Claim, Hold, HoldFuture, SharedAccount, Totals};
pub(crate) use span::{Kind, Span};
pub(crate) use spend::PaidRequest;
pub use updates::Updates;

use self::blocking::LazyRuntime;
use self::ledger::Ledger;
use self::scope::Scope;
use self::subscribers::Subscriber;
use self::values::Values;
pub(crate) use crate::event::Event;
use crate::lm::Lm;

/// What a call runs with: a model, budgets, a cache and subscribers.
///
/// It is cheap to clone and safe to send to other tasks. Each `with_` method gives a derived
/// context and leaves this one as it is.
///
/// ```
/// use dspy::prelude::*;
///
/// # let lm = dspy::testing::Scripted::new().lm();
/// let cx = Context::new(lm).with_cache(Cache::memory());
/// let one_request = cx.with_budget(Budget::calls(3));
/// assert_eq!((one_request.remaining().calls, cx.remaining().calls), (Some(3), None));
/// ```
#[derive(Clone)]
pub struct Context {
    env: Arc<Env>,
    values: Values,
    /// The innermost module call in progress.
    scope: Option<Arc<Scope>>,
    /// The parent of the spans made under this context.
    span: tracing::Span,
}

#[derive(Clone)]
struct Env {
    lm: Lm,
    cache: Option<Cache>,
    /// Outermost first, which is also the order in which they are locked.
    ledgers: Vec<Arc<Ledger>>,
    subscribers: Vec<Subscriber>,
    labels: span::Labels,
    runtime: Arc<LazyRuntime>,
    sample: u32,
}

struct ForcedLm(Lm);

/// A large odd number, which keeps the samples under one sample far from those under another.
const NESTED_SAMPLE_FACTOR: u32 = 0x9E37_79B1;

impl Context {
    /// A context with this model, and no budget, cache or subscriber.
    pub fn new(lm: Lm) -> Self {
        let env = Env {
            lm,
            cache: None,
            ledgers: Vec::new(),
            subscribers: Vec::new(),
            labels: span::Labels::default(),
            runtime: Arc::default(),
            sample: 0,
        };
        Self {
            env: Arc::new(env),
            values: Values::default(),
            scope: None,
            span: tracing::Span::none(),
        }
    }

    /// The model of every predictor that has none of its own.
    pub fn lm(&self) -> &Lm {
        self.forced_lm().unwrap_or(&self.env.lm)
    }

    /// Uses another model.
    #[must_use]
    pub fn with_lm(&self, lm: Lm) -> Self {
        self.derive(|env| env.lm = lm)
    }

    /// Uses this model for every call, even where a predictor or a derived context names another.
    /// It is how one program is compared across models, or run by a teacher.
    #[must_use]
    pub fn with_forced_lm(&self, lm: Lm) -> Self {
        self.with_value(ForcedLm(lm))
    }

    /// The model that was given to [`with_forced_lm`](Self::with_forced_lm).
    pub fn forced_lm(&self) -> Option<&Lm> {
        self.value().map(|ForcedLm(lm)| lm)
    }

    /// Answers repeated requests from `cache`.
    #[must_use]
    pub fn with_cache(&self, cache: Cache) -> Self {
        self.derive(|env| env.cache = Some(cache))
    }

    /// Sends every request to the model.
    #[must_use]
    pub fn without_cache(&self) -> Self {
        self.derive(|env| env.cache = None)
    }

    /// Adds a budget, which all clones and descendants share. Outer budgets still hold.
    #[must_use]
    pub fn with_budget(&self, budget: Budget) -> Self {
        self.derive(|env| env.ledgers.push(Arc::new(Ledger::new(budget))))
    }

    /// Adds a budget whose accounts are kept elsewhere.
    #[cfg(feature = "redis")]
    pub(crate) fn with_shared_account(
        &self,
        budget: Budget,
        account: Arc<dyn SharedAccount>,
    ) -> Self {
        // An account that is added twice must not be charged twice, so it keeps the tighter limits.
        let is_same = |ledger: &Arc<Ledger>| {
            ledger.shared.as_ref().is_some_and(|shared| shared.identity() == account.identity())
        };
        let position = self.env.ledgers.iter().position(is_same);
        self.derive(|env| match position {
            Some(position) => {
                let outer = &env.ledgers[position];
                let limit = Budget(Remaining { time: outer.remaining().time, ..outer.limit });
                let ledger = Ledger { shared: Some(account), ..Ledger::new(budget.and(limit)) };
                env.ledgers[position] = Arc::new(ledger);
            }
            None => {
                env.ledgers.push(Arc::new(Ledger { shared: Some(account), ..Ledger::new(budget) }));
            }
        })
    }

    /// What the tightest of the budgets has left, counting calls in flight as spent.
    pub fn remaining(&self) -> Remaining {
        self.env
            .ledgers
            .iter()
            .map(|ledger| ledger.remaining())
            .fold(Remaining::default(), Remaining::least)
    }

    /// Requests a different sample for each `number`. Sample 0 is the model's usual answer.
    ///
    /// Each number has its own cache entries and its own seed. A temperature that is set below
    /// 0.7 is raised to 1, or every sample would be the same. Under a sample other than zero,
    /// every number gives a further different answer, so that nested samples never coincide.
    #[must_use]
    pub fn with_sample(&self, number: u32) -> Self {
        self.derive(|env| {
            env.sample = env.sample.wrapping_mul(NESTED_SAMPLE_FACTOR).wrapping_add(number);
        })
    }

    pub(crate) fn sample(&self) -> u32 {
        self.env.sample
    }

    pub(crate) fn remaining_innermost(&self) -> Remaining {
        self.env.ledgers.last().map(|ledger| ledger.remaining()).unwrap_or_default()
    }

    /// Whether one of this context's own budgets, rather than one further in, has got in the way.
    pub(crate) fn is_short_of_budget(&self) -> bool {
        self.env.ledgers.iter().any(|ledger| ledger.has_fallen_short())
    }

    pub(crate) fn has_cache(&self) -> bool {
        self.env.cache.is_some()
    }

    pub(crate) fn cache(&self) -> Option<&Cache> {
        self.env.cache.as_ref()
    }

    /// Spends from the budgets of `other`, in place of this context's.
    pub(crate) fn with_budgets_of(&self, other: &Self) -> Self {
        self.derive(|env| env.ledgers.clone_from(&other.env.ledgers))
    }

    fn derive(&self, change: impl FnOnce(&mut Env)) -> Self {
        let mut env = Env::clone(&self.env);
        change(&mut env);
        Self { env: Arc::new(env), ..self.clone() }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("lm", self.lm())
            .field("remaining", &self.remaining())
            .finish_non_exhaustive()
    }
}
