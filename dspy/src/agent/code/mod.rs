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
use self::run::Run;
use self::sandbox::AnySandbox;
pub use self::sandbox::{Execution, Sandbox};
use crate::adapter::{check_input, with_embedded_demos};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Lm, Request};
use crate::predict::Predict;
use crate::predict::ask::Asker;
use crate::program::rules::Rules;
use crate::program::{Predictor, Shape, Signature};
use crate::schema::{Schema, deserialize};
use crate::tool::{Runner, Tool, Tools};

/// The function through which code gives its answer.
const SUBMIT: &str = "submit";
/// The predictor's output field, named as in Python DSPy.
const CODE: &str = "generated_code";

/// What both modules are: a predictor of code, and the contract on what the code submits.
struct Coder<S: Signature> {
    asker: Asker,
    rules: Rules<S::Input, S::Output>,
    kit: Kit,
}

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
        super::check_limits(self.max_iters, &self.runner)
    }
}

impl<S: Signature> Coder<S> {
    fn new(predict: Predict<S>, style: Style, tools: Tools, max_iters: usize) -> Self {
        let Predict { mut asker, rules, .. } = predict;
        let shape = Arc::clone(&asker.predictor.shape);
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
        let mut predictor = Predictor::new(Shape { output, ..Shape::clone(&shape) }, "");
        predictor.tuning_mut().clone_from(asker.predictor.tuning());
        predictor.write_worked_with(|_, _, _| {
            let message = "a trace lacks the turns in which code was written, so they cannot be \
                           exported; `freeze` that predictor to leave it out";
            Err(Error::new(ErrorKind::Unsupported, message))
        });
        asker.predictor = predictor;
        let (sandbox, runner) = (Arc::new(JavaScript::new()), Runner::default());
        let kit = Kit { shape, style, sandbox, tools, runner, max_iters, max_tool_calls: 100 };
        Self { asker, rules, kit }
    }

    fn checked_input(&self, input: &S::Input) -> Result<String> {
        self.kit.check()?;
        check_input(&self.kit.shape.input, input, self.asker.typed)
    }

    fn first_request<'a>(&'a self, cx: &'a Context, input: &S::Input) -> Result<(Request, &'a Lm)> {
        let lm = self.asker.model(cx, 0).unwrap_or(cx.lm());
        let mut run = Run::<()>::new(&self.asker, &self.kit, cx, self.checked_input(input)?);
        Ok((Arc::unwrap_or_clone(run.request(lm)?.0), lm))
    }

    async fn forward(&self, cx: &Context, input: S::Input) -> Result<S::Output> {
        let judge = |json: &str| {
            let output = deserialize(json)?;
            self.rules.judge(&input, &output).map(|missed| (output, missed))
        };
        let json = self.checked_input(&input)?;
        let own = with_embedded_demos(&self.asker.predictor, cx, &json).await?;
        Run::new(&self.asker, &self.kit, own.as_ref().unwrap_or(cx), json).finish(&judge).await
    }
}

impl<S: Signature> Clone for Coder<S> {
    fn clone(&self) -> Self {
        Self { asker: self.asker.clone(), rules: self.rules.clone(), kit: self.kit.clone() }
    }
}
