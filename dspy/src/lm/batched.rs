//! A model whose requests become rows of a batch.
//!
//! Only its provider differs, so middleware, the cache, budgets, retries, spans and events treat a
//! row as they treat any request.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::boxed::DynProvider;
use super::builder::Policy;
use super::failover::Backups;
use super::health::Health;
use super::hosts::batch::BatchApi;
use super::model::Model;
use super::price::Pricing;
use super::{Lm, Price, Reply, Request, Settings, Sink};
use crate::error::Result;
use crate::http::secrets::Secrets;
use crate::record::{Enforcement, Usage};
use crate::schema::{Dialect, Schema};

/// Puts a row into a batch, and gives the body of its response.
pub(crate) type SendRow = dyn Fn(Arc<str>) -> BoxFuture<'static, Result<String>> + Send + Sync;

impl Lm {
    /// This model at the batch price, with no timeout, rate limit or backup, for the row `id`.
    pub(crate) fn batched(&self, api: Arc<BatchApi>, id: String, send: Box<SendRow>) -> Self {
        let model = &*self.0;
        let provider = RowProvider { api, id, send };
        let batched = Model {
            name: model.name.clone(),
            identity: model.identity.clone(),
            secrets: provider.secrets(),
            provider: Arc::new(provider),
            http: None,
            policy: Policy { timeout: None, ..model.policy.clone() },
            rules: model.rules,
            pricing: Pricing::Batch(self.clone()),
            limits: model.limits.lifted(),
            health: Health::default(),
        };
        Self(Arc::new(batched), Backups::default())
    }

    /// Whether the model is known to cost nothing, as one on the user's own hardware does.
    pub(crate) fn is_free(&self) -> bool {
        self.cost_of(Usage::new(1, 1)) == Some(0.0)
    }
}

struct RowProvider {
    api: Arc<BatchApi>,
    id: String,
    send: Box<SendRow>,
}

impl DynProvider for RowProvider {
    fn answer<'a>(
        &'a self,
        request: &'a Request,
        _: Option<Sink<'a>>,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let body = (self.send)(self.api.write_row(&self.id, request)?).await?;
            self.api.read_reply(request, &body)
        })
    }

    fn dialect(&self) -> Option<Dialect> {
        self.api.endpoint.dialect()
    }

    fn enforcement(&self, schema: &Schema) -> Enforcement {
        self.api.endpoint.enforcement(schema)
    }

    fn supports_tools(&self) -> bool {
        self.api.endpoint.supports_tools()
    }

    fn forces_tools(&self) -> bool {
        self.api.endpoint.forces_tools()
    }

    fn supports_probabilities(&self) -> bool {
        self.api.endpoint.supports_probabilities()
    }

    fn check_settings(&self, settings: &Settings) -> Result<()> {
        self.api.endpoint.check_settings(settings)
    }

    fn check_request(&self, request: &Request) -> Result<()> {
        self.api.endpoint.check_request(request)
    }

    fn identity(&self) -> Option<String> {
        self.api.endpoint.identity()
    }

    fn price(&self) -> Option<Price> {
        None
    }

    fn secrets(&self) -> Secrets {
        self.api.endpoint.secrets()
    }
}
