//! What a field's type must implement, each demand behind a trait that explains it.
//!
//! `do_not_recommend` keeps rustc from listing other implementors, which would bury the advice.

use crate::program::ContractStruct;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::borrow::Cow;
use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;

#[diagnostic::on_unimplemented(
    message = "`{Self}` has no JSON schema, so it cannot be a field",
    label = "no schema",
    note = "put `#[signature]` on each struct or enum of yours in this type",
    note = "a type from another crate must implement `Serialize`, `Deserialize` and `JsonSchema`; \
            dspy's features `chrono`, `jiff`, `uuid` and `url` add the schemas of those crates"
)]
pub trait Field {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + JsonSchema> Field for T {}

/// Compiles only for a type that can be a field.
pub const fn field<T: Field + ?Sized>() -> bool {
    true
}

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

/// Declares a trait with its own advice that every `$bound` has, and a function that demands it.
macro_rules! demand {
    ($name:ident: $bound:path, $message:literal, $note:literal,
     fn $function:ident($($argument:ident),*) -> $output:ty $body:block) => {
        #[diagnostic::on_unimplemented(message = $message, label = "required here", note = $note)]
        pub trait $name: $bound {}

        #[diagnostic::do_not_recommend]
        impl<T: $bound> $name for T {}

        /// The standard trait's method, with an error that says how to opt out.
        pub fn $function<T: $name>($($argument: &T),*) -> $output $body
    };
}

demand! {
    DebugField: Debug,
    "`{Self}` does not implement `Debug`, which `#[signature]` derives",
    "implement it, or write `#[signature(no_derive(Debug))]`",
    fn debug(value) -> &dyn Debug { value }
}

demand! {
    CloneField: Clone,
    "`{Self}` does not implement `Clone`, which `#[signature]` derives",
    "implement it, or wrap the field in an `Arc`",
    fn clone(value) -> T { value.clone() }
}

demand! {
    EqField: PartialEq,
    "`{Self}` does not implement `PartialEq`, which `#[signature]` derives",
    "implement it, or write `#[signature(no_derive(PartialEq))]`",
    fn eq(left, right) -> bool { left == right }
}

demand! {
    DefaultField: Default,
    "`{Self}` does not implement `Default`",
    "give the value, as in `default = value`",
    fn default() -> T { T::default() }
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
