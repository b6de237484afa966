//! A module behind a reference or an `Arc` is a module too.

use std::path::Path;
use std::sync::Arc;

use super::{Module, ModuleKind, Parameters, Prediction, Visit, VisitMut};
use crate::context::Context;
use crate::error::Result;

#[diagnostic::do_not_recommend]
impl<T: Module + ?Sized> Parameters for &T {
    fn visit<'a>(&'a self, path: &str, visit: Visit<'_, 'a>) {
        T::visit(self, path, visit);
    }

    // Borrowed predictors cannot be changed. `set_state` sees that they were missed, and says so.
    fn visit_mut(&mut self, _: &str, _: VisitMut<'_>) {}
}

#[diagnostic::do_not_recommend]
impl<T: Parameters> Parameters for Arc<T> {
    fn visit<'a>(&'a self, path: &str, visit: Visit<'_, 'a>) {
        T::visit(self, path, visit);
    }

    // As with `Arc::make_mut`, the other owners keep the value that they had.
    fn visit_mut(&mut self, path: &str, visit: VisitMut<'_>) {
        if Arc::get_mut(self).is_none()
            && let Some(copy) = T::clone_if_possible(self)
        {
            *self = Arc::new(copy);
        }
        if let Some(value) = Arc::get_mut(self) {
            value.visit_mut(path, visit);
        }
    }

    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        T::save(self, path)
    }
}

macro_rules! pointer_to_module {
    ([$($generics:tt)*] $pointer:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Module for $pointer {
            type Input = M::Input;
            type Output = M::Output;

            fn forward(
                &self,
                cx: &Context,
                input: M::Input,
            ) -> impl Future<Output = Result<M::Output>> + Send {
                M::forward(self, cx, input)
            }

            fn call(
                &self,
                cx: &Context,
                input: M::Input,
            ) -> impl Future<Output = Result<Prediction<M::Output>>> + Send {
                M::call(self, cx, input)
            }

            fn module_name(&self) -> &'static str {
                M::module_name(self)
            }

            fn module_kind(&self) -> ModuleKind {
                M::module_kind(self)
            }
        }
    };
}

pointer_to_module!([M: Module + ?Sized] &M);
pointer_to_module!([M: Module] Arc<M>);
