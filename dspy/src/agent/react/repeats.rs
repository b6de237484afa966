//! Tells when a model repeats itself.
//!
//! A small model often finishes by writing out its whole plan again, with the answer at the end.
//! To run those calls would repeat their effects, and to turn the answer down would only have the
//! model write it all once more. A call that is repeated without a `submit` usually runs,
//! since a model may be polling.

use std::collections::HashSet;

use serde_json::Value;

use super::SUBMIT;
use super::turn::Observation;
use crate::lm::ToolCall;

/// A tool's name, and its arguments with their keys in order.
type CallKey = (String, String);

/// The calls of a run so far.
#[derive(Default)]
pub(super) struct MadeCalls {
    /// Those that have succeeded.
    all: HashSet<CallKey>,
    of_last_turn: HashSet<CallKey>,
    /// Those that succeeded in the last turn in which any did.
    latest: HashSet<CallKey>,
    /// The last turn's calls, if every one of them failed.
    failed_turn: Vec<CallKey>,
    /// Every call, with what the model was told of it.
    outcomes: HashSet<(CallKey, String)>,
    is_stuck: bool,
}

impl MadeCalls {
    pub fn add_turn(&mut self, calls: &[ToolCall], observations: &[Observation]) {
        let answered = calls.iter().zip(observations);
        let succeeded = answered.clone().filter(|(_, told)| !told.is_error);
        self.of_last_turn = succeeded.map(|(call, _)| key(call)).collect();
        self.all.extend(self.of_last_turn.iter().cloned());
        if !self.of_last_turn.is_empty() {
            self.latest.clone_from(&self.of_last_turn);
        }
        let failed = calls.iter().filter(|_| self.of_last_turn.is_empty());
        self.failed_turn = failed.map(key).collect();
        let known_outcomes = self.outcomes.len();
        self.outcomes.extend(answered.map(|(call, told)| (key(call), told.text.clone())));
        let has_failure = observations.iter().any(|told| told.is_error);
        self.is_stuck = has_failure && self.outcomes.len() == known_outcomes;
    }

    /// Whether a call of the last turn failed, and the turn told the model nothing new.
    pub fn is_stuck(&self) -> bool {
        self.is_stuck
    }

    pub fn contains(&self, call: &ToolCall) -> bool {
        self.all.contains(&key(call))
    }

    /// Whether nothing else has been done since this same call succeeded.
    pub fn is_latest(&self, call: &ToolCall) -> bool {
        self.latest.contains(&key(call))
    }

    /// The first call of a tool that is still to be made. One that has just failed comes last.
    pub fn first_open<'a>(&self, calls: &'a [ToolCall]) -> Option<&'a ToolCall> {
        let has_just_failed = |call: &&ToolCall| self.failed_turn.contains(&key(call));
        let open = calls.iter().filter(|call| call.name != SUBMIT && !self.contains(call));
        open.min_by_key(has_just_failed)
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
