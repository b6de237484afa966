//! A named budget that outlives a process.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use redis::Cmd;
use tokio::sync::oneshot;

use super::{Redis, eval, spawn, unique_name};
use crate::context::{
    Amount, Budget, Claim, Context, Hold, HoldFuture, Remaining, SharedAccount, Totals,
};
use crate::error::Result;
use crate::util::options::check_nonzero_if_set;

const SCRIPT: &str = include_str!("budget.lua");
/// Dollars are kept as whole nanodollars, so that adding and giving back leave no rounding error.
const NANOS_PER_USD: f64 = 1e9;
/// Lua's numbers are exact only so far, and a server's counts can be anything.
const MOST_UNITS: u64 = 1 << 50;
/// How often, a second apart, the end of a request is reported to a server that is away.
const SETTLEMENT_TRIES: usize = 300;

/// A [`Budget`] that is kept in Redis under a name, such as a tenant's. Every process that uses the
/// name spends from it, and it lasts across restarts. Feature `redis`.
///
/// While the server cannot be reached, requests under it are refused.
///
/// ```no_run
/// use std::time::Duration;
/// use dspy::{Redis, SharedBudget, prelude::*};
///
/// # async fn handle(cx: &Context, redis: &Redis, tenant: &str) -> dspy::Result<()> {
/// let daily = SharedBudget::new(redis, tenant, Budget::usd(5.0)).reset_every(Duration::from_secs(86_400));
/// match cx.with_shared_budget(&daily).chat([Message::user("Hello")]).await {
///     Err(error) if error.budget_name() == Some(tenant) => println!("{error}"),
///     reply => println!("{}", reply?.text()),
/// }
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct SharedBudget {
    redis: Redis,
    name: String,
    limit: Budget,
    period: Option<Duration>,
    /// The accounts, and the leases of the requests in flight.
    keys: [String; 2],
    identity: String,
}

/// One request in the accounts.
struct Entry {
    budget: Arc<SharedBudget>,
    /// `None` once the server is known not to hold it, or has been told of its end.
    request: Option<String>,
}

impl SharedBudget {
    /// The budget of this name. Nothing is sent yet.
    ///
    /// Redis keeps what was spent, and not the limit, so a new limit holds at once. A limit on time
    /// is not shared: it counts from when the budget is added to a context.
    pub fn new(redis: &Redis, name: impl Into<String>, limit: Budget) -> Self {
        let name = name.into();
        let keys =
            ["account", "leases"].map(|part| redis.key(format_args!("budget:{{{name}}}:{part}")));
        let database = redis.server.client.get_connection_info().redis_settings().db();
        let identity = format!("{}/{database}/{}", redis.server.address, keys[0]);
        Self { redis: redis.clone(), name, limit, period: None, keys, identity }
    }

    /// Starts again from nothing after each period. By default it never does.
    ///
    /// Periods are counted from 1970 on the server's clock, so a day ends at midnight UTC. For a
    /// calendar month, put the month in the budget's name.
    #[must_use]
    pub fn reset_every(self, period: Duration) -> Self {
        Self { period: Some(period), ..self }
    }

    /// What is left now, apart from what requests in flight will use.
    ///
    /// # Errors
    /// [`ErrorKind::Connection`](crate::ErrorKind::Connection) if the server cannot be reached, or
    /// [`ErrorKind::Config`](crate::ErrorKind::Config) for a period of zero.
    pub async fn remaining(&self) -> Result<Remaining> {
        let Totals { spent, calls } = self.read().await?;
        Ok(self.limit.limit().after(spent, calls))
    }

    /// Forgets what has been spent, and removes the budget's keys. Requests in flight are not
    /// charged.
    ///
    /// # Errors
    /// As [`remaining`](Self::remaining).
    pub async fn reset(&self) -> Result<()> {
        self.run(&self.command("reset", "", Amount::default())).await.map(drop)
    }

    fn command(&self, action: &str, request: &str, amount: Amount) -> Cmd {
        let millis = |period: Duration| period.as_millis().clamp(1, MOST_UNITS.into()) as u64;
        let mut command = eval(SCRIPT, &self.keys);
        command.arg(action).arg(request).arg(self.period.map_or(0, millis)).arg(&units(amount));
        command
    }

    /// Whether the command's request is held, and the totals.
    async fn run(&self, command: &Cmd) -> Result<(bool, Totals)> {
        check_nonzero_if_set("reset_every", self.period)?;
        let (is_held, tokens, nanos, calls): (bool, u64, u64, u64) =
            self.redis.query(command).await?;
        let spent = Amount { tokens, usd: nanos as f64 / NANOS_PER_USD };
        Ok((is_held, Totals { spent, calls }))
    }
}

impl Context {
    /// Adds a budget that processes share. Outer budgets still hold.
    ///
    /// [`remaining`](Self::remaining) knows of others' spending only as of this context's last
    /// request. [`SharedBudget::remaining`] asks the server.
    #[must_use]
    pub fn with_shared_budget(&self, budget: &SharedBudget) -> Self {
        self.with_shared_account(budget.limit, Arc::new(budget.clone()))
    }
}

impl SharedAccount for SharedBudget {
    fn name(&self) -> &str {
        &self.name
    }

    fn identity(&self) -> &str {
        &self.identity
    }

    fn read(&self) -> BoxFuture<'_, Result<Totals>> {
        Box::pin(async { Ok(self.run(&self.command("read", "", Amount::default())).await?.1) })
    }

    fn hold(self: Arc<Self>, claim: Claim, limit: Remaining) -> HoldFuture {
        let request = unique_name();
        let mut command = self.command("hold", &request, claim.amount);
        // One more nanodollar keeps rounding from refusing what the caller found affordable.
        let most_nanos = limit.usd.map(|usd| nanos(usd) + 1);
        command.arg(&[limit.tokens, most_nanos, limit.calls].map(|most| most.unwrap_or(u64::MAX)));
        if let Some(hidden_prompt) = claim.hidden_prompt {
            command.arg(&units(hidden_prompt));
        }
        Box::pin(async move {
            // It is made first, so that a hold whose answer is lost is still given back.
            let mut entry = Entry { budget: Arc::clone(&self), request: Some(request) };
            let (is_held, _) = self.run(&command).await?;
            if !is_held {
                entry.request = None;
                return Ok(None);
            }
            Ok(Some(Box::new(entry) as Box<dyn Hold>))
        })
    }
}

impl Entry {
    /// Reports the end of the request from a task of its own. The receiver hears of the first try.
    fn end(&mut self, action: &str, amount: Amount) -> oneshot::Receiver<()> {
        let (tried, first_try) = oneshot::channel();
        let Some(request) = self.request.take() else { return first_try };
        let budget = Arc::clone(&self.budget);
        let command = budget.command(action, &request, amount);
        spawn(async move {
            let mut tried = Some(tried);
            for _ in 0..SETTLEMENT_TRIES {
                let outcome = budget.run(&command).await;
                drop(tried.take());
                if outcome.is_ok() {
                    return;
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
        first_try
    }
}

impl Hold for Entry {
    fn charge(mut self: Box<Self>, amount: Amount) -> BoxFuture<'static, ()> {
        self.end("charge", amount).map(drop).boxed()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        drop(self.end("release", Amount::default()));
    }
}

fn units(amount: Amount) -> [u64; 2] {
    [amount.tokens.min(MOST_UNITS), nanos(amount.usd).min(MOST_UNITS)]
}

fn nanos(usd: f64) -> u64 {
    ((usd * NANOS_PER_USD).round() as u64).min(u64::MAX - 1)
}
