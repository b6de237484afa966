//! Judges a field's type at compile time: its map keys, its integers and its schema.
//!
//! A trait cannot say "containers are opened, and any other type is fine", so the walk uses method
//! resolution. A `Walk` holds the types left to visit, as `(First, Rest)`. Each `step` takes one
//! off, by the first level that has a method for it; a level derefs to the next. The first fault
//! ends the walk and replaces its verdict, so a field gets one error, the most telling one.

use super::Names;
use crate::record::Quote;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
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
    /// Its type arguments, which its own checks could not see.
    type Arguments;
    /// Its properties, when it is an object.
    const NAMES: Names = Names::UNKNOWN;
}

/// `K` as the key of a map.
#[derive(Debug)]
pub struct Key<K>(PhantomData<K>);

/// A key that is known not to be text.
#[derive(Debug)]
pub struct NotKey<K>(PhantomData<K>);

/// The part of a verdict that found no fault.
#[derive(Debug)]
pub struct Sound;

#[diagnostic::on_unimplemented(
    message = "`{Self}` has no JSON schema, so it cannot be a field",
    label = "no schema",
    note = "put `#[signature]` on each struct or enum of yours in this type, and derive `Ord` on the \
            keys of a `BTreeMap` or `BTreeSet`",
    note = "a type from another crate must implement `Serialize`, `Deserialize` and `JsonSchema`; \
            dspy's features `chrono`, `indexmap`, `jiff`, `rust_decimal`, `url` and `uuid` add those \
            crates' schemas",
    note = "if it has only serde's traits, name the type that it is in JSON on the field, as in \
            `#[schemars(with = \"String\")]`"
)]
pub trait Field {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + JsonSchema> Field for T {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a map key, because keys in JSON are text",
    label = "has `{Self}` as a key",
    note = "use a string, an integer, a fieldless `#[signature]` enum or another crate's type that \
            implements `Display`; or replace the map with a `Vec` of entries"
)]
pub trait MapKey {}

#[diagnostic::do_not_recommend]
impl MapKey for Sound {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` does not fit in a JSON number",
    label = "holds a 128-bit integer",
    note = "use `i64` or `u64`, or a `String` for longer numbers"
)]
pub trait FitsJson {}

#[diagnostic::do_not_recommend]
impl FitsJson for Sound {}

#[diagnostic::on_unimplemented(
    message = "a field cannot borrow, because values outlive the call",
    label = "holds a `{Self}`",
    note = "use an owned type, such as `String` or `Vec`"
)]
pub trait Owned {}

#[diagnostic::do_not_recommend]
impl Owned for Sound {}

#[derive(Debug)]
pub struct Walk<const LEVEL: u8, Stack, Verdict>(PhantomData<(Stack, Verdict)>);

/// A walk with nothing left to visit. rustc finds its one `step` far sooner than one of `Walk`'s.
#[derive(Debug)]
pub struct Done<Verdict>(PhantomData<Verdict>);

impl<V> Done<V> {
    pub fn step(self) -> Self {
        self
    }
}

/// The types left to visit.
pub trait Stack {
    type Walk<Verdict>;

    fn walk<Verdict>() -> Self::Walk<Verdict>;
}

impl Stack for () {
    type Walk<V> = Done<V>;

    fn walk<V>() -> Done<V> {
        Done(PhantomData)
    }
}

impl<First, Rest> Stack for (First, Rest) {
    type Walk<V> = Walk<0, Self, V>;

    fn walk<V>() -> Walk<0, Self, V> {
        Walk(PhantomData)
    }
}

/// Starts a walk over `T`. If it finds no fault, `WithSchema` must have a schema.
pub fn walk<T, WithSchema>() -> Walk<0, (T, ()), (WithSchema, Sound, Sound, Sound)> {
    Walk(PhantomData)
}

/// Compiles only after a walk that found no fault.
pub fn field<T: Field, K: MapKey, N: FitsJson, B: Owned>(_: &Done<(T, K, N, B)>) {}

macro_rules! levels {
    ($($level:literal => $next:literal),*) => {$(
        impl<S, V> Deref for Walk<$level, S, V> {
            type Target = Walk<$next, S, V>;

            fn deref(&self) -> &Self::Target {
                &Walk(PhantomData)
            }
        }
    )*};
}

levels!(0 => 1, 1 => 2, 2 => 3, 3 => 4);

/// A walk that ran out of steps is judged by what it has seen.
impl<S, V> Deref for Walk<4, S, V> {
    type Target = Done<V>;

    fn deref(&self) -> &Done<V> {
        &Done(PhantomData)
    }
}

/// `level: [generics] first => stack, verdict`. `R` is the rest, and `V` the verdict so far.
macro_rules! steps {
    ($($level:literal: [$($generics:tt)*] $first:ty => $stack:ty, $verdict:ty;)*) => {$(
        impl<R: Stack, V, $($generics)*> Walk<$level, ($first, R), V> {
            pub fn step(&self) -> <$stack as Stack>::Walk<$verdict> {
                <$stack as Stack>::walk()
            }
        }
    )*};
}

type BadKey<K> = ((), K, Sound, Sound);
type TooWide<N> = ((), Sound, N, Sound);
type Borrowed<B> = ((), Sound, Sound, B);

steps! {
    0: [T] Option<T> => (T, R), V;
    0: [T] Box<T> => (T, R), V;
    0: [T] Arc<T> => (T, R), V;
    0: [T] Vec<T> => (T, R), V;
    0: [T] VecDeque<T> => (T, R), V;
    0: [T] LinkedList<T> => (T, R), V;
    0: [T] BTreeSet<T> => (T, R), V;
    0: [T, S] HashSet<T, S> => (T, R), V;
    0: [T, const N: usize] [T; N] => (T, R), V;
    0: [A] (A,) => (A, R), V;
    0: [A, B] (A, B) => (A, (B, R)), V;
    0: [A, B, C] (A, B, C) => (A, (B, (C, R))), V;
    0: [A, B, C, D] (A, B, C, D) => (A, (B, (C, (D, R)))), V;
    0: [K, T] BTreeMap<K, T> => (Key<K>, (T, R)), V;
    0: [K, T, S] HashMap<K, T, S> => (Key<K>, (T, R)), V;
    0: [] NonZero<i128> => (), TooWide<i128>;
    0: [] NonZero<u128> => (), TooWide<u128>;
    0: [] i128 => (), TooWide<i128>;
    0: [] u128 => (), TooWide<u128>;
    0: [T: ?Sized] &'static T => (), Borrowed<&'static T>;
    0: [K] NotKey<K> => (), BadKey<K>;
    0: [] Key<f32> => (), BadKey<f32>;
    0: [] Key<f64> => (), BadKey<f64>;
    0: [] Key<Quote> => (), BadKey<Quote>;
    0: [] Key<PathBuf> => R, V;
    1: [K: Contract] Key<K> => (K::AsKey, R), V;
    1: [T] Box<[T]> => (T, R), V;
    1: [T] Arc<[T]> => (T, R), V;
    2: [K: Display] Key<K> => R, V;
    2: [A, B, T: Contract<Arguments = (A, B)>] T => (A, (B, R)), V;
    3: [K] Key<K> => (), BadKey<K>;
    4: [T] T => R, V;
}
