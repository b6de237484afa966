//! Passing events to subscribers.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Context;
use crate::event::{CustomEvent, Event};

pub(super) type Subscriber = Arc<dyn Fn(&Event) + Send + Sync>;

impl Context {
    /// Calls `subscriber` with each event of the derived context and its descendants.
    ///
    /// It runs in the task where the event happens, so it should be quick. If it panics, the call
    /// and the other subscribers go on.
    #[must_use]
    pub fn with_subscriber(&self, subscriber: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.derive(|env| env.subscribers.push(Arc::new(subscriber)))
    }

    /// Gives subscribers a value of your own, as an [`Event::Custom`].
    ///
    /// ```
    /// # use dspy::prelude::*;
    /// #[derive(Debug)]
    /// struct Routed(&'static str);
    ///
    /// # let cx = dspy::testing::Scripted::new().context();
    /// let cx = cx.with_subscriber(|event: &Event| {
    ///     if let Event::Custom { value, .. } = event
    ///         && let Some(Routed(team)) = value.downcast_ref()
    ///     {
    ///         println!("sent to {team}");
    ///     }
    /// });
    /// cx.emit(Routed("billing"));
    /// ```
    pub fn emit(&self, value: impl Any + fmt::Debug + Send + Sync) {
        self.emit_with(|path| Event::Custom { path, value: CustomEvent::new(value) });
    }

    /// Gives subscribers the events that `take` has been holding. With no subscriber they are not
    /// taken, so that a context which has one can still report them.
    pub(crate) fn emit_pending(&self, take: impl FnOnce(&str) -> Vec<Event>) {
        if self.env.subscribers.is_empty() {
            return;
        }
        for event in take(&self.module_path()) {
            self.emit_with(|_| event);
        }
    }

    /// Gives subscribers the event that `event` makes from the module path. With no subscriber,
    /// it is not made.
    pub(crate) fn emit_with(&self, event: impl FnOnce(String) -> Event) {
        if self.env.subscribers.is_empty() {
            return;
        }
        let event = event(self.module_path());
        for subscriber in &self.env.subscribers {
            // The panic hook has already reported it.
            let _ = catch_unwind(AssertUnwindSafe(|| subscriber(&event)));
        }
    }
}
