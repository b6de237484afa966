//! [`Parameters`] for a predictor, for containers, and for types that cannot hold one.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::fmt::Display;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{Parameters, Predictor};
use crate::context::Budget;
use crate::embed::Embedder;
use crate::lm::Lm;
use crate::schema::Schema;

pub(crate) type Visit<'v, 'a> = &'v mut dyn FnMut(&str, &'a Predictor);
pub(crate) type VisitMut<'v> = &'v mut dyn FnMut(&str, &mut Predictor);

fn own_name(path: &str) -> &str {
    if path.is_empty() { "self" } else { path }
}

impl Parameters for Predictor {
    fn visit<'a>(&'a self, path: &str, visit: Visit<'_, 'a>) {
        visit(own_name(path), self);
    }

    fn visit_mut(&mut self, path: &str, visit: VisitMut<'_>) {
        visit(own_name(path), self);
    }

    fn clone_if_possible(&self) -> Option<Self> {
        Some(self.clone())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Parameters> Parameters for Option<T> {
    fn visit<'a>(&'a self, path: &str, visit: Visit<'_, 'a>) {
        if let Some(value) = self {
            value.visit(path, visit);
        }
    }

    fn visit_mut(&mut self, path: &str, visit: VisitMut<'_>) {
        if let Some(value) = self {
            value.visit_mut(path, visit);
        }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Parameters + ?Sized> Parameters for Box<T> {
    fn visit<'a>(&'a self, path: &str, visit: Visit<'_, 'a>) {
        T::visit(self, path, visit);
    }

    fn visit_mut(&mut self, path: &str, visit: VisitMut<'_>) {
        T::visit_mut(self, path, visit);
    }
}

/// Implements the trait for a collection. `$named` gives each item the suffix of its name.
macro_rules! collection {
    ([$($generics:tt)*] $type:ty, $named:ident) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Parameters for $type {
            fn visit<'a>(&'a self, path: &str, visit: Visit<'_, 'a>) {
                for (suffix, item) in $named(self.iter()) {
                    item.visit(&format!("{path}{suffix}"), visit);
                }
            }

            fn visit_mut(&mut self, path: &str, visit: VisitMut<'_>) {
                for (suffix, item) in $named(self.iter_mut()) {
                    item.visit_mut(&format!("{path}{suffix}"), visit);
                }
            }
        }
    };
}

fn by_index<T>(items: impl Iterator<Item = T>) -> impl Iterator<Item = (String, T)> {
    items.enumerate().map(|(index, item)| (format!("[{index}]"), item))
}

/// The entries are sorted, so that a `HashMap` gives the same order on every run.
fn by_key<K: Display, T>(entries: impl Iterator<Item = (K, T)>) -> Vec<(String, T)> {
    let mut entries: Vec<_> = entries.map(|(key, value)| (format!("['{key}']"), value)).collect();
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    entries
}

collection!([T: Parameters] [T], by_index);
collection!([T: Parameters, const N: usize] [T; N], by_index);
collection!([T: Parameters] Vec<T>, by_index);
collection!([T: Parameters] VecDeque<T>, by_index);
collection!([K: Display, T: Parameters] BTreeMap<K, T>, by_key);
collection!([K: Display, T: Parameters, S] HashMap<K, T, S>, by_key);

macro_rules! tuple {
    ($($index:tt $type:ident),+) => {
        #[diagnostic::do_not_recommend]
        impl<$($type: Parameters),+> Parameters for ($($type,)+) {
            fn visit<'a>(&'a self, path: &str, visit: Visit<'_, 'a>) {
                $(self.$index.visit(&format!("{path}[{}]", $index), visit);)+
            }

            fn visit_mut(&mut self, path: &str, visit: VisitMut<'_>) {
                $(self.$index.visit_mut(&format!("{path}[{}]", $index), visit);)+
            }
        }
    };
}

tuple!(0 A, 1 B);
tuple!(0 A, 1 B, 2 C);
tuple!(0 A, 1 B, 2 C, 3 D);

macro_rules! holds_none {
    ([$($generics:tt)*] $type:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $crate::Parameters for $type {
            fn visit<'a>(&'a self, _: &str, _: &mut dyn FnMut(&str, &'a $crate::Predictor)) {}
            fn visit_mut(&mut self, _: &str, _: &mut dyn FnMut(&str, &mut $crate::Predictor)) {}
        }
    };
}
pub(crate) use holds_none;

macro_rules! hold_none {
    ($($type:ty),+) => { $(holds_none!([] $type);)+ };
}

hold_none!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64);
hold_none!(bool, char, (), String, &str, Arc<str>, PathBuf, Duration, serde_json::Value);
hold_none!(BTreeSet<String>, HashSet<String>);
hold_none!(Lm, Embedder, Budget, Schema);
holds_none!([T: ?Sized] PhantomData<T>);
