//! Works out what a cascade of two models would score and cost, from one run of each.

use super::chain::Chain;
use super::stats::p_value_above;
use super::{ModelRun, Outcome};

const HIGHEST_LOG_ODDS: f64 = 20.0;
const LOG_ODDS_STEP: f64 = 0.02;
const THRESHOLDS: u32 = 1400;

/// The confidences that a cascade's threshold is chosen from, highest first. They are evenly spaced
/// in log-odds, since a language model's are crowded near 1.
pub(crate) fn thresholds() -> impl Iterator<Item = f64> {
    let log_odds = (0..THRESHOLDS).map(|step| HIGHEST_LOG_ODDS - f64::from(step) * LOG_ODDS_STEP);
    log_odds.map(|log_odds| 1.0 / (1.0 + (-log_odds).exp()))
}

/// A chain with what a recommendation says about it.
pub(super) struct Candidate {
    pub chain: Chain,
    pub scores: Vec<f64>,
    pub escalations: usize,
    /// The confidence from which the first model answers, if the chain is a cascade.
    pub threshold: Option<f64>,
}

/// Every pair of models whose first has measured its confidence.
pub(super) struct Cascades<'a> {
    outcomes: Vec<Vec<&'a Outcome>>,
    pairs: Vec<[usize; 2]>,
}

impl<'a> Cascades<'a> {
    pub fn of<I, L, O>(runs: &[&'a ModelRun<I, L, O>]) -> Self {
        let outcomes_of =
            |run: &&'a ModelRun<I, L, O>| run.report.rows.iter().map(|row| &row.outcome).collect();
        let outcomes: Vec<Vec<_>> = runs.iter().map(outcomes_of).collect();
        let mut pairs = Vec::new();
        for (cheap, own) in outcomes.iter().enumerate() {
            if own.iter().any(|outcome| outcome.confidence().is_some()) {
                pairs.extend(
                    (0..runs.len()).filter(|&next| next != cheap).map(|next| [cheap, next]),
                );
            }
        }
        Self { outcomes, pairs }
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// The cheapest cascade that is shown to reach the score. The pairs share the risk.
    pub fn cheapest(&self, min_score: f64, risk: f64) -> Option<Candidate> {
        let own_risk = risk / self.pairs.len() as f64;
        let shown =
            self.pairs.iter().filter_map(|&pair| self.lowest_threshold(pair, min_score, own_risk));
        shown.min_by(|left, right| left.chain.cost.total_cmp(&right.chain.cost))
    }

    /// Thresholds are tested in a fixed order until one fails, so they need not share the risk.
    fn lowest_threshold(&self, pair: [usize; 2], min_score: f64, risk: f64) -> Option<Candidate> {
        let mut best: Option<Candidate> = None;
        for threshold in thresholds() {
            let candidate = self.at(pair, threshold);
            if best.as_ref().is_some_and(|best| best.escalations == candidate.escalations) {
                continue;
            }
            if p_value_above(candidate.scores.iter().copied(), min_score) > risk {
                break;
            }
            best = Some(candidate);
        }
        best
    }

    fn at(&self, [cheap, next]: [usize; 2], threshold: f64) -> Candidate {
        let mut scores = Vec::new();
        let mut cost = 0.0;
        let mut escalations = 0;
        for (cheap, next) in self.outcomes[cheap].iter().zip(&self.outcomes[next]) {
            cost += cheap.spend.cost.unwrap_or_default();
            if cheap.confidence().is_some_and(|confidence| confidence >= threshold) {
                scores.push(cheap.score.value());
            } else {
                scores.push(next.score.value());
                cost += next.spend.cost.unwrap_or_default();
                escalations += 1;
            }
        }
        let chain = Chain { models: vec![cheap, next], score: scores.iter().sum(), cost };
        Candidate { chain, scores, escalations, threshold: Some(threshold) }
    }
}
