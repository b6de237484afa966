use std::collections::HashSet;
use std::fmt;

use futures_util::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::findings::{Log, announce};
use super::gather::{GAP, Gatherer, search_options};
use super::roles::{check_sources, role_models};
use super::section::SectionContexts;
use super::{
    PlanReport, PlanReportInput, PlanReportOutput, ResearchReport, ResearchStep, ReviewSection,
    Section, Source, SummarizeReport, SummarizeReportInput, WriteSection,
};
use crate::Parameters;
use crate::context::Context;
use crate::error::Result;
use crate::predict::Predict;
use crate::program::{Module, ModuleKind};
use crate::record::Passage;
use crate::util::options::check_nonzero;

/// The share of each budget that is kept for the summary.
const SUMMARY_SHARE: f64 = 0.1;
/// The share of the rest that is kept for writing and reviewing.
const WRITING_SHARE: f64 = 0.35;

/// Plans a report, then searches, writes and reviews its sections at once, and cites what it read.
///
/// If the context's budget runs out, the report holds what was done by then. If a failure or the
/// budget left it with no notes at all, that is its error.
///
/// ```no_run
/// use dspy::prelude::*;
/// use dspy::research::Depth;
///
/// # async fn run(cx: Context) -> dspy::Result<()> {
/// let research = DeepResearch::new(dspy::Exa::new()?)
///     .depth(Depth::Heavy)
///     .reader_lm(Lm::new("openai/gpt-6-luna")?);
/// let report = research.call(&cx.with_budget(Budget::usd(1.0)), "Tidal power".into()).await?;
/// println!("{}", report.to_markdown());
/// # Ok(()) }
/// ```
#[derive(Clone, Parameters)]
pub struct DeepResearch {
    planner: Predict<PlanReport>,
    pub(super) search: Gatherer,
    pub(super) writer: Predict<WriteSection>,
    pub(super) reviewer: Predict<ReviewSection>,
    editor: Predict<SummarizeReport>,
    #[parameters(skip)]
    depth: Depth,
    pub(super) max_attempts: usize,
    concurrency: usize,
}

/// How many sections a report has at most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Depth {
    /// One.
    Light,
    /// Three.
    #[default]
    Medium,
    /// Five.
    Heavy,
    /// Six.
    Ultra,
}

impl Depth {
    /// The number of sections.
    pub fn sections(self) -> usize {
        match self {
            Self::Light => 1,
            Self::Medium => 3,
            Self::Heavy => 5,
            Self::Ultra => 6,
        }
    }
}

/// What [`DeepResearch`] takes. A string converts into it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeepResearchInput {
    /// What the report is to cover.
    pub brief: String,
}

impl DeepResearchInput {
    /// The input for this brief.
    pub fn new(brief: impl Into<String>) -> Self {
        Self { brief: brief.into() }
    }
}

impl<T: Into<String>> From<T> for DeepResearchInput {
    fn from(brief: T) -> Self {
        Self::new(brief)
    }
}

impl DeepResearch {
    /// Researches in `source`, which may be any [`Retriever`](crate::Retriever).
    pub fn new(source: impl Source) -> Self {
        let writer = Predict::<WriteSection>::new().validate(|input, out| {
            out.paragraphs
                .iter()
                .try_for_each(|paragraph| check_sources(&input.notes, &paragraph.sources))
        });
        Self {
            planner: Predict::new(),
            search: Gatherer::new(source),
            writer,
            reviewer: Predict::new(),
            editor: Predict::new(),
            depth: Depth::default(),
            max_attempts: 2,
            concurrency: 3,
        }
    }

    /// Sets how many sections are planned. The default is [`Depth::Medium`].
    #[must_use]
    pub fn depth(self, depth: Depth) -> Self {
        Self { depth, ..self }
    }

    /// Sets how often a section is searched, written and reviewed at most. The default is 2.
    #[must_use]
    pub fn max_attempts(self, max_attempts: usize) -> Self {
        Self { max_attempts, ..self }
    }

    /// Sets how many sections are worked on at once. The default is 3.
    #[must_use]
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    search_options!();

    role_models! {
        /// Has this model plan the outline.
        planner_lm: planner;
        /// Has this model write the sections.
        writer_lm: writer;
        /// Has this model review the sections.
        reviewer_lm: reviewer;
        /// Has this model write the summary.
        editor_lm: editor;
    }

    async fn plan(&self, cx: &Context, brief: &str, log: &mut Log) -> Result<PlanReportOutput> {
        let most = self.depth.sections();
        let mut plan = self.planner.call(cx, PlanReportInput::new(brief, most)).await?.into_inner();
        let mut questions = HashSet::new();
        plan.sections.retain(|section| questions.insert(section.question.clone()));
        for extra in plan.sections.split_off(most.min(plan.sections.len())) {
            log.warn(cx, format!("the planned section {:?} is beyond this `depth`", extra.title));
        }
        let titles = plan.sections.iter().map(|section| section.title.clone());
        announce(cx, || ResearchStep::Outlined { sections: titles.collect() });
        Ok(plan)
    }

    async fn summary(
        &self,
        cx: &Context,
        brief: &str,
        sections: &[Section],
        log: &mut Log,
    ) -> Result<String> {
        let describe = |section: &Section| {
            let texts: Vec<_> =
                section.paragraphs.iter().map(|paragraph| &*paragraph.text).collect();
            format!("{} ({})\n{}", section.title, section.status, texts.join("\n"))
        };
        let sections = sections.iter().map(describe).collect();
        let out =
            self.editor.call(cx, SummarizeReportInput { brief: brief.into(), sections }).await;
        let out = log.tolerate(cx, "no summary was written", out)?;
        Ok(out.map(|out| out.into_inner().summary).unwrap_or_default())
    }
}

impl Module for DeepResearch {
    type Input = DeepResearchInput;
    type Output = ResearchReport;

    fn module_kind(&self) -> ModuleKind {
        ModuleKind::Agent
    }

    async fn forward(&self, cx: &Context, input: DeepResearchInput) -> Result<ResearchReport> {
        let brief = &input.brief;
        let mut log = Log::default();
        self.search.check(brief)?;
        check_nonzero("max_attempts", self.max_attempts)?;
        check_nonzero("concurrency", self.concurrency)?;
        let plan = self.plan(cx, brief, &mut log).await?;

        let writing = cx.holding_back(SUMMARY_SHARE, 1);
        let searching = writing.holding_back(WRITING_SHARE, 2 * plan.sections.len() as u64);
        let contexts = &SectionContexts { searching, writing };
        let job = |(index, planned)| async move {
            self.section(contexts, brief, index, planned).await.map(|done| (index, done))
        };
        let jobs: Vec<_> = plan.sections.into_iter().enumerate().map(job).map(Box::pin).collect();
        // Unordered, so that one section's error stops the others' spending at once.
        let mut done: Vec<_> =
            stream::iter(jobs).buffer_unordered(self.concurrency).try_collect().await?;
        done.sort_by_key(|(index, _)| *index);

        let mut sections = Vec::new();
        let mut citations = Vec::new();
        for (_, (section, found)) in done {
            let ids = section.paragraphs.iter().flat_map(|paragraph| &paragraph.sources);
            let pages = ids.filter_map(|id| found.pages.iter().find(|page| page.id == *id));
            pages.for_each(|page| cite(&mut citations, page));
            log.absorb(&section.title, found.log);
            sections.push(section);
        }
        let summary = if citations.is_empty() {
            log.check()?;
            String::new()
        } else {
            self.summary(cx, brief, &sections, &mut log).await?
        };
        let Log { warnings, budget_exhausted, .. } = log;
        Ok(ResearchReport {
            title: plan.title,
            summary,
            sections,
            citations,
            budget_exhausted,
            warnings,
        })
    }
}

/// Two sections may have read different parts of a long page.
fn cite(citations: &mut Vec<Passage>, page: &Passage) {
    match citations.iter_mut().find(|cited| cited.id == page.id) {
        Some(cited) if cited.text.contains(&page.text) => {}
        Some(cited) => cited.text.extend([GAP, &page.text]),
        None => citations.push(page.clone()),
    }
}

impl fmt::Debug for DeepResearch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeepResearch").field("depth", &self.depth).finish_non_exhaustive()
    }
}
