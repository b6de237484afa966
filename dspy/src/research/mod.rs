//! Deep search and deep research: what they take and give, and each role's signature.
//!
//! Start with [`DeepSearch`] and [`DeepResearch`]. The signatures are public so that tests can
//! [stub](crate::testing::Scripted::stub_with) a role.

mod deep_research;
mod deep_search;
mod findings;
mod gather;
mod report;
mod roles;
mod section;
mod source;
mod step;

pub use deep_research::{DeepResearch, DeepResearchInput, Depth};
pub use deep_search::{DeepSearch, DeepSearchInput, DeepSearchOutput};
pub use findings::Note;
pub use report::{ResearchReport, Section};
pub use roles::{
    AnswerFromNotes, AnswerFromNotesInput, AnswerFromNotesOutput, ChooseNext, ChooseNextInput,
    ChooseNextOutput, Evidence, Next, Paragraph, PlanReport, PlanReportInput, PlanReportOutput,
    PlannedSection, ReadPage, ReadPageInput, ReadPageOutput, ReviewSection, ReviewSectionInput,
    ReviewSectionOutput, SummarizeReport, SummarizeReportInput, SummarizeReportOutput, WriteQuery,
    WriteQueryInput, WriteQueryOutput, WriteSection, WriteSectionInput, WriteSectionOutput,
};
pub use source::Source;
pub use step::{ResearchStep, SectionStatus};
