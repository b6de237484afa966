//! Searches the prompt's format, which every race does without the algorithm's help.

use std::sync::Arc;

use super::{Candidate, Job, NamedPredictor, ORIGINAL, Search, Submission};
use crate::adapter::Prompt;
use crate::context::Context;
use crate::error::Result;
use crate::lm::estimate::text_tokens;
use crate::predict::policy::Models;
use crate::program::{DataFormat, Format, SchemaFormat, Tuning};

/// The leader is tried in another format only where that is estimated to gain more than this.
const MIN_ESTIMATED_GAIN: f64 = 0.01;
/// At most one run in this many goes to trying the original in other formats.
const RUNS_PER_FORMAT_RUN: usize = 6;
const SCHEMA_FORMATS: [SchemaFormat; 4] =
    [SchemaFormat::Hidden, SchemaFormat::Notes, SchemaFormat::Compact, SchemaFormat::JsonSchema];
const DATA_FORMATS: &[DataFormat] = &[
    DataFormat::Json,
    #[cfg(feature = "toon")]
    DataFormat::Toon,
];

pub(super) struct FormatOption {
    format: Format,
    /// About how many tokens this format puts in the prompt.
    tokens: u64,
}

/// A predictor's own format and then, if others are tried, each that gives a different prompt.
pub(super) fn distinct(
    cx: &Context,
    named: &NamedPredictor,
    tries_others: bool,
) -> Vec<FormatOption> {
    let shape = &named.predictor.shape;
    let own = named.predictor.tuning();
    let mut formats = vec![own.format];
    if tries_others && !named.is_frozen {
        formats.extend(SCHEMA_FORMATS.map(|schema| Format { schema, ..own.format }));
        formats.extend(DATA_FORMATS.iter().map(|&data| Format { data, ..own.format }));
    }
    let lm = Models::first_of(named.predictor, cx);
    let adapter = named.predictor.adapter_in(cx);
    let mut seen = Vec::new();
    let mut options = Vec::new();
    for format in formats {
        let descriptions = own.descriptions.clone();
        let tuning = Arc::new(Tuning { format, descriptions, ..Tuning::default() });
        let prompt = Prompt::new(shape, &tuning, adapter, lm.enforcement(&shape.output));
        let preamble = prompt.map(|prompt| prompt.preamble()).unwrap_or_default();
        let tokens = text_tokens(&preamble);
        let appearance = (preamble, format.data);
        if !seen.contains(&appearance) {
            seen.push(appearance);
            options.push(FormatOption { format, tokens });
        }
    }
    options
}

impl Search<'_> {
    /// About how many tokens a format puts in a predictor's prompt. One that gives the same prompt
    /// as another is not listed, and counts as the predictor's own.
    pub(super) fn format_tokens(&self, predictor: usize, format: Format) -> u64 {
        let Some(options) = self.formats.get(predictor) else { return 0 };
        options.iter().find(|option| option.format == format).unwrap_or(&options[0]).tokens
    }

    /// Tries the original in the other formats, and submits those that make a difference.
    ///
    /// A format that changes no score and saves no tokens is dropped for the whole search. It would
    /// mostly repeat its parent's scores, and the race would count their luck twice.
    pub(super) async fn submit_other_formats(&mut self) -> Result<()> {
        let most_options = self.formats.iter().map(Vec::len).max().unwrap_or(0);
        let affordable = self.planned_runs() / RUNS_PER_FORMAT_RUN / self.runs_per_submission();
        for index in (1..most_options).take(affordable.max(1)) {
            let mut candidate = self.original();
            for (choice, options) in candidate.iter_mut().zip(&self.formats) {
                choice.format = options[index.min(options.len() - 1)].format;
            }
            if self.runs_left() >= 2 * self.runs_per_submission()
                && self.fit_to_cap(&mut candidate)
                && self.differs_from_original(&candidate).await?
            {
                self.submit(vec![Submission::new(candidate, [ORIGINAL])]).await?;
            }
        }
        for (predictor, options) in self.formats.iter_mut().enumerate() {
            let own_tokens = options[0].tokens;
            options.retain(|option| {
                let mut tried = self.scored.iter().map(|scored| scored.candidate[predictor].format);
                option.tokens < own_tokens || tried.any(|format| format == option.format)
            });
        }
        Ok(())
    }

    /// Whether a candidate is shorter than the original, or scores otherwise on its examples.
    async fn differs_from_original(&mut self, candidate: &Candidate) -> Result<bool> {
        if self.prompt_tokens(candidate) < self.prompt_tokens(&self.original()) {
            return Ok(true);
        }
        let scores = self.scored[ORIGINAL].scores.clone();
        let rows = self.validation_order[..scores.len()].to_vec();
        let rollouts = self.run_any_rows(Job::for_rows(candidate, rows)).await?;
        Ok(!rollouts.iter().map(|rollout| rollout.score.value()).eq(scores))
    }

    /// A candidate with one predictor's format changed, in each way that has done better in other
    /// candidates. The other changes would mostly repeat its scores.
    pub(super) fn in_better_formats(&self, index: usize) -> Vec<Submission> {
        let parent = &self.scored[index];
        let mut submissions = Vec::new();
        for (predictor, options) in self.formats.iter().enumerate() {
            for option in options {
                let mut candidate = parent.candidate.clone();
                candidate[predictor].format = option.format;
                let estimate = self.surrogate.predict(&candidate, &self.store).mean;
                if estimate > parent.estimate + MIN_ESTIMATED_GAIN {
                    submissions.push(Submission::new(candidate, [index]));
                }
            }
        }
        submissions
    }

    /// A candidate in the shortest formats, unless it has them already.
    pub(super) fn in_shortest_formats(&self, index: usize) -> Option<Candidate> {
        let current = &self.scored[index].candidate;
        let mut shortest = current.clone();
        for (choice, options) in shortest.iter_mut().zip(&self.formats) {
            choice.format = options.iter().min_by_key(|option| option.tokens)?.format;
        }
        (self.prompt_tokens(&shortest) < self.prompt_tokens(current)).then_some(shortest)
    }
}
