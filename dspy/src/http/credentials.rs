//! Tokens that expire, and the function that fetches new ones.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use crate::error::Result;
use crate::util::sync::lock;

/// How long before its end a token is replaced, so that it cannot expire on the way.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// Longer lifetimes are cut to this, which also keeps the arithmetic on instants from overflowing.
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// A short-lived credential, as the function of [`Credentials::from_fn`] returns it.
#[derive(Clone)]
pub struct Token {
    pub(super) proof: Proof,
    lifetime: Option<Duration>,
}

/// What a token adds to a request.
#[derive(Clone)]
pub(super) enum Proof {
    Bearer(String),
    #[cfg(feature = "aws")]
    AwsKeys(reqsign_aws_v4::Credential),
    /// A bearer token, and the project whose quota a person's own login uses.
    #[cfg(feature = "gcp")]
    Google {
        token: String,
        quota_project: Option<String>,
    },
}

impl Token {
    /// A token that is sent as `Authorization: Bearer <token>`.
    pub fn bearer(token: impl Into<String>) -> Self {
        Self::new(Proof::Bearer(token.into().trim().into()))
    }

    pub(super) fn new(proof: Proof) -> Self {
        Self { proof, lifetime: None }
    }

    /// Sets how long the token is valid from now. A token without an expiry is used only once.
    #[must_use]
    pub fn expires_in(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime.min(LONGEST_LIFETIME)), ..self }
    }

    /// Sets when the token expires.
    #[must_use]
    pub fn expires_at(self, time: SystemTime) -> Self {
        self.expires_in(time.duration_since(SystemTime::now()).unwrap_or_default())
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("lifetime", &self.lifetime).finish_non_exhaustive()
    }
}

/// A source of tokens that rotate, which a model or an embedder takes in place of a fixed key.
///
/// A token is reused until five minutes before it expires, or for half of its lifetime if that is
/// longer. Clones share the token, and calls that need a new one wait for a single fetch. Tokens
/// are masked like keys, and are no part of a cache's key.
///
/// ```
/// use std::time::Duration;
///
/// use dspy::lm::{Credentials, Lm, Token};
///
/// let credentials = Credentials::from_fn(|| async {
///     let token = std::fs::read_to_string("/var/run/secrets/gateway/token")?;
///     Ok(Token::bearer(token).expires_in(Duration::from_secs(600)))
/// });
/// let lm = Lm::builder("vertex/gemini-3.8-flash").project("my-project").credentials(credentials);
/// lm.build()?;
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Clone)]
pub struct Credentials(Arc<Source>);

struct Source {
    fetch: Box<dyn Fn() -> BoxFuture<'static, Result<Token>> + Send + Sync>,
    stored: Mutex<Option<StoredToken>>,
    /// Held during a fetch whose token other calls can use too.
    fetching: tokio::sync::Mutex<()>,
}

struct StoredToken {
    token: Arc<Token>,
    renew_at: Instant,
    expires_at: Instant,
}

/// The token for one try.
pub(super) struct IssuedToken {
    pub token: Arc<Token>,
    /// Whether it was fetched for an earlier try, so that it may have been revoked since.
    pub is_reused: bool,
}

impl Credentials {
    /// Gets each token from `fetch`. Its time counts towards the model's `timeout`.
    ///
    /// If it fails while the last token is still valid, that token is used. Otherwise its error ends
    /// the try, and the error's kind decides whether there is another.
    pub fn from_fn<F>(fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token>> + Send + 'static,
    {
        Self(Arc::new(Source {
            fetch: Box::new(move || Box::pin(fetch())),
            stored: Mutex::default(),
            fetching: tokio::sync::Mutex::default(),
        }))
    }

    pub(super) async fn issue(&self) -> Result<IssuedToken> {
        let fresh_token = || self.reuse_until(|stored| stored.renew_at);
        let valid_token = || self.reuse_until(|stored| stored.expires_at);
        if let Some(issued) = fresh_token() {
            return Ok(issued);
        }
        let fetching = match self.0.fetching.try_lock() {
            Ok(guard) => guard,
            // Another call is fetching, and there is no need to wait while the old token works.
            Err(_) => match valid_token() {
                Some(issued) => return Ok(issued),
                None => self.0.fetching.lock().await,
            },
        };
        if let Some(issued) = fresh_token() {
            return Ok(issued);
        }
        // Where tokens are used only once, each call needs its own fetch, and they need no queue.
        let is_single_use = lock(&self.0.stored).as_ref().is_some_and(StoredToken::is_single_use);
        let _fetching = (!is_single_use).then_some(fetching);
        match (self.0.fetch)().await {
            Ok(token) => Ok(self.store(token)),
            Err(error) => valid_token().ok_or_else(|| error.context("no token could be fetched")),
        }
    }

    /// Stops using a token that a server has refused.
    pub(super) fn discard(&self, token: &Arc<Token>) {
        lock(&self.0.stored)
            .take_if(|stored| Arc::ptr_eq(&stored.token, token) && !stored.is_single_use());
    }

    fn reuse_until(&self, deadline: fn(&StoredToken) -> Instant) -> Option<IssuedToken> {
        let stored = lock(&self.0.stored);
        let stored = stored.as_ref().filter(|stored| Instant::now() < deadline(stored))?;
        Some(IssuedToken { token: Arc::clone(&stored.token), is_reused: true })
    }

    fn store(&self, token: Token) -> IssuedToken {
        let lifetime = token.lifetime.unwrap_or_default();
        let expires_at = Instant::now() + lifetime;
        let renew_at = expires_at - RENEWAL_MARGIN.min(lifetime / 2);
        let token = Arc::new(token);
        let stored = StoredToken { token: Arc::clone(&token), renew_at, expires_at };
        *lock(&self.0.stored) = Some(stored);
        IssuedToken { token, is_reused: false }
    }
}

impl StoredToken {
    fn is_single_use(&self) -> bool {
        self.token.lifetime.is_none()
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}
