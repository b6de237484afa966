use std::fmt;

use serde_json::{Map, Value, json};

use super::Predict;
use super::options::predict_options;
use crate::context::Context;
use crate::error::Result;
use crate::program::{Module, Predictor, Shape, Signature, delegate_parameters};

const FIELD: &str = "reasoning";

/// Like [`Predict`], but the model writes its reasoning before the outputs.
///
/// ```
/// # use dspy::prelude::*;
/// sig!(Solve: problem -> answer: i64);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::replies([r#"{"reasoning": "3 times 4", "answer": 12}"#]).context();
/// let out = ChainOfThought::<Solve>::new().call(&cx, SolveInput::new("3 boxes of 4?")).await?;
/// assert_eq!((out.reasoning(), out.answer), (Some("3 times 4"), 12));
/// # Ok(()) }
/// ```
pub struct ChainOfThought<S: Signature> {
    predict: Predict<S>,
}

impl<S: Signature> ChainOfThought<S> {
    /// A predictor with the signature's instruction, no demos and the context's model.
    pub fn new() -> Self {
        Predict::new().into()
    }

    predict_options!(predict);
}

/// Keeps the predictor's instruction, demos, rules and models.
impl<S: Signature> From<Predict<S>> for ChainOfThought<S> {
    fn from(mut predict: Predict<S>) -> Self {
        let old = &predict.asker.predictor;
        predict.adds_reasoning =
            old.output_schema().graph().fields().iter().all(|field| field.name != FIELD);
        let output = old.output_schema().edited(|schema| {
            if predict.adds_reasoning {
                let field = json!({ "type": "string", "description": "Think step by step." });
                *schema = with_leading_field(schema.take(), FIELD, field, true);
            } else if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut)
                && let Some(own) = fields.shift_remove(FIELD)
            {
                fields.shift_insert(0, FIELD.into(), own);
            }
        });
        let mut predictor = Predictor::new(Shape { output, ..Shape::clone(&old.shape) }, "");
        predictor.tuning_mut().clone_from(old.tuning());
        predict.asker.predictor = predictor;
        Self { predict }
    }
}

pub(crate) fn with_leading_field(
    schema: Value,
    name: &str,
    field: Value,
    is_required: bool,
) -> Value {
    let mut schema = match schema {
        Value::Object(schema) => schema,
        _ => Map::new(),
    };
    // A type that refers to itself must not gain the field at every level.
    let mut itself = Value::from(schema.clone());
    let is_recursive = repoint(&mut itself);
    if is_recursive && let Value::Object(repointed) = &mut itself {
        schema.clone_from(repointed);
        repointed.shift_remove("$defs");
        schema.entry("$defs").or_insert(json!({}))["Self"] = itself;
    }
    if let Value::Object(fields) = schema.entry("properties").or_insert(json!({})) {
        fields.shift_insert(0, name.into(), field);
    }
    if is_required && let Value::Array(required) = schema.entry("required").or_insert(json!([])) {
        required.insert(0, name.into());
    }
    schema.into()
}

/// Points each reference to the root at the definition `Self`, and returns whether there was one.
fn repoint(schema: &mut Value) -> bool {
    match schema {
        Value::Object(keywords) if keywords.get("$ref").is_some_and(|target| target == "#") => {
            keywords.insert("$ref".into(), "#/$defs/Self".into()).is_some()
        }
        Value::Object(keywords) => {
            keywords.values_mut().map(repoint).filter(|found| *found).count() > 0
        }
        Value::Array(items) => items.iter_mut().map(repoint).filter(|found| *found).count() > 0,
        _ => false,
    }
}

/// The text of a leading `reasoning` field in aligned JSON, and the JSON after it.
pub(super) fn split_reasoning(json: &str) -> Option<(String, &str)> {
    let value = json.strip_prefix("{\"")?.strip_prefix(FIELD)?.strip_prefix("\":")?;
    let mut strings = serde_json::Deserializer::from_str(value).into_iter();
    let text = strings.next()?.ok()?;
    Some((text, value[strings.byte_offset()..].trim_start_matches(',')))
}

delegate_parameters!([S: Signature] ChainOfThought<S>, predict as "predict");

impl<S: Signature> Module for ChainOfThought<S> {
    type Input = S::Input;
    type Output = S::Output;

    async fn forward(&self, cx: &Context, input: S::Input) -> Result<S::Output> {
        self.predict.forward(cx, input).await
    }
}

impl<S: Signature> Default for ChainOfThought<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: Signature> Clone for ChainOfThought<S> {
    fn clone(&self) -> Self {
        Self { predict: self.predict.clone() }
    }
}

impl<S: Signature> fmt::Debug for ChainOfThought<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ChainOfThought").field(&self.predict).finish()
    }
}
