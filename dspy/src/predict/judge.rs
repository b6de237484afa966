//! Holds a reply to its contract: first the schema, then the rules.

use crate::error::{ErrorKind, Result};
use crate::record::Failure;
use crate::schema::{Mode, Schema};

/// Turns a reply's aligned JSON into the output, with the suggestions that it misses.
pub(crate) type Judge<'a, T> = &'a (dyn Fn(&str) -> Result<(T, Vec<Failure>)> + Sync);

/// A reply that breaks no required rule.
pub(crate) struct Judged<T> {
    /// Its one reading.
    pub json: String,
    pub output: T,
    /// The suggestions that it misses.
    pub missed: Vec<Failure>,
}

pub(crate) fn decode<T>(
    schema: &Schema,
    mode: Mode,
    text: &str,
    judge: Judge<'_, T>,
) -> Result<Judged<T>> {
    match schema.align(text, mode) {
        Ok(json) => judge(&json).map(|(output, missed)| Judged { json, output, missed }),
        // The value fits and only a type's own rule is broken, so the other rules can run too.
        Err(error) if error.kind() == ErrorKind::Contract => {
            let json = schema.align(text, Mode { skip_rules: true, ..mode })?;
            let mut failures = error.failures().to_vec();
            match judge(&json) {
                Ok((_, missed)) => failures.extend(missed),
                Err(broken) => failures.extend_from_slice(broken.failures()),
            }
            Err(error.with_failures(failures))
        }
        Err(error) => Err(error),
    }
}
