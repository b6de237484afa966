//! The prompt's format as a parameter.

use std::sync::Arc;

use super::race::Offer;
use super::stock::Candidate;
use super::task::Part;
use super::{ORIGINAL, Search};
use crate::adapter::Prompt;
use crate::context::Context;
use crate::error::Result;
use crate::program::{DataFormat, Format, SchemaFormat, Tuning};

/// The estimated gain for which the leader is tried in another format.
const CLEAR_EDGE: f64 = 0.01;
const SCHEMAS: [SchemaFormat; 4] =
    [SchemaFormat::Hidden, SchemaFormat::Notes, SchemaFormat::Compact, SchemaFormat::JsonSchema];
const DATA: &[DataFormat] = &[
    DataFormat::Json,
    #[cfg(feature = "toon")]
    DataFormat::Toon,
];

/// A part's own format and, if they are tried, the others that make a different prompt for `lm`.
/// Each comes with the length of what it puts in the prompt.
pub(super) fn distinct(cx: &Context, part: &Part, tries_others: bool) -> Vec<(Format, usize)> {
    let (shape, own) = (&part.predictor.shape, part.predictor.tuning());
    let others = SCHEMAS.map(|schema| Format { schema, ..own.format }).into_iter();
    let others = others.chain(DATA.iter().map(|&data| Format { data, ..own.format }));
    let (mut seen, mut formats) = (Vec::new(), Vec::new());
    for format in [own.format].into_iter().chain(others.filter(|_| tries_others && !part.is_frozen))
    {
        let descriptions = own.descriptions.clone();
        let tuning = Arc::new(Tuning { format, descriptions, ..Tuning::default() });
        let prompt = Prompt::new(
            shape,
            &tuning,
            part.predictor.adapter_in(cx),
            cx.lm().enforcement(&shape.output),
        );
        let look = (prompt.map(|it| it.preamble()).unwrap_or_default(), format.data);
        if !seen.contains(&look) {
            formats.push((format, look.0.len()));
            seen.push(look);
        }
    }
    formats
}

impl Search<'_> {
    /// About how much text a candidate puts in the prompts.
    pub(super) fn size(&self, candidate: &Candidate) -> usize {
        let sizes = candidate.iter().zip(&self.formats).map(|(choice, formats)| {
            let format = formats.iter().find(|it| it.0 == choice.format);
            self.stock.bytes(choice) + format.map_or(0, |it| it.1)
        });
        sizes.sum()
    }

    /// Gives the original its first examples in each other format.
    pub async fn enter_formats(&mut self) -> Result<()> {
        let most = self.formats.iter().map(Vec::len).max().unwrap_or(0);
        let offers = (1..most).map(|at| {
            let mut candidate = self.original();
            for (choice, formats) in candidate.iter_mut().zip(&self.formats) {
                choice.format = formats[at.min(formats.len() - 1)].0;
            }
            (candidate, vec![ORIGINAL])
        });
        self.enter(offers.collect()).await
    }

    /// An entry with one part's format changed, in each way that has done better elsewhere. The rest
    /// would mostly repeat its own scores.
    pub(super) fn better_formats(&self, entry: usize) -> Vec<Offer> {
        let changes = self.formats.iter().enumerate();
        let changes =
            changes.flat_map(|(part, formats)| formats.iter().map(move |it| (part, it.0)));
        let offer = |(part, format): (usize, Format)| {
            let mut candidate = self.entries[entry].candidate.clone();
            candidate[part].format = format;
            (candidate, vec![entry])
        };
        let is_better = |(candidate, _): &Offer| {
            self.beliefs.of_untried(candidate, &self.stock).mean > self.estimate(entry) + CLEAR_EDGE
        };
        changes.map(offer).filter(is_better).collect()
    }

    /// An entry in the shortest formats, unless it has them already.
    pub(super) fn shortest_format(&self, entry: usize) -> Option<Candidate> {
        let own = &self.entries[entry].candidate;
        let mut candidate = own.clone();
        for (choice, formats) in candidate.iter_mut().zip(&self.formats) {
            choice.format = formats.iter().min_by_key(|it| it.1)?.0;
        }
        (self.size(&candidate) < self.size(own)).then_some(candidate)
    }
}
