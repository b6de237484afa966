use serde::{Deserialize, Serialize};

use super::Signature;

/// An input with its label. The label's type is free, so it may cover only some outputs.
///
/// ```
/// # use dspy::prelude::*;
/// sig!(Qa: question -> answer);
///
/// let whole: ExampleOf<Qa> = Example::new(QaInput::new("2 + 2?"), QaOutput { answer: "4".into() });
/// let just_a_number: Example<QaInput, u32> = Example::new(QaInput::new("2 + 2?"), 4);
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Example<Input, Label> {
    /// What the program is given.
    pub input: Input,
    /// What it should give.
    pub expected: Label,
}

/// An [`Example`] labelled with a signature's whole output.
pub type ExampleOf<S> = Example<<S as Signature>::Input, <S as Signature>::Output>;

impl<Input, Label> Example<Input, Label> {
    /// An example with this input and label.
    pub fn new(input: Input, expected: Label) -> Self {
        Self { input, expected }
    }
}
