use super::{BoxMetric, IntoScore, Metric, Score};
use crate::context::Context;
use crate::error::Result;
use crate::lm::Lm;
use crate::program::{Example, Module};
use crate::record::Trace;

/// A metric that asks a model.
///
/// Its tokens and cost are reported apart from the program's. A model or prompt that is being
/// compared or optimized does not change it.
///
/// ```
/// use dspy::prelude::*;
/// use dspy::testing::Scripted;
///
/// sig!(Qa: question -> answer);
/// sig!(
///     /// Say whether the answer agrees with the reference.
///     Grade: reference, answer -> correct: bool
/// );
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let judge = Judge::new(
///     Predict::<Grade>::new(),
///     |ex: &ExampleOf<Qa>, out: &QaOutput| GradeInput::new(&ex.expected.answer, &out.answer),
///     |verdict| verdict.correct,
/// );
/// let cx = Scripted::replies([r#"{"answer": "It is Oslo."}"#, r#"{"correct": true}"#]).context();
/// let label = QaOutput { answer: "Oslo".into() };
/// let test = [Example::new(QaInput::new("Capital of Norway?"), label)];
/// let report = Evaluate::new(judge).run(&cx, &Predict::<Qa>::new(), &test).await?;
/// assert_eq!(report.score(), 1.0);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Judge<'m, I, L, O> {
    grader: BoxMetric<'m, I, L, O>,
    lm: Option<Lm>,
}

struct Grader<M, A, V> {
    module: M,
    ask: A,
    read: V,
}

impl<'m, I: Sync, L: Sync, O: Sync> Judge<'m, I, L, O> {
    /// `ask` makes the module's input, and `read` turns its output into a score. The module's
    /// reasoning becomes the feedback of a score that has none.
    pub fn new<M: Module + 'm, R: IntoScore>(
        module: M,
        ask: impl Fn(&Example<I, L>, &O) -> M::Input + Send + Sync + 'm,
        read: impl Fn(&M::Output) -> R + Send + Sync + 'm,
    ) -> Self {
        Self { grader: BoxMetric::new::<()>(Grader { module, ask, read }), lm: None }
    }

    /// Judges with this model in place of the context's.
    #[must_use]
    pub fn lm(self, lm: Lm) -> Self {
        Self { lm: Some(lm), ..self }
    }
}

#[diagnostic::do_not_recommend]
impl<I: Sync, L: Sync, O: Sync, M, A, V, R> Metric<I, L, O> for Grader<M, A, V>
where
    M: Module,
    A: Fn(&Example<I, L>, &O) -> M::Input + Send + Sync,
    V: Fn(&M::Output) -> R + Send + Sync,
    R: IntoScore,
{
    async fn score(
        &self,
        cx: &Context,
        example: &Example<I, L>,
        output: &O,
        _: &Trace,
    ) -> Result<Score> {
        let verdict = self.module.call(cx, (self.ask)(example, output)).await?;
        let score = (self.read)(&verdict).into_score()?;
        Ok(match verdict.reasoning() {
            Some(reasoning) if score.notes().next().is_none() => score.feedback(reasoning),
            _ => score,
        })
    }
}

#[diagnostic::do_not_recommend]
impl<I: Sync, L: Sync, O: Sync> Metric<I, L, O> for Judge<'_, I, L, O> {
    async fn score(
        &self,
        cx: &Context,
        example: &Example<I, L>,
        output: &O,
        trace: &Trace,
    ) -> Result<Score> {
        let cx = self.lm.clone().map_or_else(|| cx.clone(), |lm| cx.with_lm(lm));
        self.grader.score(&cx, example, output, trace).await
    }
}

impl<I, L, O> Clone for Judge<'_, I, L, O> {
    fn clone(&self) -> Self {
        Self { grader: self.grader.clone(), lm: self.lm.clone() }
    }
}
