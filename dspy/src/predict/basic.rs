use std::any::TypeId;
use std::fmt;

use super::ask::Asker;
use super::chain_of_thought::own_fields;
use super::options::{predict_options, probability_options};
use super::{Dynamic, reask};
use crate::adapter::{check_input, with_embedded_demos};
use crate::context::Context;
use crate::error::Result;
use crate::lm::{Lm, Request};
use crate::program::rules::Rules;
use crate::program::{Module, Parameters, Predictor, Shape, Signature};
use crate::schema::{Grounding, Schema, deserialize};

/// Asks a model for a signature's outputs, and gives them only if they meet the contract.
///
/// If a reply does not, the model is told what was wrong and asked once more. Reuse a `Predict`
/// across calls, because it builds its schemas and prompt only once.
///
/// ```
/// use dspy::prelude::*;
///
/// sig!(
///     /// Summarize the article.
///     Summarize: article -> tldr
/// );
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::replies([r#"{"tldr": "Tides rise."}"#]).context();
/// let summarize = Predict::<Summarize>::new()
///     .require("the summary is shorter than the article", |input, out| out.tldr.len() < input.article.len());
/// let out = summarize.call(&cx, SummarizeInput::new("The tide rises twice a day.")).await?;
/// assert_eq!(out.tldr, "Tides rise.");
/// # Ok(()) }
/// ```
pub struct Predict<S: Signature> {
    pub(crate) asker: Asker,
    pub(crate) rules: Rules<S::Input, S::Output>,
}

impl<S: Signature> Predict<S> {
    /// A predictor with the signature's instruction, no demos and the context's model.
    pub fn new() -> Self {
        let input = Schema::of::<S::Input>();
        let output = Schema::of::<S::Output>();
        Self::with_shape(
            Shape { name: S::NAME.into(), input, output, final_output: None, template: S::PROMPT },
            S::INSTRUCTION,
        )
    }

    pub(super) fn with_shape(shape: Shape, instruction: &str) -> Self {
        let typed = TypeId::of::<S>() != TypeId::of::<Dynamic>();
        let mut rules = Rules::new();
        rules.add(true, S::check);
        let mut asker = Asker::new(Predictor::new(shape, instruction), typed);
        asker.signature = Some(TypeId::of::<S>());
        Self { asker, rules }
    }

    predict_options!();
    probability_options!();

    pub(super) fn checked_input(&self, input: &S::Input) -> Result<String> {
        check_input(self.asker.predictor.input_schema(), input, self.asker.typed)
    }

    pub(super) fn first_request(&self, cx: &Context, input: &S::Input) -> Result<(Request, Lm)> {
        let lm = self.asker.policy(cx).model().clone();
        let (mut request, prompt) = self.asker.request(cx, &lm, &self.checked_input(input)?)?;
        self.asker.ask_for_scores(&mut request, &lm, &prompt, self.asker.calibration_in(cx))?;
        Ok((request, lm))
    }
}

impl<S: Signature> Module for Predict<S> {
    type Input = S::Input;
    type Output = S::Output;

    async fn forward(&self, cx: &Context, input: S::Input) -> Result<S::Output> {
        let json = self.checked_input(&input)?;
        let grounding = Grounding::of_call(self.asker.predictor.output_schema(), &json)?;
        let judge = |json: &str| {
            let json = if self.asker.adds_reasoning { own_fields(json) } else { json.into() };
            let output = deserialize(&grounding.apply(&json)?)?;
            self.rules.judge(&input, &output).map(|missed| (output, missed))
        };
        let cx = &*cx.for_output::<S::Output>(&grounding);
        let with_demos = with_embedded_demos(&self.asker.predictor, cx, &json).await?;
        let calibration = self.asker.calibration_in(cx);
        let cx = with_demos.as_ref().unwrap_or(cx);
        reask::answer(&self.asker, cx, json, &judge, calibration).await
    }
}

impl<S: Signature> Parameters for Predict<S> {
    fn visit<'a>(&'a self, path: &str, visit: &mut dyn FnMut(&str, &'a Predictor)) {
        self.asker.predictor.visit(path, visit);
    }

    fn visit_mut(&mut self, path: &str, visit: &mut dyn FnMut(&str, &mut Predictor)) {
        self.asker.predictor.visit_mut(path, visit);
    }

    fn clone_if_possible(&self) -> Option<Self> {
        Some(self.clone())
    }
}

impl<S: Signature> Default for Predict<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: Signature> Clone for Predict<S> {
    fn clone(&self) -> Self {
        Self { asker: self.asker.clone(), rules: self.rules.clone() }
    }
}

impl<S: Signature> fmt::Debug for Predict<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Predict")
            .field("signature", &self.asker.predictor.signature_name())
            .field("tuning", self.asker.predictor.tuning())
            .field("models", &self.asker.models)
            .finish_non_exhaustive()
    }
}
