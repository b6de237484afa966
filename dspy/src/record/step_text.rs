//! Tool calls as lines of text, for a model that is told of them but did not make them just now.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde_json::Value;

use super::Step;

const LONGEST_SHORT_PART: usize = 120;
/// What is kept of calls that no longer fit a context has to fit it many times over.
const MOST_BYTES_IN_SHORT: usize = 2000;
/// How the observation of a call that was cancelled at its timeout ends.
pub(crate) const MAY_HAVE_TAKEN_EFFECT: &str = "the call was cancelled, but may have taken effect";
const WAS_IN_PROGRESS: &str =
    "It was still in progress, and may have succeeded. Do not make it again.";

impl Step {
    /// The observation to show after the step's own run. Only that run could wait for an overdue
    /// call by making it again, as the observation advises. A later one would start it twice.
    pub(crate) fn later_observation(&self) -> &str {
        if self.is_running { WAS_IN_PROGRESS } else { &self.observation }
    }

    fn may_have_taken_effect(&self) -> bool {
        !self.is_error || self.observation.ends_with(MAY_HAVE_TAKEN_EFFECT)
    }

    /// The step with only the start of its arguments and of its observation.
    pub(crate) fn abridged(&self) -> Self {
        let arguments = match &self.arguments {
            Value::String(text) => start_of(text).into(),
            whole => match whole.to_string() {
                json if json.len() > LONGEST_SHORT_PART => start_of(&json).into(),
                _ => whole.clone(),
            },
        };
        let step = Self::new(start_of(&self.tool), arguments, start_of(&self.observation));
        Self { is_error: self.is_error, is_running: self.is_running, ..step }
    }

    /// As JSON on one line, a result cannot pose as another, or as the user's own words.
    fn line(&self) -> String {
        let verb = if self.is_error { "failed" } else { "returned" };
        let observation = Value::from(self.later_observation());
        format!("{}({}) {verb}: {observation}", self.tool.escape_debug(), self.arguments)
    }
}

fn start_of(text: &str) -> String {
    if text.len() <= LONGEST_SHORT_PART {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(LONGEST_SHORT_PART - 3)])
}

/// The steps as a list under a heading.
pub(crate) fn describe_steps(heading: &str, steps: &[Step]) -> String {
    let lines: String = steps.iter().map(|step| format!("\n- {}", step.line())).collect();
    format!("{heading}:{lines}")
}

/// As many of the steps that may have taken effect as fit a short note, each abridged. The tools
/// take turns to add their latest step, so that many lookups cannot crowd out one refund.
pub(crate) fn latest_in_short(steps: impl Iterator<Item = Step>) -> Vec<Step> {
    let steps = Vec::from_iter(steps.filter(Step::may_have_taken_effect));
    let mut later_calls = HashMap::<&str, usize>::new();
    let mut by_priority = Vec::new();
    for (position, step) in steps.iter().enumerate().rev() {
        let count = later_calls.entry(&step.tool).or_default();
        by_priority.push((*count, Reverse(position)));
        *count += 1;
    }
    by_priority.sort_unstable();

    let mut kept = Vec::new();
    let mut bytes = 0;
    for (_, Reverse(position)) in by_priority {
        let step = steps[position].abridged();
        bytes += step.line().len();
        if bytes > MOST_BYTES_IN_SHORT {
            break;
        }
        kept.push((position, step));
    }
    kept.sort_by_key(|(position, _)| *position);
    kept.into_iter().map(|(_, step)| step).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn many_lookups_do_not_crowd_out_a_call_that_may_have_taken_effect() {
        let failed = |tool, text: &str| Step { is_error: true, ..Step::new(tool, json!({}), text) };
        let mut steps = vec![
            Step::new("refund", json!({}), "done"),
            failed("charge", &format!("no result within 60s; {MAY_HAVE_TAKEN_EFFECT}")),
            failed("cancel", "no such order"),
        ];
        steps.extend((0..50).map(|number| Step::new("look_up", json!(number), "x".repeat(200))));

        let kept = latest_in_short(steps.into_iter());
        let tools = Vec::from_iter(kept.iter().map(|step| step.tool.as_str()));
        assert_eq!(tools[..3], ["refund", "charge", "look_up"]);
        assert_eq!(kept.last().unwrap().arguments, 49);
        assert!(kept.len() < 20);
    }
}
