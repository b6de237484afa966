use crate::error::{Error, ErrorKind, Result};

const DEFAULT_PASS_MARK: f64 = 0.5;
/// How far a sum of floats may miss a bound that it meets on paper.
pub(crate) const ROUNDING: f64 = 1e-9;

/// How good one output is, from 0 to 1, with feedback for people and optimizers.
///
/// It passes at 0.5 unless told otherwise, and zero never passes.
///
/// ```
/// use dspy::Score;
///
/// let score = Score::new(0.5).pass_at(0.8).feedback_for("extract", "missed the date");
/// assert!(!score.passed());
/// assert_eq!(score.notes_for("extract").collect::<Vec<_>>(), ["missed the date"]);
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Score {
    value: f64,
    passed: bool,
    /// Each text, with the predictor that it is meant for.
    notes: Vec<(Option<String>, String)>,
}

impl Score {
    /// A score with no feedback. NaN, or a value outside 0 to 1, stops the run with an error.
    pub fn new(value: f64) -> Self {
        Self { value, passed: false, notes: Vec::new() }.pass_at(DEFAULT_PASS_MARK)
    }

    /// A score as a report stored it.
    pub(super) fn restored(
        value: f64,
        passed: bool,
        notes: Vec<(Option<String>, String)>,
    ) -> Result<Self> {
        Self { value, passed, notes }.checked()
    }

    /// Passes at this value or above.
    #[must_use]
    pub fn pass_at(self, mark: f64) -> Self {
        Self { passed: meets(self.value, mark), ..self }
    }

    /// Adds feedback on the output as a whole.
    #[must_use]
    pub fn feedback(mut self, text: impl Into<String>) -> Self {
        self.notes.push((None, text.into()));
        self
    }

    /// Adds feedback for the predictor with this name. If the program has none, an optimizer stops
    /// with an error.
    #[must_use]
    pub fn feedback_for(mut self, predictor: impl Into<String>, text: impl Into<String>) -> Self {
        self.notes.push((Some(predictor.into()), text.into()));
        self
    }

    /// The lowest of the scores, with the feedback of each. It passes only if all of them do.
    pub fn all_of(scores: impl IntoIterator<Item = Self>) -> Self {
        let combine = |mut all: Self, next: Self| {
            let are_valid = all.is_valid() && next.is_valid();
            all.value = if are_valid { all.value.min(next.value) } else { f64::NAN };
            all.passed &= next.passed;
            all.notes.extend(next.notes);
            all
        };
        scores.into_iter().reduce(combine).unwrap_or_else(|| Self::new(f64::NAN))
    }

    /// The weighted mean of the scores, with the feedback of each. No weight may be negative, and
    /// one must be above zero.
    pub fn weighted(scores: impl IntoIterator<Item = (f64, Self)>) -> Self {
        let mut sum = 0.0;
        let mut weights = 0.0;
        let mut notes = Vec::new();
        for (weight, score) in scores {
            sum += if weight >= 0.0 && score.is_valid() { weight * score.value } else { f64::NAN };
            weights += weight;
            notes.extend(score.notes);
        }
        Self { notes, ..Self::new(sum / weights) }
    }

    /// The value, from 0 to 1.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// Whether the output is good enough.
    pub fn passed(&self) -> bool {
        self.passed
    }

    /// All the feedback, each text with the predictor that it is for, if any.
    pub fn notes(&self) -> impl Iterator<Item = (Option<&str>, &str)> {
        self.notes.iter().map(|(predictor, text)| (predictor.as_deref(), &text[..]))
    }

    /// The feedback for this predictor, for a field that holds it, and on the output as a whole.
    pub fn notes_for(&self, predictor: &str) -> impl Iterator<Item = &str> {
        self.notes().filter_map(move |(addressee, text)| {
            addressee.is_none_or(|addressee| is_within(predictor, addressee)).then_some(text)
        })
    }

    fn is_valid(&self) -> bool {
        (-ROUNDING..=1.0 + ROUNDING).contains(&self.value)
    }

    pub(super) fn checked(self) -> Result<Self> {
        if self.is_valid() {
            return Ok(Self { value: self.value.clamp(0.0, 1.0), ..self });
        }
        let message =
            format!("the metric gave {}, but a score is a number from 0 to 1", self.value);
        Err(Error::new(ErrorKind::Config, message))
    }
}

/// Whether a score reaches a mark. Zero reaches none.
pub(crate) fn meets(score: f64, mark: f64) -> bool {
    score > 0.0 && score >= mark - ROUNDING
}

/// Refuses a mark that is not on the scale of scores, such as 90 for 0.9.
pub(crate) fn check_mark(setting: &str, mark: f64) -> Result<()> {
    if (0.0..=1.0).contains(&mark) {
        return Ok(());
    }
    let message = format!("`{setting}` is {mark}, but a score is a number from 0 to 1");
    Err(Error::unspent(ErrorKind::Config, message))
}

/// Whether a predictor is this field or is in it, as `respond.predict` is in `respond`.
pub(crate) fn is_within(predictor: &str, field: &str) -> bool {
    predictor
        .strip_prefix(field)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

impl From<bool> for Score {
    fn from(passed: bool) -> Self {
        Self::new(passed.into())
    }
}

impl From<f64> for Score {
    fn from(value: f64) -> Self {
        Self::new(value)
    }
}

/// What a metric may return: `bool`, `f64`, [`Score`], or a `Result` of one of those.
#[diagnostic::on_unimplemented(
    message = "a metric cannot return `{Self}`",
    note = "return `bool`, an `f64` from 0 to 1, `Score`, or a `dspy::Result` of one of those"
)]
pub trait IntoScore {
    /// The score.
    ///
    /// # Errors
    /// The metric's own, where it returned one.
    fn into_score(self) -> Result<Score>;
}

impl IntoScore for bool {
    fn into_score(self) -> Result<Score> {
        Ok(self.into())
    }
}

impl IntoScore for f64 {
    fn into_score(self) -> Result<Score> {
        Ok(self.into())
    }
}

impl IntoScore for Score {
    fn into_score(self) -> Result<Score> {
        Ok(self)
    }
}

impl<T: IntoScore> IntoScore for Result<T> {
    fn into_score(self) -> Result<Score> {
        self?.into_score()
    }
}
