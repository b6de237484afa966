//! Random names.

use std::hash::{BuildHasher, RandomState};

/// A number that no other process has. `fastrand` will not do: replicas may all seed it alike.
pub(crate) fn unique_number() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

/// The same as 32 hex digits.
pub(crate) fn unique_name() -> String {
    format!("{:016x}{:016x}", unique_number(), unique_number())
}
