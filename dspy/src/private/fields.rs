//! What a field's type must implement, each demand behind a trait that explains it.
//!
//! `do_not_recommend` keeps rustc from listing other implementors, which would bury the advice.

use crate::program::ContractStruct;
use std::borrow::Cow;
use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;

/// `T`, unless `OK` fails to compile. Then it is an error type, which rustc does not report again.
pub type Checked<T, const OK: bool> = <T as After<OK>>::Itself;

pub trait After<const OK: bool> {
    type Itself: ?Sized;
}

impl<T: ?Sized, const OK: bool> After<OK> for T {
    type Itself = T;
}

/// Compiles only for a type that a union's variant can wrap.
pub fn payload<T: ContractStruct>() {}

/// Declares a trait that every `$bound` has, so that its absence comes with advice.
macro_rules! explained {
    ($($name:ident: $bound:path, $message:literal, $note:literal;)*) => {$(
        #[diagnostic::on_unimplemented(message = $message, label = "required here", note = $note)]
        pub trait $name: $bound {}

        #[diagnostic::do_not_recommend]
        impl<T: $bound> $name for T {}
    )*};
}

explained! {
    DebugField: Debug,
    "`{Self}` does not implement `Debug`, which `#[signature]` derives",
    "implement it, or write `#[signature(no_derive(Debug))]`";

    CloneField: Clone,
    "`{Self}` does not implement `Clone`, which `#[signature]` derives",
    "implement it, or wrap the field in an `Arc`";

    EqField: PartialEq,
    "`{Self}` does not implement `PartialEq`, which `#[signature]` derives",
    "implement it, or write `#[signature(no_derive(PartialEq))]`";

    DefaultField: Default,
    "`{Self}` does not implement `Default`",
    "give the value, as in `default = value`";
}

/// A field, for the item's `Debug`.
pub fn debug<T: DebugField>(value: &T) -> &dyn Debug {
    value
}

/// A field, for the item's `Clone`.
pub fn clone<T: CloneField>(value: &T) -> T {
    value.clone()
}

/// A field, for the item's `PartialEq`.
pub fn eq<T: EqField>(left: &T, right: &T) -> bool {
    left == right
}

/// The value of a bare `default`.
pub fn default<T: DefaultField>() -> T {
    T::default()
}

#[diagnostic::on_unimplemented(
    message = "this default is text, but the field is `{Self}`",
    label = "not a `{Self}`",
    note = "write a Rust expression of the field's type, without quotes"
)]
pub trait FromText {
    fn from_text(text: &'static str) -> Self;
}

macro_rules! from_text {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl FromText for $ty {
            fn from_text(text: &'static str) -> Self {
                text.into()
            }
        }
    )*};
}

from_text!(String, Box<str>, Arc<str>, Cow<'static, str>, PathBuf, serde_json::Value);

#[diagnostic::do_not_recommend]
impl<T: FromText> FromText for Option<T> {
    fn from_text(text: &'static str) -> Self {
        Some(T::from_text(text))
    }
}

/// The value of `default = "text"`.
pub fn default_text<T: FromText>(text: &'static str) -> T {
    T::from_text(text)
}
