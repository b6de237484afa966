use std::fmt;

use futures_util::future::BoxFuture;

use super::text::{dollars, line, percent, table, time};
use super::{Evaluate, Report, Summary};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::Lm;
use crate::program::{Example, Module};
use crate::record::Usage;

const LABEL_CHARS: usize = 80;

/// One program on several models, from [`Evaluate::compare_models`]. It prints as a table.
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// # let model = dspy::testing::Scripted::always(r#"{"answer": "Oslo"}"#);
/// # let priced = |name, usd| model.builder(name).price(dspy::Price::new(usd, usd)).build();
/// # let cx = model.context();
/// # let small = priced("small", 1.0)?;
/// # let large = priced("large", 9.0)?;
/// # let test = [Example::new(QaInput::new("Capital of Norway?"), QaOutput { answer: "Oslo".into() })];
/// # let test = vec![test[0].clone(); 100];
/// let evaluate = Evaluate::new(|ex: &ExampleOf<Qa>, out: &QaOutput| ex.expected == *out);
/// let comparison = evaluate.compare_models(&cx, &Predict::<Qa>::new(), [small, large], &test).await?;
/// let program = Predict::<Qa>::new().escalate(comparison.recommend(0.95)?.models);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Comparison<I, L, O> {
    pub(super) runs: Vec<ModelRun<I, L, O>>,
}

/// One model's part of a [`Comparison`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ModelRun<I, L, O> {
    /// The model's name, with `#2` and so on where it is given more than once.
    pub label: String,
    /// The model.
    pub lm: Lm,
    /// How the program did with it.
    pub report: Report<I, L, O>,
}

impl<I, L, O> Evaluate<'_, I, L, O>
where
    I: Clone + Send + Sync + 'static,
    L: Clone + Send + Sync + 'static,
    O: Send + Sync + 'static,
{
    /// Runs `program` on the examples once with each model.
    ///
    /// That model answers every call of the program, whatever its predictors name with `lm` or
    /// `escalate`. The cache is not used, since a cached reply has no cost or latency. A judge
    /// keeps its own model, or else that of `cx`.
    ///
    /// # Errors
    ///
    /// It stops at the same errors as [`run`](Self::run). [`finished`](Self::finished) gets the
    /// reports of the earlier models from the error.
    pub fn compare_models<'a>(
        &'a self,
        cx: &'a Context,
        program: &'a impl Module<Input = I, Output = O>,
        models: impl IntoIterator<Item = Lm>,
        examples: &'a [Example<I, L>],
    ) -> BoxFuture<'a, Result<Comparison<I, L, O>>> {
        let models: Vec<_> = models.into_iter().collect();
        Box::pin(async move {
            if models.is_empty() {
                return Err(Error::unspent(ErrorKind::Config, "there are no models to compare"));
            }
            let mut reports = Vec::new();
            for lm in &models {
                let forced = cx.without_cache().with_forced_lm(lm.clone());
                let mut report =
                    self.run_with_judge(&forced, program, cx, examples, &mut reports).await?;
                // A model that rejected every request has cost nothing, but it is not free.
                let spend = &mut report.summary.spend;
                if spend.usage.total_tokens() == 0 && lm.cost_of(Usage::new(1, 1)).is_none() {
                    spend.cost = spend.cost.filter(|cost| *cost > 0.0);
                }
                reports.push(report);
            }
            let runs = reports.into_iter().enumerate().map(|(index, report)| {
                let lm = models[index].clone();
                let namesakes = models[..=index].iter().filter(|other| other.model() == lm.model());
                let label = match namesakes.count() {
                    1 => lm.model().into(),
                    nth => format!("{} #{nth}", lm.model()),
                };
                ModelRun { label, lm, report }
            });
            Ok(Comparison { runs: runs.collect() })
        })
    }
}

impl<I, L, O> Comparison<I, L, O> {
    /// Each model's run, in the order given.
    pub fn runs(&self) -> &[ModelRun<I, L, O>] {
        &self.runs
    }
}

impl<I, L, O> fmt::Display for Comparison<I, L, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.runs.iter().map(|run| (&run.label[..], &run.report.summary));
        f.write_str(&runs_table("model", runs))
    }
}

pub(super) fn runs_table<'a>(
    label_heading: &str,
    runs: impl IntoIterator<Item = (&'a str, &'a Summary)>,
) -> String {
    let header = [label_heading, "score", "passed", "errors", "per 1,000 calls", "p50", "p95"]
        .map(String::from);
    let rows = runs.into_iter().map(|(label, summary)| {
        [
            line(label, LABEL_CHARS),
            summary.score.to_string(),
            percent(summary.pass_rate()),
            summary.error_count(),
            dollars(summary.spend.cost.map(|cost| cost * 1e3 / summary.scored as f64)),
            time(summary.latency.p50),
            time(summary.latency.p95),
        ]
    });
    table([header].into_iter().chain(rows))
}
