//! A model's backups, and the choice of which one takes a request.

use std::fmt;
use std::sync::Arc;

use super::{Lm, Reply};
use crate::error::{Error, ErrorKind, Result};

/// The models that may take a request after the first, in order. None has backups of its own.
#[derive(Clone, Default)]
pub(super) struct Backups(Option<Arc<[Lm]>>);

impl Backups {
    pub fn try_map(&self, vary: impl FnMut(&Lm) -> Result<Lm>) -> Result<Self> {
        let models = self.0.as_ref().map(|models| models.iter().map(vary).collect());
        models.transpose().map(Self)
    }
}

/// The name of the backup that has answered a request before.
#[derive(Debug)]
struct Redirection(String);

impl fmt::Display for Redirection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the request was left to {}, which has answered it before", self.0)
    }
}

impl std::error::Error for Redirection {}

impl Lm {
    /// Adds a backup, which takes a request when this model cannot: after an outage, a timeout, a
    /// rate limit or an empty quota.
    ///
    /// The choice is made for each request, so an agent keeps its history and runs no tool twice.
    /// The prompt is written again for the backup, which has its own settings and price. A model
    /// that has failed goes to the end of the line for 30 seconds, or for as long as its server
    /// asks, up to ten minutes. A model is retried only when no other is ready to take over.
    ///
    /// Every other method, such as [`model`](Self::model), describes the first model.
    ///
    /// ```
    /// use dspy::Lm;
    ///
    /// let claude = Lm::builder("anthropic/claude-haiku-5-5").api_key("sk-ant-example").build()?;
    /// let gpt = Lm::builder("openai/gpt-6-luna").api_key("sk-example").build()?;
    /// let lm = claude.or(gpt);
    /// assert_eq!(lm.backups()[0].model(), "openai/gpt-6-luna");
    /// # Ok::<(), dspy::Error>(())
    /// ```
    #[must_use]
    pub fn or(self, backup: Self) -> Self {
        let mut backups = self.backups().to_vec();
        backups.extend(backup.each_model());
        self.with_backups(backups)
    }

    /// The models that were added with [`or`](Self::or), in order.
    pub fn backups(&self) -> &[Self] {
        self.1.0.as_deref().unwrap_or_default()
    }

    /// Whether one is a clone of the other, backups aside.
    pub(crate) fn is_same_model(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The model to ask first. Its backups are the others, with those that failed lately last.
    pub(crate) fn first_available(&self) -> Self {
        if self.backups().is_empty() || self.0.health.is_available() {
            return self.clone();
        }
        Self::first_available_of(self.each_model()).unwrap_or_else(|| self.clone())
    }

    /// Notes that a request failed, and gives the model that should take it over, if one should.
    pub(crate) fn fail_over(&self, error: &Error) -> Option<Self> {
        if let Some(Redirection(model)) = error.downcast_ref() {
            let named = self.backups().iter().filter(|backup| backup.model() == model);
            return Self::first_available_of(named.cloned().collect());
        }
        if !is_service_fault(error) {
            return None;
        }
        self.0.health.note_outage(error.retry_after());
        Self::first_available_of(self.backups().to_vec())
    }

    /// Whether [`fail_over`](Self::fail_over) has a model for this failure.
    pub(crate) fn will_fail_over(&self, error: &Error) -> bool {
        is_service_fault(error) && !self.backups().is_empty()
    }

    /// An error that sends a request on to the backup with this name, if there is one. It does not
    /// count against this model's health.
    pub(crate) fn redirection_to(&self, model: &str) -> Option<Error> {
        self.backups().iter().find(|backup| backup.model() == model)?;
        Some(Error::other(Redirection(model.into())).with_cost(0.0))
    }

    /// Notes that the model has answered, which ends the time in which it is avoided.
    pub(crate) fn note_answer(&self, reply: &Reply) {
        if !reply.is_cached() {
            self.0.health.note_answer();
        }
    }

    /// Whether a backup should take a failed request at once, in place of a retry.
    pub(super) fn has_backup_for(&self, error: &Error) -> bool {
        is_service_fault(error)
            && self.backups().iter().any(|backup| backup.0.health.is_available())
    }

    fn first_available_of(mut models: Vec<Self>) -> Option<Self> {
        models.sort_by_cached_key(|model| !model.0.health.is_available());
        let (first, others) = models.split_first()?;
        Some(first.with_backups(others.to_vec()))
    }

    /// This model and its backups, each by itself.
    pub(crate) fn each_model(&self) -> Vec<Self> {
        let mut models = vec![self.with_backups(Vec::new())];
        models.extend_from_slice(self.backups());
        models
    }

    fn with_backups(&self, backups: Vec<Self>) -> Self {
        Self(Arc::clone(&self.0), Backups(Some(backups.into())))
    }
}

/// Whether the fault lies with the service, so that another may well take the same request.
fn is_service_fault(error: &Error) -> bool {
    use ErrorKind::{Connection, Quota, RateLimited, Server, Timeout};
    matches!(error.kind(), Connection | Quota | RateLimited | Server | Timeout)
}
