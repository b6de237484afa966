//! [`Parameters`] for a predictor, for containers, and for types that cannot hold one.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::fmt::Display;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{Parameters, Predictor};
use crate::context::Budget;
use crate::lm::{Embedder, Lm};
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
}

/// Implements the trait from a type's parts, each with the suffix of its name.
macro_rules! container {
    ([$($generics:tt)*] $type:ty, |$this:ident| $parts:expr, $parts_mut:expr) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Parameters for $type {
            fn visit<'a>(&'a self, path: &str, visit: Visit<'_, 'a>) {
                let $this = self;
                for (suffix, part) in $parts {
                    Parameters::visit(part, &format!("{path}{suffix}"), visit);
                }
            }

            fn visit_mut(&mut self, path: &str, visit: VisitMut<'_>) {
                let $this = self;
                for (suffix, part) in $parts_mut {
                    Parameters::visit_mut(part, &format!("{path}{suffix}"), visit);
                }
            }
        }
    };
}

fn indexed<T>(items: impl Iterator<Item = T>) -> impl Iterator<Item = (String, T)> {
    items.enumerate().map(|(index, item)| (format!("[{index}]"), item))
}

/// Sorted, so that a `HashMap` gives the same order on every run.
fn keyed<K: Display, T>(entries: impl Iterator<Item = (K, T)>) -> Vec<(String, T)> {
    let mut entries: Vec<_> = entries.map(|(key, value)| (format!("['{key}']"), value)).collect();
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    entries
}

container!([T: Parameters] Option<T>, |it| it.iter().map(|it| ("", it)), it.iter_mut().map(|it| ("", it)));
container!([T: Parameters + ?Sized] Box<T>, |it| [("", &**it)], [("", &mut **it)]);
container!([T: Parameters + Clone] Arc<T>, |it| [("", &**it)], [("", Arc::make_mut(it))]);
container!([T: Parameters] [T], |it| indexed(it.iter()), indexed(it.iter_mut()));
container!([T: Parameters, const N: usize] [T; N], |it| indexed(it.iter()), indexed(it.iter_mut()));
container!([T: Parameters] Vec<T>, |it| indexed(it.iter()), indexed(it.iter_mut()));
container!([T: Parameters] VecDeque<T>, |it| indexed(it.iter()), indexed(it.iter_mut()));
container!([K: Display, T: Parameters] BTreeMap<K, T>, |it| keyed(it.iter()), keyed(it.iter_mut()));
container!([K: Display, T: Parameters, S] HashMap<K, T, S>, |it| keyed(it.iter()), keyed(it.iter_mut()));

macro_rules! tuple {
    ($($index:tt $type:ident),+) => {
        container!(
            [$($type: Parameters),+] ($($type,)+),
            |it| indexed([$(&it.$index as &dyn Parameters),+].into_iter()),
            indexed([$(&mut it.$index as &mut dyn Parameters),+].into_iter())
        );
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
hold_none!(BTreeSet<String>, HashSet<String>, std::sync::atomic::AtomicUsize);
hold_none!(Lm, Embedder, Budget, Schema);
holds_none!([T: ?Sized] PhantomData<T>);
