//! What a search has learnt so far, which outlives any failure.

use std::collections::{HashSet, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Evidence;
use crate::context::{Context, Event};
use crate::error::{Error, ErrorKind, Result};
use crate::record::{Passage, ResearchStep};

/// A statement, with the pages that it rests on.
///
/// ```
/// fn print(note: &dspy::research::Note) {
///     println!("{} ({})", note.text, note.sources.join(", "));
/// }
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Note {
    /// The statement.
    pub text: String,
    /// The ids of pages that a model read.
    pub sources: Vec<String>,
}

#[derive(Default)]
pub(super) struct Findings {
    pub queries: Vec<String>,
    /// The id of every page that a search gave.
    pub seen: HashSet<String>,
    pub unread: VecDeque<Passage>,
    /// The pages that gave notes, each with the text that was read. Source 1 is the first.
    pub pages: Vec<Passage>,
    pub notes: Vec<Evidence>,
    pub log: Log,
}

impl Findings {
    /// The pages with these source numbers, once each.
    pub fn cited(&self, sources: &[usize]) -> impl Iterator<Item = &Passage> {
        self.pages.iter().zip(1..).filter(|(_, number)| sources.contains(number)).map(|it| it.0)
    }

    pub fn note(&self, text: &str, sources: &[usize]) -> Note {
        Note { text: text.into(), sources: self.cited(sources).map(|it| it.id.clone()).collect() }
    }

    pub fn all_notes(&self) -> Vec<Note> {
        self.notes.iter().map(|it| self.note(&it.note, &[it.source])).collect()
    }
}

/// What went wrong without ending the work.
#[derive(Default)]
pub(super) struct Log {
    pub warnings: Vec<String>,
    pub budget_exhausted: bool,
    pub has_read: bool,
    /// The last failure other than the budget's.
    failure: Option<Error>,
}

impl Log {
    /// Where failures kept every page from being read, "nothing was found" would be untrue.
    pub fn check(&mut self) -> Result<()> {
        self.failure.take().filter(|_| !self.has_read).map_or(Ok(()), Err)
    }

    /// Takes in the log of the section with this title.
    pub fn absorb(&mut self, title: &str, section: Self) {
        self.warnings.extend(section.warnings.iter().map(|warning| format!("{title}: {warning}")));
        self.budget_exhausted |= section.budget_exhausted;
        self.has_read |= section.has_read;
        self.failure = self.failure.take().or(section.failure);
    }

    pub fn warn(&mut self, cx: &Context, reason: String) {
        announce(cx, || ResearchStep::Skipped { reason: reason.clone() });
        self.warnings.push(reason);
    }

    pub fn record(&mut self, cx: &Context, what: &str, error: Error) {
        self.warn(cx, format!("{what}: {error}"));
        match error.kind() {
            ErrorKind::Budget => self.budget_exhausted = true,
            _ => self.failure = Some(error),
        }
    }

    /// Goes on without a result that may well come next time. A wrong key or setting is an error.
    pub fn tolerate<T>(
        &mut self,
        cx: &Context,
        what: &str,
        result: Result<T>,
    ) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error)
                if error.is_bad_answer()
                    || error.is_retryable()
                    || matches!(error.kind(), ErrorKind::Budget | ErrorKind::Quota) =>
            {
                self.record(cx, what, error);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

pub(super) fn announce(cx: &Context, step: impl FnOnce() -> ResearchStep) {
    cx.emit_with(|path| Event::Research { path, step: step() });
}
