use serde::{Deserialize, Serialize};

/// What a deep search or deep research has just done.
///
/// ```
/// use dspy::{Event, ResearchStep};
///
/// # let cx = dspy::testing::Scripted::new().context();
/// let cx = cx.with_subscriber(|event: &Event| {
///     if let Event::Research { step: ResearchStep::Searched { query, .. }, .. } = event {
///         println!("searched for {query}");
///     }
/// });
/// ```
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "step", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ResearchStep {
    /// It asked its source.
    Searched {
        /// The query.
        query: String,
        /// How many of the results it had not seen before.
        new_results: usize,
    },
    /// A model read a page.
    Read {
        /// The page's id.
        id: String,
        /// How many notes it took.
        notes: usize,
    },
    /// It went on without something, such as a page that could not be fetched.
    Skipped {
        /// What and why.
        reason: String,
    },
    /// It planned the report.
    Outlined {
        /// The sections' titles.
        sections: Vec<String>,
    },
    /// It began a try at a section.
    SectionStarted {
        /// The section's title.
        title: String,
        /// The try's number, from one.
        attempt: usize,
    },
    /// It is done with a section.
    SectionFinished {
        /// The section's title.
        title: String,
        /// How far it got.
        status: SectionStatus,
    },
}

/// How far a section of a report got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SectionStatus {
    /// It cites pages that were read, and the reviewer approved it.
    Complete,
    /// It rests on pages that were read, but the tries or the budget ended before an approval.
    Partial,
    /// Nothing that was read supports it, so it has no text.
    LackingEvidence,
}

impl std::fmt::Display for SectionStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Complete => "complete",
            Self::Partial => "partial",
            Self::LackingEvidence => "lacking evidence",
        })
    }
}
