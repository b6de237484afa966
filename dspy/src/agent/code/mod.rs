//! Modules in which a model writes code, and a sandbox runs it.

mod guide;
mod host;
mod javascript;
mod modules;
mod run;
mod sandbox;

use std::sync::Arc;

use serde_json::json;

pub use self::host::Host;
pub use self::javascript::JavaScript;
pub use self::modules::{CodeAct, ProgramOfThought};
use self::sandbox::AnySandbox;
pub use self::sandbox::{Execution, Sandbox};
use super::module::{SUBMIT, check_limits};
use crate::error::{Error, ErrorKind, Result};
use crate::predict::ask::Asker;
use crate::program::Shape;
use crate::schema::Schema;
use crate::tool::{Runner, Tool, Tools};

/// The predictor's output field, named as in Python DSPy.
const CODE: &str = "generated_code";

/// What a module that writes code has, and a predictor does not.
#[derive(Clone)]
struct Kit {
    /// The signature's own shape. The predictor's output is code.
    shape: Arc<Shape>,
    style: Style,
    sandbox: Arc<dyn AnySandbox>,
    tools: Tools,
    runner: Runner,
    max_iters: usize,
    max_tool_calls: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Each try starts afresh, and has to submit.
    OneProgram,
    /// Variables last from step to step.
    Steps,
}

impl Kit {
    /// Turns `asker` into a predictor of code.
    fn new(asker: &mut Asker, style: Style, tools: Tools, max_iters: usize) -> Self {
        let output = Schema::of::<()>().edited(|schema| {
            *schema = json!({
                "type": "object",
                "properties": {
                    "reasoning": { "type": "string", "description": "A short plan." },
                    CODE: { "type": "string" },
                },
                "required": ["reasoning", CODE],
            });
        });
        let shape = asker.reshape(output);
        asker.predictor.write_worked_with(|_, _, _| {
            let message = "a trace lacks the turns in which code was written, so they cannot be \
                           exported; `freeze` that predictor to leave it out";
            Err(Error::new(ErrorKind::Unsupported, message))
        });
        let (sandbox, runner) = (Arc::new(JavaScript::new()), Runner::default());
        Self { shape, style, sandbox, tools, runner, max_iters, max_tool_calls: 100 }
    }

    fn variables(&self) -> impl Iterator<Item = &str> {
        self.shape.input.graph().fields().iter().map(|field| &field.name[..])
    }

    fn functions(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(Tool::name).chain([SUBMIT])
    }

    fn check(&self) -> Result<()> {
        self.tools.check()?;
        let is_taken = |name: &&str| *name == SUBMIT || self.variables().any(|it| it == *name);
        let clash = self.tools.iter().map(Tool::name).find(is_taken);
        if let Some(name) = clash.or_else(|| self.variables().find(|it| *it == SUBMIT)) {
            let message = format!(
                "the code would have two things named `{name}`; rename the tool or the input"
            );
            return Err(Error::new(ErrorKind::Config, message));
        }
        check_limits(self.max_iters, &self.runner)
    }
}
