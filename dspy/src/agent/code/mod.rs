//! Modules in which a model writes code, and a sandbox runs it.

mod code_act;
mod guide;
mod host;
mod javascript;
mod program_of_thought;
mod sandbox;
mod strategy;

use std::sync::Arc;

use serde_json::json;

pub use self::code_act::CodeAct;
pub use self::host::Host;
pub use self::javascript::JavaScript;
pub use self::program_of_thought::ProgramOfThought;
use self::sandbox::AnySandbox;
pub use self::sandbox::{Execution, Sandbox};
use super::ConversationWriter;
use super::module::{AgentSettings, SUBMIT};
use crate::error::{Error, ErrorKind, Result};
use crate::predict::REASONING;
use crate::predict::ask::Asker;
use crate::schema::Schema;
use crate::tool::{Tool, ToolRunner, Tools};

/// The predictor's output field, named as in Python DSPy.
const CODE: &str = "generated_code";

/// The strategy of a module that writes code.
#[derive(Clone)]
struct CodeWriting {
    settings: AgentSettings,
    style: CodeStyle,
    sandbox: Arc<dyn AnySandbox>,
    max_tool_calls: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum CodeStyle {
    /// Each try starts afresh, and has to submit.
    OneProgram,
    /// Variables last from step to step.
    Steps,
}

impl CodeWriting {
    /// Turns `asker` into a predictor of code.
    fn new(asker: &mut Asker, style: CodeStyle, tools: Tools) -> Self {
        let (predictor_name, max_iters) = match style {
            CodeStyle::OneProgram => ("code_generate", 3),
            CodeStyle::Steps => ("codeact", 10),
        };
        let output = Schema::of::<()>().edited(|schema| {
            *schema = json!({
                "type": "object",
                "properties": {
                    REASONING: { "type": "string", "description": "A short plan." },
                    CODE: { "type": "string" },
                },
                "required": [REASONING, CODE],
            });
        });
        let shape = asker.reshape(output);
        asker.adds_reasoning = true;
        // Earlier turns are shown as JSON, so no other format may come from the context.
        asker.predictor.set_adapter(crate::JsonAdapter);
        asker.predictor.attach(ConversationWriter::new(|_, _, _| {
            let message = "a trace lacks the turns in which code was written, so they cannot be \
                           exported; `freeze` that predictor to leave it out";
            Err(Error::new(ErrorKind::Unsupported, message))
        }));
        let runner = ToolRunner::new();
        let settings = AgentSettings { predictor_name, shape, tools, runner, max_iters };
        Self { settings, style, sandbox: Arc::new(JavaScript::new()), max_tool_calls: 100 }
    }

    fn variables(&self) -> impl Iterator<Item = &str> {
        self.settings.shape.input.graph().fields().iter().map(|field| &field.name[..])
    }

    fn functions(&self) -> impl Iterator<Item = &str> {
        self.settings.tools.iter().map(Tool::name).chain([SUBMIT])
    }

    fn check_names(&self) -> Result<()> {
        self.settings.tools.check()?;
        let is_taken =
            |name: &&str| *name == SUBMIT || self.variables().any(|variable| variable == *name);
        let clash = self.settings.tools.iter().map(Tool::name).find(is_taken);
        if let Some(name) = clash.or_else(|| self.variables().find(|variable| *variable == SUBMIT))
        {
            let message = format!(
                "the code would have two things named `{name}`; rename the tool or the input"
            );
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok(())
    }
}
