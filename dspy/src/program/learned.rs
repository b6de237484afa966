//! Parameters that are fitted to data, and are no part of a prompt.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::heads::Heads;
use super::{Predictor, Tuning};
use crate::record::Certificate;
use crate::util::stored::digest;

/// How many hex digits of a digest tell two states apart.
const FINGERPRINT_DIGITS: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Learned {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibration: Option<Calibration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub classifier: Option<Arc<Heads>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certified: Option<Certified>,
}

/// A cascade's certificate, with what it was earned by.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Certified {
    pub certificate: Certificate,
    /// A fingerprint of the stages' parameters and of their models' names.
    pub stages: String,
    /// A digest of the stages' signatures, which the code sets and a save does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signatures: Option<String>,
}

/// Corrections to the probabilities that one model gives for one prompt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Calibration {
    pub model: String,
    /// The [fingerprint](Tuning::prompt_fingerprint) of the prompt.
    pub prompt: String,
    /// The [fingerprint](Predictor::signature_fingerprint) of the signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    pub fields: BTreeMap<String, FieldCalibration>,
}

/// A label's corrected score is its log-probability times `scale`, plus its bias.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FieldCalibration {
    pub scale: f64,
    /// By [`label_name`]. A label that is not here has no bias.
    pub biases: BTreeMap<String, f64>,
}

impl Learned {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// What a diff shows of it. Packed numbers say nothing to a reader, so a digest stands for them.
    pub fn summary(&self) -> Option<String> {
        let mut summary = json!(Self { classifier: None, ..self.clone() });
        if let Some(classifier) = &self.classifier {
            summary["classifier"] = json!({
                "embedder": classifier.embedder,
                "examples": classifier.trained_on.0.len(),
                "weights": fingerprint(json!(classifier).to_string()),
            });
        }
        (!self.is_empty()).then(|| format!("{summary:#}"))
    }
}

impl Tuning {
    /// It changes whenever the prompt does.
    pub(crate) fn prompt_fingerprint(&self) -> String {
        let Self { instruction, demos, descriptions, format, nearest, lora, learned: _ } = self;
        let mut prompt = json!([instruction, demos, descriptions, format, nearest]);
        if let Some(lora) = lora {
            prompt = json!([prompt, lora]);
        }
        prompt.sort_all_objects();
        fingerprint(prompt.to_string())
    }
}

impl Predictor {
    /// Changes when the signature shows the model other types, descriptions or another template.
    pub(crate) fn signature_fingerprint(&self) -> String {
        let shape = &self.shape;
        fingerprint(
            json!([shape.input.compact(), shape.output.compact(), shape.template]).to_string(),
        )
    }
}

pub(crate) fn fingerprint(content: impl AsRef<[u8]>) -> String {
    digest(content)[..FINGERPRINT_DIGITS].into()
}

/// A label as text: a string as it is, and any other as JSON.
pub(crate) fn label_name(label: &Value) -> String {
    label.as_str().map_or_else(|| label.to_string(), str::to_owned)
}
