//! A connection to Redis or Valkey that calls can do without.

mod budget;
mod cache;
mod journal;
mod quota;

use std::collections::VecDeque;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::FutureExt;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, RedisError};
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tokio::time::Instant;

pub use self::budget::SharedBudget;
use crate::error::{Error, ErrorKind, Result};
use crate::event::Event;
use crate::http::secrets::Secrets;
use crate::util::options::check_nonzero;
use crate::util::sync::lock;
use crate::util::unique::unique_name;

const DEFAULT_TIMEOUT: Duration = Duration::from_millis(500);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// Part of every key, so that processes that keep them in another format never meet.
const FORMAT_VERSION: u32 = 1;
const HEALTH_CHANGES_KEPT: usize = 8;

/// A Redis or Valkey server through which processes share a [cache](crate::Cache::redis),
/// [rate limits](crate::LmBuilder::shared_limits) and [budgets](SharedBudget). Feature `redis`.
/// Clones share one connection.
///
/// While the server is away, calls go on without its cache and limits, and
/// [`Event::RedisDown`](crate::Event::RedisDown) says so once. Only a budget then refuses them.
///
/// ```
/// use dspy::{Cache, Redis};
///
/// let redis = Redis::new("redis://:password@127.0.0.1:6379")?.prefix("triage");
/// let cache = Cache::redis(&redis);
/// assert!(!format!("{redis:?}").contains("password"));
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Clone)]
pub struct Redis {
    server: Arc<Server>,
    prefix: Arc<str>,
    timeout: Duration,
}

struct Server {
    client: Client,
    address: String,
    secrets: Secrets,
    state: Mutex<ConnectionState>,
}

type Connection = Arc<OnceCell<MultiplexedConnection>>;

#[derive(Default)]
struct ConnectionState {
    connection: Connection,
    /// During an outage, when to look for the server again.
    next_probe: Option<Instant>,
    /// What no subscriber has heard yet: the start of an outage, or its end.
    health_changes: VecDeque<Result<()>>,
}

impl Redis {
    /// The server at a `redis://`, `rediss://` or `unix://` URL. Nothing is sent yet.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] if the URL has another form.
    pub fn new(url: impl Into<String>) -> Result<Self> {
        // The parser's own error may quote the password.
        let client = Client::open(url.into()).map_err(|_| {
            let message = "a Redis URL has the form redis://[user:password@]host[:port][/db], or rediss:// for TLS";
            Error::unspent(ErrorKind::Config, message)
        })?;
        let info = client.get_connection_info();
        let address = info.addr().to_string();
        let secrets = Secrets::default();
        info.redis_settings().password().into_iter().for_each(|password| secrets.add(password));
        let server = Arc::new(Server { client, address, secrets, state: Mutex::default() });
        Ok(Self { server, prefix: "dspy".into(), timeout: DEFAULT_TIMEOUT })
    }

    /// Sets the start of every key. The default is `dspy`.
    #[must_use]
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into().into(), ..self }
    }

    /// Sets how long the server may take to answer before it counts as away. The default is 500 ms.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Checks that the server can be reached and written to. Call it at start-up to fail on a wrong
    /// address or password, which calls would take for an outage.
    ///
    /// # Errors
    /// [`ErrorKind::Connection`], with the cause, or [`ErrorKind::Config`] for a timeout of zero.
    pub async fn check(&self) -> Result<()> {
        let script = "return redis.call('SET', KEYS[1], 1, 'PX', 1000)";
        self.query(&eval(script, &[self.key("probe")])).await
    }

    fn key(&self, name: impl fmt::Display) -> String {
        format!("{}:v{FORMAT_VERSION}:{name}", self.prefix)
    }

    /// The answer, or `None` in an outage. Running a command twice has to be harmless.
    async fn run<T: FromRedisValue>(&self, command: &Cmd) -> Option<T> {
        if self.is_away() {
            return None;
        }
        self.query(command).await.map_err(|error| self.begin_outage(error)).ok()
    }

    /// Runs a command that nobody waits for, and whose loss time will mend.
    fn run_later(&self, command: Cmd) {
        let this = self.clone();
        spawn(async move { this.run::<()>(&command).await.unwrap_or_default() });
    }

    /// The starts and ends of outages that nobody has been told of.
    fn take_events(&self, path: &str) -> Vec<Event> {
        let to_event = |health| match health {
            Ok(()) => Event::RedisUp { path: path.into() },
            Err(error) => Event::RedisDown { path: path.into(), error },
        };
        self.state().health_changes.drain(..).map(to_event).collect()
    }

    fn state(&self) -> MutexGuard<'_, ConnectionState> {
        lock(&self.server.state)
    }

    async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        check_nonzero("timeout", self.timeout)?;
        let connection = || Arc::clone(&self.state().connection);
        let tries = async {
            let first = connection();
            match self.query_on(&first, command).await {
                // Servers and proxies close idle connections, which is no outage.
                Err(error) if first.initialized() && error.is_io_error() => {
                    let mut state = self.state();
                    if Arc::ptr_eq(&state.connection, &first) {
                        state.connection = Connection::default();
                    }
                }
                outcome => return outcome,
            }
            self.query_on(&connection(), command).await
        };
        let outcome = tokio::time::timeout(self.timeout, AssertUnwindSafe(tries).catch_unwind());
        let cause = match outcome.await {
            Ok(Ok(Ok(answer))) => return Ok(answer),
            Ok(Ok(Err(error))) => error.to_string(),
            // rustls panics if the build holds two crypto providers and none has been chosen.
            Ok(Err(_)) => "the client panicked; for TLS, install a default rustls provider".into(),
            Err(_) => format!("no answer within {:?}", self.timeout),
        };
        // After a failover, this connection may lead to what is now a replica.
        self.state().connection = Connection::default();
        let message = format!("Redis at {} cannot be used: {cause}", self.server.address);
        Err(self.server.secrets.redact(Error::unspent(ErrorKind::Connection, message)))
    }

    async fn query_on<T: FromRedisValue>(
        &self,
        connection: &Connection,
        command: &Cmd,
    ) -> Result<T, RedisError> {
        // Boxed, or proving that a caller's future is `Send` passes the compiler's recursion limit.
        let connect = || {
            async {
                let untimed = AsyncConnectionConfig::new()
                    .set_connection_timeout(None)
                    .set_response_timeout(None);
                self.server.client.get_multiplexed_async_connection_with_config(&untimed).await
            }
            .boxed()
        };
        command.query_async(&mut connection.get_or_try_init(connect).await?.clone()).await
    }

    /// In an outage no call waits for the server: a task looks for it now and then.
    fn is_away(&self) -> bool {
        let mut state = self.state();
        let Some(next_probe) = &mut state.next_probe else { return false };
        if *next_probe <= Instant::now() {
            *next_probe = Instant::now() + PROBE_INTERVAL;
            let this = self.clone();
            spawn(async move {
                if this.check().await.is_ok() && this.state().change(Ok(())) {
                    tracing::info!(target: "dspy", "Redis at {} is back", this.server.address);
                }
            });
        }
        true
    }

    fn begin_outage(&self, error: Error) {
        if self.state().change(Err(error.clone())) {
            tracing::warn!(target: "dspy", "{error}; calls go on without it");
        }
    }
}

impl ConnectionState {
    /// Notes the server's health, and says whether it has changed.
    fn change(&mut self, health: Result<()>) -> bool {
        if self.next_probe.is_some() == health.is_err() {
            return false;
        }
        self.next_probe = health.is_err().then(|| Instant::now() + PROBE_INTERVAL);
        if self.health_changes.len() == HEALTH_CHANGES_KEPT {
            self.health_changes.pop_front();
        }
        self.health_changes.push_back(health);
        true
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis")
            .field("address", &self.server.address)
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}

/// A command that runs a script, which the server does in one step. Add its arguments with `arg`.
fn eval(script: &str, keys: &[String]) -> Cmd {
    let mut command = redis::cmd("EVAL");
    command.arg(script).arg(keys.len()).arg(keys);
    command
}

fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(task);
    }
}
