use std::fmt;
use std::ops::Deref;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

use crate::context::Tally;
use crate::record::{Attempt, ConfidenceSource, Step, Trace, Usage};

/// A module's validated output, with what it took to get it. It derefs to the output, and
/// serializes as the output alone.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::replies([r#"{"answer": "Oslo"}"#]).context();
/// let out = Predict::<Qa>::new().call(&cx, QaInput::new("Capital of Norway?")).await?;
/// println!("{} ({} tokens)", out.answer, out.usage().total_tokens());
/// let QaOutput { answer } = out.into_inner();
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Prediction<T> {
    pub(super) output: T,
    pub(super) tally: Tally,
}

impl<T> Prediction<T> {
    /// The output alone.
    pub fn into_inner(self) -> T {
        self.output
    }

    /// The tokens of every model call under it, failed attempts included.
    pub fn usage(&self) -> Usage {
        self.tally.spend.usage
    }

    /// What those calls cost in US dollars, or `None` if the cost of any is unknown.
    pub fn cost(&self) -> Option<f64> {
        self.tally.spend.cost
    }

    /// Every attempt of every predictor under it, in the order that they ended.
    pub fn attempts(&self) -> &[Attempt] {
        &self.tally.attempts
    }

    /// The last chain of thought, or the model's own thinking where the provider shows it.
    pub fn reasoning(&self) -> Option<&str> {
        self.trace().calls().rev().find_map(|call| call.reasoning())
    }

    /// The tool calls that an agent made.
    pub fn trajectory(&self) -> &[Step] {
        self.trace().steps()
    }

    /// Whether an agent was stopped and told to answer, as it is at its step limit. The output
    /// meets its contract, but may rest on unfinished work.
    pub fn was_forced(&self) -> bool {
        self.trace().was_forced
    }

    /// How the runs of the last [`Majority`](crate::Majority) under it voted, if there was one.
    pub fn vote_count(&self) -> Option<crate::VoteCount> {
        self.trace().vote_count
    }

    /// How sure the answer is, from 0 to 1, or `None` if that was not measured. It is measured by
    /// a predictor with [`probabilities`](crate::Predict::probabilities), a
    /// [`Majority`](crate::Majority) or a `Classifier`.
    ///
    /// In a program of several steps it is that of the last. [`Trace::confidence`] has the details.
    pub fn confidence(&self) -> Option<f64> {
        self.trace().confidence().map(|confidence| confidence.value)
    }

    /// How the [`confidence`](Self::confidence) was measured.
    pub fn confidence_source(&self) -> Option<ConfidenceSource> {
        self.trace().confidence().map(|confidence| confidence.source)
    }

    /// Each label of the choice `field` with its probability, likeliest first. They sum to 1.
    ///
    /// It is `None` if no choice of that name was measured, or if its labels are not of type `L`.
    pub fn probabilities<L: DeserializeOwned>(&self, field: &str) -> Option<Vec<(L, f64)>> {
        let labels = self.trace().confidence()?.probabilities.get(field)?.iter();
        labels
            .map(|(label, probability)| Some((L::deserialize(label).ok()?, *probability)))
            .collect()
    }

    /// Whether the last `Cascade` under it gave the answer of its next stage, and not its cheap one.
    pub fn was_escalated(&self) -> bool {
        self.trace().was_escalated == Some(true)
    }

    /// The `suggest` rules that the output, or a step that led to it, still misses.
    pub fn missed_suggestions(&self) -> &[crate::Failure] {
        &self.trace().missed_suggestions
    }

    /// The inputs and outputs of the predictor calls that led to the output.
    pub fn trace(&self) -> &Trace {
        &self.tally.trace
    }

    /// The call's span, if it was exported: what a [`Rating`](crate::Rating) is tied to.
    pub fn span_id(&self) -> Option<crate::SpanId> {
        self.tally.span
    }
}

impl<T> Deref for Prediction<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.output
    }
}

// The tally stays out: it holds inputs and rejected replies, which a service must not send on.
impl<T: Serialize> Serialize for Prediction<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if super::history::asks_for_steps::<S>() {
            return self.trajectory().serialize(serializer);
        }
        self.output.serialize(serializer)
    }
}

impl<T: fmt::Debug> fmt::Debug for Prediction<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prediction")
            .field("output", &self.output)
            .field("usage", &self.usage())
            .field("cost", &self.cost())
            .finish_non_exhaustive()
    }
}
