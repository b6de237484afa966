use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A task for a model: typed inputs, typed outputs and an instruction.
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
    fn check(_input: &Self::Input, _output: &Self::Output) -> Result<(), String> {
        Ok(())
    }
}
