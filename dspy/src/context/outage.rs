//! Outages of a store that processes share, which calls go on without.

use super::{Context, Event};
use crate::error::Result;

impl Context {
    /// Tells this context's subscribers of the starts (`Err`) and ends (`Ok`) of outages. With no
    /// subscriber the changes are not taken, so that a context that has one can still report them.
    pub(crate) fn report_outages(&self, take_changes: impl FnOnce() -> Vec<Result<()>>) {
        if self.env.subscribers.is_empty() {
            return;
        }
        for health in take_changes() {
            self.emit_with(|path| match health {
                Ok(()) => Event::RedisUp { path },
                Err(error) => Event::RedisDown { path, error },
            });
        }
    }
}
