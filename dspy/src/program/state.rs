//! A program's tunable parameters, as data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Nearest;
use super::learned::Learned;
use crate::lm::Lora;

/// The [`Tuning`] of each of a program's predictors, by name.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// let mut program = ChainOfThought::<Qa>::new();
/// let mut state = program.state();
/// state.get_mut("predict").unwrap().instruction = "Answer in French.".into();
/// program.set_state(&state)?;
/// # Ok::<(), dspy::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State(BTreeMap<String, Tuning>);

impl State {
    /// The tuning of the predictor with this name.
    pub fn get(&self, predictor: &str) -> Option<&Tuning> {
        self.0.get(predictor)
    }

    /// The tuning of the predictor with this name, to change.
    pub fn get_mut(&mut self, predictor: &str) -> Option<&mut Tuning> {
        self.0.get_mut(predictor)
    }

    /// Each predictor's name and tuning, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Tuning)> {
        self.0.iter().map(|(name, tuning)| (&name[..], tuning))
    }
}

impl FromIterator<(String, Tuning)> for State {
    fn from_iter<I: IntoIterator<Item = (String, Tuning)>>(tunings: I) -> Self {
        Self(tunings.into_iter().collect())
    }
}

/// Everything about one predictor that can change without a rebuild: its prompt, and what was
/// fitted to data, such as a calibration.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Tuning {
    /// What the model is asked to do.
    #[serde(with = "crate::util::stored::as_lines")]
    pub instruction: String,
    /// Worked examples, shown as earlier turns.
    pub demos: Vec<Demo>,
    /// Descriptions that replace those of the signature's fields, by field name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub descriptions: BTreeMap<String, String>,
    /// How the schema and the inputs are written.
    #[serde(default)]
    pub format: Format,
    /// If set, a call shows only the demos that are nearest to its input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nearest: Option<Nearest>,
    /// The adapter that the embedded model answers with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lora: Option<Lora>,
    #[serde(default, skip_serializing_if = "Learned::is_empty")]
    pub(crate) learned: Learned,
}

impl Tuning {
    pub(crate) fn without_demos(&self) -> Self {
        Self {
            instruction: self.instruction.clone(),
            descriptions: self.descriptions.clone(),
            format: self.format,
            lora: self.lora.clone(),
            ..Self::default()
        }
    }
}

/// A worked example. It may lack some fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Demo {
    /// The input fields, by name.
    pub input: Map<String, Value>,
    /// The output fields, by name.
    pub output: Map<String, Value>,
}

impl Demo {
    /// A demo from an input and an output, each a struct or a JSON object.
    ///
    /// ```
    /// # dspy::sig!(Qa: question -> answer);
    /// let demo = dspy::Demo::new(&QaInput::new("2 + 2?"), &QaOutput { answer: "4".into() })?;
    /// assert_eq!(demo.output["answer"], "4");
    /// # Ok::<(), dspy::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`ErrorKind::Input`](crate::ErrorKind::Input) if a side does not serialize to an object.
    pub fn new(input: &impl Serialize, output: &impl Serialize) -> crate::Result<Self> {
        Ok(Self { input: fields(input)?, output: fields(output)? })
    }
}

fn fields(value: &impl Serialize) -> crate::Result<Map<String, Value>> {
    crate::util::canonical::to_value(value).and_then(serde_json::from_value).map_err(|error| {
        crate::Error::new(
            crate::ErrorKind::Input,
            format!("a demo's sides must be JSON objects: {error}"),
        )
    })
}

/// How a prompt is written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Format {
    /// What the prompt shows of the output schema.
    pub schema: SchemaFormat,
    /// How the inputs are written.
    pub data: DataFormat,
}

/// What a prompt shows of the output schema. The model never sees the schema twice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SchemaFormat {
    /// Whatever the provider leaves out: nothing where it shows the model the schema,
    /// [`Notes`](Self::Notes) and the variants of enums where it only enforces it, and otherwise
    /// [`Compact`](Self::Compact).
    #[default]
    Auto,
    /// Nothing, where the provider enforces the schema.
    Hidden,
    /// Descriptions and constraints, where the provider enforces the schema.
    Notes,
    /// The whole type, as [`Schema::compact`](crate::Schema::compact) writes it.
    Compact,
    /// The whole type, as JSON Schema.
    JsonSchema,
}

/// How a prompt's inputs are written. Replies are always JSON.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DataFormat {
    /// One `name: value` line a field, with the value in JSON.
    #[default]
    Json,
    /// [TOON](https://toonformat.dev), which writes a list of like objects as a table.
    #[cfg(feature = "toon")]
    Toon,
}
