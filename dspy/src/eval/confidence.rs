//! How well a report's confidences match its scores, as a figure and as charts.

use super::html::line_chart;
use super::text::percent;
use super::{Outcome, Report};

const BINS: usize = 10;

/// The confidence and the score of each row that has both, the surest first.
struct Measured(Vec<(f64, f64)>);

/// The rows whose confidence lies in one tenth of the range.
struct Bin {
    rows: usize,
    confidence: f64,
    score: f64,
}

impl Outcome {
    /// How sure the program was of its output, if it gave one and measured that.
    pub fn confidence(&self) -> Option<f64> {
        let confidence = self.trace.confidence().filter(|_| self.error.is_none());
        confidence.map(|confidence| confidence.value)
    }
}

impl<I, L, O> Report<I, L, O> {
    /// The expected calibration error: how far confidence is from the score on average, over ten
    /// bins of equal width. It is `None` if no row has a confidence.
    ///
    /// Chance alone gives a few hundredths on a few hundred rows.
    pub fn calibration_error(&self) -> Option<f64> {
        self.measured().map(|measured| measured.calibration_error())
    }

    fn measured(&self) -> Option<Measured> {
        let rows = self.rows.iter().filter_map(|row| Some((row.confidence()?, row.score.value())));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by(|left, right| right.0.total_cmp(&left.0));
        (!rows.is_empty()).then_some(Measured(rows))
    }

    /// The page's section on confidence, which is empty if none was measured.
    pub(super) fn confidence_section(&self) -> String {
        let Some(measured) = self.measured() else { return String::new() };
        let all = self.rows.len() as f64;
        let in_percent = |share: f64| (share * 100.0).round() as usize;
        let mut by_coverage = Vec::new();
        let mut by_cost = vec![(100, 1.0)];
        for (kept, score) in measured.cuts() {
            by_coverage.push((in_percent(kept / all), score / kept));
            by_cost.push((100 - in_percent(kept / all), 1.0 - (kept - score) / all));
        }
        by_coverage.dedup_by_key(|(coverage, _)| *coverage);
        by_cost.dedup_by_key(|(cost, _)| *cost);
        let bins = measured.bins().into_iter().map(|bin| (in_percent(bin.confidence), bin.score));
        let overall =
            measured.0.iter().map(|(_, score)| score).sum::<f64>() / measured.0.len() as f64;
        let charts = [
            line_chart(
                "Accuracy against coverage: the score of the surest rows, by their percent of all",
                &[by_coverage, vec![(0, overall), (100, overall)]],
            ),
            line_chart(
                "Reliability: the score by percent of confidence, which would ideally follow the diagonal",
                &[bins.collect(), vec![(0, 0.0), (100, 1.0)]],
            ),
            line_chart(
                "Cost against agreement: the score if the least sure rows went to whoever gave the \
                 labels, by percent of the cost of sending all",
                &[by_cost, vec![(0, overall), (100, 1.0)]],
            ),
        ];
        format!(
            "<h2>Confidence</h2><p class=\"note\">It was measured for {} of the rows. The \
             calibration error is {:.3}. A faint line shows rows picked at random, or the ideal.</p>\
             <div class=\"charts\">{}</div>\n",
            percent(measured.0.len() as f64 / all),
            measured.calibration_error(),
            charts.concat()
        )
    }
}

impl Measured {
    fn calibration_error(&self) -> f64 {
        let gaps =
            self.bins().into_iter().map(|bin| bin.rows as f64 * (bin.confidence - bin.score).abs());
        gaps.sum::<f64>() / self.0.len() as f64
    }

    fn bins(&self) -> Vec<Bin> {
        let bin_of = |confidence: f64| ((confidence * BINS as f64) as usize).min(BINS - 1);
        let bin = |rows: &[(f64, f64)]| {
            let mean = |part: fn(&(f64, f64)) -> f64| {
                rows.iter().map(part).sum::<f64>() / rows.len() as f64
            };
            Bin { rows: rows.len(), confidence: mean(|row| row.0), score: mean(|row| row.1) }
        };
        self.0.chunk_by(|left, right| bin_of(left.0) == bin_of(right.0)).map(bin).collect()
    }

    /// For each threshold, how many rows reach it and their total score. Equal confidences stay
    /// together, as no threshold can part them.
    fn cuts(&self) -> Vec<(f64, f64)> {
        let mut kept = 0.0;
        let mut score = 0.0;
        let cut = |rows: &[(f64, f64)]| {
            kept += rows.len() as f64;
            score += rows.iter().map(|(_, score)| score).sum::<f64>();
            (kept, score)
        };
        self.0.chunk_by(|left, right| left.0 == right.0).map(cut).collect()
    }
}
