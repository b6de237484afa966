//! The keys that no span's text may hold.

use std::sync::{Arc, Mutex};

use crate::http::secrets::Secrets;
use crate::lm::Lm;
use crate::util::sync::lock;

/// The keys of every model that a context or one of its relatives has used. A predictor may have a
/// model of its own, whose key a tool or a later step must not show either.
#[derive(Clone, Default)]
pub(super) struct KnownKeys(Arc<Mutex<Vec<Secrets>>>);

impl KnownKeys {
    pub fn add(&self, lm: &Lm) {
        let mut known = lock(&self.0);
        // A service may make a model for each tenant, so those that are gone are forgotten.
        known.retain(Secrets::has_other_owner);
        for model in std::iter::once(lm).chain(lm.backups()) {
            if !known.iter().any(|secrets| secrets.is_clone_of(model.secrets())) {
                known.push(model.secrets().clone());
            }
        }
    }

    pub fn mask(&self, text: &mut String) {
        lock(&self.0).iter().for_each(|secrets| secrets.mask_distinct(text));
    }
}
