//! Candidates, and the store that keeps each instruction and demo once so that they stay small.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::Result;
use crate::optimize::dataset::Dataset;
use crate::optimize::predictors::NamedPredictor;
use crate::program::{Demo, Format, Nearest, State, Tuning};
use crate::util::options::bad_option;
use crate::util::stored::sha256;

/// One version of the program: a choice for each of its
/// [`predictors`](super::Search::predictors).
pub type Candidate = Vec<Choice>;

/// The prompt that a [`Candidate`] gives one predictor.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Choice {
    /// The instruction.
    pub instruction: InstructionId,
    /// The demos, in order.
    pub demos: Vec<DemoId>,
    /// How the schema and the inputs are written.
    pub format: Format,
    /// If set, a call shows only the demos that are nearest to its input.
    pub nearest: Option<Nearest>,
}

impl Choice {
    /// Shows these demos in every call.
    pub fn set_demos(&mut self, demos: Vec<DemoId>) {
        self.demos = demos;
        self.nearest = None;
    }
}

/// Names an instruction in the [`Search`](super::Search) that gave it out, and in no other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstructionId(usize);

/// Names a demo in the [`Search`](super::Search) that gave it out, and in no other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DemoId(usize);

/// A candidate that is yet to be scored.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Submission {
    /// The candidate.
    pub candidate: Candidate,
    /// The [scored](super::Search::scored) candidates that it was made from.
    pub parents: Vec<usize>,
}

impl Submission {
    /// A candidate that was made from these parents.
    pub fn new(candidate: Candidate, parents: impl Into<Vec<usize>>) -> Self {
        Self { candidate, parents: parents.into() }
    }
}

#[derive(Default)]
pub(super) struct PromptStore {
    instructions: Vec<StoredInstruction>,
    demos: Vec<StoredDemo>,
    /// Demos by their digest and their source.
    demo_ids: HashMap<([u8; 32], Option<usize>), DemoId>,
}

struct StoredInstruction {
    text: String,
    /// The instruction that this one is a rewrite of.
    parent: Option<InstructionId>,
}

struct StoredDemo {
    demo: Demo,
    /// The row that it was made from.
    source: Option<usize>,
    bytes: usize,
}

impl PromptStore {
    pub fn add_original(&mut self, predictors: &[NamedPredictor], dataset: &Dataset) -> Candidate {
        let mut candidate = Vec::new();
        for named in predictors {
            let Tuning { instruction, demos, format, nearest, .. } = named.predictor.tuning();
            let instruction = self.add_instruction(instruction.clone(), None);
            let demos =
                demos.iter().map(|demo| self.add_demo(demo.clone(), dataset.source_of(demo)));
            candidate.push(Choice {
                instruction,
                demos: demos.collect(),
                format: *format,
                nearest: nearest.clone(),
            });
        }
        candidate
    }

    pub fn add_instruction(
        &mut self,
        text: String,
        parent: Option<InstructionId>,
    ) -> InstructionId {
        if let Some(index) = self.instructions.iter().position(|stored| stored.text == text) {
            return InstructionId(index);
        }
        self.instructions.push(StoredInstruction { text, parent });
        InstructionId(self.instructions.len() - 1)
    }

    pub fn add_demo(&mut self, demo: Demo, source: Option<usize>) -> DemoId {
        let json = serde_json::to_vec(&demo).unwrap_or_default();
        *self.demo_ids.entry((sha256(&json), source)).or_insert_with(|| {
            self.demos.push(StoredDemo { demo, source, bytes: json.len() });
            DemoId(self.demos.len() - 1)
        })
    }

    pub fn instruction(&self, id: InstructionId) -> &str {
        &self.instructions[id.0].text
    }

    pub fn parent_of(&self, id: InstructionId) -> Option<InstructionId> {
        self.instructions[id.0].parent
    }

    pub fn demo(&self, id: DemoId) -> &Demo {
        &self.demos[id.0].demo
    }

    pub fn source_of(&self, id: DemoId) -> Option<usize> {
        self.demos[id.0].source
    }

    /// Refuses a candidate that cannot be turned into a state of these predictors.
    pub fn check(&self, candidate: &Candidate, predictors: &[NamedPredictor]) -> Result<()> {
        let is_stored = |choice: &Choice| {
            choice.instruction.0 < self.instructions.len()
                && choice.demos.iter().all(|demo| demo.0 < self.demos.len())
        };
        if candidate.len() == predictors.len() && candidate.iter().all(is_stored) {
            return Ok(());
        }
        Err(bad_option("a candidate does not fit the program; start from `Search::original`"))
    }

    pub fn remove_demos_from_row(&self, candidate: &mut Arc<Candidate>, row: usize) {
        let is_from_row = |demo: &DemoId| self.source_of(*demo) == Some(row);
        if candidate.iter().flat_map(|choice| &choice.demos).any(is_from_row) {
            for choice in Arc::make_mut(candidate) {
                choice.demos.retain(|demo| !is_from_row(demo));
            }
        }
    }

    /// About how much text the instruction and the demos put in a prompt.
    pub fn bytes(&self, choice: &Choice) -> usize {
        let count = choice.demos.len();
        let shown = choice.nearest.as_ref().map_or(count, |nearest| nearest.k.min(count));
        let all_demos: usize = choice.demos.iter().map(|demo| self.demos[demo.0].bytes).sum();
        self.instruction(choice.instruction).len() + all_demos * shown / count.max(1)
    }

    pub fn state(&self, candidate: &Candidate, predictors: &[NamedPredictor]) -> State {
        let tunings = candidate.iter().zip(predictors).map(|(choice, named)| {
            let tuning = Tuning {
                instruction: self.instruction(choice.instruction).into(),
                demos: choice.demos.iter().map(|&demo| self.demo(demo).clone()).collect(),
                format: choice.format,
                nearest: choice.nearest.clone(),
                ..named.predictor.tuning().without_demos()
            };
            (named.name.clone(), tuning)
        });
        tunings.collect()
    }
}
