//! What a context holds for each predictor: its name, and a tuning to use in place of its own.

use std::sync::{Arc, OnceLock};

use super::predictor::fresh_id;
use super::{Predictor, Tuning};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};

/// Identifies a predictor during a call.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct PredictorKey {
    /// Clones share the id, so that a clone which was moved into a task is still recognized.
    pub id: u64,
    /// The address tells apart two clones that are both in the program.
    pub address: usize,
}

/// A value for each of several predictors. The first entry that matches wins.
pub(crate) struct ByPredictor<T>(pub Vec<(PredictorKey, T)>);

impl<T> ByPredictor<T> {
    pub fn get(&self, key: PredictorKey) -> Option<&T> {
        let exact = self.0.iter().find(|(other, _)| *other == key);
        let entry = exact.or_else(|| self.0.iter().find(|(other, _)| other.id == key.id));
        entry.map(|(_, value)| value)
    }
}

struct Overlay(ByPredictor<Arc<Tuning>>);

struct Names(ByPredictor<String>);

/// Detects a predictor that is made inside `forward`, where no overlay can reach it.
///
/// Put it on a context with `with_value`. Clones share what they find.
#[derive(Clone)]
pub(crate) struct UnlistedPredictors {
    /// A predictor that is older than this is a skipped field or a judge, which is no mistake.
    first_id: u64,
    first_signature: Arc<OnceLock<String>>,
}

impl UnlistedPredictors {
    pub fn from_now() -> Self {
        Self { first_id: fresh_id(), first_signature: Arc::default() }
    }

    pub fn check(&self) -> Result<()> {
        let Some(name) = self.first_signature.get() else { return Ok(()) };
        let message = format!(
            "a predictor of `{name}` ran but is not among the program's parameters, so it cannot \
             be tuned or saved; make it once and keep it in a field, not inside `forward`"
        );
        Err(Error::new(ErrorKind::Config, message))
    }
}

impl Context {
    /// Makes these predictors use these tunings. Earlier overlays still hold for the others.
    pub(crate) fn with_overlay(
        &self,
        tunings: impl IntoIterator<Item = (PredictorKey, Arc<Tuning>)>,
    ) -> Self {
        let mut tunings: Vec<_> = tunings.into_iter().collect();
        if let Some(Overlay(earlier)) = self.value() {
            tunings.extend_from_slice(&earlier.0);
        }
        self.with_value(Overlay(ByPredictor(tunings)))
    }

    /// Sets the names that predictors have in traces, attempts and updates.
    pub(crate) fn with_predictor_names(&self, names: ByPredictor<String>) -> Self {
        self.with_value(Names(names))
    }
}

impl Predictor {
    /// The tuning that `cx` overlays on this predictor, or else its own.
    pub(crate) fn tuning_in<'a>(&'a self, cx: &'a Context) -> &'a Arc<Tuning> {
        let key = self.key();
        if let Some(tuning) = cx.value().and_then(|Overlay(tunings)| tunings.get(key)) {
            return tuning;
        }
        if let Some(unlisted) = cx.value::<UnlistedPredictors>()
            && key.id > unlisted.first_id
        {
            unlisted.first_signature.get_or_init(|| self.signature_name().to_owned());
        }
        &self.tuning
    }

    /// Its name in the program that is being called, or else its signature's name.
    pub fn name_in<'a>(&'a self, cx: &'a Context) -> &'a str {
        let name = cx.value().and_then(|Names(names)| names.get(self.key()));
        name.map_or(self.signature_name(), String::as_str)
    }
}
