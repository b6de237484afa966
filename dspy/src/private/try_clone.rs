//! Clones a value if its type is `Clone`, without asking that of every `Parameters` type.
//!
//! In `(&&CloneProbe(value)).try_clone()`, method lookup tries the impl for `&CloneProbe` first. If
//! its `Clone` bound does not hold, lookup goes on to the impl for `CloneProbe`.

/// A value that may or may not be `Clone`.
#[derive(Debug)]
pub struct CloneProbe<'a, T>(pub &'a T);

/// The method that lookup resolves.
pub trait TryClone<T> {
    /// A clone, or `None` if `T` has none.
    fn try_clone(&self) -> Option<T>;
}

impl<T: Clone> TryClone<T> for &CloneProbe<'_, T> {
    fn try_clone(&self) -> Option<T> {
        Some(self.0.clone())
    }
}

impl<T> TryClone<T> for CloneProbe<'_, T> {
    fn try_clone(&self) -> Option<T> {
        None
    }
}
