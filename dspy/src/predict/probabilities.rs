//! Asks a model to score a predictor's choices, and turns the scores into a confidence.

use std::sync::Once;

use serde_json::{Map, Value};

use super::ask::{Asker, ModelPrompt};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{FieldScores, Lm, Reply, Request};
use crate::program::learned::{Calibration, FieldCalibration, label_name};
use crate::record::Confidence;
use crate::schema::ChoiceField;
use crate::util::numeric::{argmax, softmax};
use crate::util::options::bad_option;

impl Asker {
    /// The calibration, unless the prompt or the signature has changed since it was fitted.
    pub(super) fn calibration_in<'a>(&'a self, cx: &'a Context) -> Option<&'a Calibration> {
        static WARNING: Once = Once::new();
        let tuning = self.predictor.tuning_in(cx);
        let calibration = tuning.learned.calibration.as_ref()?;
        let is_own = |signature: &String| *signature == self.predictor.signature_fingerprint();
        if calibration.prompt == tuning.prompt_fingerprint()
            && calibration.signature.as_ref().is_none_or(is_own)
        {
            return Some(calibration);
        }
        WARNING.call_once(|| {
            tracing::warn!(
                target: "dspy",
                "the prompt of `{}` has changed since it was calibrated, so its probabilities are \
                 not calibrated; calibrate it again",
                self.predictor.signature_name()
            );
        });
        None
    }

    /// The choices of the call with this input.
    pub(super) fn choice_fields(&self, input: &str) -> Vec<ChoiceField> {
        self.predictor.output_schema().for_input(input).choice_fields()
    }

    /// Has `request` ask for probabilities if they are wanted, and gives what will read them.
    ///
    /// A calibration changes answers, so a predictor that has loaded one uses it unasked.
    pub(super) fn ask_for_scores<'a>(
        &self,
        request: &mut Request,
        lm: &Lm,
        prompt: &ModelPrompt,
        calibration: Option<&'a Calibration>,
    ) -> Result<Option<Measurement<'a>>> {
        let calibration = calibration.filter(|calibration| calibration.model == lm.model());
        if !self.wants_probabilities && calibration.is_none() {
            return Ok(None);
        }
        let choices = self.choice_fields(request.caller().map_or("", |caller| &caller.input));
        if choices.is_empty() {
            return Err(bad_option(format!(
                "`{}` has no output that is a choice (a `bool`, a fieldless enum or a `one_of` \
                 field), so it has no probabilities; `Majority` gives a confidence for any output",
                self.predictor.signature_name()
            )));
        }
        if !prompt.prompt.expects_json() {
            let message = "probabilities need an adapter that replies in JSON; use the default \
                           one, or `Majority`";
            return Err(Error::unspent(ErrorKind::Unsupported, message));
        }
        let has_only_choices =
            choices.len() == self.predictor.output_schema().graph().fields().len();
        let is_sampled = request.sample != 0
            || request.settings.temperature.is_some_and(|temperature| temperature > 0.0);
        request.choices.clone_from(&choices);
        Ok(Some(Measurement {
            choices,
            calibration,
            takes_likeliest: has_only_choices && !is_sampled,
        }))
    }
}

/// Reads the scores in the reply to one request.
pub(super) struct Measurement<'a> {
    choices: Vec<ChoiceField>,
    calibration: Option<&'a Calibration>,
    /// Whether the likeliest labels replace those that were written. They do not where other
    /// fields were written to go with them, or where the user asked for a sample.
    pub takes_likeliest: bool,
}

impl Measurement<'_> {
    /// Refuses a reply from a server that ignored the request for probabilities.
    pub fn check(&self, reply: &Reply) -> Result<()> {
        if reply.scores.is_some() || self.choices.iter().all(|choice| choice.labels.len() == 1) {
            return Ok(());
        }
        let message = "the reply came without the probabilities that were asked for; use a server \
                       that gives log-probabilities, or `Majority`, whose vote share is a confidence";
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// The answer `json` with the likeliest labels, if it may have them and they differ.
    pub fn likeliest(&self, reply: &Reply, json: &str) -> Option<String> {
        let written: Map<String, Value> = serde_json::from_str(json).ok()?;
        let mut answer = written.clone();
        for choice in self.choices.iter().filter(|_| self.takes_likeliest) {
            let Some(scores) = scores_of(reply, choice) else { continue };
            let probabilities = self.probabilities(choice, scores);
            let best = argmax(&probabilities);
            let given = choice.position(written.get(&choice.name).unwrap_or(&Value::Null));
            let is_better = given.is_some_and(|given| probabilities[best] > probabilities[given]);
            if is_better && !scores.estimated.contains(&best) {
                answer.insert(choice.name.clone(), choice.labels[best].clone());
            }
        }
        (answer != written).then(|| Value::from(answer).to_string())
    }

    /// The confidence in the answer `json`, unless one of its choices was not scored.
    pub fn confidence(&self, reply: &Reply, json: &str) -> Option<Confidence> {
        let answer: Map<String, Value> = serde_json::from_str(json).ok()?;
        let is_calibrated = self.choices.iter().all(|choice| self.correction(choice).is_some());
        let mut confidence = Confidence::new(reply.scores.as_ref()?.source, is_calibrated);
        for choice in &self.choices {
            let probabilities = match choice.labels.len() {
                1 => vec![1.0],
                _ => self.probabilities(choice, scores_of(reply, choice)?),
            };
            let given = choice.position(answer.get(&choice.name).unwrap_or(&Value::Null))?;
            confidence.add_choice(&choice.name, &choice.labels, &probabilities, given);
        }
        Some(confidence)
    }

    fn correction(&self, choice: &ChoiceField) -> Option<&FieldCalibration> {
        self.calibration?.fields.get(&choice.name)
    }

    fn probabilities(&self, choice: &ChoiceField, scores: &FieldScores) -> Vec<f64> {
        let Some(FieldCalibration { scale, biases }) = self.correction(choice) else {
            return softmax(scores.logprobs.iter().copied());
        };
        let corrected = scores.logprobs.iter().zip(&choice.labels).map(|(logprob, label)| {
            scale * logprob + biases.get(&label_name(label)).unwrap_or(&0.0)
        });
        softmax(corrected)
    }
}

fn scores_of<'a>(reply: &'a Reply, choice: &ChoiceField) -> Option<&'a FieldScores> {
    let mut fields = reply.scores.iter().flat_map(|scores| &scores.fields);
    fields.find(|field| field.name == choice.name && field.logprobs.len() == choice.labels.len())
}
