//! Values that a context carries by type. Features keep their settings here, as users do.

use std::any::Any;
use std::sync::Arc;

use super::Context;

/// At most one value of each type. A context has few, so a list is quicker than a map.
pub(super) type Values = Arc<[Arc<dyn Any + Send + Sync>]>;

impl Context {
    /// Carries `value` to every module and tool under the derived context, in place of any
    /// earlier value of its type. It never reaches a model, a cache key or a span.
    ///
    /// ```
    /// struct User(u64);
    ///
    /// # let cx = dspy::testing::Scripted::new().context();
    /// let signed_in = cx.with_value(User(7));
    /// assert_eq!(signed_in.value::<User>().map(|user| user.0), Some(7));
    /// assert!(cx.value::<User>().is_none());
    /// ```
    #[must_use]
    pub fn with_value<T: Send + Sync + 'static>(&self, value: T) -> Self {
        let values = self.values_except::<T>().chain([Arc::new(value) as _]).collect();
        Self { values, ..self.clone() }
    }

    /// Hides the value of type `T` from everything under the derived context.
    #[must_use]
    pub fn without_value<T: Send + Sync + 'static>(&self) -> Self {
        Self { values: self.values_except::<T>().collect(), ..self.clone() }
    }

    /// The `T` that was last given to [`with_value`](Self::with_value).
    pub fn value<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.values.iter().find_map(|value| value.downcast_ref())
    }

    fn values_except<T: 'static>(&self) -> impl Iterator<Item = Arc<dyn Any + Send + Sync>> {
        self.values.iter().filter(|value| !value.is::<T>()).cloned()
    }
}
