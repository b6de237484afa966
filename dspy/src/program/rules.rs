//! The rules of a contract, for one predictor or a whole module.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::record::Failure;

type Check<I, O> = Arc<dyn Fn(&I, &O) -> Result<(), String> + Send + Sync>;

pub(crate) struct Rules<I, O> {
    /// Each with whether it is required.
    checks: Vec<(Check<I, O>, bool)>,
}

impl<I, O> Rules<I, O> {
    pub fn new() -> Self {
        Self { checks: Vec::new() }
    }

    pub fn add(
        &mut self,
        required: bool,
        check: impl Fn(&I, &O) -> Result<(), String> + Send + Sync + 'static,
    ) {
        self.checks.push((Arc::new(check), required));
    }

    /// Runs every rule. Gives the suggestions missed or, if a required rule is broken, an error
    /// with all the failures.
    pub fn judge(&self, input: &I, output: &O) -> Result<Vec<Failure>> {
        let mut failures = Vec::new();
        let mut is_broken = false;
        for (check, required) in &self.checks {
            // An answer that a rule did not foresee, such as an empty list, should not end the task.
            let verdict = catch_unwind(AssertUnwindSafe(|| check(input, output)));
            if let Err(feedback) =
                verdict.unwrap_or_else(|_| Err("a rule panicked on this answer".into()))
            {
                failures.push(Failure::rule(feedback));
                is_broken |= required;
            }
        }
        if is_broken { Err(Error::unfit(failures)) } else { Ok(failures) }
    }
}

impl<I, O> Clone for Rules<I, O> {
    fn clone(&self) -> Self {
        Self { checks: self.checks.clone() }
    }
}

/// The best output so far that breaks no required rule: the one that misses the fewest suggestions.
pub(crate) struct Passable<T>(pub Option<(T, Vec<Failure>)>);

impl<T> Passable<T> {
    pub fn offer(&mut self, output: T, missed: &[Failure]) {
        if self.0.as_ref().is_none_or(|(_, best)| missed.len() <= best.len()) {
            self.0 = Some((output, missed.to_vec()));
        }
    }
}

/// The failures as a list for a model.
pub(crate) fn list_failures(failures: &[Failure]) -> String {
    let line = |failure: &Failure| match failure.found {
        Some(_) => format!("- {failure}\n"),
        None => format!("- rule not met: {failure}\n"),
    };
    failures.iter().map(line).collect()
}

/// Writes `require`, `suggest` and `validate` for a type with [`Rules`] at `self.$rules`.
macro_rules! rule_methods {
    ($input:ty, $output:ty, $($rules:ident).+) => {
        /// Adds a hard rule. An answer that breaks it goes back to the model with the description,
        /// and if the last try still does, the call fails with
        /// [`ErrorKind::Contract`](crate::ErrorKind::Contract).
        #[must_use]
        pub fn require(self, description: impl Into<String>, holds: impl Fn(&$input, &$output) -> bool + Send + Sync + 'static) -> Self {
            let description = description.into();
            self.validate(move |input, output| holds(input, output).then_some(()).ok_or_else(|| description.clone()))
        }

        /// Adds a soft rule. An answer that misses it goes back to the model too, but is returned
        /// if no better one comes: see
        /// [`Prediction::missed_suggestions`](crate::Prediction::missed_suggestions).
        #[must_use]
        pub fn suggest(mut self, description: impl Into<String>, holds: impl Fn(&$input, &$output) -> bool + Send + Sync + 'static) -> Self {
            let description = description.into();
            self.$($rules).+.add(false, move |input, output| holds(input, output).then_some(()).ok_or_else(|| description.clone()));
            self
        }

        /// Adds a hard rule that computes its own feedback.
        #[must_use]
        pub fn validate(mut self, check: impl Fn(&$input, &$output) -> Result<(), String> + Send + Sync + 'static) -> Self {
            self.$($rules).+.add(true, check);
            self
        }
    };
}
pub(crate) use rule_methods;
