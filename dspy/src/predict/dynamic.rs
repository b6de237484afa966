//! Signatures that are known only at run time.

use serde_json::Value;

use super::{Predict, parse};
use crate::error::{Error, ErrorKind, Result};
use crate::program::{Shape, Signature};
use crate::schema::Schema;

/// The signature of a [`Predict`] made at run time. Its input and output are JSON objects.
///
/// ```
/// use dspy::prelude::*;
/// use dspy::serde_json::json;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::replies([r#"{"answer": "4"}"#]).context();
/// let predict = Predict::parse("question -> answer: int")?.instruction("Do the sum.");
/// let out = predict.call(&cx, json!({"question": "2 + 2"})).await?;
/// assert_eq!(out["answer"], 4);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Dynamic;

#[diagnostic::do_not_recommend]
impl Signature for Dynamic {
    type Input = Value;
    type Output = Value;

    const NAME: &'static str = "Dynamic";
    const INSTRUCTION: &'static str = "";
}

impl Predict<Dynamic> {
    /// A predictor from a signature in Python DSPy's short form, such as
    /// `"question, context: list[str] -> answer: int"`.
    ///
    /// The types are `str` (the default), `int`, `float`, `bool`, `Any`, `list[T]`, `set[T]`,
    /// `dict[str, T]`, `tuple[A, B]`, `Optional[T]`, `A | B`, `Literal['a', 'b']`, and as inputs
    /// `Image`, `Document`, `Audio` and `History`.
    ///
    /// # Errors
    /// [`ErrorKind::Schema`] for text that is not in that form.
    pub fn parse(signature: &str) -> Result<Self> {
        let (input, output) = parse::signature(signature).map_err(|fault| {
            Error::new(ErrorKind::Schema, format!("the signature cannot be read: {fault}"))
        })?;
        Self::from_schemas(Schema::from_json(input)?, Schema::from_json(output)?)
    }

    /// A predictor from the schemas of its input and output, each an object with named fields.
    ///
    /// The output's `title` names the signature, and its `description` is the instruction.
    ///
    /// # Errors
    /// [`ErrorKind::Schema`] for a schema that is not an object, or an output with no fields.
    pub fn from_schemas(input: Schema, output: Schema) -> Result<Self> {
        let is_object = |schema: &Schema| {
            matches!(schema.graph()[schema.graph().root].kind, crate::schema::node::Kind::Object(_))
        };
        if !is_object(&input) || output.graph().fields().is_empty() {
            let message = "a signature's input and output schemas must be objects with `properties`, and it needs an output";
            return Err(Error::new(ErrorKind::Schema, message));
        }
        let title = output.json_schema()["title"].as_str();
        let name = title.map_or_else(
            || format!("{} -> {}", input.graph().field_names(), output.graph().field_names()),
            str::to_owned,
        );
        let instruction = output.description().unwrap_or_default().to_owned();
        let shape = Shape { name, input, output, final_output: None, template: None };
        Ok(Self::with_shape(shape, &instruction))
    }
}
