//! What an agent's model is told of a value that was rejected.

use crate::error::Error;
use crate::program::rules::list_failures;

/// A model that is told only to correct a value makes up one that fits.
pub(super) const KEEP_FACTS: &str =
    "If a rejected value is the true one, keep it: never change a fact to fit.";

/// Whether a value missed its type or a constraint, as opposed to a rule of the program's own.
pub(super) fn has_wrong_value(error: &Error) -> bool {
    error.failures().iter().any(|failure| failure.found.is_some())
}

/// Why an answer was rejected, in lines that each end in a line break.
pub(super) fn rejection_reasons(error: &Error) -> String {
    let failures = list_failures(error.failures());
    if has_wrong_value(error) { format!("{failures}{KEEP_FACTS}\n") } else { failures }
}
