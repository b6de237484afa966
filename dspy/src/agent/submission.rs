//! Finds an agent's answer in a reply that is still being written.
//!
//! This is a preview only. Whether the answer is taken is known once the reply is whole.

use std::sync::{LazyLock, Mutex};

use regex::Regex;
use serde_json::Value;

use crate::lm::Delta;
use crate::schema::Schema;
use crate::util::sync::lock;

/// An answer that starts later in a reply's text than this is shown whole instead.
const LONGEST_OPENING: usize = 1024;

/// Where in a reply an answer is given.
#[derive(Clone)]
pub(super) enum AnswerPlace {
    /// In the arguments of a native call. The reply's text is a thought.
    Arguments,
    /// In the text: in the first call of a union, or as the bare fields of this schema.
    Text(Schema),
}

/// Follows one reply.
pub(super) struct SubmissionPreview {
    place: AnswerPlace,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The text before the answer is known to have begun.
    opening: String,
    /// What has been shown: the answer's JSON so far, and whatever followed its end.
    shown: String,
}

impl SubmissionPreview {
    pub fn new(place: AnswerPlace) -> Self {
        Self { place, progress: Mutex::default() }
    }

    /// What to show of a piece: `Text` for more of the answer's JSON, `Reasoning` for a thought.
    pub fn pick(&self, delta: Delta) -> Option<Delta> {
        let progress = &mut *lock(&self.progress);
        let piece = match (delta, &self.place) {
            (Delta::Reasoning(thought), _) | (Delta::Text(thought), AnswerPlace::Arguments) => {
                return Some(Delta::Reasoning(thought));
            }
            (Delta::Arguments { piece, .. }, _) => piece,
            (Delta::Text(piece), _) if !progress.shown.is_empty() => piece,
            (Delta::Text(_), _) if progress.opening.len() > LONGEST_OPENING => return None,
            (Delta::Text(piece), AnswerPlace::Text(output)) => {
                progress.opening.push_str(&piece);
                answer_in(&progress.opening, output)?
            }
        };
        progress.shown.push_str(&piece);
        Some(Delta::Text(piece))
    }

    pub fn has_shown_any(&self) -> bool {
        !lock(&self.progress).shown.is_empty()
    }

    /// Whether what was shown is this answer, whole.
    pub fn has_shown(&self, submitted: &str) -> bool {
        let first_value =
            |json: &str| serde_json::Deserializer::from_str(json).into_iter::<Value>().next()?.ok();
        let shown = first_value(&lock(&self.progress).shown);
        shown.is_some() && shown == first_value(submitted)
    }
}

/// The answer's JSON so far, if the text has turned out to begin with one.
fn answer_in(text: &str, output: &Schema) -> Option<String> {
    static OPENING: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let fence = r"^\s*(?:```(?:json)?\s*)?";
        let thought = r#"(?:"thought"\s*:\s*"(?:[^"\\]|\\.)*"\s*,\s*)?"#;
        let call = r#""calls"\s*:\s*\[\s*\{\s*"_type"\s*:\s*"submit"\s*,"#;
        Regex::new(&format!(r#"{fence}\{{\s*(?:{thought}{call}|(?<key>"[^"]*"))"#)).ok()
    });
    let found = OPENING.as_ref()?.captures(text)?;
    let start = match found.name("key") {
        Some(key) => {
            let name = key.as_str().trim_matches('"');
            output.graph().fields().iter().find(|field| field.name == name)?;
            key.start()
        }
        None => found.get(0)?.end(),
    };
    Some(format!("{{{}", &text[start..]))
}
