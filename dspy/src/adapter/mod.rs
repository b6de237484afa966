//! Prompt formats: how a signature, its demos and an input become messages.
//!
//! [`JsonAdapter`] is the built-in format. Implement [`Adapter`] for one of your own.

mod attachments;
mod demos;
mod format;
mod history;
mod input;
mod json;
mod nearest;
mod prompt;
mod template;

use std::sync::LazyLock;

pub(crate) use self::format::SharedAdapter;
pub use self::format::{Adapter, PromptSpec};
pub(crate) use self::history::{STEPS_HEADING, with_shorter_history};
pub(crate) use self::input::check_input;
pub use self::json::JsonAdapter;
pub(crate) use self::nearest::{input_text, with_embedded_demos};
pub use self::prompt::WorkedCall;
pub(crate) use self::prompt::{Earlier, Prompt, WriteAnswer, described, quote};
use crate::context::Context;
use crate::program::Predictor;

static DEFAULT_ADAPTER: LazyLock<SharedAdapter> = LazyLock::new(|| SharedAdapter::new(JsonAdapter));

impl Context {
    /// Writes prompts with `adapter`, for every predictor that has none of its own. Agents keep
    /// their own format.
    #[must_use]
    pub fn with_adapter(&self, adapter: impl Adapter) -> Self {
        self.with_value(SharedAdapter::new(adapter))
    }
}

impl Predictor {
    pub(crate) fn set_adapter(&mut self, adapter: impl Adapter) {
        self.attach(SharedAdapter::new(adapter));
    }

    /// Its own adapter, or else the context's, or else the default.
    pub(crate) fn adapter_in<'a>(&'a self, cx: &'a Context) -> &'a SharedAdapter {
        self.attached().or_else(|| cx.value()).unwrap_or(&DEFAULT_ADAPTER)
    }
}
