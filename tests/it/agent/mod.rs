//! `ReAct`, with native tool calls and with a typed union of the tools.

#[cfg(feature = "code")]
mod code;
mod contracts;
mod conversations;
mod limits;
mod panics;
mod python;
mod steps;
mod streaming;
mod tools;
mod tuning;
mod wire;

use dspy::prelude::*;
use dspy::testing::Scripted;
use dspy::{Part, Reply, Request, ToolCall};
use serde_json::{Value, json};

sig!(
    /// Answer questions about the warehouse.
    Qa: question -> answer
);

/// Return how many of an item are in the warehouse.
#[tool]
async fn check_stock(
    /// The item's catalogue name.
    item: String,
) -> Result<u32, String> {
    match &item[..] {
        "mug" => Ok(12),
        "plate" => Ok(30),
        _ => Err(format!("no item is called {item}")),
    }
}

fn agent() -> ReAct<Qa> {
    ReAct::new(tools![check_stock]).unwrap()
}

fn question() -> QaInput {
    QaInput::new("How many mugs?")
}

type Call = (&'static str, Value);

fn stock(item: &str) -> Call {
    ("check_stock", json!({"item": item}))
}

fn submit(answer: &str) -> Call {
    ("submit", json!({"answer": answer}))
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Style {
    Native,
    Union,
}

const STYLES: [Style; 2] = [Style::Native, Style::Union];

impl Style {
    fn reply(self, calls: &[Call]) -> Reply {
        if self == Self::Native {
            return calls.iter().enumerate().fold(
                Reply::new("Hm."),
                |reply, (at, (name, arguments))| {
                    let id = format!("id{at}");
                    let name = (*name).into();
                    let arguments = arguments.to_string();
                    reply.with_tool_call(ToolCall { id, name, arguments })
                },
            );
        }
        let calls = calls.iter().map(|(name, arguments)| {
            let mut call = arguments.clone();
            call["_type"] = (*name).into();
            call
        });
        Reply::new(json!({"thought": "Hm.", "calls": Vec::from_iter(calls)}).to_string())
    }

    fn lm(self, script: &Scripted) -> Lm {
        script.builder("scripted").supports_tools(self == Self::Native).build().unwrap()
    }

    fn context(self, script: &Scripted) -> Context {
        Context::new(self.lm(script))
    }

    /// A model that makes these calls, a list for each turn.
    fn play(self, turns: &[&[Call]]) -> (Scripted, Context) {
        let script =
            turns.iter().fold(Scripted::new(), |script, calls| script.then(Ok(self.reply(calls))));
        let cx = self.context(&script);
        (script, cx)
    }
}

/// Everything in a request's messages, as one text.
fn shown(request: &Request) -> String {
    let parts = request.messages.iter().flat_map(|message| &message.parts);
    let line = |part: &Part| match part {
        Part::Text(text) => format!("{text}\n"),
        Part::ToolCall(call) => format!("{} {}\n", call.name, call.arguments),
        Part::ToolResult(result) => format!("{} returned: {}\n", result.name, result.content),
        _ => "<media>\n".into(),
    };
    parts.map(line).collect()
}
