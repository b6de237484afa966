//! The builder of an [`Lm`].

mod connection;
mod embedded;
mod options;
mod policy;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use self::embedded::embedded_provider;
#[cfg(feature = "local")]
pub(crate) use self::embedded::files_stamp;
#[cfg(not(feature = "local"))]
pub(crate) use self::embedded::missing_local_feature;
pub(crate) use self::embedded::{EmbeddedName, after_local, folder_stamp, refuse_http_options};
pub(crate) use self::policy::Policy;
use self::policy::check_price;
use super::boxed::DynProvider;
use super::failover::Backups;
use super::health::Health;
use super::hosts::Endpoint;
use super::limits::Limits;
use super::middleware::DynMiddleware;
use super::model::Model;
use super::{Lm, ModelRules, Price};
use crate::error::{ErrorKind, Result};
use crate::http::{HttpOptions, read_env};

/// As in the vendors' SDKs, since a model that thinks can take several minutes.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const DEFAULT_RETRIES: u32 = 2;

/// Configures an [`Lm`]. Mistakes are reported by [`build`](Self::build).
///
/// ```
/// use dspy::{Lm, Price, Reasoning};
///
/// let lm = Lm::builder("anthropic/claude-haiku-5-5")
///     .api_key("sk-ant-example")
///     .reasoning(Reasoning::Low)
///     .price(Price::new(0.1, 0.5))
///     .requests_per_minute(50)
///     .build()?;
/// let terse = lm.to_builder().max_tokens(200).build()?; // counts against the same 50 a minute
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct LmBuilder {
    pub(crate) model: String,
    provider: Option<Arc<dyn DynProvider>>,
    pub(crate) http: HttpOptions,
    pub(crate) policy: Policy,
    pub(crate) limits: Limits,
    pub(super) backups: Backups,
    /// The middleware added since this builder was made, which the backups do not have yet.
    new_middleware: Vec<Arc<dyn DynMiddleware>>,
}

impl LmBuilder {
    pub(crate) fn named(model: String) -> Self {
        Self::new(model, None)
    }

    pub(super) fn new(model: String, provider: Option<Arc<dyn DynProvider>>) -> Self {
        let mut policy = Policy { max_retries: DEFAULT_RETRIES, ..Policy::default() };
        if provider.is_none() && EmbeddedName::of(&model).is_some() {
            // It gets no timeout, as a call may wait for a download or for earlier calls.
            policy.is_embedded = true;
            policy.price = Some(Price::FREE);
        } else {
            policy.timeout = Some(DEFAULT_TIMEOUT);
        }
        Self {
            model,
            provider,
            http: HttpOptions::default(),
            policy,
            limits: Limits::default(),
            backups: Backups::default(),
            new_middleware: Vec::new(),
        }
    }

    pub(super) fn varying(model: &Model) -> Self {
        Self {
            model: model.name.clone(),
            provider: model.http.is_none().then(|| Arc::clone(&model.provider)),
            http: model.http.clone().unwrap_or_default(),
            policy: model.policy.clone(),
            limits: model.limits.clone(),
            backups: Backups::default(),
            new_middleware: Vec::new(),
        }
    }

    /// Checks the options and makes the model. Nothing is sent or downloaded yet.
    ///
    /// # Errors
    /// [`ErrorKind::Config`] for an unknown prefix, a missing key, a value out of range, or an
    /// option that this provider could only ignore.
    pub fn build(self) -> Result<Lm> {
        let Self { model: name, provider, http, mut policy, limits, backups, new_middleware } =
            self;
        policy.check()?;
        let limits = limits.with_caps(policy.caps);
        limits.check()?;
        if provider.is_some() || policy.is_embedded {
            refuse_http_options(&name, &http)?;
        }
        let rules = policy.rules.unwrap_or_else(|| ModelRules::of(&name));
        let mut listing = None;
        let mut resolved_http = None;
        let provider = match (provider, EmbeddedName::of(&name)) {
            (Some(provider), _) => provider,
            (None, Some(local)) => embedded_provider(local)?,
            (None, None) => {
                let endpoint = Endpoint::new(&name, http, &read_env)?.with_rules(rules);
                listing = endpoint.listing();
                resolved_http = Some(endpoint.link.options.clone());
                Arc::new(endpoint)
            }
        };
        provider
            .check_settings(&policy.settings)
            .map_err(|error| error.with_kind(ErrorKind::Config).attributed_to(&name))?;
        let quote = provider.price();
        check_price(quote)?;

        let backups = backups.try_map(|backup| {
            if new_middleware.is_empty() {
                return Ok(backup.clone());
            }
            Self { new_middleware: new_middleware.clone(), ..backup.to_builder() }.build()
        })?;
        policy.middleware.extend(new_middleware);

        let mut identity = format!("{name}{}", folder_stamp(&name));
        identity.extend(provider.identity().map(|part| format!(" {part}")));
        identity.extend(policy.rules.map(|rules| format!(" {rules:?}")));
        identity.extend(policy.middleware.iter().map(|layer| format!(" {:?}", layer.identity())));
        let model = Model {
            name,
            identity,
            secrets: provider.secrets(),
            provider,
            http: resolved_http,
            rules,
            pricing: policy.pricing(listing, quote),
            policy,
            limits,
            health: Health::default(),
        };
        Ok(Lm(Arc::new(model), backups))
    }
}

impl fmt::Debug for LmBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LmBuilder")
            .field("model", &self.model)
            .field("settings", &self.policy.settings)
            .finish_non_exhaustive()
    }
}
