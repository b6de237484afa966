use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::Predict;
use super::options::{predict_options, probability_options};
use crate::context::Context;
use crate::error::Result;
use crate::program::{Module, Signature, delegate_parameters};
use crate::schema::node::Kind;

pub(crate) const REASONING: &str = "reasoning";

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
    probability_options!(predict);
}

/// Keeps the predictor's instruction, demos, rules and models.
impl<S: Signature> From<Predict<S>> for ChainOfThought<S> {
    fn from(mut predict: Predict<S>) -> Self {
        let old = &predict.asker.predictor;
        let graph = old.output_schema().graph();
        let has_own = |id| matches!(&graph[id].kind, Kind::Object(object) if object.names.exact(REASONING).is_some());
        let adds_reasoning = !graph.forms_of_root().into_iter().any(has_own);
        let output = old.output_schema().edited(|schema| {
            if adds_reasoning {
                let field = json!({ "type": "string", "description": "Think step by step." });
                *schema = with_leading_field(schema.take(), REASONING, field, true);
            } else if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut)
                && let Some(own) = fields.shift_remove(REASONING)
            {
                fields.shift_insert(0, REASONING.into(), own);
            }
        });
        let output = if adds_reasoning { output.with_rules_on(own_fields) } else { output };
        predict.asker.reshape(output);
        predict.asker.adds_reasoning = adds_reasoning;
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

/// Aligned JSON without the field that was added.
pub(super) fn own_fields(json: &str) -> Cow<'_, str> {
    let rest = split_reasoning(json).map(|(_, rest)| format!("{{{rest}"));
    rest.or_else(|| Some(take_reasoning(json)?.1)).map_or(json.into(), Cow::Owned)
}

/// The text of a `reasoning` field that was added, or that is the output's own and comes first.
pub(super) fn reasoning_in(json: &str, was_added: bool) -> Option<String> {
    let leading = split_reasoning(json).map(|(text, _)| text);
    leading.or_else(|| Some(was_added.then(|| take_reasoning(json))??.0))
}

/// The text and the other fields, where it does not come first, as after a union's tag.
fn take_reasoning(json: &str) -> Option<(String, String)> {
    let mut fields: IndexMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    let text = serde_json::from_str(fields.shift_remove(REASONING)?.get()).ok()?;
    Some((text, serde_json::to_string(&fields).ok()?))
}

/// The text of a leading `reasoning` field in aligned JSON, and the JSON after it.
fn split_reasoning(json: &str) -> Option<(String, &str)> {
    let value = json.strip_prefix("{\"")?.strip_prefix(REASONING)?.strip_prefix("\":")?;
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
