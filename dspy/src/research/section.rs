//! One section of a report: search, write and review, until it is approved.

use super::findings::{Findings, announce};
use super::{
    DeepResearch, PlannedSection, ResearchStep, ReviewSectionInput, Section, SectionStatus,
    WriteSectionInput,
};
use crate::context::Context;
use crate::error::Result;
use crate::program::{Module, Update};

/// The contexts for each kind of work. All sections share their budgets.
pub(super) struct SectionContexts {
    pub searching: Context,
    pub writing: Context,
}

impl DeepResearch {
    pub(super) async fn section(
        &self,
        contexts: &SectionContexts,
        brief: &str,
        index: usize,
        PlannedSection { title, question }: PlannedSection,
    ) -> Result<(Section, Findings)> {
        let searching = &labelled(&contexts.searching, index);
        let cx = &labelled(&contexts.writing, index);
        let mut found = Findings::default();
        let mut feedback = None;
        let mut draft = Vec::new();
        let mut is_approved = false;
        let mut attempts = 0;
        while !is_approved && !found.log.budget_exhausted && attempts < self.max_attempts {
            attempts += 1;
            announce(cx, || ResearchStep::SectionStarted {
                title: title.clone(),
                attempt: attempts,
            });
            self.search.gather(searching, &question, feedback.as_deref(), &mut found).await?;
            if found.notes.is_empty() {
                break;
            }
            let question = question.clone();
            let notes = found.notes.clone();
            let input = WriteSectionInput {
                brief: brief.into(),
                question: question.clone(),
                notes: notes.clone(),
                feedback: feedback.clone(),
            };
            let written = self.writer.call(cx, input).await;
            let Some(written) = found.log.tolerate(cx, "no draft was written", written)? else {
                continue;
            };
            draft = written.into_inner().paragraphs;
            let review = self
                .reviewer
                .call(cx, ReviewSectionInput { question, notes, draft: draft.clone() })
                .await;
            let review = found.log.tolerate(cx, "the draft was not reviewed", review)?;
            is_approved = review.as_ref().is_some_and(|review| review.approved);
            feedback = review.filter(|_| !is_approved).map(|review| review.into_inner().feedback);
        }

        let paragraphs: Vec<_> = match &draft[..] {
            [] => found.all_notes(),
            draft => draft
                .iter()
                .map(|paragraph| found.note(&paragraph.text, &paragraph.sources))
                .collect(),
        };
        let status = match (is_approved, paragraphs.is_empty()) {
            (true, _) => SectionStatus::Complete,
            (false, false) => SectionStatus::Partial,
            (false, true) => SectionStatus::LackingEvidence,
        };
        announce(cx, || ResearchStep::SectionFinished { title: title.clone(), status });
        Ok((Section { title, question, status, paragraphs, attempts, feedback }, found))
    }
}

/// Sections are written at once by the same predictors, so a stream has to tell them apart.
fn labelled(cx: &Context, index: usize) -> Context {
    if !cx.wants_updates() {
        return cx.clone();
    }
    let outer = cx.clone();
    cx.with_update_handler(move |mut update| {
        if let Update::Text { predictor, .. }
        | Update::Reasoning { predictor, .. }
        | Update::Partial { predictor, .. }
        | Update::Restart { predictor: Some(predictor), .. } = &mut update
        {
            predictor.push_str(&format!("[{index}]"));
        }
        outer.send_update(update);
    })
}
