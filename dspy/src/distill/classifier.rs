use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::compute;
use super::linear::{
    HeldOutScores, NAME_WEIGHT, Standardizer, TrainingSet, fit_scale, into_rows, scores,
};
use super::task::{
    Question, check_inputs, embed_names, identity_of, labels_in, output_with, shape_of,
};
use crate::context::Context;
use crate::embed::Embedder;
use crate::error::{Error, ErrorKind, Result};
use crate::program::heads::{Head, Heads, Packed};
use crate::program::{ExampleOf, Module, OnlyChoices, Predictor, Signature, delegate_parameters};
use crate::record::{Confidence, ConfidenceSource, Trace};
use crate::schema::ChoiceField;
use crate::util::numeric::{argmax, scale, softmax};
use crate::util::options::bad_option;

const MAX_STEPS: usize = 60;
/// The temperature comes from cross-validation in this many folds, if there are enough examples.
const FOLDS: usize = 4;
const MIN_EXAMPLES_TO_CALIBRATE: usize = 10;
/// One number needs no more held-out rows than this, so further folds are skipped.
const ENOUGH_HELD_OUT: usize = 1000;

/// Chooses a signature's outputs from the embedding of its inputs, with no language model.
///
/// Each output field has a linear classifier, which learns from examples and from the names and
/// doc comments of the variants. Every prediction has a
/// [confidence](crate::Prediction::confidence). It suits topics and intents, and not what needs
/// reasoning or close reading.
///
/// ```no_run
/// use dspy::prelude::*;
///
/// #[signature]
/// enum Intent { CardLost, TopUp }
/// sig!(Classify: text -> intent: Intent);
///
/// # async fn run(cx: Context, train: Vec<ExampleOf<Classify>>) -> dspy::Result<()> {
/// let mut student = Classifier::<Classify>::new(Embedder::new("local")?);
/// student.fit(&cx, &train).await?;
/// let out = student.call(&cx, ClassifyInput::new("My card is gone")).await?;
/// println!("{:?} {:?}", out.intent, out.confidence());
/// student.save("student.json")?;
/// # Ok(()) }
/// ```
pub struct Classifier<S: Signature> {
    embedder: Embedder,
    predictor: Predictor,
    signature: PhantomData<fn() -> S>,
}

impl<S: Signature> Classifier<S> {
    /// A classifier that has still to be [fitted](Self::fit) or [loaded](crate::Parameters::load).
    /// It compiles only if every output is a [choice](crate::Choice).
    pub fn new(embedder: Embedder) -> Self
    where
        S::Output: OnlyChoices,
    {
        Self::with_heads(embedder, None)
    }

    pub(super) fn with_heads(embedder: Embedder, heads: Option<Heads>) -> Self {
        let mut predictor = Predictor::without_prompt(shape_of::<S>());
        predictor.tuning_mut().learned.classifier = heads.map(Arc::new);
        Self { embedder, predictor, signature: PhantomData }
    }

    /// Learns from these examples, in place of anything that it knew. With none, it goes by the
    /// labels' names alone. With ten or more, cross-validation calibrates its probabilities.
    ///
    /// A `one_of` field learns the labels that the examples' inputs list.
    ///
    /// # Errors
    /// [`ErrorKind::Input`] for an example that does not fit the signature or if there is nothing
    /// to learn from, and the embedder's failures. Then the classifier is as it was.
    pub async fn fit(&mut self, cx: &Context, examples: &[ExampleOf<S>]) -> Result<()> {
        let shape = &self.predictor.shape;
        check_inputs(shape)?;
        let mut choices = shape.output.choice_fields();
        let mut texts = Vec::new();
        let mut checksums = Vec::new();
        for (index, example) in examples.iter().enumerate() {
            let question = Question::read(shape, &example.input);
            let question =
                question.map_err(|error| error.context(format_args!("examples[{index}]")))?;
            if labels_in(&example.expected, &question.choices).is_none() {
                let message = format!("examples[{index}] has a label that its input does not list");
                return Err(Error::unspent(ErrorKind::Input, message));
            }
            checksums.push(question.checksum());
            add_labels(&mut choices, question.choices);
            texts.push(question.text);
        }
        let labels: Vec<_> =
            examples.iter().filter_map(|example| labels_in(&example.expected, &choices)).collect();
        let names = embed_names(cx, &self.embedder, &choices).await?;
        let has_fields = choices.len() == shape.output.graph().fields().len();
        if examples.is_empty() && (!has_fields || names.iter().any(Vec::is_empty)) {
            let message = "an output has no names to go by, so the classifier needs examples";
            return Err(Error::new(ErrorKind::Input, message));
        }
        let vectors = self.embedder.embed(cx, &texts).await?;
        let heads = compute(move || {
            let fit = |(field, (choice, names)): (usize, (ChoiceField, Vec<_>))| {
                let labels: Vec<_> = labels.iter().map(|labels| labels[field]).collect();
                let data = FieldData::new(&vectors, &labels, &names, choice.labels.len());
                Head { field: choice.name, labels: choice.labels, weights: Packed(data.fit()) }
            };
            choices.into_iter().zip(names).enumerate().map(fit).collect()
        });
        checksums.sort_unstable();
        let heads = Heads {
            embedder: identity_of(&self.embedder),
            is_calibrated: examples.len() >= MIN_EXAMPLES_TO_CALIBRATE,
            trained_on: Packed(checksums),
            heads: heads.await?,
        };
        self.predictor.tuning_mut().learned.classifier = Some(Arc::new(heads));
        Ok(())
    }

    fn heads<'a>(&'a self, cx: &'a Context) -> Result<&'a Heads> {
        let Some(heads) = &self.predictor.tuning_in(cx).learned.classifier else {
            return Err(bad_option("the classifier has no weights; `fit` or `load` it first"));
        };
        let own = identity_of(&self.embedder);
        if heads.embedder != own {
            return Err(bad_option(format!(
                "the classifier was fitted on the embedder `{}`, and has `{own}`; give it the \
                 same one, or fit it again",
                heads.embedder
            )));
        }
        Ok(heads)
    }
}

/// Adds the fields and labels of one example to those of the examples before it.
fn add_labels(all: &mut Vec<ChoiceField>, own: Vec<ChoiceField>) {
    for choice in own {
        let Some(known) = all.iter_mut().find(|known| known.name == choice.name) else {
            all.push(choice);
            continue;
        };
        if known.labels == choice.labels {
            continue;
        }
        for (label, description) in choice.labels.into_iter().zip(choice.descriptions) {
            if known.position(&label).is_none() {
                known.labels.push(label);
                known.descriptions.push(description);
            }
        }
    }
}

/// All that one output field is learned from.
struct FieldData<'a> {
    vectors: &'a [Vec<f32>],
    labels: &'a [usize],
    standardizer: Standardizer,
    dimensions: usize,
    /// The rows of the labels' names, which are in every fold.
    names: TrainingSet,
}

impl<'a> FieldData<'a> {
    fn new(
        vectors: &'a [Vec<f32>],
        labels: &'a [usize],
        names: &[(usize, Vec<f32>)],
        label_count: usize,
    ) -> Self {
        let all =
            || vectors.iter().chain(names.iter().map(|(_, vector)| vector)).map(Vec::as_slice);
        let dimensions = all().next().map_or(1, <[f32]>::len);
        let standardizer = Standardizer::of(all(), dimensions);
        let mut set = TrainingSet::new(dimensions, label_count);
        for (label, vector) in names {
            set.push(&standardizer, vector, *label, NAME_WEIGHT);
        }
        Self { vectors, labels, standardizer, dimensions, names: set }
    }

    fn fit(&self) -> Vec<f32> {
        let mut weights = self.fit_on(0..self.labels.len());
        if self.labels.len() >= MIN_EXAMPLES_TO_CALIBRATE {
            scale(&mut weights, fit_scale(&self.cross_validate(), 1.0, 1.0));
        }
        weights
    }

    fn fit_on(&self, rows: impl Iterator<Item = usize>) -> Vec<f32> {
        let mut set = self.names.clone();
        for row in rows {
            set.push(&self.standardizer, &self.vectors[row], self.labels[row], 1.0);
        }
        self.standardizer.for_plain_vectors(&set.fit(set.zero_weights(), MAX_STEPS))
    }

    fn cross_validate(&self) -> Vec<HeldOutScores> {
        // Dealt out in order of label, so that each fold has its share of each.
        let mut rows: Vec<_> = (0..self.labels.len()).collect();
        rows.sort_by_key(|&row| self.labels[row]);
        let mut held_out = Vec::new();
        for fold in 0..FOLDS {
            if held_out.len() >= ENOUGH_HELD_OUT {
                break;
            }
            let others = rows.iter().enumerate().filter(|(place, _)| place % FOLDS != fold);
            let weights = self.fit_on(others.map(|(_, &row)| row));
            held_out.extend(rows.iter().skip(fold).step_by(FOLDS).map(|&row| HeldOutScores {
                scores: into_rows(scores(&self.vectors[row], &weights, self.dimensions)),
                label: self.labels[row],
                weight: 1.0,
            }));
        }
        held_out
    }
}

/// The probability of each label that a call allows.
fn probabilities(heads: &Heads, choice: &ChoiceField, vector: &[f32]) -> Result<Vec<f64>> {
    let fits = |head: &&Head| {
        head.field == choice.name && head.weights.0.len() == head.labels.len() * (vector.len() + 1)
    };
    let Some(head) = heads.heads.iter().find(fits) else {
        return Err(bad_option(format!(
            "the classifier has no weights for `{}` on vectors of {} dimensions; fit it again",
            choice.name,
            vector.len()
        )));
    };
    let scores = into_rows(scores(vector, &head.weights.0, vector.len()));
    if head.labels == choice.labels {
        return Ok(softmax(scores.into_iter().map(f64::from)));
    }
    let score = |label| match head.labels.iter().position(|known| known == label) {
        Some(position) => Ok(f64::from(scores[position])),
        None => {
            let message =
                format!("the classifier was not fitted with the label {label}; fit it again");
            Err(Error::new(ErrorKind::Input, message))
        }
    };
    Ok(softmax(choice.labels.iter().map(score).collect::<Result<Vec<_>>>()?))
}

delegate_parameters!([S: Signature] Classifier<S>, predictor);

impl<S: Signature> Module for Classifier<S> {
    type Input = S::Input;
    type Output = S::Output;

    async fn forward(&self, cx: &Context, input: S::Input) -> Result<S::Output> {
        let heads = self.heads(cx)?;
        let question = Question::read(&self.predictor.shape, &input)?;
        let vector = self.embedder.embed(cx, [&question.text]).await?.pop().unwrap_or_default();
        let mut confidence = Confidence::new(ConfidenceSource::Classifier, heads.is_calibrated);
        confidence.was_trained_on = heads.trained_on.0.binary_search(&question.checksum()).is_ok();
        let mut labels = Vec::new();
        for choice in &question.choices {
            let probabilities = probabilities(heads, choice, &vector)?;
            let best = argmax(&probabilities);
            confidence.add_choice(&choice.name, &choice.labels, &probabilities, best);
            labels.push(best);
        }
        let output = output_with::<S>(&input, &question.choices, labels)?;
        cx.adopt(&Trace { confidence: Some(Arc::new(confidence)), ..Trace::default() });
        Ok(output)
    }
}

impl<S: Signature> Clone for Classifier<S> {
    fn clone(&self) -> Self {
        let Self { embedder, predictor, signature } = self;
        Self { embedder: embedder.clone(), predictor: predictor.clone(), signature: *signature }
    }
}

impl<S: Signature> fmt::Debug for Classifier<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Classifier")
            .field("signature", &S::NAME)
            .field("embedder", &self.embedder)
            .field("is_fitted", &self.predictor.tuning().learned.classifier.is_some())
            .finish()
    }
}
