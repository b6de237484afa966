//! Finds the cheapest escalation chain from one run of each model.

use std::fmt;

use super::score::{check_mark, meets};
use super::stats::interval;
use super::text::{dollars, percent, table};
use super::{Comparison, Interval, Outcome};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::Lm;
use crate::record::AttemptStatus;

const LONGEST_CHAIN: usize = 4;

/// The cheapest way to reach a score, from [`Comparison::recommend`].
///
/// ```
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// fn follow(advice: dspy::eval::Recommendation) -> Predict<Qa> {
///     match &advice.models[..] {
///         [one] => Predict::new().lm(one.clone()),
///         _ => Predict::new().escalate(advice.models),
///     }
/// }
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Recommendation {
    /// One model, for `lm`, or several in order, for `escalate`.
    pub models: Vec<Lm>,
    /// Their labels in the comparison.
    pub labels: Vec<String>,
    /// The score on the compared examples.
    pub score: Interval,
    /// US dollars for one call of the program.
    pub cost_per_call: f64,
    /// The share of the calls that go past the first model.
    pub escalation_rate: f64,
    /// The label of the priced model that scored highest alone.
    pub best_alone: String,
    /// US dollars saved on each call against that model. It is negative if the chain costs more.
    pub saving_per_call: f64,
    /// The labels of the models that were left out because their cost is unknown.
    pub unpriced: Vec<String>,
}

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

/// Models by their position among the priced ones, with the totals over all examples.
#[derive(Clone, Default)]
struct Chain {
    models: Vec<usize>,
    score: f64,
    cost: f64,
}

/// A depth-first search for the cheapest chain that reaches a score.
struct ChainSearch {
    /// The first try of each model on each example, indexed in that order.
    tries: Vec<Vec<FirstTry>>,
    examples: f64,
    min_score: f64,
    best: Option<Chain>,
}

impl ChainSearch {
    fn consider(&mut self, chain: Chain) {
        // Among equally cheap chains, the higher score wins, and then the shorter chain.
        let rank = |chain: &Chain| (chain.cost, -chain.score, chain.models.len());
        let is_better = self.best.as_ref().is_none_or(|best| rank(&chain) < rank(best));
        if is_better && meets(chain.score / self.examples, self.min_score) {
            self.best = Some(chain);
        }
    }

    /// Tries each unused model as the next in the chain. `open` has the examples that every model
    /// so far has escalated, and the score of `so_far` leaves those out.
    fn extend(&mut self, so_far: &Chain, open: &[usize]) {
        for model in (0..self.tries.len()).filter(|model| !so_far.models.contains(model)) {
            let mut chain = so_far.clone();
            let mut still_open = Vec::new();
            // The open examples keep these scores if the chain ends with this model.
            let mut open_score = 0.0;
            chain.models.push(model);
            for &example in open {
                let first = self.tries[model][example];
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

    fn score_of(&self, models: &[usize], example: usize) -> f64 {
        let mut tries = models.iter().map(|model| self.tries[*model][example]);
        let last = tries.next_back();
        tries.find(|first| !first.escalates).or(last).map_or(0.0, |first| first.score)
    }
}

impl<I, L, O> Comparison<I, L, O> {
    /// The cheapest model, or chain of up to four, whose mean score is at least `min_score`. No
    /// model is called.
    ///
    /// As with [`escalate`](crate::Predict::escalate), a model in a chain gets one attempt, and
    /// only an answer that misses the contract moves on: a valid but wrong one stays wrong. A
    /// model alone is taken as it was run, re-asks included.
    ///
    /// Evaluate a chain before you rely on it. In a real one the next model is also told what was
    /// wrong, which adds tokens and may change its answer.
    ///
    /// # Errors
    ///
    /// If nothing with a known cost reaches the score, the error is an [`ErrorKind::Contract`].
    pub fn recommend(&self, min_score: f64) -> Result<Recommendation> {
        check_mark("min_score", min_score)?;
        let (priced, unpriced): (Vec<_>, Vec<_>) =
            self.runs.iter().partition(|run| run.report.summary.spend.cost.is_some());
        let unpriced: Vec<_> = unpriced.iter().map(|run| run.label.clone()).collect();
        let count = self.runs.first().map_or(0, |run| run.report.rows.len());
        let examples = count as f64;
        let tries =
            priced.iter().map(|run| run.report.rows.iter().map(|row| FirstTry::of(row)).collect());
        let mut search = ChainSearch { tries: tries.collect(), examples, min_score, best: None };
        let alone = priced.iter().enumerate().map(|(model, run)| Chain {
            models: vec![model],
            score: run.report.rows.iter().map(|row| row.score.value()).sum(),
            cost: run.report.summary.spend.cost.unwrap_or_default(),
        });
        alone.clone().for_each(|chain| search.consider(chain));
        search.extend(&Chain::default(), &(0..count).collect::<Vec<_>>());

        let top = alone.max_by(|left, right| {
            left.score.total_cmp(&right.score).then(right.cost.total_cmp(&left.cost))
        });
        let Some((best, top)) = search.best.as_ref().zip(top.as_ref()) else {
            let mut message = format!("no model or chain with a known cost scores {min_score}");
            if let Some(run) = top.map(|top| priced[top.models[0]]) {
                message +=
                    &format!("; the best alone is {} at {:.3}", run.label, run.report.score());
            }
            if !unpriced.is_empty() {
                let labels = unpriced.join(", ");
                message += &format!("; the cost of {labels} is unknown: see `LmBuilder::price`");
            }
            return Err(Error::unspent(ErrorKind::Contract, message));
        };
        let (score, escalated) = match best.models[..] {
            [only] => (priced[only].report.interval(), 0),
            ref chain => (
                interval((0..count).map(|example| search.score_of(chain, example))),
                search.tries[chain[0]].iter().filter(|first| first.escalates).count(),
            ),
        };
        Ok(Recommendation {
            models: best.models.iter().map(|model| priced[*model].lm.clone()).collect(),
            labels: best.models.iter().map(|model| priced[*model].label.clone()).collect(),
            score,
            cost_per_call: best.cost / examples,
            escalation_rate: escalated as f64 / examples,
            best_alone: priced[top.models[0]].label.clone(),
            saving_per_call: (top.cost - best.cost) / examples,
            unpriced,
        })
    }
}

impl fmt::Display for Recommendation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let per_thousand = |usd: f64| format!("{} per 1,000 calls", dollars(Some(usd.abs() * 1e3)));
        let saving = self.saving_per_call;
        let other = &self.best_alone;
        let mut figures = vec![
            ("use", self.labels.join(", then ")),
            ("score", self.score.to_string()),
            ("cost", per_thousand(self.cost_per_call)),
            ("escalated", percent(self.escalation_rate)),
        ];
        if saving != 0.0 {
            let name = if saving > 0.0 { "saves" } else { "adds" };
            figures.push((name, format!("{} against {other} alone", per_thousand(saving))));
        }
        if self.models.len() > 1 {
            figures
                .push(("note", "estimated from separate runs: evaluate the chain itself".into()));
        }
        if !self.unpriced.is_empty() {
            figures.push(("left out", format!("{} (cost unknown)", self.unpriced.join(", "))));
        }
        f.write_str(&table(figures.into_iter().map(|(name, figure)| [name.into(), figure])))
    }
}
