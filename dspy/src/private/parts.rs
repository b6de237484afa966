//! One field of a `#[derive(Parameters)]` type.

use crate::program::{Parameters, Visit, VisitMut, field_path};

#[diagnostic::on_unimplemented(
    message = "`{Self}` does not implement `Parameters`, so a predictor in it would be missed",
    label = "cannot be searched for predictors",
    note = "if it holds no predictor, mark the field `#[parameters(skip)]`",
    note = "if it is a type of yours that holds some, give it `#[derive(Parameters)]`"
)]
pub trait Searchable {
    /// As [`Parameters::visit`].
    fn search<'a>(&'a self, _path: &str, _visit: Visit<'_, 'a>) {}

    /// As [`Parameters::visit_mut`].
    fn search_mut(&mut self, _path: &str, _visit: VisitMut<'_>) {}
}

#[diagnostic::do_not_recommend]
impl<T: Parameters + ?Sized> Searchable for T {
    fn search<'a>(&'a self, path: &str, visit: Visit<'_, 'a>) {
        self.visit(path, visit);
    }

    fn search_mut(&mut self, path: &str, visit: VisitMut<'_>) {
        self.visit_mut(path, visit);
    }
}

// A counter can be a field. It is not `Parameters`, whose `load` would hide its own behind an `Arc`.
#[diagnostic::do_not_recommend]
impl Searchable for std::sync::atomic::AtomicUsize {}

/// A field's name and its two walks. Both come from [`part`], so that rustc sees a field that has
/// none fail in the same way twice, and reports it once.
#[derive(Debug)]
pub struct SearchableField<T: ?Sized> {
    name: &'static str,
    visit: for<'a> fn(&'a T, &str, Visit<'_, 'a>),
    visit_mut: fn(&mut T, &str, VisitMut<'_>),
}

/// The field `name`, of type `T`.
pub fn part<T: Searchable + ?Sized>(name: &'static str) -> SearchableField<T> {
    SearchableField { name, visit: T::search, visit_mut: T::search_mut }
}

impl<T: ?Sized> SearchableField<T> {
    /// Visits the field's predictors, below `parent`.
    pub fn visit<'a>(self, field: &'a T, parent: &str, visit: Visit<'_, 'a>) {
        (self.visit)(field, &field_path(parent, self.name), visit);
    }

    /// Visits the field's predictors mutably, below `parent`.
    pub fn visit_mut(self, field: &mut T, parent: &str, visit: VisitMut<'_>) {
        (self.visit_mut)(field, &field_path(parent, self.name), visit);
    }
}
