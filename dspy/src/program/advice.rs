//! Feedback from an earlier try, which predictors add to their prompts.

use crate::context::Context;

/// Each text, with the name of the one predictor that it is for, if there is one.
#[derive(Clone, Default)]
struct Advice(Vec<(Option<String>, String)>);

impl Context {
    /// Adds `text` to the prompt of the predictor with this name, or with `None` to the prompt of
    /// every predictor. [`Refine`](crate::Refine) passes feedback to its next try this way.
    #[must_use]
    pub fn with_advice(&self, predictor: Option<&str>, text: impl Into<String>) -> Self {
        let mut advice = self.value::<Advice>().cloned().unwrap_or_default();
        advice.0.push((predictor.map(str::to_owned), text.into()));
        self.with_value(advice)
    }

    /// The advice for the predictor with this name, oldest first.
    pub(crate) fn advice_for(&self, predictor: &str) -> impl Iterator<Item = &str> {
        self.value::<Advice>()
            .into_iter()
            .flat_map(|advice| &advice.0)
            .filter(move |(to, _)| to.as_deref().is_none_or(|to| to == predictor))
            .map(|(_, text)| text.as_str())
    }
}
