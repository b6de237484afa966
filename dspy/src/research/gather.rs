//! The loop under both modules: search, read, and judge whether that is enough.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::findings::{Findings, announce};
use super::source::{DynSource, Source};
use super::{
    ChooseNext, ChooseNextInput, Evidence, Next, ReadPage, ReadPageInput, ResearchStep, WriteQuery,
    WriteQueryInput,
};
use crate::Parameters;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::predict::Predict;
use crate::program::{InOrder, Module};
use crate::record::Passage;
use crate::retrieve::{Index, Retriever};
use crate::util::options::check_nonzero;

/// How much of an unread result the judge sees.
const PREVIEW_CHARS: usize = 200;
/// A long page is read as this many excerpts, or fewer if they would be too short to make sense.
const EXCERPTS: usize = 8;
const SHORTEST_EXCERPT: usize = 100;
pub(super) const GAP: &str = "\n[…]\n";

#[derive(Clone, Parameters)]
pub(super) struct Gatherer {
    pub query: Predict<WriteQuery>,
    pub reader: Predict<ReadPage>,
    pub judge: Predict<ChooseNext>,
    #[parameters(skip)]
    source: Arc<dyn DynSource>,
    pub max_steps: usize,
    pub pages_per_step: usize,
    pub max_page_chars: usize,
    pub source_timeout: Duration,
}

/// Writes the builder methods of a type that has a [`Gatherer`] at `self.search`.
macro_rules! search_options {
    () => {
        $crate::research::roles::role_models! {
            /// Has this model write the queries, in place of the context's.
            query_lm: search.query;
            /// Has this model read the pages, which takes most of the tokens.
            reader_lm: search.reader;
            /// Has this model decide whether the notes are enough.
            judge_lm: search.judge;
        }

        /// Sets the most rounds of searching and reading in one search. The default is 4.
        #[must_use]
        pub fn max_steps(mut self, steps: usize) -> Self {
            self.search.max_steps = steps;
            self
        }

        /// Sets how many pages are read at once in a round. The default is 3. A search asks for
        /// twice as many.
        #[must_use]
        pub fn pages_per_step(mut self, pages: usize) -> Self {
            self.search.pages_per_step = pages;
            self
        }

        /// Sets how much of a page is read. The default is 12,000 characters. Of a longer page,
        /// the parts that best match the question are read, with a warning.
        #[must_use]
        pub fn max_page_chars(mut self, chars: usize) -> Self {
            self.search.max_page_chars = chars;
            self
        }

        /// Limits the time of each search and each fetch, after which it counts as failed. The
        /// default is two minutes.
        #[must_use]
        pub fn source_timeout(mut self, timeout: ::std::time::Duration) -> Self {
            self.search.source_timeout = timeout;
            self
        }
    };
}
pub(super) use search_options;

impl Gatherer {
    pub fn new(source: impl Source) -> Self {
        Self {
            query: Predict::new(),
            reader: Predict::new(),
            judge: Predict::new(),
            source: Arc::new(source),
            max_steps: 4,
            pages_per_step: 3,
            max_page_chars: 12_000,
            source_timeout: Duration::from_secs(120),
        }
    }

    /// Refuses a run that could find nothing, before anything is spent.
    pub fn check(&self, request: &str) -> Result<()> {
        check_nonzero("max_steps", self.max_steps)?;
        check_nonzero("pages_per_step", self.pages_per_step)?;
        check_nonzero("max_page_chars", self.max_page_chars)?;
        check_nonzero("source_timeout", self.source_timeout)?;
        if request.trim().is_empty() {
            return Err(Error::new(
                ErrorKind::Input,
                "there is nothing to research: the input is blank",
            ));
        }
        Ok(())
    }

    /// Adds to `found`, and says whether the judge thinks that it is now enough.
    pub async fn gather(
        &self,
        cx: &Context,
        question: &str,
        feedback: Option<&str>,
        found: &mut Findings,
    ) -> Result<bool> {
        let mut next = Next::SearchAgain;
        for _ in 0..self.max_steps {
            if next == Next::SearchAgain || found.unread.is_empty() {
                let had_query = self.search(cx, question, feedback, found).await?;
                // The notes have not changed, so the model would only write the same query again.
                if !had_query && found.unread.is_empty() {
                    break;
                }
            }
            let known = found.notes.len();
            if !found.log.budget_exhausted {
                self.read_next(cx, question, feedback, found).await?;
            }
            next = Next::SearchAgain;
            if !found.log.budget_exhausted && found.notes.len() > known {
                next = self.choose_next(cx, question, found).await?;
            }
            if found.log.budget_exhausted || next == Next::Answer {
                break;
            }
        }
        Ok(next == Next::Answer)
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.source_timeout;
        tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
            let message =
                format!("the source gave nothing within {limit:?}; raise `source_timeout`");
            Err(Error::new(ErrorKind::Timeout, message))
        })
    }

    /// Says whether there was a new query to make.
    async fn search(
        &self,
        cx: &Context,
        question: &str,
        feedback: Option<&str>,
        found: &mut Findings,
    ) -> Result<bool> {
        let input = WriteQueryInput {
            question: question.into(),
            notes: found.notes.clone(),
            earlier_queries: found.queries.clone(),
            feedback: feedback.map(Into::into),
        };
        let written =
            found.log.tolerate(cx, "no query was written", self.query.call(cx, input).await)?;
        let written =
            written.as_ref().map(|out| out.query.trim()).filter(|query| !query.is_empty());
        // A query that was made before would cost the same and find nothing new.
        let is_new = |query: &&str| !found.queries.iter().any(|earlier| earlier == query);
        let query = written.into_iter().chain([question]).find(is_new);
        let Some(query) = query.filter(|_| !found.log.budget_exhausted) else { return Ok(false) };
        let k = self.pages_per_step.saturating_mul(2);
        let pages = self.in_time(self.source.pages(cx, query, k)).await;
        let Some(mut pages) = found.log.skip(cx, "a search failed", pages)? else {
            return Ok(true);
        };
        pages.truncate(k);
        pages.retain(|page| found.seen.insert(page.id.clone()));
        announce(cx, || ResearchStep::Searched { query: query.into(), new_results: pages.len() });
        found.queries.push(query.into());
        pages.into_iter().rev().for_each(|page| found.unread.push_front(page));
        Ok(true)
    }

    async fn read_next(
        &self,
        cx: &Context,
        question: &str,
        feedback: Option<&str>,
        found: &mut Findings,
    ) -> Result<()> {
        let question = &[question].into_iter().chain(feedback).collect::<Vec<_>>().join("\n");
        // Replies that are written at once would be mixed up in a stream.
        let quiet = &cx.without_updates();
        let count = self.pages_per_step.min(found.unread.len());
        let jobs: Vec<_> =
            found.unread.drain(..count).map(|page| self.read(quiet, question, page)).collect();
        for (page, reading) in InOrder::new(jobs.into_iter()).concurrency(count).all().await {
            let what = format!("{} was not read", page.id);
            let Some(PageNotes { notes, is_cut }) = found.log.skip(cx, &what, reading)? else {
                continue;
            };
            let Some(mut notes) = found.log.tolerate(cx, &what, notes)? else { continue };
            if is_cut {
                found.log.warn(
                    cx,
                    format!("{} is longer than `max_page_chars`, so only parts were read", page.id),
                );
            }
            notes.retain(|note| !note.trim().is_empty());
            announce(cx, || ResearchStep::Read { id: page.id.clone(), notes: notes.len() });
            if !notes.is_empty() {
                found.pages.push(page);
                let source = found.pages.len();
                found.notes.extend(notes.into_iter().map(|note| Evidence { source, note }));
            }
        }
        Ok(())
    }

    /// The page with the text that the reader saw, and what came of it if it could be fetched.
    async fn read(
        &self,
        cx: &Context,
        question: &str,
        mut page: Passage,
    ) -> (Passage, Result<PageNotes>) {
        let text = match self.in_time(self.source.text_of(cx, &page)).await {
            Ok(text) => text,
            Err(error) => return (page, Err(error)),
        };
        let is_cut = text.chars().nth(self.max_page_chars).is_some();
        let notes = async {
            page.text = if is_cut {
                excerpts(cx, &text, question, self.max_page_chars).await?
            } else {
                text
            };
            // Whatever a model noted from a blank page would be made up.
            if page.text.trim().is_empty() {
                return Ok(Vec::new());
            }
            let out = self.reader.call(cx, ReadPageInput::new(question, &page.text)).await?;
            Ok(out.into_inner().notes)
        }
        .await;
        (page, Ok(PageNotes { notes, is_cut }))
    }

    async fn choose_next(
        &self,
        cx: &Context,
        question: &str,
        found: &mut Findings,
    ) -> Result<Next> {
        let preview = |page: &Passage| page.text.chars().take(PREVIEW_CHARS).collect();
        let unread = found.unread.iter().take(self.pages_per_step).map(preview).collect();
        let input =
            ChooseNextInput { question: question.into(), notes: found.notes.clone(), unread };
        let judged = self.judge.call(cx, input).await;
        let out = found.log.tolerate(cx, "the notes were not judged", judged)?;
        Ok(out.map_or(Next::SearchAgain, |out| out.next))
    }
}

struct PageNotes {
    notes: Result<Vec<String>>,
    is_cut: bool,
}

/// The parts of `text` that best match the question, and then its first ones, in their order.
async fn excerpts(cx: &Context, text: &str, question: &str, max_chars: usize) -> Result<String> {
    let count = (max_chars / SHORTEST_EXCERPT).clamp(1, EXCERPTS);
    let gap = GAP.chars().count();
    let parts = Passage::split("", text, (max_chars - gap * (count - 1)) / count)?;
    let numbered =
        parts.iter().enumerate().map(|(at, part)| Passage::new(at.to_string(), &part.text));
    let best = Index::bm25(numbered)?.search(cx, question, count).await?;
    let mut chosen = BTreeSet::new();
    for place in best.iter().filter_map(|part| part.id.parse().ok()).chain(0..parts.len()) {
        if chosen.len() < count {
            chosen.insert(place);
        }
    }
    Ok(chosen.into_iter().map(|place: usize| &*parts[place].text).collect::<Vec<_>>().join(GAP))
}
