//! Which types are choices, so that the compiler can check what a classifier is asked for.

use super::Signature;

/// A type with a few fixed values: `bool`, a fieldless enum, or an `Option` of one.
///
/// [`#[signature]`](macro@crate::signature) implements it for fieldless enums. Implement it for one
/// that has serde's derives of its own.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a choice, and a classifier can only choose",
    label = "needs every output to be a choice",
    note = "a choice is a `bool`, a fieldless `#[signature]` enum or a `one_of` field",
    note = "move other outputs to a signature of their own, and ask for them with `Predict`"
)]
pub trait Choice {}

#[diagnostic::do_not_recommend]
impl Choice for bool {}

#[diagnostic::do_not_recommend]
impl<T: Choice> Choice for Option<T> {}

/// A signature's output whose fields are all [choices](Choice).
/// [`#[signature]`](macro@crate::signature) implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the output of a signature whose outputs are all choices",
    note = "a choice is a `bool`, a fieldless `#[signature]` enum or a `one_of` field"
)]
pub trait OnlyChoices {}

/// Leads from a signature's output and its input `I` back to the signature.
/// [`#[signature]`](macro@crate::signature) implements it.
#[diagnostic::on_unimplemented(
    message = "`{I}` and `{Self}` are not the input and the output of one signature",
    note = "give the module the input and output types of a `#[signature]` struct"
)]
pub trait OutputOf<I>: Sized {
    /// The signature that has both.
    type Signature: Signature<Input = I, Output = Self>;
}
