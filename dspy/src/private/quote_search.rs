//! Tells at compile time whether a type holds a [`Quote`], however deep inside.
//!
//! A contract's answer is a constant that asks the same of its fields. For a type that refers to
//! itself that would be a cycle, so each question carries a [`Depth`], which is one less for each
//! contract that it passes through. What the search cannot see, a call refuses before it sends.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::marker::PhantomData;
use std::sync::Arc;

use crate::record::Quote;

/// The answer for one type, from a search that goes at most `D` contracts further.
pub trait HoldsQuote<D> {
    /// Whether a quote was found.
    const ANSWER: bool;
}

/// A type that can be searched.
pub trait QuoteSearch {
    /// The type that has the answer: this one, or the content of a container.
    type Within<D: Depth>: HoldsQuote<D>;
}

/// How many more contracts a search may enter.
pub trait Depth {
    /// The depth that is left inside the next one.
    type Less: Depth;
    /// What answers for `T`.
    type Enter<T: QuoteSearch + ?Sized>: HoldsQuote<Self::Less>;
}

/// The depth at which a search ends.
#[derive(Debug)]
pub struct Zero;

/// One more than `D`.
#[derive(Debug)]
pub struct Deeper<D>(PhantomData<D>);

type FourDeeper<D> = Deeper<Deeper<Deeper<Deeper<D>>>>;

/// The depth at which a search begins.
pub type FullDepth = FourDeeper<FourDeeper<FourDeeper<FourDeeper<Zero>>>>;

impl Depth for Zero {
    type Less = Self;
    type Enter<T: QuoteSearch + ?Sized> = Self;
}

impl<D: Depth> Depth for Deeper<D> {
    type Less = D;
    type Enter<T: QuoteSearch + ?Sized> = T::Within<D>;
}

impl<D> HoldsQuote<D> for Zero {
    const ANSWER: bool = false;
}

impl<D> HoldsQuote<D> for Quote {
    const ANSWER: bool = true;
}

impl QuoteSearch for Quote {
    type Within<D: Depth> = Self;
}

macro_rules! containers {
    ($([$($generics:tt)*] $container:ty),*) => {$(
        impl<T: QuoteSearch, $($generics)*> QuoteSearch for $container {
            type Within<D: Depth> = T::Within<D>;
        }
    )*};
}

containers!([] Option<T>, [] Box<T>, [] Arc<T>, [] Vec<T>, [] VecDeque<T>, [const N: usize] [T; N]);
containers!([] BTreeSet<T>, [S] HashSet<T, S>, [K] BTreeMap<K, T>, [K, S] HashMap<K, T, S>);

/// `QuoteIn::<T, D>::FOUND` is an inherent constant for a type that can be searched, and
/// [`Unsearchable`]'s for the rest.
#[derive(Debug)]
pub struct QuoteIn<T: ?Sized, D>(PhantomData<D>, PhantomData<T>);

impl<T: QuoteSearch + ?Sized, D: Depth> QuoteIn<T, D> {
    /// Whether `T` holds a quote.
    pub const FOUND: bool = <D::Enter<T> as HoldsQuote<D::Less>>::ANSWER;
}

/// The fallback of [`QuoteIn`].
pub trait Unsearchable {
    /// None that can be seen.
    const FOUND: bool = false;
}

impl<T: ?Sized, D> Unsearchable for QuoteIn<T, D> {}
