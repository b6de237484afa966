//! What recording and replaying need of a model, beyond what a [`Provider`](super::Provider) sees.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::backend::Backend;
use super::{Lm, LmBuilder, Price, Reply, Request, Settings};
use crate::error::Result;
use crate::record::Enforcement;
use crate::schema::Schema;

/// Listens to a model and changes nothing.
pub(crate) trait Tap: Send + Sync {
    fn offered(&self, schema: &Schema, enforcement: &Enforcement);
    fn answered(&self, lm: &Lm, request: &Request, outcome: &Result<Reply>);
}

/// What a stand-in needs in order to be called as the model was. It holds no address or key.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Profile {
    settings: Settings,
    supports_tools: bool,
    forces_tools: bool,
    max_retries: u32,
    price: Option<Price>,
}

impl Lm {
    /// This model with `tap` listening. No earlier cache entry answers for it, as the tap would
    /// miss that call.
    pub(crate) fn tapped(&self, tap: Arc<dyn Tap>) -> Result<Self> {
        let mut builder = self.to_builder();
        builder.policy.taps.push(tap);
        builder.policy.cache_salt = Some(fastrand::u64(..));
        builder.build()
    }

    pub(crate) fn profile(&self) -> Profile {
        Profile {
            settings: self.settings().clone(),
            supports_tools: self.supports_tools(),
            forces_tools: self.forces_tools(),
            max_retries: self.0.policy.max_retries,
            price: Price::behind(|usage| self.cost_of(usage)),
        }
    }

    /// Masks this model's keys in text that is to be stored.
    pub(crate) fn mask_keys(&self, text: &mut String) {
        if let Backend::Http(endpoint) = &self.0.backend {
            endpoint.link.secrets.mask_distinct(text);
        }
    }

    pub(crate) fn is_http(&self) -> bool {
        matches!(self.0.backend, Backend::Http(_))
    }
}

impl LmBuilder {
    /// Takes on a model's profile. Each reply states its own cost, so the price only quotes calls
    /// for budgets.
    pub(crate) fn standing_in(mut self, profile: &Profile) -> Self {
        self.policy.settings = profile.settings.clone();
        (self.policy.quote, self.policy.forces_tools) = (profile.price, Some(profile.forces_tools));
        self.policy.cache_salt = Some(fastrand::u64(..));
        self.supports_tools(profile.supports_tools).max_retries(profile.max_retries)
    }
}
