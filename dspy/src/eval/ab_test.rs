use std::fmt;

use futures_util::future::BoxFuture;

use super::comparison::runs_table;
use super::score::ROUNDING;
use super::stats::{Paired, SIGNIFICANCE, paired};
use super::{Evaluate, Interval, Outcome, Report, Row};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::program::{Example, Module};

const ROWS_NAMED: usize = 10;

/// Two programs on the same examples, from [`Evaluate::compare`].
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let cx = dspy::testing::Scripted::always(r#"{"answer": "Oslo"}"#).context();
/// # let test = [Example::new(QaInput::new("Capital of Norway?"), QaOutput { answer: "Oslo".into() })];
/// let current = Predict::<Qa>::new();
/// let candidate = Predict::<Qa>::new().instruction("Be brief.");
/// let evaluate = Evaluate::new(|ex: &ExampleOf<Qa>, out: &QaOutput| ex.expected == *out);
/// let ab = evaluate.compare(&cx, &current, &candidate, &test).await?;
/// assert!(ab.safe_to_switch() && !ab.is_better());
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct AbTest<I, L, O> {
    current: Report<I, L, O>,
    candidate: Report<I, L, O>,
    test: Paired,
}

impl<I, L, O> Evaluate<'_, I, L, O>
where
    I: Clone + Send + Sync + 'static,
    L: Clone + Send + Sync + 'static,
    O: Send + Sync + 'static,
{
    /// Runs both programs on the examples, one after the other.
    ///
    /// # Errors
    ///
    /// It stops at the same errors as [`run`](Self::run).
    pub fn compare<'a>(
        &'a self,
        cx: &'a Context,
        current: &'a impl Module<Input = I, Output = O>,
        candidate: &'a impl Module<Input = I, Output = O>,
        examples: &'a [Example<I, L>],
    ) -> BoxFuture<'a, Result<AbTest<I, L, O>>> {
        Box::pin(async move {
            let mut finished = vec![self.run(cx, current, examples).await?];
            let candidate = self.run_with_judge(cx, candidate, cx, examples, &mut finished).await?;
            Ok(AbTest::of(finished.remove(0), candidate))
        })
    }
}

impl<I, L, O> AbTest<I, L, O> {
    /// Compares two reports that you already have, such as of two contexts.
    ///
    /// # Errors
    ///
    /// Both must be complete, and of the same examples in the same order.
    pub fn new(current: Report<I, L, O>, candidate: Report<I, L, O>) -> Result<Self>
    where
        Example<I, L>: PartialEq,
    {
        let current_examples = current.rows.iter().map(|row| &row.example);
        let candidate_examples = candidate.rows.iter().map(|row| &row.example);
        let fault = if current.summary.stopped.is_some() || candidate.summary.stopped.is_some() {
            "an incomplete report cannot be compared"
        } else if current_examples.ne(candidate_examples) {
            "the two reports are not of the same examples in the same order"
        } else {
            return Ok(Self::of(current, candidate));
        };
        Err(Error::new(ErrorKind::Config, fault))
    }

    fn of(current: Report<I, L, O>, candidate: Report<I, L, O>) -> Self {
        let pairs = current.rows.iter().zip(&candidate.rows);
        let test = paired(pairs.map(|(before, after)| (before.score.value(), after.score.value())));
        Self { current, candidate, test }
    }

    /// The current program's report.
    pub fn current(&self) -> &Report<I, L, O> {
        &self.current
    }

    /// The candidate's report.
    pub fn candidate(&self) -> &Report<I, L, O> {
        &self.candidate
    }

    /// The candidate's score less the current one's. As in each report, an example that timed out
    /// or failed counts as 0.
    pub fn difference(&self) -> Interval {
        self.test.difference
    }

    /// The chance of a difference this large between equally good programs, by the two-sided
    /// paired sign-flip test. For scores of 0 and 1 that is McNemar's exact test.
    pub fn p_value(&self) -> f64 {
        self.test.p_value
    }

    /// Whether the candidate scores higher, with a p-value below 0.05. For a candidate that is not
    /// really better, this is true in at most 2.5% of tests.
    pub fn is_better(&self) -> bool {
        self.p_value() < SIGNIFICANCE && self.difference().mean > 0.0
    }

    /// Whether the candidate scores lower, with a p-value below 0.05.
    pub fn is_worse(&self) -> bool {
        self.p_value() < SIGNIFICANCE && self.difference().mean < 0.0
    }

    /// The candidate's rows that score lower than before, or no longer pass.
    pub fn regressions(&self) -> impl Iterator<Item = &Row<I, L, O>> {
        let pairs = self.current.rows.iter().zip(&self.candidate.rows);
        pairs.filter_map(|(before, after)| is_worse_than(after, before).then_some(after))
    }

    /// The candidate's rows that score higher than before, or now pass.
    pub fn improvements(&self) -> impl Iterator<Item = &Row<I, L, O>> {
        let pairs = self.current.rows.iter().zip(&self.candidate.rows);
        pairs.filter_map(|(before, after)| is_worse_than(before, after).then_some(after))
    }

    /// Whether no example got worse. Both programs must have got a reply on every example, and the
    /// candidate must score above zero, or nothing has been shown.
    pub fn safe_to_switch(&self) -> bool {
        self.objection().is_none()
    }

    fn objection(&self) -> Option<String> {
        let unanswered = self.current.summary.unanswered + self.candidate.summary.unanswered;
        let worse: Vec<_> =
            self.regressions().take(ROWS_NAMED + 1).map(|row| row.index.to_string()).collect();
        if unanswered > 0 {
            Some(format!("{unanswered} of the calls got no reply"))
        } else if !worse.is_empty() {
            let (named, rest) = worse.split_at(worse.len().min(ROWS_NAMED));
            let more = if rest.is_empty() { "" } else { " and more" };
            Some(format!("these rows got worse: {}{more}", named.join(", ")))
        } else {
            (self.candidate.score() == 0.0).then(|| "the candidate scores zero".into())
        }
    }
}

fn is_worse_than(outcome: &Outcome, other: &Outcome) -> bool {
    let scores_lower = outcome.score.value() < other.score.value() - ROUNDING;
    scores_lower || (other.score.passed() && !outcome.score.passed())
}

impl<I, L, O> fmt::Display for AbTest<I, L, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = [("current", &self.current.summary), ("candidate", &self.candidate.summary)];
        writeln!(f, "{}\n", runs_table("program", runs))?;
        let finding = match (self.is_better(), self.is_worse()) {
            (true, _) => "the candidate is better",
            (_, true) => "the candidate is worse",
            _ => "not significant",
        };
        writeln!(f, "difference {}, p = {:.4}: {finding}", self.difference(), self.p_value())?;
        writeln!(
            f,
            "{} better, {} worse",
            self.improvements().count(),
            self.regressions().count()
        )?;
        match self.objection() {
            Some(objection) => write!(f, "not safe to switch: {objection}"),
            None => f.write_str("safe to switch"),
        }
    }
}
