use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::util::options::bad_option;

const DEFAULT_RISK: f64 = 0.05;

/// The statistical guarantee that a cascade or a distillation job has to meet.
///
/// ```
/// // At least 95% of the outputs are the teacher's own. One run in ten may fall short of that.
/// let guarantee = dspy::Guarantee::agreement(0.95).risk(0.1);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Guarantee {
    pub(crate) reference: Reference,
    pub(crate) share: f64,
    pub(crate) risk: f64,
}

/// What outputs are compared with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reference {
    LastModule,
    Labels,
}

impl Guarantee {
    /// At least this share of the outputs equal what the last module would give. It needs no
    /// labels, and says nothing of whether that module is right.
    pub fn agreement(share: f64) -> Self {
        Self { reference: Reference::LastModule, share, risk: DEFAULT_RISK }
    }

    /// At least this share of the outputs are right. It needs labelled examples.
    pub fn accuracy(share: f64) -> Self {
        Self { reference: Reference::Labels, share, risk: DEFAULT_RISK }
    }

    /// Sets the maximum probability that the guarantee is certified but does not hold, because of
    /// an unlucky sample. The default is 0.05.
    #[must_use]
    pub fn risk(self, risk: f64) -> Self {
        Self { risk, ..self }
    }

    /// The share of the outputs that may miss.
    pub(crate) fn slack(&self) -> f64 {
        1.0 - self.share
    }

    pub(crate) fn check(&self) -> Result<()> {
        for (name, value) in [("share", self.share), ("risk", self.risk)] {
            if !(value > 0.0 && value < 1.0) {
                let message =
                    format!("a guarantee's {name} is {value}, but must be above 0 and below 1");
                return Err(bad_option(message));
            }
        }
        Ok(())
    }
}

/// The guarantee that was shown to hold on a sample. It prints that guarantee in plain words.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Certificate {
    /// What is promised.
    pub guarantee: Guarantee,
    /// The confidence from which a cascade's cheap stage answers. It is `None` if that stage never
    /// answers, and for a distilled file, whose rows are settled one by one.
    pub threshold: Option<f64>,
    /// The share of the rows that the cheap stage answered.
    pub coverage: f64,
    /// The rows that a cascade was calibrated on, or those of the file.
    pub rows: usize,
    pub(crate) subject: Subject,
    /// Whether only a part of each output was compared.
    pub(crate) compares_part: bool,
}

/// What a certificate is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subject {
    Cascade,
    Abstaining,
    File,
}

impl fmt::Display for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Rounding must not make 99.95% read as 100%.
        let percent = |share: f64| format!("{}%", (share * 1e6).round() / 1e4);
        let Self { guarantee, rows, subject, .. } = self;
        let share = percent(guarantee.share);
        let risk = percent(guarantee.risk);
        let coverage = format!("{:.1}%", self.coverage * 100.0);
        if *subject == Subject::File {
            return write!(
                f,
                "At least {share} of these {rows} outputs are what the teacher would give, whether \
                 or not it is right, or are its error on that row. At most {risk} of such jobs fall \
                 short. The student answered {coverage} of the rows."
            );
        }
        let outcome = match (subject, guarantee.reference) {
            (Subject::Abstaining, _) => "get the right answer or none",
            (_, Reference::Labels) => "get the right answer",
            (_, Reference::LastModule) => "get the answer that the last module would give",
        };
        let part = if self.compares_part { ", in the part that `by` names" } else { "" };
        write!(
            f,
            "At least {share} of inputs like the {rows} that were sampled {outcome}{part}. At most \
             {risk} of such calibrations fall short. "
        )?;
        match self.threshold {
            Some(threshold) => write!(
                f,
                "The cheap stage answers at a confidence of {threshold:.4} or more, as it did for \
                 {coverage} of the sample."
            ),
            None => write!(
                f,
                "The cheap stage could not be shown to be good enough, so it never answers."
            ),
        }
    }
}
