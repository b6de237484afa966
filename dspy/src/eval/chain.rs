//! Works out what each escalation chain would score and cost, from one run of each model.

use super::score::meets;
use super::{ModelRun, Outcome};
use crate::error::Error;
use crate::record::AttemptStatus;

const LONGEST_CHAIN: usize = 4;

/// What one model did with one example, had it been given no second try.
#[derive(Clone, Copy)]
struct FirstTry {
    score: f64,
    cost: f64,
    escalates: bool,
}

impl FirstTry {
    fn of(outcome: &Outcome) -> Self {
        let score = outcome.score.value();
        let mut cost = 0.0;
        for attempt in &outcome.attempts {
            cost += attempt.cost.unwrap_or_default();
            let score = match attempt.status {
                AttemptStatus::Ok => continue,
                AttemptStatus::Failed(kind) if !Error::new(kind, "").is_bad_answer() => break,
                // Such an answer is still given if no later model does better.
                AttemptStatus::MissedSuggestion => score,
                _ => 0.0,
            };
            return Self { score, cost, escalates: true };
        }
        Self { score, cost: outcome.spend.cost.unwrap_or_default(), escalates: false }
    }
}

/// Models by their position, with the totals over all examples. It may be one model alone.
#[derive(Clone, Default)]
pub(super) struct Chain {
    pub models: Vec<usize>,
    pub score: f64,
    pub cost: f64,
}

/// Every chain of some models whose costs are known.
pub(super) struct Chains {
    /// The first try of each model on each example, indexed in that order.
    tries: Vec<Vec<FirstTry>>,
    /// The same for the scores of each model as it was run, re-asks included.
    scores_alone: Vec<Vec<f64>>,
    alone: Vec<Chain>,
    /// How many chains there are of each length, from one model up.
    counts: Vec<f64>,
    pub examples: usize,
}

/// A depth-first search for the cheapest chain that reaches a score and is accepted.
struct Search<'a> {
    chains: &'a Chains,
    min_score: f64,
    accepts: &'a dyn Fn(&Chain) -> bool,
    best: Option<Chain>,
}

impl Chains {
    pub fn of<I, L, O>(runs: &[&ModelRun<I, L, O>]) -> Self {
        let mut tries = Vec::new();
        let mut scores_alone = Vec::new();
        let mut alone = Vec::new();
        for (model, ModelRun { report, .. }) in runs.iter().enumerate() {
            let scores: Vec<_> = report.rows.iter().map(|row| row.score.value()).collect();
            let cost = report.summary.spend.cost.unwrap_or_default();
            alone.push(Chain { models: vec![model], score: scores.iter().sum(), cost });
            scores_alone.push(scores);
            tries.push(report.rows.iter().map(|row| FirstTry::of(row)).collect());
        }
        let examples = scores_alone.first().map_or(0, Vec::len);
        Self { counts: count_by_length(&tries), tries, scores_alone, alone, examples }
    }

    /// The cheapest chain whose mean score is at least `min_score`, of those that are accepted.
    pub fn cheapest(&self, min_score: f64, accepts: impl Fn(&Chain) -> bool) -> Option<Chain> {
        let mut search = Search { chains: self, min_score, accepts: &accepts, best: None };
        self.alone.iter().for_each(|chain| search.consider(chain.clone()));
        search.extend(&Chain::default(), &(0..self.examples).collect::<Vec<_>>());
        search.best
    }

    /// The model that scores highest, or the cheapest of those that do.
    pub fn best_alone(&self) -> Option<Chain> {
        let best = self.alone.iter().max_by(|left, right| {
            left.score.total_cmp(&right.score).then(right.cost.total_cmp(&left.cost))
        });
        best.cloned()
    }

    /// The chain's score on each example.
    pub fn scores(&self, chain: &Chain) -> impl Iterator<Item = f64> {
        (0..self.examples).map(move |example| {
            if let [only] = chain.models[..] {
                return self.scores_alone[only][example];
            }
            let mut tries = chain.models.iter().map(|model| self.tries[*model][example]);
            let last = tries.next_back();
            tries.find(|first| !first.escalates).or(last).map_or(0.0, |first| first.score)
        })
    }

    /// How many examples go past the chain's first model.
    pub fn escalations(&self, chain: &Chain) -> usize {
        match chain.models[..] {
            [first, _, ..] => self.tries[first].iter().filter(|first| first.escalates).count(),
            _ => 0,
        }
    }

    /// The part of a recommendation's risk that this chain's test may take.
    ///
    /// Any chain could pass its test by luck, so the parts add up to at most 1. Each length gets an
    /// equal part, which keeps the many long chains from raising the bar for the few short ones.
    pub fn share_of_risk(&self, chain: &Chain) -> f64 {
        1.0 / (self.counts.len() as f64 * self.counts[chain.models.len() - 1])
    }
}

/// Only a model that escalates some example can have another after it.
fn count_by_length(tries: &[Vec<FirstTry>]) -> Vec<f64> {
    let escalating = tries.iter().filter(|tries| tries.iter().any(|first| first.escalates)).count();
    let longest = LONGEST_CHAIN.min(tries.len()).min(escalating + 1);
    let count = |before_last: usize| {
        let beginnings: f64 = (0..before_last).map(|used| (escalating - used) as f64).product();
        beginnings * (tries.len() - before_last) as f64
    };
    (0..longest).map(count).collect()
}

impl Search<'_> {
    fn consider(&mut self, chain: Chain) {
        // Among equally cheap chains, the higher score wins, and then the shorter chain.
        let rank = |chain: &Chain| (chain.cost, -chain.score, chain.models.len());
        let is_better = self.best.as_ref().is_none_or(|best| rank(&chain) < rank(best));
        let mean = chain.score / self.chains.examples as f64;
        if is_better && meets(mean, self.min_score) && (self.accepts)(&chain) {
            self.best = Some(chain);
        }
    }

    /// Tries each unused model as the next in the chain. `open` has the examples that every model
    /// so far has escalated, and the score of `so_far` leaves those out.
    fn extend(&mut self, so_far: &Chain, open: &[usize]) {
        let tries = &self.chains.tries;
        for model in (0..tries.len()).filter(|model| !so_far.models.contains(model)) {
            let mut chain = so_far.clone();
            let mut still_open = Vec::new();
            // The open examples keep these scores if the chain ends with this model.
            let mut open_score = 0.0;
            chain.models.push(model);
            for &example in open {
                let first = tries[model][example];
                chain.cost += first.cost;
                if first.escalates {
                    open_score += first.score;
                    still_open.push(example);
                } else {
                    chain.score += first.score;
                }
            }
            let costs_more = self.best.as_ref().is_some_and(|best| chain.cost > best.cost);
            if costs_more || still_open.len() == open.len() {
                continue;
            }
            if chain.models.len() > 1 {
                self.consider(Chain { score: chain.score + open_score, ..chain.clone() });
            }
            if chain.models.len() < LONGEST_CHAIN {
                self.extend(&chain, &still_open);
            }
        }
    }
}
