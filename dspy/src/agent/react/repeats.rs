//! Tells which calls beside a `submit` have been made already.
//!
//! A small model often finishes by writing out its whole plan again, with the answer at the end.
//! To run those calls would repeat their effects, and to turn the answer down would only have the
//! model write it all once more. A call that is repeated without a `submit` does run, since a
//! model may be polling.

use std::collections::HashSet;

use serde_json::Value;

use super::SUBMIT;
use crate::lm::ToolCall;

/// A tool's name, and its arguments with their keys in order.
type CallKey = (String, String);

/// The calls of a run that have succeeded.
#[derive(Default)]
pub(super) struct MadeCalls {
    all: HashSet<CallKey>,
    of_last_turn: HashSet<CallKey>,
}

impl MadeCalls {
    /// Notes the calls that succeeded in a turn.
    pub fn add_turn<'a>(&mut self, calls: impl Iterator<Item = &'a ToolCall>) {
        self.of_last_turn = calls.map(key).collect();
        self.all.extend(self.of_last_turn.iter().cloned());
    }

    pub fn contains(&self, call: &ToolCall) -> bool {
        self.all.contains(&key(call))
    }

    /// The answer, if the calls give one and do nothing else that is new.
    pub fn submission_in<'a>(&self, calls: &'a [ToolCall]) -> Option<&'a str> {
        let (submissions, others): (Vec<_>, Vec<_>) =
            calls.iter().partition(|call| call.name == SUBMIT);
        let answer = &submissions.first()?.arguments;
        // An older call alone may be meant to read again what the last turn has changed.
        let may_want_results = !others.is_empty()
            && !self.of_last_turn.is_empty()
            && !others.iter().any(|call| self.of_last_turn.contains(&key(call)));
        let is_final = submissions.iter().all(|call| call.arguments == *answer)
            && others.iter().all(|call| self.contains(call))
            && !may_want_results;
        is_final.then_some(answer)
    }
}

fn key(call: &ToolCall) -> CallKey {
    let arguments = match serde_json::from_str::<Value>(&call.arguments) {
        Ok(mut arguments) => {
            arguments.sort_all_objects();
            arguments.to_string()
        }
        Err(_) if call.arguments.trim().is_empty() => "{}".into(),
        Err(_) => call.arguments.clone(),
    };
    (call.name.clone(), arguments)
}
