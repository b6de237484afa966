//! The program, the metric and the examples, without their Rust types.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::sync::OnceCell;

use crate::context::Context;
use crate::error::Result;
use crate::eval::outcome::run_and_score;
use crate::eval::score::{check_mark, is_within};
use crate::eval::text::json;
use crate::eval::{BoxMetric, Metric, Outcome, Score};
use crate::optimize::options::Options;
use crate::program::{Demo, Example, Module, Predictor, State};
use crate::record::Trace;
use crate::util::options::{bad_option, check_nonzero};
use crate::util::stored::sha256;
use crate::util::sync::lock;

pub(crate) trait Task: Sync {
    fn predictors(&self) -> Vec<(String, &Predictor)>;
    fn overlay(&self, cx: &Context, state: &State) -> Result<Context>;
    fn data(&self) -> Result<Data>;
    fn run<'a>(&'a self, cx: &'a Context, judge: &'a Context, row: usize)
    -> BoxFuture<'a, Outcome>;
}

pub(crate) struct Typed<'a, M: Module, L> {
    program: &'a M,
    metric: BoxMetric<'a, M::Input, L, M::Output>,
    train: &'a [Example<M::Input, L>],
    val: &'a [Example<M::Input, L>],
    scores: Scores,
}

/// By row and trace: candidates whose steps all gave the same outputs share one score.
type Scores = Mutex<HashMap<(usize, [u8; 32]), Arc<OnceCell<Score>>>>;

impl<'a, M: Module, L> Typed<'a, M, L> {
    pub fn new(
        program: &'a M,
        metric: &BoxMetric<'a, M::Input, L, M::Output>,
        train: &'a [Example<M::Input, L>],
        val: &'a [Example<M::Input, L>],
    ) -> Self {
        Self { program, metric: metric.clone(), train, val, scores: Mutex::default() }
    }
}

impl<M, L> Task for Typed<'_, M, L>
where
    M: Module<Input: Serialize + Clone + Sync, Output: Sync>,
    L: Serialize + Sync,
{
    fn predictors(&self) -> Vec<(String, &Predictor)> {
        self.program.named_predictors()
    }

    fn overlay(&self, cx: &Context, state: &State) -> Result<Context> {
        self.program.overlay(cx, state)
    }

    fn data(&self) -> Result<Data> {
        let examples = self.train.iter().chain(self.val);
        let rows = examples.map(|it| Ok(Example::new(json(&it.input)?, json(&it.expected)?)));
        Ok(Data::new(rows.collect::<Result<_>>()?, self.train.len()))
    }

    fn run<'a>(
        &'a self,
        cx: &'a Context,
        judge: &'a Context,
        row: usize,
    ) -> BoxFuture<'a, Outcome> {
        let example = self.train.get(row).unwrap_or_else(|| &self.val[row - self.train.len()]);
        let metric = BoxMetric::new::<()>(Remembering { task: self, row });
        Box::pin(async move { run_and_score(cx, self.program, judge, &metric, example).await.1 })
    }
}

struct Remembering<'a, 't, M: Module, L> {
    task: &'a Typed<'t, M, L>,
    row: usize,
}

impl<M, L: Sync> Metric<M::Input, L, M::Output> for Remembering<'_, '_, M, L>
where
    M: Module<Input: Sync, Output: Sync>,
{
    async fn score(
        &self,
        cx: &Context,
        example: &Example<M::Input, L>,
        output: &M::Output,
        trace: &Trace,
    ) -> Result<Score> {
        let score = || self.task.metric.score(cx, example, output, trace);
        if trace.calls().len() == 0 {
            return score().await;
        }
        let key = (self.row, sha256(format!("{trace:?}")));
        let cell = Arc::clone(lock(&self.task.scores).entry(key).or_default());
        cell.get_or_try_init(score).await.cloned()
    }
}

/// The training rows and then the validation rows.
pub(crate) struct Data {
    pub rows: Vec<Example<Value, Value>>,
    train: usize,
    /// For each row, the first one with the same input.
    firsts: Vec<usize>,
    first_by_input: HashMap<[u8; 32], usize>,
    /// Each list of field names that an input has.
    layouts: BTreeSet<Vec<String>>,
}

fn digest(mut input: Value) -> [u8; 32] {
    input.sort_all_objects();
    sha256(input.to_string())
}

impl Data {
    fn new(rows: Vec<Example<Value, Value>>, train: usize) -> Self {
        let mut first_by_input = HashMap::new();
        let inputs = rows.iter().map(|row| digest(row.input.clone())).enumerate();
        let firsts = inputs.map(|(at, input)| *first_by_input.entry(input).or_insert(at)).collect();
        let objects = rows.iter().filter_map(|row| row.input.as_object());
        let layouts = objects.filter(|it| !it.is_empty()).map(|it| it.keys().cloned().collect());
        Self { layouts: layouts.collect(), rows, train, firsts, first_by_input }
    }

    pub fn train(&self) -> Range<usize> {
        0..self.train
    }

    pub fn val(&self) -> Range<usize> {
        self.train..self.rows.len()
    }

    pub fn first_alike(&self, row: usize) -> usize {
        self.firsts[row]
    }

    /// The first row whose whole input the demo shows.
    pub fn source_of(&self, demo: &Demo) -> Option<usize> {
        let source = |names: &Vec<String>| {
            let fields = names.iter().map(|it| Some((it.clone(), demo.input.get(it)?.clone())));
            self.first_by_input.get(&digest(fields.collect::<Option<Map<_, _>>>()?.into())).copied()
        };
        self.layouts.iter().filter_map(source).min()
    }

    pub fn check_val(&self) -> Result<()> {
        if self.val().is_empty() {
            return Err(bad_option(
                "there are no validation examples, so no gain could be shown; hold some out of the training set",
            ));
        }
        Ok(())
    }

    pub fn check(&self, parts: &[Part]) -> Result<()> {
        if self.train().is_empty() {
            return Err(bad_option("there are no training examples"));
        }
        let mut overlap = self.val().filter(|&row| self.firsts[row] < self.train);
        if let Some(row) = overlap.next() {
            return Err(bad_option(format!(
                "training and validation overlap, which would inflate the scores: val[{}] has the \
                 input of train[{}], and {} more do the like; remove them from one of the sets",
                row - self.train,
                self.firsts[row],
                overlap.count()
            )));
        }
        for Part { name, predictor, .. } in parts {
            let mut sources = predictor.tuning().demos.iter().filter_map(|it| self.source_of(it));
            if let Some(row) = sources.find(|row| self.val().contains(row)) {
                return Err(bad_option(format!(
                    "val[{}] is already a demo of `{name}`, which would inflate the scores; remove \
                     one or the other",
                    row - self.train
                )));
            }
        }
        Ok(())
    }
}

/// One of the program's predictors.
pub(crate) struct Part<'a> {
    pub name: String,
    pub predictor: &'a Predictor,
    pub is_frozen: bool,
    /// The pieces of its instruction that every rewrite keeps.
    pub frozen_texts: Vec<&'a str>,
}

/// The program's predictors, if the options fit them.
pub(super) fn parts<'a>(task: &'a dyn Task, options: &'a Options) -> Result<Vec<Part<'a>>> {
    check_nonzero("concurrency", options.concurrency)?;
    check_mark("stop_at", options.stop_mark)?;
    options.pass_mark.map_or(Ok(()), |mark| check_mark("pass_at", mark))?;
    let part = |(name, predictor): (String, &'a Predictor)| {
        let texts = options.frozen_texts.iter().map(String::as_str);
        Part {
            is_frozen: options.frozen.iter().any(|frozen| is_within(&name, frozen)),
            frozen_texts: texts.filter(|it| predictor.tuning().instruction.contains(it)).collect(),
            name,
            predictor,
        }
    };
    let parts: Vec<_> = task.predictors().into_iter().map(part).collect();
    let names: Vec<_> = parts.iter().map(|part| &part.name[..]).collect();
    let is_unknown = |frozen: &&String| !names.iter().any(|name| is_within(name, frozen));
    let is_absent = |text: &&String| !parts.iter().any(|it| it.frozen_texts.contains(&&text[..]));
    let fault = if let Some(name) = options.frozen.iter().find(is_unknown) {
        format!("there is no predictor `{name}` to freeze; the program has: {}", names.join(", "))
    } else if let Some(text) = options.frozen_texts.iter().find(is_absent) {
        format!("no instruction has the text to freeze, {text:?}")
    } else if let Some(at) = (0..names.len()).find(|&at| names[..at].contains(&names[at])) {
        format!("two predictors are named `{}`, so they cannot be tuned apart", names[at])
    } else if parts.iter().all(|part| part.is_frozen) {
        "the program has no predictor to tune: keep each in a field, neither skipped nor frozen, \
         rather than making it inside `forward`"
            .into()
    } else {
        return Ok(parts);
    };
    Err(bad_option(fault))
}

/// Refuses feedback for a name that no predictor has, which no proposer would ever see.
pub(super) fn check_feedback(outcome: &Outcome, parts: &[Part]) -> Result<()> {
    let names = || parts.iter().map(|part| &part.name[..]);
    let is_unknown = |to: &&str| {
        let called = outcome.trace.calls().map(|call| call.predictor());
        !names().chain(called).any(|name| is_within(name, to))
    };
    let Some(name) = outcome.score.notes().filter_map(|(to, _)| to).find(is_unknown) else {
        return Ok(());
    };
    Err(bad_option(format!(
        "the metric has feedback for `{name}`, but there is no such predictor; the program has: {}",
        names().collect::<Vec<_>>().join(", ")
    )))
}
