//! Each instruction and demo of a search, kept once, so that a candidate is a few numbers.

use std::collections::HashMap;
use std::sync::Arc;

use super::task::{Data, Part};
use crate::program::{Demo, Format, Nearest, State, Tuning};
use crate::util::stored::sha256;

/// A choice for each of the program's parts.
pub(crate) type Candidate = Vec<Choice>;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Choice {
    pub instruction: usize,
    pub demos: Vec<usize>,
    pub format: Format,
    pub nearest: Option<Nearest>,
}

#[derive(Default)]
pub(crate) struct Stock {
    /// Each text, with the instruction that it is a rewrite of.
    instructions: Vec<(String, Option<usize>)>,
    demos: Vec<StockedDemo>,
    demo_places: HashMap<([u8; 32], Option<usize>), usize>,
}

struct StockedDemo {
    demo: Demo,
    /// The row that it was made from.
    source: Option<usize>,
    bytes: usize,
}

impl Stock {
    pub fn original(&mut self, parts: &[Part], data: &Data) -> Candidate {
        let choice = |part: &Part| {
            let Tuning { instruction, demos, format, nearest, .. } = part.predictor.tuning();
            Choice {
                instruction: self.add_instruction(instruction.clone(), None),
                demos: demos
                    .iter()
                    .map(|it| self.add_demo(it.clone(), data.source_of(it)))
                    .collect(),
                format: *format,
                nearest: nearest.clone(),
            }
        };
        parts.iter().map(choice).collect()
    }

    pub fn add_instruction(&mut self, text: String, parent: Option<usize>) -> usize {
        self.instructions.iter().position(|known| known.0 == text).unwrap_or_else(|| {
            self.instructions.push((text, parent));
            self.instructions.len() - 1
        })
    }

    pub fn add_demo(&mut self, demo: Demo, source: Option<usize>) -> usize {
        let json = serde_json::to_vec(&demo).unwrap_or_default();
        *self.demo_places.entry((sha256(&json), source)).or_insert_with(|| {
            self.demos.push(StockedDemo { demo, source, bytes: json.len() });
            self.demos.len() - 1
        })
    }

    pub fn instruction(&self, id: usize) -> &str {
        &self.instructions[id].0
    }

    pub fn parent_of(&self, instruction: usize) -> Option<usize> {
        self.instructions[instruction].1
    }

    pub fn demo(&self, id: usize) -> &Demo {
        &self.demos[id].demo
    }

    pub fn source_of(&self, demo: usize) -> Option<usize> {
        self.demos[demo].source
    }

    /// Takes out the demos that were made from `row`.
    pub fn hide(&self, candidate: &mut Arc<Candidate>, row: usize) {
        let is_of_row = |demo: &usize| self.source_of(*demo) == Some(row);
        if candidate.iter().flat_map(|choice| &choice.demos).any(is_of_row) {
            for choice in Arc::make_mut(candidate) {
                choice.demos.retain(|demo| !is_of_row(demo));
            }
        }
    }

    /// About how much text the instruction and the demos put in a prompt.
    pub fn bytes(&self, choice: &Choice) -> usize {
        let all: usize = choice.demos.iter().map(|&demo| self.demos[demo].bytes).sum();
        let shown = choice.nearest.as_ref().map_or(usize::MAX, |it| it.k).min(choice.demos.len());
        self.instruction(choice.instruction).len() + all * shown / choice.demos.len().max(1)
    }

    pub fn state(&self, candidate: &Candidate, parts: &[Part]) -> State {
        let tuning = |(choice, part): (&Choice, &Part)| {
            let tuning = Tuning {
                instruction: self.instruction(choice.instruction).into(),
                demos: choice.demos.iter().map(|&demo| self.demo(demo).clone()).collect(),
                descriptions: part.predictor.tuning().descriptions.clone(),
                format: choice.format,
                nearest: choice.nearest.clone(),
            };
            (part.name.clone(), tuning)
        };
        candidate.iter().zip(parts).map(tuning).collect()
    }
}
