//! Walks a type at compile time, to refuse map keys and integers that JSON cannot hold.
//!
//! A trait cannot say "containers are opened, and any other type is fine", so the walk uses method
//! resolution. `Walk<LEVEL, Stack>` holds the types left to visit, as `(First, Rest)`. Each `step`
//! takes one off, by the first level that has a method for it; a level derefs to the next.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, LinkedList, VecDeque};
use std::fmt::Display;
use std::marker::PhantomData;
use std::num::NonZero;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

/// A type that `#[signature]` defined.
pub trait Contract {
    /// What is left to visit when the type is a map's key.
    type AsKey;
}

impl Contract for PathBuf {
    type AsKey = ();
}

/// `K` as the key of a map.
#[derive(Debug)]
pub struct Key<K>(PhantomData<K>);

/// A key that is known not to be text.
#[derive(Debug)]
pub struct NotKey<K>(PhantomData<K>);

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a map key, because keys in JSON are text",
    label = "this map's key",
    note = "use a string, an integer, a fieldless `#[signature]` enum or another crate's type that \
            implements `Display`; or replace the map with a `Vec` of entries"
)]
pub trait MapKey {}

#[diagnostic::on_unimplemented(
    message = "128-bit integers do not fit in JSON numbers",
    label = "holds a 128-bit integer",
    note = "use `i64` or `u64`, or a `String` for longer numbers"
)]
pub trait FitsJson {}

#[derive(Debug)]
pub struct Walk<const LEVEL: u8, Stack>(PhantomData<Stack>);

type Next<Stack> = Walk<0, Stack>;

/// Starts a walk over `T`.
pub fn walk<T>() -> Next<(T, ())> {
    Walk(PhantomData)
}

macro_rules! levels {
    ($($level:literal => $next:literal),*) => {$(
        impl<Stack> Deref for Walk<$level, Stack> {
            type Target = Walk<$next, Stack>;

            fn deref(&self) -> &Self::Target {
                &Walk(PhantomData)
            }
        }
    )*};
}

levels!(0 => 1, 1 => 2, 2 => 3);

/// `level: [generics] first => stack`, then any bound that the step demands. `R` is the rest.
macro_rules! steps {
    ($($level:literal: [$($generics:tt)*] $first:ty => $stack:ty $(, if $ty:ty: $bound:path)?;)*) => {$(
        impl<R, $($generics)*> Walk<$level, ($first, R)> {
            pub fn step(&self) -> Next<$stack> $(where $ty: $bound)? {
                Walk(PhantomData)
            }
        }
    )*};
}

steps! {
    0: [T] Option<T> => (T, R);
    0: [T] Box<T> => (T, R);
    0: [T] Arc<T> => (T, R);
    0: [T] Vec<T> => (T, R);
    0: [T] VecDeque<T> => (T, R);
    0: [T] LinkedList<T> => (T, R);
    0: [T] BTreeSet<T> => (T, R);
    0: [T, S] HashSet<T, S> => (T, R);
    0: [T, const N: usize] [T; N] => (T, R);
    0: [A] (A,) => (A, R);
    0: [A, B] (A, B) => (A, (B, R));
    0: [A, B, C] (A, B, C) => (A, (B, (C, R)));
    0: [A, B, C, D] (A, B, C, D) => (A, (B, (C, (D, R))));
    0: [K, V] BTreeMap<K, V> => (Key<K>, (V, R));
    0: [K, V, S] HashMap<K, V, S> => (Key<K>, (V, R));
    0: [] NonZero<i128> => (i128, R);
    0: [] NonZero<u128> => (u128, R);
    0: [] i128 => R, if R: FitsJson;
    0: [] u128 => R, if R: FitsJson;
    0: [K] NotKey<K> => R, if K: MapKey;
    0: [K: Contract] Key<K> => (K::AsKey, R);
    1: [K: Display] Key<K> => R;
    1: [T] Box<[T]> => (T, R);
    1: [T] Arc<[T]> => (T, R);
    2: [K] Key<K> => R, if K: MapKey;
    3: [T] T => R;
}

impl Walk<0, ()> {
    pub fn step(&self) -> Self {
        Walk(PhantomData)
    }
}
