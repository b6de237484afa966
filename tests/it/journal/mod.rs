//! Runs that pause, crash and go on.

mod approval;
mod changes;
mod crashes;
mod formats;
mod nesting;
mod replay;
mod spending;
pub mod stores;

use std::sync::{Arc, Mutex};

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Part, PendingCall, Price, Reply, Request, Role, ToolCall, Usage};
use serde_json::json;

use crate::common::{Qa, QaInput, QaOutput};

/// What the tools have done. It is a value on the context.
#[derive(Clone, Default)]
pub struct Effects(Arc<Mutex<Vec<String>>>);

impl Effects {
    fn add(cx: &Context, effect: String) -> String {
        cx.value::<Self>().unwrap().0.lock().unwrap().push(effect.clone());
        effect
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// Refund an order.
#[tool(needs_approval)]
async fn refund(cx: &Context, question: String) -> String {
    Effects::add(cx, format!("refunded {question}"))
}

/// Send a mail.
#[tool]
fn mail(cx: &Context, question: String) -> String {
    Effects::add(cx, format!("mailed {question}"))
}

pub fn agent() -> ReAct<Qa> {
    ReAct::new(tools![refund, mail]).unwrap()
}

/// Follows the plan in the question, and then submits the tools' results. In a plan, `;` ends a
/// turn and `|` stands between the calls of one. A call is a tool's name and its argument.
pub fn follow_plan(request: &Request) -> Result<Reply> {
    let input: QaInput = serde_json::from_str(&request.caller().unwrap().input).unwrap();
    let reply = Reply::new("").with_usage(Usage::new(90, 10));
    if request.tools.is_empty() {
        return Ok(reply.with_text(crate::common::answer(&input.question)));
    }
    let turn = request.messages.iter().filter(|message| message.role == Role::Assistant).count();
    let call = |number: usize, name: &str, arguments: serde_json::Value| ToolCall {
        id: format!("call_{turn}_{number}"),
        name: name.into(),
        arguments: arguments.to_string(),
    };
    let Some(calls) = input.question.split(';').nth(turn) else {
        let parts = request.messages.iter().flat_map(|message| &message.parts);
        let results = parts.filter_map(|part| match part {
            Part::ToolResult(result) => Some(&result.content[..]),
            _ => None,
        });
        let answer = Vec::from_iter(results).join(", ");
        return Ok(reply.with_tool_call(call(0, "submit", json!({ "answer": answer }))));
    };
    Ok(calls.split('|').enumerate().fold(reply, |reply, (number, text)| {
        let (name, argument) = text.split_once(' ').unwrap();
        reply.with_tool_call(call(number, name, json!({ "question": argument })))
    }))
}

/// A model that follows plans, and the tools' effects.
pub struct World {
    pub model: Scripted,
    pub effects: Effects,
}

impl World {
    pub fn new() -> Self {
        Self { model: Scripted::new().otherwise(follow_plan), effects: Effects::default() }
    }

    fn lm(&self, name: &str) -> Lm {
        self.model.builder(name).supports_tools(true).price(Price::new(1.0, 1.0)).build().unwrap()
    }

    /// A context that shares nothing with earlier ones, as another process would have.
    pub fn cx(&self) -> Context {
        Context::new(self.lm("planner")).with_value(self.effects.clone())
    }
}

pub fn plan(text: &str) -> QaInput {
    QaInput::new(text)
}

/// The paused run, after a trip through JSON.
pub fn paused<T>(outcome: Result<RunOutcome<T>>) -> PausedRun {
    let RunOutcome::Paused(run) = outcome.unwrap() else { panic!("the run did not pause") };
    serde_json::from_str(&serde_json::to_string(&run).unwrap()).unwrap()
}

pub fn done<T>(outcome: Result<RunOutcome<T>>) -> Prediction<T> {
    match outcome.unwrap() {
        RunOutcome::Done(prediction) => prediction,
        RunOutcome::Paused(run) => panic!("{run:?}"),
    }
}

pub fn approve_all(mut run: PausedRun) -> PausedRun {
    for PendingCall { id, .. } in run.pending().to_vec() {
        run.approve(&id).unwrap();
    }
    run
}

/// A module with this `forward`, which is given an agent.
fn program<F: Future<Output = Result<String>> + Send + 'static>(
    forward: impl Fn(Context, ReAct<Qa>) -> F + Send + Sync,
) -> impl Module<Input = (), Output = String> {
    #[derive(Parameters)]
    struct Program<F> {
        agent: ReAct<Qa>,
        #[parameters(skip)]
        forward: F,
    }

    impl<F, Run> Module for Program<F>
    where
        F: Fn(Context, ReAct<Qa>) -> Run + Send + Sync,
        Run: Future<Output = Result<String>> + Send,
    {
        type Input = ();
        type Output = String;

        async fn forward(&self, cx: &Context, (): ()) -> Result<String> {
            (self.forward)(cx.clone(), self.agent.clone()).await
        }
    }

    Program { agent: agent(), forward }
}

async fn ask(cx: &Context, agent: &ReAct<Qa>, text: &str) -> Result<String> {
    Ok(agent.call(cx, plan(text)).await?.into_inner().answer)
}
