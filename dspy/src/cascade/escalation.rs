//! The reasons for which a cascade does not give its cheap stage's answer.

use crate::error::{Error, ErrorKind};

#[derive(Clone, Copy)]
pub(super) enum Escalation {
    NotCalibrated,
    ChangedStages,
    Drifted,
    NoThreshold,
    NoAnswer,
    NoConfidence,
    TrainedOnInput,
    Unsure,
}

impl Escalation {
    /// The cause, and the fix if there is one.
    pub fn message(self) -> &'static str {
        match self {
            Self::NotCalibrated => "the cascade has no threshold; call `calibrate` or `load` first",
            Self::ChangedStages => {
                "the cascade's signatures, prompts, weights or models differ from those of its \
                 certificate, so its cheap stage does not answer; calibrate it again"
            }
            Self::Drifted => {
                "the cascade's stages disagree more than its guarantee allows, so its cheap stage \
                 no longer answers; calibrate it again on recent inputs"
            }
            Self::NoThreshold => {
                "calibration found no confidence at which the cheap stage meets the guarantee; \
                 calibrate on more examples, or relax the guarantee"
            }
            Self::NoAnswer => "the cascade's cheap stage gave no valid answer",
            Self::NoConfidence => {
                "the cascade's cheap stage measured no confidence, so its answer is not used; a \
                 `Predict` needs `.probabilities(true)`, which is not saved with the program"
            }
            Self::TrainedOnInput => {
                "the cheap stage was trained on this input, so the guarantee does not cover it"
            }
            Self::Unsure => "the answer's confidence is below the cascade's threshold",
        }
    }

    /// The error of a cascade that has no next stage to ask.
    pub fn abstention(self) -> Error {
        Error::new(ErrorKind::Abstained, self.message())
    }
}
