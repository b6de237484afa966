//! A run as a demo. Its output has the trajectory beside the signature's fields, and is shown to a
//! model as the calls and results that it would have seen itself.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::SUBMIT;
use super::turn::{self, CallStyle, Observation, Turn};
use crate::adapter::{Earlier, STEPS_HEADING, WriteAnswer};
use crate::agent::transcript::say;
use crate::predict::with_leading_field;
use crate::record::{Step, describe_steps};
use crate::schema::Schema;
use crate::tool::Tools;

/// A [`Step`] as a demo stores it.
#[derive(Serialize, Deserialize)]
pub(super) struct DemoStep {
    /// Steps with the same number were called together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    turn: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    thought: Option<String>,
    tool: String,
    arguments: Value,
    observation: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_error: bool,
}

impl DemoStep {
    pub fn new(turn: usize, step: Step) -> Self {
        let observation = step.later_observation().to_owned();
        let Step { thought, tool, arguments, is_error, .. } = step;
        Self { turn: Some(turn), thought, tool, arguments, observation, is_error }
    }
}

/// `trajectory`, unless the signature has an output of that name.
fn field_name(output: &Schema) -> String {
    let mut name = "trajectory".to_owned();
    while output.graph().fields().iter().any(|field| field.name == name) {
        name.insert_str(0, "tool_");
    }
    name
}

/// The schema of a demo's output.
pub(super) fn with_trajectory(output: &Schema, tools: &Tools) -> Schema {
    // An optimizer that writes instructions learns of the tools only from here.
    let tools = tools.iter().map(|tool| format!("\n- {}: {}", tool.name(), tool.description()));
    let field = json!({
        "description": format!("The calls made before answering, to these tools:{}", String::from_iter(tools)),
        "type": "array",
        "items": {
            "type": "object",
            "properties": {
                "turn": { "type": "integer" },
                "thought": { "type": "string" },
                "tool": { "type": "string" },
                "arguments": {},
                "observation": { "type": "string" },
                "is_error": { "type": "boolean" },
            },
            "required": ["tool", "arguments", "observation"],
        },
    });
    let name = field_name(output);
    output.edited(|schema| *schema = with_leading_field(schema.take(), &name, field, false))
}

/// A demo's output, from the steps and the JSON that was submitted after them.
pub(super) fn output(schema: &Schema, steps: &[DemoStep], submitted: &str) -> String {
    let mut fields = Map::from_iter([(field_name(schema), json!(steps))]);
    fields.extend(serde_json::from_str::<Map<_, _>>(submitted).unwrap_or_default());
    Value::from(fields).to_string()
}

pub(super) fn writer(style: CallStyle, output: &Schema, tools: &Tools) -> WriteAnswer {
    let field = field_name(output);
    let names: Vec<String> = tools.iter().map(|tool| tool.name().into()).collect();
    Box::new(move |earlier, answer, messages| {
        let steps = match earlier {
            Earlier::Demo(demo) => {
                let steps = demo.output.get(&field);
                let steps = steps.and_then(|steps| Vec::<DemoStep>::deserialize(steps).ok());
                if steps.is_none() && !names.is_empty() {
                    // Or it would teach the model to answer without looking.
                    say(messages, "(This example leaves out the tool calls.)");
                }
                let mut steps = steps.unwrap_or_default();
                steps.retain(|step| names.contains(&step.tool));
                steps
            }
            Earlier::Turn(steps) if steps.iter().all(|step| names.contains(&step.tool)) => {
                let numbered = steps.iter().cloned().enumerate();
                numbered.map(|(number, step)| DemoStep::new(number, step)).collect()
            }
            // Shown as calls, another agent's tools would look like this one's to use.
            Earlier::Turn(steps) => {
                say(messages, &describe_steps(STEPS_HEADING, steps));
                Vec::new()
            }
        };
        for together in steps.chunk_by(|a, b| a.turn.is_some() && a.turn == b.turn) {
            let mut turn = Turn { thought: together[0].thought.clone(), ..Turn::default() };
            for (index, step) in together.iter().enumerate() {
                let arguments = step.arguments.to_string();
                turn.calls.push(turn::call(messages.len(), index, &step.tool, arguments));
                turn.observations.push(Observation::new(&step.observation, step.is_error));
            }
            turn.write(style, messages);
        }
        let Some(answer) = answer else { return };
        let submit = turn::call(messages.len(), 0, SUBMIT, Value::from(answer).to_string());
        let mut turn = Turn { calls: vec![submit], ..Turn::default() };
        // An API wants a result for every call.
        if style == CallStyle::Native {
            turn.observations.push(Observation::new("Accepted.", false));
        }
        turn.write(style, messages);
    })
}
