//! Fails a test when a program gets worse.

mod baseline;
mod chance;
mod faults;
mod history;
mod mode;
mod reruns;
mod set_order;

use std::path::{Path, PathBuf};

use futures_util::future::BoxFuture;
use serde::Serialize;

pub use self::history::{Drift, PastRun};
pub use self::mode::GateMode;

use self::baseline::{Baseline, case_names};
use self::faults::Faults;
use self::reruns::Reruns;
use super::runner::Tolerance;
use super::score::check_mark;
use super::{Evaluate, Metric, Report, Spend};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::program::{Example, Module};
use crate::util::options::{bad_option, check_max_cost};

/// Cargo runs a test in its package's folder.
const BASELINES: &str = "tests/baselines";

/// A regression test for a program: named cases, limits, and a baseline file to commit.
///
/// A model's answers vary, so the baseline is made from several runs, and a case that got worse is
/// run again before it fails the gate. An unchanged program then departs from its baseline in at
/// most 5% of checks, however flaky its cases are. See [`reruns`](Self::reruns).
///
/// ```no_run
/// use dspy::prelude::*;
///
/// sig!(Qa: question -> answer);
///
/// # async fn test() -> dspy::Result<()> {
/// let cx = Context::new(Lm::from_env()?);
/// Gate::new("capitals", |ex: &Example<QaInput, &str>, out: &QaOutput| ex.expected == out.answer)
///     .case("norway", QaInput::new("Capital of Norway?"), "Oslo")
///     .case("peru", QaInput::new("Capital of Peru?"), "Lima")
///     .min_score(0.5)
///     .max_cost(0.01)
///     .check(&cx, &Predict::<Qa>::new())
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use = "nothing is tested until `check` is awaited"]
pub struct Gate<'m, I, L, O> {
    evaluate: Evaluate<'m, I, L, O>,
    examples: Vec<Example<I, L>>,
    /// The name of each example that was given one.
    names: Vec<Option<String>>,
    rules: Rules,
}

#[derive(Debug, Clone)]
struct Rules {
    name: String,
    min_score: Option<f64>,
    max_cost: Option<f64>,
    baseline: Option<PathBuf>,
    history: Option<PathBuf>,
    mode: GateMode,
    reruns: bool,
}

/// The result of a [`Gate`] check that passed.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Passed<I, L, O> {
    /// The run.
    pub report: Report<I, L, O>,
    /// Whether this run wrote the baseline.
    pub recorded: bool,
    /// The cases that pass, but are new or failing in the baseline.
    pub unguarded: Vec<String>,
    /// The cases that did worse in one run of this check than in another.
    pub flaky: Vec<String>,
    /// What the program and the metric spent on running cases again, which the report leaves out.
    pub rerun_spend: Spend,
}

impl<'m, I, L, O> Evaluate<'m, I, L, O> {
    /// Turns this evaluation into a [`Gate`] with the same settings, except that `max_errors` is
    /// ignored. See [`Gate::new`] for the name.
    pub fn gate(mut self, name: impl Into<String>) -> Gate<'m, I, L, O> {
        // A case with no reply is neither a regression nor fit for the baseline or the history.
        self.options.tolerance = Tolerance::Answered;
        let name = name.into();
        let baseline = Some(PathBuf::from(BASELINES).join(format!("{name}.json")));
        let mode = GateMode::from_env(&name);
        let rules = Rules {
            name,
            min_score: None,
            max_cost: None,
            baseline,
            history: None,
            mode,
            reruns: true,
        };
        Gate { evaluate: self, examples: Vec::new(), names: Vec::new(), rules }
    }
}

impl<'m, I, L, O> Gate<'m, I, L, O> {
    /// A gate whose baseline is `tests/baselines/<name>.json`. The name takes letters, digits,
    /// `-`, `_` and `.`.
    pub fn new<S: 'm>(name: impl Into<String>, metric: impl Metric<I, L, O, S> + 'm) -> Self {
        Evaluate::new(metric).progress(false).gate(name)
    }

    /// Adds a case with a name of its own.
    pub fn case(mut self, name: impl Into<String>, input: I, expected: L) -> Self {
        self.names.push(Some(name.into()));
        self.examples.push(Example::new(input, expected));
        self
    }

    /// Adds cases that are named after their inputs, so that their order does not matter.
    pub fn cases(mut self, examples: impl IntoIterator<Item = Example<I, L>>) -> Self {
        self.examples.extend(examples);
        self.names.resize(self.examples.len(), None);
        self
    }

    /// Sets the least mean score. Without it, every case must pass.
    pub fn min_score(mut self, score: f64) -> Self {
        self.rules.min_score = Some(score);
        self
    }

    /// Sets the most that the program may cost over all cases, in US dollars, judges apart. An
    /// unknown cost fails, and the program does not use the cache, which would hide its cost.
    pub fn max_cost(mut self, usd: f64) -> Self {
        self.rules.max_cost = Some(usd);
        self
    }

    /// Keeps the baseline in this file.
    pub fn baseline(mut self, path: impl AsRef<Path>) -> Self {
        self.rules.baseline = Some(path.as_ref().into());
        self
    }

    /// Checks only the score and the cost.
    pub fn without_baseline(mut self) -> Self {
        self.rules.baseline = None;
        self
    }

    /// Adds a line to this file for each whole run, passed or not. [`Drift`] reads it.
    pub fn history(mut self, path: impl AsRef<Path>) -> Self {
        self.rules.history = Some(path.as_ref().into());
        self
    }

    /// Sets whether cases are run again, to tell a flaky case from a regression. By default they
    /// are, unless the context's model is a recorder's or a replay's.
    ///
    /// Writing a baseline then takes two runs of every case, or up to five if results vary. A case
    /// that got worse is run until it recovers, or else 10 more times (13 among 100 cases, and 23
    /// among 1,000). These runs do not use the cache, and count against the context's budget. An
    /// error that would stop a run ends them, and the gate goes by what it has seen.
    pub fn reruns(mut self, allowed: bool) -> Self {
        self.rules.reruns = allowed;
        self
    }

    /// Sets when the baseline is written, in place of what the environment says.
    pub fn mode(mut self, mode: GateMode) -> Self {
        self.rules.mode = mode;
        self
    }
}

impl Rules {
    fn check(&self) -> Result<()> {
        let Self { name, .. } = self;
        let is_allowed = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        if name.is_empty() || !name.chars().all(is_allowed) {
            return Err(bad_option(format!(
                "a gate's name takes letters, digits, `-`, `_` and `.`, unlike {name:?}"
            )));
        }
        check_max_cost(self.max_cost)?;
        self.min_score.map_or(Ok(()), |score| check_mark("min_score", score))
    }

    /// The baseline to hold the run to. There is none if this run is to write it.
    fn read_baseline(&self) -> Result<Option<Baseline>> {
        let Some(path) = self.baseline.as_ref().filter(|_| self.mode != GateMode::Accept) else {
            return Ok(None);
        };
        let baseline = Baseline::read(path, &self.name)?;
        if baseline.is_none() && self.mode == GateMode::Ci {
            let message = format!(
                "the gate `{}` has no baseline, and CI does not record one: run the test locally and commit {}",
                self.name,
                path.display()
            );
            return Err(Error::unspent(ErrorKind::Load, message));
        }
        Ok(baseline)
    }
}

impl<I, L, O> Gate<'_, I, L, O>
where
    I: Serialize + Clone + Send + Sync + 'static,
    L: Serialize + Clone + Send + Sync + 'static,
    O: Serialize + Send + Sync + 'static,
{
    /// Runs the cases. A run that passes writes the baseline if there is none yet.
    ///
    /// # Errors
    ///
    /// A gate that fails is an [`ErrorKind::Contract`] whose text shows each case at fault. A
    /// baseline that is unreadable, or missing in CI, is an [`ErrorKind::Load`] and costs no call.
    /// A case that gets no reply stops the run with that error, as does whatever stops
    /// [`Evaluate::run`].
    pub fn check<'a>(
        &'a self,
        cx: &'a Context,
        program: &'a impl Module<Input = I, Output = O>,
    ) -> BoxFuture<'a, Result<Passed<I, L, O>>> {
        Box::pin(async move {
            let Self { evaluate, examples, rules, .. } = self;
            rules.check()?;
            let names = case_names(&self.names, examples)?;
            let before = rules.read_baseline()?;
            let before = before.map(|old| old.with_set_order_of(&names, examples)).transpose()?;
            let priced = if rules.max_cost.is_some() { cx.without_cache() } else { cx.clone() };
            let report =
                evaluate.run_with_judge(&priced, program, cx, examples, &mut Vec::new()).await?;
            let summary = &report.summary;
            let mut now = Baseline::of(&rules.name, names, &report)?;
            if let Some(path) = &rules.history {
                history::append(path, summary)?;
            }
            let mut reruns = Reruns::new(self, cx, program);
            let mut faults = Faults::find(rules, summary, before.as_ref(), &now);
            if let Some(before) = before.as_ref().filter(|_| !faults.are_certain) {
                reruns.clear_flaky_cases(before, &mut now).await;
                faults = Faults::find(rules, summary, Some(before), &now);
            }
            if let Some(message) = faults.message(rules) {
                let error = Error::new(ErrorKind::Contract, message + &reruns.remark());
                return Err((summary.spend + summary.judge_spend + reruns.spend).charge_to(error));
            }
            let path = rules.baseline.as_ref().filter(|_| before.is_none());
            if let Some(path) = path {
                reruns.add_runs_to(&mut now).await;
                now.write(path)?;
            }
            Ok(Passed {
                report,
                recorded: path.is_some(),
                unguarded: before.map(|before| now.passing_beyond(&before)).unwrap_or_default(),
                flaky: now.flaky(),
                rerun_spend: reruns.spend,
            })
        })
    }
}
