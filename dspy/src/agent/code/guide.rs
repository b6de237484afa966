//! The part of the system message that says what the code has and must do. No optimizer changes it.

use serde_json::Value;

use super::{CODE, Kit, Style};
use crate::adapter::described;
use crate::program::Tuning;

pub(super) fn write(kit: &Kit, tuning: &Tuning) -> String {
    let names: Vec<_> = kit.variables().chain(kit.functions()).collect();
    let mut lines = vec![
        format!("Do this by writing a program in `{CODE}`. It is run for you."),
        kit.sandbox.guide(&names),
    ];
    if kit.variables().next().is_some() {
        let inputs = kit.shape.input.without_descriptions().compact();
        lines.push(format!("The inputs are already global variables: {inputs}"));
    }
    if !kit.tools.is_empty() {
        lines.push("These functions take one object, and return a value or throw:".into());
        for tool in &kit.tools {
            let (name, parameters) = (tool.name(), tool.parameters().compact());
            lines.push(format!("- {name}({parameters}): {}", tool.description()));
        }
    }
    let submit = format!("submit({})", described(&kit.shape.output, tuning).compact());
    lines.push(match kit.style {
        Style::OneProgram => format!("The program must end by calling {submit}"),
        Style::Steps => format!(
            "You may work in steps: you are shown what each prints, and its variables are kept. \
             Give the answer by calling {submit}"
        ),
    });
    // Shown as turns, demos that have no code would teach the model to write none.
    for demo in tuning.demos.iter().filter(|it| !it.output.contains_key(CODE)) {
        let (input, output) = (Value::from(demo.input.clone()), Value::from(demo.output.clone()));
        lines.push(format!("For the inputs {input}, the right answer is {output}"));
    }
    lines.join("\n")
}
