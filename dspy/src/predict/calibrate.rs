//! Fits a temperature, and a bias for each label, to a model's probabilities.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::Predict;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::LOWEST_LOGPROB;
use crate::program::learned::{Calibration, FieldCalibration, label_name};
use crate::program::{Example, Module, Signature};
use crate::util::canonical;
use crate::util::numeric::{minimize, softmax};

/// With fewer examples than this, a fit is mostly noise.
const MIN_EXAMPLES: usize = 10;
/// The variances of the normal priors around no correction: of a bias, and of the scale.
const BIAS_VARIANCE: f64 = 4.0;
const SCALE_VARIANCE: f64 = 1.0;
/// A scale of zero or less would erase or reverse what the model says.
const LOWEST_SCALE: f64 = 0.01;
const MAX_STEPS: usize = 200;
const FOLDS: usize = 5;

impl<S: Signature> Predict<S> {
    pub(super) async fn fit_calibration<L: Serialize + Sync>(
        &mut self,
        cx: &Context,
        examples: &[Example<S::Input, L>],
    ) -> Result<()> {
        let labels = self.labels_of(examples)?;
        let mut raw = self.clone().probabilities(true);
        let tuning = raw.asker.predictor.tuning_mut();
        tuning.learned.calibration = None;
        let prompt = tuning.prompt_fingerprint();
        let model = raw.asker.policy(cx).model().model().to_owned();

        let mut fields = BTreeMap::<String, FieldFit>::new();
        let mut measured = 0;
        let cx = cx.aside();
        let mut results = raw.batch(&cx, examples.iter().map(|example| example.input.clone()));
        for label in &labels {
            let prediction = match results.next().await {
                Some(Ok(prediction)) => prediction,
                Some(Err(error)) if !error.is_bad_answer() => return Err(error),
                _ => continue,
            };
            // A backup or a later model of an escalation has other faults than the first.
            let is_own = prediction.attempts().iter().all(|attempt| attempt.model == model);
            let Some(confidence) = prediction.trace().confidence().filter(|_| is_own) else {
                continue;
            };
            measured += 1;
            for (name, probabilities) in &confidence.probabilities {
                fields.entry(name.clone()).or_default().add(probabilities, &label[name]);
            }
        }
        check_enough(measured, "were answered with probabilities")?;
        let fields = fields.into_iter().map(|(name, field)| (name, field.fit())).collect();
        let signature = Some(self.asker.predictor.signature_fingerprint());
        let calibration = Calibration { model, prompt, signature, fields };
        self.asker.predictor.tuning_mut().learned.calibration = Some(calibration);
        self.asker.wants_probabilities = true;
        Ok(())
    }

    /// Each example's label as JSON, once it is known to have a value for every choice.
    fn labels_of<L: Serialize>(&self, examples: &[Example<S::Input, L>]) -> Result<Vec<Value>> {
        check_enough(examples.len(), "were given")?;
        let mut labels = Vec::new();
        for (index, example) in examples.iter().enumerate() {
            let label = canonical::to_value(&example.expected)?;
            let choices = self.asker.choice_fields(&self.checked_input(&example.input)?);
            let unlabelled =
                choices.iter().find(|choice| choice.position(&label[&choice.name]).is_none());
            if let Some(choice) = unlabelled {
                let message = format!(
                    "the label of examples[{index}] needs a field `{}` with one of that output's \
                     values, and is {label}",
                    choice.name
                );
                return Err(Error::unspent(ErrorKind::Input, message));
            }
            labels.push(label);
        }
        Ok(labels)
    }
}

fn check_enough(count: usize, what: &str) -> Result<()> {
    if count >= MIN_EXAMPLES {
        return Ok(());
    }
    let message = format!("calibration needs at least {MIN_EXAMPLES} examples, and {count} {what}");
    Err(Error::new(ErrorKind::Input, message))
}

/// What the model said of one choice, over all the examples.
#[derive(Default)]
struct FieldFit {
    /// The position of each label's bias among the parameters. The scale comes first.
    parameters: BTreeMap<String, usize>,
    rows: Vec<Row>,
}

struct Row {
    /// Each label's parameter and log-probability.
    labels: Vec<(usize, f64)>,
    /// The position of the right one among them.
    right: usize,
}

impl FieldFit {
    fn add(&mut self, probabilities: &[(Value, f64)], right: &Value) {
        let Some(right) = probabilities.iter().position(|(label, _)| label == right) else {
            return;
        };
        let mut labels = Vec::new();
        for (label, probability) in probabilities {
            let next = self.parameters.len() + 1;
            let parameter = *self.parameters.entry(label_name(label)).or_insert(next);
            labels.push((parameter, probability.ln().max(LOWEST_LOGPROB)));
        }
        self.rows.push(Row { labels, right });
    }

    fn fit(&self) -> FieldCalibration {
        let fitted = if self.helps_on_unseen_rows() {
            self.fit_to(&Vec::from_iter(&self.rows))
        } else {
            self.no_correction()
        };
        // Three decimals are more than the data can tell, and keep a save readable.
        let rounded = |index: usize| (f64::from(fitted[index]) * 1e3).round() / 1e3;
        let biases = self.parameters.iter().map(|(name, &index)| (name.clone(), rounded(index)));
        FieldCalibration { scale: rounded(0).max(LOWEST_SCALE), biases: biases.collect() }
    }

    fn no_correction(&self) -> Vec<f32> {
        let mut parameters = vec![0.0; self.parameters.len() + 1];
        parameters[0] = 1.0;
        parameters
    }

    fn fit_to(&self, rows: &[&Row]) -> Vec<f32> {
        minimize(self.no_correction(), MAX_STEPS, |parameters| loss_with_priors(rows, parameters))
    }

    /// Whether a fit lowers the log loss in cross-validation. On few rows it may only add noise.
    fn helps_on_unseen_rows(&self) -> bool {
        let no_correction = self.no_correction();
        // A file's rows are often sorted by label, or repeat the labels in a cycle.
        let mut rows = Vec::from_iter(&self.rows);
        fastrand::Rng::with_seed(0).shuffle(&mut rows);
        let mut saved = 0.0;
        for fold in 0..FOLDS {
            let held_out = fold * rows.len() / FOLDS..(fold + 1) * rows.len() / FOLDS;
            let fitted = self.fit_to(&[&rows[..held_out.start], &rows[held_out.end..]].concat());
            for row in &rows[held_out] {
                saved += row.log_loss(&no_correction) - row.log_loss(&fitted);
            }
        }
        saved > 0.0
    }
}

impl Row {
    fn probabilities(&self, parameters: &[f32]) -> Vec<f64> {
        let scale = f64::from(parameters[0]);
        let score =
            |&(index, logprob): &(usize, f64)| scale * logprob + f64::from(parameters[index]);
        softmax(self.labels.iter().map(score))
    }

    fn log_loss(&self, parameters: &[f32]) -> f64 {
        -self.probabilities(parameters)[self.right].ln()
    }
}

/// The log loss with the priors, and its gradient.
fn loss_with_priors(rows: &[&Row], parameters: &[f32]) -> (f64, Vec<f32>) {
    let scale = f64::from(parameters[0]);
    let mut loss = (scale - 1.0).powi(2) / (2.0 * SCALE_VARIANCE);
    let mut gradient = vec![(scale - 1.0) / SCALE_VARIANCE];
    for bias in parameters[1..].iter().copied().map(f64::from) {
        loss += bias * bias / (2.0 * BIAS_VARIANCE);
        gradient.push(bias / BIAS_VARIANCE);
    }
    for row in rows {
        let mut errors = row.probabilities(parameters);
        loss -= errors[row.right].ln();
        errors[row.right] -= 1.0;
        for (&(index, logprob), error) in row.labels.iter().zip(errors) {
            gradient[0] += error * logprob;
            gradient[index] += error;
        }
    }
    (loss, gradient.into_iter().map(|slope| slope as f32).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A fit to twenty rows of a model that says `true` with this probability, which it is in half.
    fn fit_to_even_rows(probability: f64) -> FieldCalibration {
        let mut field = FieldFit::default();
        let probabilities = [(json!(true), probability), (json!(false), 1.0 - probability)];
        for row in 0..20 {
            field.add(&probabilities, &json!(row < 10));
        }
        field.fit()
    }

    #[test]
    fn a_correction_is_kept_only_if_it_helps_on_unseen_rows() {
        let biased = fit_to_even_rows(0.99);
        assert!(biased.scale < 1.0 && biased.biases["true"] < 0.0);
        let sound = fit_to_even_rows(0.52);
        assert_eq!((sound.scale, sound.biases["true"]), (1.0, 0.0));
    }
}
