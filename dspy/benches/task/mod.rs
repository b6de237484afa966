//! Numbered questions, and a program that answers them in two steps. The optimizers' tests use it too.

use std::ops::Range;

use dspy::prelude::*;

sig!(
    /// Answer the question.
    pub Qa: question -> answer
);
sig!(pub Find: question -> clue);
sig!(pub Solve: question, clue -> answer);

pub type Ex = ExampleOf<Qa>;

#[derive(Parameters, Default)]
pub struct TwoSteps {
    pub find: Predict<Find>,
    pub solve: Predict<Solve>,
}

impl Module for TwoSteps {
    type Input = QaInput;
    type Output = QaOutput;

    async fn forward(&self, cx: &Context, input: QaInput) -> Result<QaOutput> {
        let clue = self.find.call(cx, FindInput::new(&input.question)).await?.into_inner().clue;
        let solved = self.solve.call(cx, SolveInput::new(input.question, clue)).await?;
        Ok(QaOutput { answer: solved.into_inner().answer })
    }
}

pub fn examples(numbers: Range<u32>) -> Vec<Ex> {
    let example = |number| {
        Example::new(QaInput::new(format!("Q{number}?")), QaOutput { answer: format!("A{number}") })
    };
    numbers.map(example).collect()
}

pub fn exact(example: &Ex, out: &QaOutput) -> bool {
    example.expected == *out
}
