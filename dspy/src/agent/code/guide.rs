//! The part of the system message that says what the code has and must do. No optimizer changes it.

use serde_json::Value;

use super::{CODE, CodeStyle, CodeWriting};
use crate::adapter::described;
use crate::program::Tuning;

pub(super) fn write(strategy: &CodeWriting, tuning: &Tuning) -> String {
    let names: Vec<_> = strategy.variables().chain(strategy.functions()).collect();
    let mut lines = vec![
        format!("Do this by writing a program in `{CODE}`. It is run for you."),
        strategy.sandbox.guide(&names),
    ];
    if strategy.variables().next().is_some() {
        let inputs = strategy.settings.shape.input.without_descriptions().compact();
        lines.push(format!("The inputs are already global variables: {inputs}"));
    }
    if !strategy.settings.tools.is_empty() {
        lines.push("These functions take one object, and return a value or throw:".into());
        for tool in &strategy.settings.tools {
            let name = tool.name();
            let parameters = tool.parameters().compact();
            lines.push(format!("- {name}({parameters}): {}", tool.description()));
        }
    }
    let submit =
        format!("submit({})", described(&strategy.settings.shape.output, tuning).compact());
    lines.push(match strategy.style {
        CodeStyle::OneProgram => format!(
            "Nobody sees what the program prints. Its last line must give the answer by calling \
             {submit}"
        ),
        CodeStyle::Steps => format!(
            "You may work in steps: you are shown what each prints, and its variables are kept. \
             Give the answer by calling {submit}"
        ),
    });
    // Shown as turns, demos that have no code would teach the model to write none.
    for demo in tuning.demos.iter().filter(|demo| !demo.output.contains_key(CODE)) {
        let input = Value::from(demo.input.clone());
        let output = Value::from(demo.output.clone());
        lines.push(format!("For the inputs {input}, the right answer is {output}"));
    }
    lines.join("\n")
}
