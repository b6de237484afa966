use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Note, SectionStatus};
use crate::record::Passage;
use crate::schema::one_line;

/// What [`DeepResearch`](super::DeepResearch) wrote.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ResearchReport {
    /// Its title.
    pub title: String,
    /// The findings in short. It is empty if there are none, or no model could write it.
    pub summary: String,
    /// The sections, in the planned order.
    pub sections: Vec<Section>,
    /// The pages that the sections cite, in order of first use, each with the text that was read.
    pub citations: Vec<Passage>,
    /// Whether a budget cut the work short.
    pub budget_exhausted: bool,
    /// A message for each thing that was skipped or cut short, such as a page that failed to load.
    pub warnings: Vec<String>,
}

/// One section of a [`ResearchReport`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Section {
    /// Its heading.
    pub title: String,
    /// What it was to answer.
    pub question: String,
    /// How far it got.
    pub status: SectionStatus,
    /// The last draft, or the notes if no model could write one.
    pub paragraphs: Vec<Note>,
    /// How often it was tried.
    pub attempts: usize,
    /// Why the reviewer turned the last draft down, if it did.
    pub feedback: Option<String>,
}

impl ResearchReport {
    /// The report with a footnote for each citation, and a mark on each section that is not
    /// complete. What models and pages wrote is escaped, so it cannot add markup such as an image
    /// or a footnote.
    pub fn to_markdown(&self) -> String {
        let mut blocks = vec![format!("# {}", escaped(&self.title)), escaped(&self.summary)];
        for section in &self.sections {
            let mark = match section.status {
                SectionStatus::Complete => String::new(),
                status => format!(" ({status})"),
            };
            blocks.push(format!("## {}{mark}", escaped(&section.title)));
            blocks.extend(
                section
                    .paragraphs
                    .iter()
                    .map(|paragraph| escaped(&paragraph.text) + &self.marks(paragraph)),
            );
        }
        let footnote = |(page, number): (&Passage, usize)| {
            format!("[^{number}]: {}", escaped(page.source.as_ref().unwrap_or(&page.id)))
        };
        blocks.push(self.citations.iter().zip(1..).map(footnote).collect::<Vec<_>>().join("\n"));
        blocks.retain(|block| !block.is_empty());
        blocks.join("\n\n") + "\n"
    }

    fn marks(&self, paragraph: &Note) -> String {
        let cited =
            self.citations.iter().zip(1..).filter(|(page, _)| paragraph.sources.contains(&page.id));
        cited.map(|(_, number)| format!("[^{number}]")).collect()
    }
}

/// One line that Markdown shows as it is.
fn escaped(text: &str) -> String {
    let line = one_line(text);
    let first_mark = line.find(|c: char| !c.is_ascii_digit());
    let mut escaped = String::new();
    for (at, character) in line.char_indices() {
        let opens_list = Some(at) == first_mark && "-+.)".contains(character);
        // A `!` at the end would turn the footnote mark after it into an image.
        let is_last_bang = character == '!' && at + 1 == line.len();
        if opens_list || is_last_bang || r"\`*_[]<>#|~&$".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
