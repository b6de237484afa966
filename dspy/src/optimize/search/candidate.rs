//! Candidates, and the store that keeps each instruction and demo once so that they stay small.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::Result;
use crate::lm::Lora;
use crate::lm::estimate::text_tokens;
use crate::optimize::dataset::Dataset;
use crate::optimize::predictors::NamedPredictor;
use crate::program::{Demo, Format, Nearest, State, Tuning};
use crate::util::options::bad_option;
use crate::util::stored::sha256;

/// What a chat template puts around a demo's two messages, beyond the JSON that is counted here.
const DEMO_FRAME_TOKENS: u64 = 4;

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
    /// The adapter that an embedded model answers with.
    pub lora: Option<Lora>,
}

impl Choice {
    /// Shows these demos in every call.
    pub fn set_demos(&mut self, demos: Vec<DemoId>) {
        self.demos = demos;
        self.nearest = None;
    }

    /// How many demos one call shows.
    pub fn shown_demos(&self) -> usize {
        self.nearest.as_ref().map_or(usize::MAX, |nearest| nearest.k).min(self.demos.len())
    }

    /// Has each call show at most this many demos: the nearest ones, or else the first.
    pub fn show_at_most(&mut self, count: usize) {
        match &mut self.nearest {
            Some(_) if count == 0 => self.set_demos(Vec::new()),
            Some(nearest) => nearest.k = nearest.k.min(count),
            None => self.demos.truncate(count),
        }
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
    tokens: u64,
}

struct StoredDemo {
    demo: Demo,
    /// The row that it was made from.
    source: Option<usize>,
    tokens: u64,
}

impl PromptStore {
    pub fn add_original(&mut self, predictors: &[NamedPredictor], dataset: &Dataset) -> Candidate {
        let mut candidate = Vec::new();
        for named in predictors {
            let Tuning { instruction, demos, format, nearest, lora, .. } = named.predictor.tuning();
            let instruction = self.add_instruction(instruction.clone(), None);
            let demos =
                demos.iter().map(|demo| self.add_demo(demo.clone(), dataset.source_of(demo)));
            candidate.push(Choice {
                instruction,
                demos: demos.collect(),
                format: *format,
                nearest: nearest.clone(),
                lora: lora.clone(),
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
        self.instructions.push(StoredInstruction { tokens: text_tokens(&text), text, parent });
        InstructionId(self.instructions.len() - 1)
    }

    pub fn add_demo(&mut self, demo: Demo, source: Option<usize>) -> DemoId {
        let json = serde_json::to_string(&demo).unwrap_or_default();
        *self.demo_ids.entry((sha256(&json), source)).or_insert_with(|| {
            let tokens = text_tokens(&json) + DEMO_FRAME_TOKENS;
            self.demos.push(StoredDemo { demo, source, tokens });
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

    /// About how many tokens the instruction and the demos put in a mean prompt.
    pub fn mean_tokens(&self, choice: &Choice) -> u64 {
        let all_demos: u64 = choice.demos.iter().map(|demo| self.demos[demo.0].tokens).sum();
        let shown = all_demos * choice.shown_demos() as u64 / choice.demos.len().max(1) as u64;
        self.instructions[choice.instruction.0].tokens + shown
    }

    /// The same for the longest prompt, where each call chooses its demos.
    pub fn most_tokens(&self, choice: &Choice) -> u64 {
        let mut lengths: Vec<_> = choice.demos.iter().map(|id| self.demos[id.0].tokens).collect();
        lengths.sort_unstable();
        let longest: u64 = lengths.iter().rev().take(choice.shown_demos()).sum();
        self.instructions[choice.instruction.0].tokens + longest
    }

    pub fn state(&self, candidate: &Candidate, predictors: &[NamedPredictor]) -> State {
        let tunings = candidate.iter().zip(predictors).map(|(choice, named)| {
            let tuning = Tuning {
                instruction: self.instruction(choice.instruction).into(),
                demos: choice.demos.iter().map(|&demo| self.demo(demo).clone()).collect(),
                format: choice.format,
                nearest: choice.nearest.clone(),
                lora: choice.lora.clone(),
                ..named.predictor.tuning().without_demos()
            };
            (named.name.clone(), tuning)
        });
        tunings.collect()
    }
}
