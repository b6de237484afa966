//! Scores that an application gives to a call.

use super::{Context, Event};
use crate::error::{Error, ErrorKind, Result};
use crate::record::SpanId;

/// The `tracing` target of scores, by which the exporter knows them.
pub(crate) const SCORE_TARGET: &str = "dspy::score";
const LONGEST_LABEL: usize = 500;
const LONGEST_COMMENT: usize = 16 << 10;

/// What a score says.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum ScoreValue {
    /// A number on any scale.
    Numeric(f64),
    /// Yes or no.
    Boolean(bool),
    /// One of a few labels.
    Categorical(String),
}

macro_rules! score_values {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for ScoreValue {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

score_values!(
    f64 => Numeric, i32 => Numeric, u32 => Numeric, bool => Boolean,
    &str => Categorical, String => Categorical
);

/// A named score for [`Context::score`].
///
/// ```
/// # use dspy::prelude::*;
/// use dspy::Rating;
///
/// # sig!(Qa: question -> answer);
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::always(r#"{"answer": "Oslo"}"#).context();
/// let out = Predict::<Qa>::new().call(&cx, QaInput::new("Capital of Norway?")).await?;
/// cx.score(Rating::new("helpful", true).comment("thumbs up").of(out.span_id()))?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use = "give it to `Context::score`"]
pub struct Rating {
    name: String,
    value: ScoreValue,
    comment: Option<String>,
    /// `None` stands for the span in progress.
    subject: Option<Option<SpanId>>,
}

impl Rating {
    /// A score of the span in progress: a number, a `bool` or a label.
    pub fn new(name: impl Into<String>, value: impl Into<ScoreValue>) -> Self {
        Self { name: name.into(), value: value.into(), comment: None, subject: None }
    }

    /// Adds a comment, of at most 16 KiB.
    pub fn comment(self, text: impl Into<String>) -> Self {
        Self { comment: Some(text.into()), ..self }
    }

    /// Scores this span instead, which may have ended long ago. With `None` it is tied to no span.
    pub fn of(self, span: impl Into<Option<SpanId>>) -> Self {
        Self { subject: Some(span.into()), ..self }
    }

    fn check(&self) -> Result<()> {
        let is_label = |text: &str| !text.trim().is_empty() && text.len() <= LONGEST_LABEL;
        let fault = match &self.value {
            _ if !is_label(&self.name) => "a score's name must have 1 to 500 bytes",
            ScoreValue::Numeric(number) if !number.is_finite() => "a score must be a finite number",
            ScoreValue::Categorical(label) if !is_label(label) => {
                "a score's label must have 1 to 500 bytes"
            }
            _ if self.comment.as_ref().is_some_and(|text| text.len() > LONGEST_COMMENT) => {
                "a score's comment may have at most 16 KiB"
            }
            _ => return Ok(()),
        };
        Err(Error::unspent(ErrorKind::Input, fault))
    }
}

impl Context {
    /// Gives a score to this context's subscribers and to `tracing`, and so to Langfuse where
    /// that is set up. It never waits for delivery.
    ///
    /// # Errors
    ///
    /// The name or label is blank or too long, the comment is too long, or the number is not finite.
    pub fn score(&self, rating: Rating) -> Result<()> {
        rating.check()?;
        self.publish(rating);
        Ok(())
    }

    /// Scores the span in progress with a metric's value. Feedback may quote the output.
    pub(crate) fn score_metric(&self, value: f64, feedback: impl FnOnce() -> String) {
        let comment = self.shows_text().then(feedback).filter(|text| !text.is_empty());
        let comment = comment.map(|text| text[..text.floor_char_boundary(LONGEST_COMMENT)].into());
        self.publish(Rating { comment, ..Rating::new("metric", value) });
    }

    fn publish(&self, Rating { name, value, comment, subject }: Rating) {
        let span = subject.unwrap_or_else(|| self.span_id());
        let shown: &dyn tracing::Value = match &value {
            ScoreValue::Numeric(number) => number,
            ScoreValue::Boolean(truth) => truth,
            ScoreValue::Categorical(label) => label,
        };
        tracing::info!(
            target: SCORE_TARGET,
            parent: &self.parent_span(),
            { score = name, value = shown, comment, of = span.map(|id| id.to_string()) },
            "score"
        );
        self.emit_with(|path| Event::Score { path, name, value, comment, span });
    }
}
