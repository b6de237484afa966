//! Makes demos, from labels and from passing traces.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::stock::Candidate;
use super::{Job, Rollout, Search};
use crate::error::Result;
use crate::program::{Demo, Example, Predictor, demo_misfits};
use crate::schema::Schema;

/// The most training examples that run at once, so that few run after enough have passed.
const WAVE: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(crate) struct DemoLimits {
    pub total: usize,
    pub bootstrapped: usize,
}

impl Default for DemoLimits {
    fn default() -> Self {
        Self { total: 16, bootstrapped: 4 }
    }
}

/// The example as a demo, if it has some of the predictor's inputs and some of its outputs.
fn labelled(predictor: &Predictor, row: &Example<Value, Value>) -> Option<Demo> {
    let own = |schema: &Schema, value: &Value| -> Map<String, Value> {
        let names = schema.graph().fields().iter().map(|field| &field.name);
        names.filter_map(|name| Some((name.clone(), value.get(name)?.clone()))).collect()
    };
    let (inputs, outputs) = (predictor.input_schema(), predictor.output_schema());
    let demo = Demo { input: own(inputs, &row.input), output: own(outputs, &row.expected) };
    let is_usable = !demo.input.is_empty() && !demo.output.is_empty();
    (is_usable && demo_misfits(predictor, &demo).is_empty()).then_some(demo)
}

impl Search<'_> {
    /// For each part, the training examples that can be its demos. A frozen part has none.
    pub fn labelled_demos(&mut self) -> Vec<Vec<usize>> {
        let mut pools = vec![Vec::new(); self.parts.len()];
        let rows: Vec<_> =
            self.data.train().filter(|&it| self.data.first_alike(it) == it).collect();
        for part in self.open_parts() {
            for &row in &rows {
                let demo = labelled(self.parts[part].predictor, &self.named_label(row));
                pools[part].extend(demo.map(|demo| self.stock.add_demo(demo, Some(row))));
            }
        }
        pools
    }

    /// A bare label is the output of a program that has one predictor with one output.
    fn named_label(&self, row: usize) -> Example<Value, Value> {
        let mut row = self.data.rows[row].clone();
        if let [part] = &self.parts[..] {
            let fields = part.predictor.output_schema().graph().fields().iter();
            let mut outputs = fields.filter(|it| it.required && it.name != "reasoning");
            if let (Some(only), None, false) =
                (outputs.next(), outputs.next(), row.expected.is_object())
            {
                row.expected = Map::from_iter([(only.name.clone(), row.expected)]).into();
            }
        }
        row
    }

    /// Whether a part's labelled demos have all its fields, so that traces would add nothing.
    pub fn are_whole(&self, part: usize, labelled: &[Vec<usize>]) -> bool {
        let predictor = self.parts[part].predictor;
        let fields = |schema: &Schema| schema.graph().fields().len();
        labelled[part].first().map(|&it| self.stock.demo(it)).is_some_and(|demo| {
            demo.input.len() == fields(predictor.input_schema())
                && demo.output.len() == fields(predictor.output_schema())
        })
    }

    /// Runs the teacher on training examples until `wanted` pass or `most` have run. A failed
    /// example is sampled again in each later round.
    pub async fn passing_runs(
        &mut self,
        teacher: &Candidate,
        (wanted, most): (usize, usize),
        rounds: usize,
    ) -> Result<Vec<Rollout>> {
        let (mut passed, mut runs) = (Vec::new(), 0);
        let mut rows = self.next_train(usize::MAX);
        for sample in (0..).take(rounds) {
            let mut waiting = std::mem::take(&mut rows);
            while passed.len() < wanted && runs < most && !waiting.is_empty() {
                let count = (wanted - passed.len()).min(WAVE).min(most - runs).min(waiting.len());
                let job = |row| Job { sample, by_teacher: true, ..Job::new(teacher, row) };
                runs += count;
                for rollout in self.run(waiting.drain(..count).map(job).collect()).await? {
                    match rollout.score.passed() {
                        true => passed.push(rollout),
                        false => rows.push(rollout.row),
                    }
                }
            }
        }
        Ok(passed)
    }

    /// For each open part, one of its calls in each of the runs.
    pub fn traced_demos(&mut self, runs: &[Rollout]) -> Vec<Vec<usize>> {
        let mut pools = vec![Vec::new(); self.parts.len()];
        for part in self.open_parts() {
            for run in runs {
                let source = Some(self.data.first_alike(run.row));
                let call = self.random.choice(run.calls_of(part));
                pools[part].extend(call.map(|demo| self.stock.add_demo(demo.clone(), source)));
            }
        }
        pools
    }

    /// Draws traced demos, and fills up with labelled ones from other examples.
    pub fn draw_demos(
        &mut self,
        traced: &[usize],
        labelled: &[usize],
        limits: DemoLimits,
    ) -> Vec<usize> {
        let mut demos = self.varied(traced, limits.bootstrapped.min(limits.total));
        let mut sources = HashSet::new();
        demos.retain(|&demo| sources.insert(self.stock.source_of(demo)));
        let mut others = labelled.to_vec();
        others.retain(|&demo| !sources.contains(&self.stock.source_of(demo)));
        demos.extend(self.varied(&others, limits.total - demos.len()));
        demos
    }

    /// A random few, in which no output comes twice before each has come once.
    fn varied(&mut self, demos: &[usize], count: usize) -> Vec<usize> {
        let mut demos = demos.to_vec();
        self.random.shuffle(&mut demos);
        let mut repeats = HashMap::new();
        demos.sort_by_cached_key(|&demo| {
            *repeats.entry(&self.stock.demo(demo).output).and_modify(|it| *it += 1).or_insert(0)
        });
        demos.truncate(count);
        demos
    }

    /// `base` with a draw of demos for each part that has any to draw.
    pub fn with_demos(
        &mut self,
        mut base: Candidate,
        [traced, labelled]: [&[Vec<usize>]; 2],
        limits: DemoLimits,
    ) -> Candidate {
        for part in self.open_parts() {
            let traced = traced.get(part).map_or(&[][..], Vec::as_slice);
            let demos = self.draw_demos(traced, &labelled[part], limits);
            if !demos.is_empty() || limits.total == 0 {
                (base[part].demos, base[part].nearest) = (demos, None);
            }
        }
        base
    }

    /// The original, with labelled demos for each part that has none of its own.
    pub fn teacher(&mut self, labelled: &[Vec<usize>], limits: DemoLimits) -> Candidate {
        let mut teacher = self.original();
        for (part, choice) in teacher.iter_mut().enumerate() {
            // A demo with no reasoning or tool calls would teach it to leave them out.
            if choice.demos.is_empty() && self.are_whole(part, labelled) {
                choice.demos = self.draw_demos(&[], &labelled[part], limits);
            }
        }
        teacher
    }
}
