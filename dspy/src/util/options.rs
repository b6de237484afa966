//! Refuses an option that is out of range, in the same words everywhere.

use crate::error::{Error, ErrorKind, Result};

/// Refuses a count, a size or a time of zero.
pub(crate) fn check_nonzero<T: Default + PartialEq>(option: &str, value: T) -> Result<()> {
    if value == T::default() { Err(zero_option(option)) } else { Ok(()) }
}

/// As [`check_nonzero`], for an option that may be unset.
pub(crate) fn check_nonzero_if_set<T: Default + PartialEq>(
    option: &str,
    value: Option<T>,
) -> Result<()> {
    value.map_or(Ok(()), |value| check_nonzero(option, value))
}

/// Refuses a count that is zero or above `most`.
pub(crate) fn check_count(option: &str, count: usize, most: usize) -> Result<()> {
    if count > most {
        return Err(bad_option(format!("`{option}` is {count}, but the most is {most}")));
    }
    check_nonzero(option, count)
}

/// Refuses a `max_cost` that is negative or NaN. Zero allows what is free.
pub(crate) fn check_max_cost(usd: Option<f64>) -> Result<()> {
    match usd {
        Some(usd) if usd.is_nan() || usd < 0.0 => {
            Err(bad_option(format!("`max_cost` is {usd}, but must be 0 or more")))
        }
        _ => Ok(()),
    }
}

pub(crate) fn zero_option(option: &str) -> Error {
    bad_option(format!("`{option}` must be more than zero"))
}

/// The error for a setting that stops a run before anything is spent.
pub(crate) fn bad_option(message: impl Into<String>) -> Error {
    Error::unspent(ErrorKind::Config, message)
}
