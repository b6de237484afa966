//! A signature as a classifier sees it: a text to embed, and labels to choose from.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::adapter::{check_input, input_text};
use crate::context::Context;
use crate::embed::{Embedder, Shaping};
use crate::error::Result;
use crate::program::{Shape, Signature};
use crate::schema::node::Kind;
use crate::schema::{ChoiceField, ONE_OF_KEYWORD, Schema, deserialize};
use crate::util::canonical;
use crate::util::options::bad_option;

/// One input, read for a classifier.
pub(super) struct Question {
    pub text: String,
    /// The output fields, with the labels that this input allows.
    pub choices: Vec<ChoiceField>,
}

pub(super) fn shape_of<S: Signature>() -> Shape {
    let input = Schema::of::<S::Input>();
    let output = Schema::of::<S::Output>();
    Shape { name: S::NAME.into(), input, output, final_output: None, template: None }
}

/// Refuses a signature with inputs that an embedder could only ignore.
pub(super) fn check_inputs(shape: &Shape) -> Result<()> {
    let graph = shape.input.graph();
    if graph.uses().into_keys().any(|id| matches!(graph[id].kind, Kind::Media)) {
        let name = &shape.name;
        return Err(bad_option(format!(
            "`{name}` has an attachment, and a classifier reads only text"
        )));
    }
    Ok(())
}

impl Question {
    pub fn read(shape: &Shape, input: &impl Serialize) -> Result<Self> {
        let json = check_input(&shape.input, input, true)?;
        let outputs = shape.output.graph().fields();
        let choices = shape.output.for_input(&json).choice_fields();
        let is_choice = |name: &str| choices.iter().any(|choice| choice.name == name);
        if let Some(field) = outputs.iter().find(|field| !is_choice(&field.name)) {
            let name = &field.name;
            return Err(bad_option(format!("the output `{name}` is not one choice among labels")));
        }
        let mut fields: Map<String, Value> = serde_json::from_str(&json)?;
        // A list of labels would swamp the text, and a change to it would move every vector.
        fields.retain(|name, _| !lists_labels(shape, name));
        // An embedder refuses blank text.
        let text = Some(input_text(&fields)).filter(|text| !text.is_empty()).unwrap_or("-".into());
        Ok(Self { text, choices })
    }

    pub fn checksum(&self) -> u32 {
        crc32fast::hash(self.text.as_bytes())
    }
}

/// Whether a `one_of` output takes its labels from this input.
fn lists_labels(shape: &Shape, input: &str) -> bool {
    let outputs = shape.output.json_schema()["properties"].as_object();
    outputs.into_iter().flatten().any(|(_, output)| output[ONE_OF_KEYWORD] == input)
}

/// The position of the output's label in each choice, if it has one in all of them.
pub(super) fn labels_in(output: &impl Serialize, choices: &[ChoiceField]) -> Option<Vec<usize>> {
    let output = canonical::to_value(output).ok()?;
    choices.iter().map(|choice| choice.position(&output[&choice.name])).collect()
}

/// The output that has these labels, if it meets the signature's rule.
pub(super) fn output_with<S: Signature>(
    input: &S::Input,
    choices: &[ChoiceField],
    labels: impl IntoIterator<Item = usize>,
) -> Result<S::Output> {
    let field = |(choice, label): (&ChoiceField, usize)| {
        (choice.name.clone(), choice.labels[label].clone())
    };
    let fields: Map<_, _> = choices.iter().zip(labels).map(field).collect();
    let output = deserialize(&Value::from(fields).to_string())?;
    let mut rules = crate::program::rules::Rules::new();
    rules.add(true, S::check);
    rules.judge(input, &output)?;
    Ok(output)
}

/// For each choice, the vectors of its labels' names and descriptions, each with its label.
pub(super) async fn embed_names(
    cx: &Context,
    embedder: &Embedder,
    choices: &[ChoiceField],
) -> Result<Vec<Vec<(usize, Vec<f32>)>>> {
    let mut embedded = Vec::new();
    for choice in choices {
        let mut labels = Vec::new();
        let mut texts = Vec::new();
        for (position, (label, description)) in
            choice.labels.iter().zip(&choice.descriptions).enumerate()
        {
            let about = label.as_str().map(as_words).into_iter().chain(description.clone());
            for text in about.filter(|text| !text.trim().is_empty()) {
                labels.push(position);
                texts.push(text);
            }
        }
        embedded.push(labels.into_iter().zip(embedder.embed(cx, &texts).await?).collect());
    }
    Ok(embedded)
}

/// `card_arrival` and `CardArrival` as `card arrival`.
fn as_words(name: &str) -> String {
    let mut words = String::new();
    let mut previous = ' ';
    for letter in name.chars() {
        if letter.is_uppercase() && previous.is_lowercase() {
            words.push(' ');
        }
        words.extend(if letter == '_' { ' ' } else { letter }.to_lowercase());
        previous = letter;
    }
    words
}

/// What has to be the same for weights to fit an embedder's vectors.
pub(super) fn identity_of(embedder: &Embedder) -> String {
    let shaping = embedder.shaping();
    if *shaping == Shaping::default() {
        embedder.model().into()
    } else {
        format!("{} {shaping}", embedder.model())
    }
}
