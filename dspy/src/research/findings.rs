//! What a search has learnt so far, which outlives any failure.

use std::collections::{HashSet, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Evidence, ResearchStep};
use crate::context::{Context, Event};
use crate::error::{Error, ErrorKind, Result};
use crate::record::Passage;

/// A statement, with the pages that it rests on.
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
        let numbered = self.pages.iter().zip(1..);
        numbered.filter(|(_, number)| sources.contains(number)).map(|(page, _)| page)
    }

    pub fn note(&self, text: &str, sources: &[usize]) -> Note {
        Note {
            text: text.into(),
            sources: self.cited(sources).map(|page| page.id.clone()).collect(),
        }
    }

    pub fn all_notes(&self) -> Vec<Note> {
        self.notes.iter().map(|evidence| self.note(&evidence.note, &[evidence.source])).collect()
    }
}

/// What went wrong without ending the work.
#[derive(Default)]
pub(super) struct Log {
    pub warnings: Vec<String>,
    pub budget_exhausted: bool,
    /// The last failure, or the budget's refusal if there was no other.
    failure: Option<Error>,
}

impl Log {
    /// For work that ends with no notes. If any of it failed, "nothing was found" may be untrue.
    pub fn check(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Takes in the log of the section with this title.
    pub fn absorb(&mut self, title: &str, section: Self) {
        self.warnings.extend(section.warnings.iter().map(|warning| format!("{title}: {warning}")));
        self.budget_exhausted |= section.budget_exhausted;
        self.failure = self.failure.take().or(section.failure);
    }

    pub fn warn(&mut self, cx: &Context, reason: String) {
        announce(cx, || ResearchStep::Skipped { reason: reason.clone() });
        self.warnings.push(reason);
    }

    /// Turns a model's transient failure into a warning and `None`. Other errors are returned.
    pub fn tolerate<T>(
        &mut self,
        cx: &Context,
        what: &str,
        result: Result<T>,
    ) -> Result<Option<T>> {
        let is_transient = |error: &Error| {
            error.is_bad_answer()
                || error.is_retryable()
                || matches!(error.kind(), ErrorKind::Budget | ErrorKind::Quota)
        };
        match result {
            Err(error) if !is_transient(&error) => Err(error),
            result => self.skip(cx, what, result),
        }
    }

    /// Goes on without what failed, such as one query or page, unless a key or setting is wrong.
    pub fn skip<T>(&mut self, cx: &Context, what: &str, result: Result<T>) -> Result<Option<T>> {
        use ErrorKind::{Auth, Budget, Config, Load};
        let error = match result {
            Err(error) if !matches!(error.kind(), Auth | Config | Load) => error,
            result => return result.map(Some),
        };
        self.warn(cx, format!("{what}: {error}"));
        if error.kind() == Budget {
            self.budget_exhausted = true;
            cx.report_budget_refusal(&error);
        }
        if error.kind() != Budget || self.failure.is_none() {
            self.failure = Some(error);
        }
        Ok(None)
    }
}

pub(super) fn announce(cx: &Context, step: impl FnOnce() -> ResearchStep) {
    cx.emit_with(|path| Event::Research { path, step: step() });
}
