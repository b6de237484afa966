//! How the code modules prompt, read and act: the model writes code, and a sandbox runs it.

use std::time::Duration;
use std::time::SystemTime;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::sandbox::AnySession;
use super::{CODE, CodeStyle, CodeWriting, Execution, Host, guide};
use crate::agent::feedback::rejection_reasons;
use crate::agent::module::AgentSettings;
use crate::agent::state::Position;
use crate::agent::strategy::{Opening, Reading, Strategy, TurnScope, tool_context};
use crate::agent::transcript::say;
use crate::context::Event;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::{Lm, Message, Part, Reply, Request};
use crate::predict::REASONING;
use crate::predict::ask::ModelPrompt;
use crate::predict::attempt::{PredictorCall, Verdict};
use crate::program::Update;
use crate::record::Step;
use crate::schema::deserialize;
use crate::schema::read::unfenced;

/// What a run of code is called in the trajectory.
const STEP_NAME: &str = "run_code";
const LAST_STEP: &str = "This is your last step. Call `submit` in it if you have the answer.";

#[derive(Default)]
pub(super) struct CodeMemory {
    session: AnySession,
    /// The first step that ran well, which needs no earlier one to make sense as a demo.
    first_step: Option<Program>,
}

/// A reply, decoded.
#[derive(Clone)]
pub(super) struct Program {
    json: String,
    reasoning: String,
    code: String,
}

pub(super) enum CodeTurn {
    /// The reply held code, which was run.
    Ran {
        program: Program,
        printed: String,
        latency: Duration,
        observation: String,
        /// The tool calls that the code made, in short.
        steps: Vec<Step>,
    },
    /// The reply could not be decoded. These messages quote it, and say why.
    Undecodable(Vec<Message>),
    Empty,
}

impl Strategy for CodeWriting {
    type Prompt = ModelPrompt;
    type Turn = CodeTurn;
    type Memory = CodeMemory;

    const DROPPED_TURNS_NOTE: &'static str = "(Your earliest code is no longer shown.)";
    const NULL_OMITS: bool = false;

    fn settings(&self) -> &AgentSettings {
        &self.settings
    }

    fn settings_mut(&mut self) -> &mut AgentSettings {
        &mut self.settings
    }

    fn check(&self) -> Result<()> {
        self.check_names()?;
        self.settings.check_limits()
    }

    fn max_turns(&self) -> usize {
        self.settings.max_iters
    }

    fn demands_answer(&self, position: Position) -> bool {
        self.style == CodeStyle::Steps && position.is_last && position.number > 0
    }

    fn open(&self, call: &PredictorCall<'_>, lm: &Lm) -> Result<Opening<ModelPrompt>> {
        let (mut request, prompt) = call.asker.request(call.cx, lm, &call.shown_input())?;
        let guide = guide::write(self, &prompt.tuning);
        match request.messages.first_mut().and_then(|system| system.parts.last_mut()) {
            Some(Part::Text(text)) => text.extend(["\n", &guide]),
            _ => request.messages.insert(0, Message::system(guide)),
        }
        let enforcement = prompt.prompt.enforcement.clone();
        Ok(Opening { request, enforcement, streaming: prompt.streaming(), prompt })
    }

    fn write_turn(
        _: &CodeMemory,
        prompt: &ModelPrompt,
        turn: &CodeTurn,
        messages: &mut Vec<Message>,
    ) -> Result<()> {
        match turn {
            CodeTurn::Ran { program, observation, .. } => {
                let reply = match &prompt.alias {
                    Some(alias) => alias.rename_in_output(&program.json)?,
                    None => program.json.clone(),
                };
                messages.extend([Message::assistant(reply), Message::user(observation)]);
            }
            CodeTurn::Undecodable(feedback) => messages.extend_from_slice(feedback),
            CodeTurn::Empty => {
                say(messages, &format!("Your reply was empty. Write a program in `{CODE}`."));
            }
        }
        Ok(())
    }

    fn prepare(
        &self,
        _: &mut CodeMemory,
        _: &ModelPrompt,
        _: &Lm,
        position: Position,
        request: &mut Request,
    ) {
        if self.demands_answer(position) {
            say(&mut request.messages, LAST_STEP);
        }
    }

    async fn read(
        &self,
        scope: TurnScope<'_, CodeMemory>,
        prompt: &ModelPrompt,
        reply: &Reply,
    ) -> Result<(CodeTurn, Reading)> {
        let as_json = |json: &str| Ok((deserialize::<Value>(json)?, Vec::new()));
        let judged = match scope.call.asker.decode(prompt, &scope.call.input, reply, &as_json) {
            Ok(judged) => judged,
            Err(error) if error.is_misfit() => {
                let feedback = prompt.prompt.feedback(reply.text(), error.failures());
                let verdict = Verdict::NoAction(error.with_raw_reply(reply.text()));
                return Ok((CodeTurn::Undecodable(feedback.into()), Reading::Other(verdict)));
            }
            Err(error) => return Err(error),
        };
        let field = |name: &str| judged.output[name].as_str().unwrap_or_default();
        let reasoning = field(REASONING).into();
        let code = unfenced(field(CODE)).into();
        // Only running the code tells whether it holds an answer.
        Ok(self.run(scope, Program { json: judged.json, reasoning, code }).await)
    }

    fn remind(_: &ModelPrompt, _: &Error) -> CodeTurn {
        CodeTurn::Empty
    }

    async fn act(
        &self,
        scope: TurnScope<'_, CodeMemory>,
        turn: &mut CodeTurn,
        verdict: &Verdict,
    ) -> Result<()> {
        let CodeTurn::Ran { program, printed, latency, observation, .. } = turn else {
            return Ok(());
        };
        *observation = self.observation(&std::mem::take(printed), verdict);
        let step = Step {
            thought: Some(program.reasoning.clone()),
            tool: STEP_NAME.into(),
            arguments: json!({ "code": program.code }),
            observation: observation.clone(),
            is_error: verdict.error().is_some(),
            is_running: false,
        };
        let cx = tool_context(scope.call);
        cx.emit_with(|path| Event::ToolEnd { path, step: step.clone(), latency: *latency });
        cx.record_step(scope.call.name, step);
        Ok(())
    }

    fn steps(turn: &CodeTurn) -> Vec<Step> {
        match turn {
            CodeTurn::Ran { steps, .. } => steps.clone(),
            CodeTurn::Undecodable(_) | CodeTurn::Empty => Vec::new(),
        }
    }

    fn trace(
        &self,
        memory: &CodeMemory,
        turn: &CodeTurn,
        answer: &str,
    ) -> (String, Option<String>) {
        match (&memory.first_step, turn) {
            (Some(program), _) | (None, CodeTurn::Ran { program, .. }) => {
                (program.json.clone(), Some(program.reasoning.clone()))
            }
            (None, _) => (answer.into(), None),
        }
    }
}

impl CodeWriting {
    async fn run(&self, scope: TurnScope<'_, CodeMemory>, program: Program) -> (CodeTurn, Reading) {
        let cx = tool_context(scope.call);
        let TurnScope { call, memory, .. } = scope;
        let mut host = Host::new(&cx, self.clone(), call.name, &call.input);
        let started = Instant::now();
        cx.emit_with(|path| Event::ToolStart {
            path,
            tool: STEP_NAME.into(),
            arguments: json!({ "code": program.code }),
        });
        if cx.wants_updates() {
            let arguments = json!({ "code": program.code });
            cx.send_update(Update::ToolStart { tool: STEP_NAME.into(), arguments });
        }
        if self.style == CodeStyle::OneProgram {
            memory.session = None;
        }
        if cx.has_journal() && memory.session.is_none() {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
            host.first_start = cx.once("sandbox", |_| async move { Ok(now) }).await.ok();
        }
        let running = self.sandbox.run(&mut memory.session, &program.code, &host);
        let execution = tokio::select! {
            biased;
            Some(error) = host.fatal_error() => Err(error),
            execution = cx.in_time(running) => execution,
        };
        let (printed, reading) = match execution {
            Ok(Execution { output, error: None }) => {
                (output, self.read_answers(memory, &program, host.take_answers()))
            }
            Ok(Execution { output, error: Some(error) }) => {
                (output, code_failed(&self.settings.runner.shorten(error), &program))
            }
            Err(error) => (String::new(), Reading::Other(Verdict::Fatal(error))),
        };
        let latency = started.elapsed();
        let steps = host.take_steps();
        (CodeTurn::Ran { program, printed, latency, observation: String::new(), steps }, reading)
    }

    /// Reads what a piece of code submitted on its way to its end.
    fn read_answers(
        &self,
        memory: &mut CodeMemory,
        program: &Program,
        mut answers: Vec<String>,
    ) -> Reading {
        if answers.len() > 1 {
            return code_failed("it submitted different answers; call `submit` once", program);
        }
        match (answers.pop(), self.style) {
            (Some(answer), _) => Reading::Submitted(answer),
            (None, CodeStyle::OneProgram) => {
                code_failed("it never called `submit`, and printing gives no answer", program)
            }
            (None, CodeStyle::Steps) => {
                memory.first_step.get_or_insert_with(|| program.clone());
                Reading::Other(Verdict::Continued)
            }
        }
    }

    /// What the model is told of a piece of code that it wrote.
    fn observation(&self, printed: &str, verdict: &Verdict) -> String {
        let retry = match self.style {
            CodeStyle::OneProgram => "Write the whole program again, corrected.",
            CodeStyle::Steps => "Correct it.",
        };
        let ending = match verdict {
            Verdict::Accepted => "The answer was accepted.".into(),
            Verdict::Continued if printed.trim().is_empty() => "The code printed nothing.".into(),
            Verdict::Continued => String::new(),
            Verdict::Rejected(error) | Verdict::MissedSuggestion(error) => {
                format!("The answer was rejected:\n{}{retry}", rejection_reasons(error))
            }
            Verdict::ActionFailed(error) | Verdict::NoAction(error) => {
                format!("Error: {error}\n{retry}")
            }
            Verdict::Failed(error) | Verdict::Fatal(error) => format!("Error: {error}"),
        };
        let output = match printed.trim_end() {
            "" => String::new(),
            text => format!("Output:\n{}\n", self.settings.runner.shorten(text.into())),
        };
        format!("{output}{ending}").trim_end().into()
    }
}

fn code_failed(cause: &str, program: &Program) -> Reading {
    let error = Error::new(ErrorKind::Other, format!("the code failed: {cause}"));
    Reading::Other(Verdict::ActionFailed(error.with_raw_reply(&program.json)))
}
