//! Tool calls as lines of text, for a model that is told of them but did not make them just now.

use serde_json::Value;

use super::Step;

const LONGEST_SHORT_PART: usize = 120;
/// What is kept of calls that no longer fit a context has to fit it many times over.
const MOST_BYTES_IN_SHORT: usize = 2000;

impl Step {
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
        let observation = Value::from(self.observation.as_str());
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

/// As many of the latest steps that did not fail as fit a short note, each abridged.
pub(crate) fn latest_in_short(steps: impl DoubleEndedIterator<Item = Step>) -> Vec<Step> {
    let mut kept = Vec::new();
    let mut bytes = 0;
    for step in steps.rev().filter(|step| !step.is_error) {
        let step = step.abridged();
        bytes += step.line().len();
        if bytes > MOST_BYTES_IN_SHORT {
            break;
        }
        kept.push(step);
    }
    kept.reverse();
    kept
}
