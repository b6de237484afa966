//! Connection pools that any number of runtimes can share.
//!
//! A connection is driven by a task on the runtime that opened it. A current-thread runtime runs
//! its tasks only during `block_on`, so a request that took an idle connection of another runtime
//! could wait for ever.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Request, Response, Url, redirect};
use tokio::runtime::{self, Handle, RuntimeFlavor};
use tokio::sync::oneshot;

use super::status::{causes, from_network};
use super::url::is_loopback;
use crate::error::{Error, ErrorKind, Result};
use crate::util::sync::lock;

const USER_AGENT: &str = concat!("dspy-rs/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Each idle connection holds a file descriptor, and a process often has only 256 or 1,024.
const MOST_IDLE_CONNECTIONS: usize = 128;
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

/// Sends requests. Clones share their connections.
#[derive(Clone)]
pub(crate) enum HttpClient {
    /// Our own settings, from which each runtime gets a pool of its own.
    PerRuntime(Arc<Pools>),
    /// A user's settings, which can be built into one pool only.
    Custom(Arc<CustomPool>),
}

pub(crate) struct Pools {
    url: Url,
    /// The pool that was built to check the settings, until the first runtime takes it.
    unclaimed: Mutex<Option<Client>>,
    claimed: Mutex<Vec<RuntimePool>>,
}

struct RuntimePool {
    runtime: runtime::Id,
    client: Client,
    /// A task on the runtime holds the receiver, so this closes when the runtime shuts down.
    runtime_alive: oneshot::Sender<()>,
}

pub(crate) struct CustomPool {
    client: Client,
    /// Drives the connections of callers on current-thread runtimes. It starts on first use.
    driver: OnceLock<Result<DriverThread>>,
}

/// A runtime on a thread of its own, which ends when this is dropped.
struct DriverThread {
    handle: Handle,
    _keep_running: oneshot::Sender<()>,
}

impl HttpClient {
    /// A client with the default settings for the server at `url`.
    pub fn for_server(url: &Url) -> Result<Self> {
        let unclaimed = Mutex::new(Some(default_client(url)?));
        let pools = Pools { url: url.clone(), unclaimed, claimed: Mutex::default() };
        Ok(Self::PerRuntime(Arc::new(pools)))
    }

    /// Sends the request, and gives the response whatever its status.
    pub async fn send(&self, request: Request) -> Result<Response> {
        let url = request.url().clone();
        let outcome = match self {
            Self::PerRuntime(pools) => pools.for_current_runtime()?.execute(request).await,
            Self::Custom(pool) => pool.execute(request).await?,
        };
        outcome.map_err(|error| from_network(&url, error))
    }
}

impl Pools {
    fn for_current_runtime(&self) -> Result<Client> {
        let runtime = Handle::current();
        let mut claimed = lock(&self.claimed);
        claimed.retain(|pool| !pool.runtime_alive.is_closed());
        if let Some(pool) = claimed.iter().find(|pool| pool.runtime == runtime.id()) {
            return Ok(pool.client.clone());
        }
        let client = lock(&self.unclaimed).take().map_or_else(|| default_client(&self.url), Ok)?;
        let (runtime_alive, receiver) = oneshot::channel();
        runtime.spawn(receiver);
        claimed.push(RuntimePool { runtime: runtime.id(), client: client.clone(), runtime_alive });
        Ok(client)
    }
}

impl CustomPool {
    async fn execute(&self, request: Request) -> Result<reqwest::Result<Response>> {
        if Handle::current().runtime_flavor() != RuntimeFlavor::CurrentThread {
            return Ok(self.client.execute(request).await);
        }
        let driver = self.driver.get_or_init(DriverThread::start).as_ref().map_err(Error::clone)?;
        let mut response = std::pin::pin!(async { self.client.execute(request).await });
        // Sockets and tasks belong to the runtime that is current when they are made.
        let on_driver = std::future::poll_fn(|task| {
            let _entered = driver.handle.enter();
            response.as_mut().poll(task)
        });
        Ok(on_driver.await)
    }
}

impl DriverThread {
    fn start() -> Result<Self> {
        let (keep_running, stopped) = oneshot::channel();
        let (send_handle, receive_handle) = std::sync::mpsc::channel();
        std::thread::Builder::new().name("dspy-http".into()).spawn(move || {
            match runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    send_handle.send(Ok(runtime.handle().clone())).ok();
                    runtime.block_on(stopped).ok()
                }
                Err(error) => send_handle.send(Err(error)).ok(),
            }
        })?;
        let handle = receive_handle.recv().map_err(Error::other)??;
        Ok(Self { handle, _keep_running: keep_running })
    }
}

fn default_client(url: &Url) -> Result<Client> {
    let mut client = Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_max_idle_per_host(MOST_IDLE_CONNECTIONS)
        .pool_idle_timeout(IDLE_TIMEOUT);
    if is_loopback(url) {
        client = client.no_proxy();
        if url.scheme() == "http" {
            // Loading the system's certificates is slow, and fails in a bare container.
            client = client.tls_certs_only([]);
        }
    }
    build_without_redirects(client)
}

/// Builds a user's own client.
pub(crate) fn finish_client(client: ClientBuilder) -> Result<HttpClient> {
    let client = build_without_redirects(client)?;
    Ok(HttpClient::Custom(Arc::new(CustomPool { client, driver: OnceLock::new() })))
}

/// A redirect would carry the key to another server.
fn build_without_redirects(client: ClientBuilder) -> Result<Client> {
    client.redirect(redirect::Policy::none()).build().map_err(|error| {
        Error::new(ErrorKind::Config, format!("the HTTP client cannot be built: {}", causes(error)))
    })
}
