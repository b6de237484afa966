//! `quotes` and `one_of`: the types that they take, and the keywords that they write.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

use super::constraints::Keywords;
use crate::record::Quote;
use crate::schema::{ONE_OF_KEYWORD, QUOTES_KEYWORD};

#[diagnostic::on_unimplemented(
    message = "a quote cannot be copied from a `{Self}`",
    label = "not a text input",
    note = "`quotes` names an input that is a `String`; join a list of texts into one first"
)]
pub trait QuotedInput {}

#[diagnostic::on_unimplemented(
    message = "`one_of` cannot take its labels from a `{Self}`",
    label = "not a list of strings",
    note = "`one_of` names an input such as `teams: Vec<String>`"
)]
pub trait LabelList {}

#[diagnostic::on_unimplemented(
    message = "`one_of` does not apply to `{Self}`",
    label = "needs a string",
    note = "make the output a `String`, an `Option<String>` or a `Vec<String>`"
)]
pub trait Labelled {}

/// The type of a `one_of` output that a classifier can choose.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not one label, and a classifier chooses one",
    label = "needs every output to be a choice",
    note = "make the `one_of` output a `String` or an `Option<String>`"
)]
pub trait SingleLabel {}

/// A string type that can be a label.
pub trait Label {}

macro_rules! implement {
    ($marker:ident: $([$($generics:tt)*] $ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $marker for $ty {}
    )*};
}

macro_rules! strings {
    ($($marker:ident),*) => {$(
        implement!($marker: [] String, [] Box<str>, [] Arc<str>, [] Cow<'_, str>);
    )*};
}

macro_rules! lists {
    ($($marker:ident),*) => {$(
        implement!($marker: [T: Label] Vec<T>, [T: Label] VecDeque<T>, [T: Label] Box<[T]>);
        implement!($marker: [T: Label] Arc<[T]>, [T: Label] Arc<Vec<T>>);
        implement!($marker: [T: Label] BTreeSet<T>, [T: Label, S] HashSet<T, S>);
        implement!($marker: [T: Label, const N: usize] [T; N]);
    )*};
}

strings!(QuotedInput, Label, Labelled, SingleLabel);
lists!(LabelList, Labelled);
implement!(QuotedInput: [] Quote, [] Arc<String>, [T: QuotedInput] Option<T>);
implement!(Labelled: [T: Labelled] Option<T>);
implement!(SingleLabel: [T: SingleLabel] Option<T>);

/// Compiles only for an input that `quotes` can name.
pub fn quoted_input<T: QuotedInput>() {}

/// Compiles only for an input that `one_of` can name.
pub fn labels<T: LabelList>() {}

/// The transform for `quotes`.
pub fn quotes(input: &str) -> Keywords {
    Keywords(vec![(QUOTES_KEYWORD, Some(input.into()))])
}

/// The transform for `one_of`.
pub fn one_of<T: Labelled>(input: &str) -> Keywords {
    Keywords(vec![(ONE_OF_KEYWORD, Some(input.into()))])
}
