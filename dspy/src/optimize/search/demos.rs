//! Makes demos, from labels and from the traces of passing runs.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::{Candidate, DemoId, Job, Rollout, Search};
use crate::error::Result;
use crate::program::{Demo, Example, Predictor, demo_misfits};
use crate::schema::Schema;

/// The most teacher runs that start together, so that few are wasted once enough have passed.
const MAX_TEACHER_BATCH: usize = 16;

/// For each predictor, the demos that it may be given.
pub type DemoPools = Vec<Vec<DemoId>>;

/// How many demos a predictor gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DemoLimits {
    /// The most demos in all. The default is 16.
    pub total: usize,
    /// How many of them may come from passing runs. The default is 4.
    pub bootstrapped: usize,
}

impl Default for DemoLimits {
    fn default() -> Self {
        Self { total: 16, bootstrapped: 4 }
    }
}

/// When [`Search::passing_runs`] stops. By default it tries every training example once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TraceLimits {
    /// It stops once this many runs have passed.
    pub passes: usize,
    /// It stops after this many runs.
    pub runs: usize,
    /// How often an example that fails is tried, each time as another sample.
    pub rounds: usize,
}

impl Default for TraceLimits {
    fn default() -> Self {
        Self { passes: usize::MAX, runs: usize::MAX, rounds: 1 }
    }
}

impl Search<'_> {
    /// Whether the user has named a [teacher](crate::Optimizer::teacher_lm).
    pub fn has_teacher_lm(&self) -> bool {
        self.options.teacher.is_some()
    }

    /// The training examples as demos, for each predictor whose inputs and outputs they fit by
    /// name and type. A frozen predictor has none.
    pub fn labelled_demos(&mut self) -> DemoPools {
        let mut pools = vec![Vec::new(); self.predictors.len()];
        for predictor in self.tunable_predictors() {
            for row in self.dataset.train() {
                if self.dataset.first_with_same_input(row) != row {
                    continue;
                }
                let example = self.with_named_label(row);
                if let Some(demo) = as_demo(self.predictors[predictor].predictor, &example) {
                    pools[predictor].push(self.store.add_demo(demo, Some(row)));
                }
            }
        }
        pools
    }

    /// Gives a bare label the name of the output, if the program has one predictor with one output.
    fn with_named_label(&self, row: usize) -> Example<Value, Value> {
        let mut example = self.dataset.rows[row].clone();
        let [named] = &self.predictors[..] else { return example };
        let fields = named.predictor.output_schema().graph().fields().iter();
        let outputs: Vec<_> =
            fields.filter(|field| field.required && field.name != "reasoning").collect();
        if let [only] = outputs[..]
            && !example.expected.is_object()
        {
            example.expected = Map::from_iter([(only.name.clone(), example.expected)]).into();
        }
        example
    }

    /// Whether a predictor's labelled demos have all its fields, so that traces would add nothing.
    pub fn is_fully_labelled(&self, predictor: usize, labelled: &DemoPools) -> bool {
        let demos = || labelled[predictor].iter().map(|&demo| self.store.demo(demo));
        let predictor = self.predictors[predictor].predictor;
        let mut inputs = predictor.input_schema().graph().fields().iter();
        let mut outputs = predictor.output_schema().graph().fields().iter();
        // A row may leave out an optional field, so one demo that has it is enough.
        demos().next().is_some()
            && inputs.all(|field| demos().any(|demo| demo.input.contains_key(&field.name)))
            && outputs.all(|field| demos().any(|demo| demo.output.contains_key(&field.name)))
    }

    /// The candidate to make traces with: the original, with labelled demos for each predictor
    /// that has none of its own.
    pub fn teacher_candidate(&mut self, labelled: &DemoPools, limits: DemoLimits) -> Candidate {
        let mut teacher = self.original();
        for (predictor, choice) in teacher.iter_mut().enumerate() {
            // A demo with no reasoning or tool calls would teach the model to leave them out.
            if choice.demos.is_empty() && self.is_fully_labelled(predictor, labelled) {
                choice.demos = self.draw_demos(&[], &labelled[predictor], limits);
            }
        }
        self.fit_to_cap(&mut teacher);
        teacher
    }

    /// Has the teacher run this candidate on training examples, and gives the runs that pass.
    ///
    /// # Errors
    /// Those of [`run`](Self::run).
    pub async fn passing_runs(
        &mut self,
        teacher: &Candidate,
        limits: TraceLimits,
    ) -> Result<Vec<Rollout>> {
        let mut passed = Vec::new();
        let mut runs_left = limits.runs;
        let mut rows = self.next_train_rows(usize::MAX);
        for sample in (0..).take(limits.rounds) {
            let mut waiting = std::mem::take(&mut rows);
            while passed.len() < limits.passes && runs_left > 0 && !waiting.is_empty() {
                let wanted = limits.passes - passed.len();
                let count = wanted.min(MAX_TEACHER_BATCH).min(runs_left).min(waiting.len());
                runs_left -= count;
                let jobs = Job::for_rows(teacher, waiting.drain(..count));
                let jobs = jobs.into_iter().map(|job| job.sample(sample).by_teacher()).collect();
                for rollout in self.run(jobs).await? {
                    if rollout.score.passed() {
                        passed.push(rollout);
                    } else {
                        rows.push(rollout.row);
                    }
                }
            }
        }
        Ok(passed)
    }

    /// For each predictor that is not frozen, one of its calls in each of the runs as a demo.
    pub fn traced_demos(&mut self, runs: &[Rollout]) -> DemoPools {
        let mut pools = vec![Vec::new(); self.predictors.len()];
        for predictor in self.tunable_predictors() {
            for run in runs {
                let source = self.dataset.first_with_same_input(run.row);
                if let Some(call) = self.rng.choice(run.calls_of(predictor)) {
                    pools[predictor].push(self.store.add_demo(call.clone(), Some(source)));
                }
            }
        }
        pools
    }

    /// Draws bootstrapped demos from `traced`, and fills the rest of the limit with labelled demos
    /// from other examples. Each draw takes one demo of every distinct output before it repeats an
    /// output.
    pub fn draw_demos(
        &mut self,
        traced: &[DemoId],
        labelled: &[DemoId],
        limits: DemoLimits,
    ) -> Vec<DemoId> {
        let mut demos = self.draw_varied(traced, limits.bootstrapped.min(limits.total));
        let mut sources = HashSet::new();
        demos.retain(|&demo| sources.insert(self.store.source_of(demo)));
        let mut others = labelled.to_vec();
        others.retain(|&demo| !sources.contains(&self.store.source_of(demo)));
        demos.extend(self.draw_varied(&others, limits.total - demos.len()));
        demos
    }

    fn draw_varied(&mut self, demos: &[DemoId], count: usize) -> Vec<DemoId> {
        let mut demos = demos.to_vec();
        self.rng.shuffle(&mut demos);
        // Sorting by how often the output has come before puts one demo of each output first.
        let mut occurrences = HashMap::new();
        demos.sort_by_cached_key(|&demo| {
            let occurrence = occurrences.entry(&self.store.demo(demo).output).or_insert(0);
            *occurrence += 1;
            *occurrence
        });
        demos.truncate(count);
        demos
    }

    /// The original, with a [draw](Self::draw_demos) for each predictor that has demos to draw.
    pub fn original_with_demos(
        &mut self,
        traced: &DemoPools,
        labelled: &DemoPools,
        limits: DemoLimits,
    ) -> Candidate {
        let mut candidate = self.original();
        for predictor in self.tunable_predictors() {
            let traced = traced.get(predictor).map_or(&[][..], Vec::as_slice);
            let labelled = labelled.get(predictor).map_or(&[][..], Vec::as_slice);
            let demos = self.draw_demos(traced, labelled, limits);
            if !demos.is_empty() || limits.total == 0 {
                candidate[predictor].set_demos(demos);
            }
        }
        candidate
    }
}

/// The example as a demo, if it has some of the predictor's inputs and some of its outputs.
fn as_demo(predictor: &Predictor, example: &Example<Value, Value>) -> Option<Demo> {
    let fields_in = |schema: &Schema, value: &Value| -> Map<String, Value> {
        let names = schema.graph().fields().iter().map(|field| &field.name);
        names.filter_map(|name| Some((name.clone(), value.get(name)?.clone()))).collect()
    };
    let demo = Demo {
        input: fields_in(predictor.input_schema(), &example.input),
        output: fields_in(predictor.output_schema(), &example.expected),
    };
    let is_usable = !demo.input.is_empty() && !demo.output.is_empty();
    (is_usable && demo_misfits(predictor, &demo).is_empty()).then_some(demo)
}
