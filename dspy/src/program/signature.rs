use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A task for a model: typed inputs, typed outputs and an instruction.
///
/// [`#[signature]`](macro@crate::signature) and [`sig!`](crate::sig) implement it.
///
/// ```
/// use dspy::prelude::*;
///
/// sig!(
///     /// Answer in one word.
///     Qa: question -> answer
/// );
///
/// assert_eq!((Qa::NAME, Qa::INSTRUCTION), ("Qa", "Answer in one word."));
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a signature",
    label = "has no inputs and outputs",
    note = "a signature is a `#[signature]` struct whose fields are marked `#[input]` and `#[output]`",
    note = "to have a model return a `{Self}`, make it an output: `sig!(Extract: text -> value: {Self});`"
)]
pub trait Signature: Send + Sync + 'static {
    /// The input fields.
    type Input: Serialize + DeserializeOwned + JsonSchema + Clone + Send + Sync + 'static;
    /// The output fields.
    type Output: Serialize + DeserializeOwned + JsonSchema + Clone + Send + Sync + 'static;

    /// The signature's name.
    const NAME: &'static str;
    /// The instruction, from the doc comment. Empty when there is none.
    const INSTRUCTION: &'static str;
    /// The template of the user's message, with `{field}` placeholders that name inputs by their
    /// wire names, and `{{` and `}}` for braces.
    const PROMPT: Option<&'static str> = None;

    /// The signature's own rule, from `#[signature(check = path)]`.
    ///
    /// # Errors
    /// The feedback for the model, if the output breaks the rule.
    fn check(_input: &Self::Input, _output: &Self::Output) -> Result<(), String> {
        Ok(())
    }
}

/// A struct that is a JSON object, so that a union's variant can wrap it and add `_type`.
///
/// [`#[signature]`](macro@crate::signature) implements it for structs with named fields. Name it
/// as a bound in generic code, or implement it for a struct that has serde's derives of its own.
///
/// ```
/// use dspy::prelude::*;
///
/// #[signature]
/// enum Outcome<T> { Found(T), Missing }
///
/// #[signature]
/// struct Search<T: dspy::ContractStruct> { outcome: Outcome<T> }
/// ```
#[diagnostic::on_unimplemented(
    message = "a union's variant must be an object, and `{Self}` is not a `#[signature]` struct",
    label = "has no named fields to put beside `_type`",
    note = "give the value a name, as in `Variant {{ value: {Self} }}`"
)]
pub trait ContractStruct {}

#[diagnostic::do_not_recommend]
impl<T: ContractStruct> ContractStruct for Box<T> {}

#[diagnostic::do_not_recommend]
impl<T: ContractStruct> ContractStruct for std::sync::Arc<T> {}
