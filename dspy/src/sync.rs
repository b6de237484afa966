//! Locks that outlive a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No lock in this crate is held across user code, so a poisoned one still guards whole data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
