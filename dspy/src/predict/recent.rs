use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::util::sync::lock;

/// Enough for an escalation across providers, or a few candidates that run at once.
const KEPT: usize = 4;

/// The last few prompts that were built. Clones share them.
pub(crate) struct Recent<T>(Arc<Mutex<Vec<Arc<T>>>>);

impl<T> Recent<T> {
    pub fn find_or_make(
        &self,
        is_wanted: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        if let Some(kept) = lock(&self.0).iter().find(|kept| is_wanted(kept)) {
            return Ok(Arc::clone(kept));
        }
        let made = Arc::new(make()?);
        let mut kept = lock(&self.0);
        kept.insert(0, Arc::clone(&made));
        kept.truncate(KEPT);
        Ok(made)
    }
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Recent<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}
