//! Recommends the cheapest model or chain that is shown to reach a score.

use std::fmt;

use super::cascades::{Candidate, Cascades};
use super::chain::{Chain, Chains};
use super::score::{check_mark, meets};
use super::stats::{count_to_show_above, interval, p_value_above};
use super::text::{dollars, percent, table};
use super::{Comparison, Interval, ModelRun};
use crate::error::{Error, ErrorKind, Result};
use crate::lm::Lm;
use crate::util::options::bad_option;

const DEFAULT_RISK: f64 = 0.05;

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
    /// Set if it is cheapest to put this model before the one in `models`, as the first stage of a
    /// [`Cascade`](crate::Cascade). The figures below are then the cascade's. The model in `models`
    /// also reaches the score alone, but costs more.
    pub cheap_stage: Option<Lm>,
    /// The confidence from which the cheap stage answered in this estimate. Calibrate the real
    /// cascade for a [`Guarantee`](crate::Guarantee).
    pub threshold: Option<f64>,
    /// The models' labels in the comparison, starting with that of any cheap stage.
    pub labels: Vec<String>,
    /// The score on the compared examples. It is optimistic, because the same examples were used to
    /// choose the models.
    pub score: Interval,
    /// The score that was asked for.
    pub min_score: f64,
    /// The greatest chance that a comparison recommends something that truly scores less.
    pub risk: f64,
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

impl<I, L, O> Comparison<I, L, O> {
    /// The cheapest model, or chain of up to four, that these examples show to score at least
    /// `min_score`. No model is called.
    ///
    /// At most 5% of comparisons recommend something that truly scores less, however many models
    /// they have. That takes a margin: even a model that gets them all right needs 59 examples to
    /// show 0.95, and more beside other models.
    ///
    /// As with [`escalate`](crate::Predict::escalate), a model in a chain gets one attempt, and
    /// only an answer that misses the contract moves on: a valid but wrong one stays wrong. A
    /// model alone is taken as it was run, re-asks included.
    ///
    /// If the program measures its [confidence](crate::Prediction::confidence), cascades of two
    /// models are considered too, in which an unsure answer moves on. They take half of the risk.
    ///
    /// Evaluate a chain before you rely on it. In a real one the next model is also told what was
    /// wrong, which adds tokens and may change its answer.
    ///
    /// # Errors
    ///
    /// If nothing with a known cost is shown to reach the score, the error is an
    /// [`ErrorKind::Contract`]. Where more examples could show it, it says how many.
    pub fn recommend(&self, min_score: f64) -> Result<Recommendation> {
        self.recommend_with_risk(min_score, DEFAULT_RISK)
    }

    /// Like [`recommend`](Self::recommend), with another chance than 0.05 of recommending something
    /// that truly scores less.
    ///
    /// # Errors
    ///
    /// The same, or [`ErrorKind::Config`] unless the risk is above 0 and below 1.
    pub fn recommend_with_risk(&self, min_score: f64, risk: f64) -> Result<Recommendation> {
        check_mark("min_score", min_score)?;
        if !(risk > 0.0 && risk < 1.0) {
            return Err(bad_option(format!("`risk` is {risk}, but must be above 0 and below 1")));
        }
        let (priced, unpriced): (Vec<_>, Vec<_>) =
            self.runs.iter().partition(|run| run.report.summary.spend.cost.is_some());
        let unpriced: Vec<_> = unpriced.iter().map(|run| run.label.clone()).collect();
        let chains = Chains::of(&priced);
        let cascades = Cascades::of(&priced);
        let own_risk = if cascades.is_empty() { risk } else { risk / 2.0 };
        let is_shown = |chain: &Chain| {
            p_value_above(chains.scores(chain), min_score) <= own_risk * chains.share_of_risk(chain)
        };
        let best_chain = chains.cheapest(min_score, is_shown).map(|chain| Candidate {
            scores: chains.scores(&chain).collect(),
            escalations: chains.escalations(&chain),
            threshold: None,
            chain,
        });
        let shown = best_chain.into_iter().chain(cascades.cheapest(min_score, own_risk));
        let best = shown.min_by(|left, right| left.chain.cost.total_cmp(&right.chain.cost));
        let (Some(Candidate { chain: best, scores, escalations, threshold }), Some(top)) =
            (best, chains.best_alone())
        else {
            let mut message = why_none_is_shown(&chains, &priced, min_score, risk, own_risk);
            if !unpriced.is_empty() {
                let labels = unpriced.join(", ");
                message += &format!("; the cost of {labels} is unknown: see `LmBuilder::price`");
            }
            return Err(Error::unspent(ErrorKind::Contract, message));
        };
        let examples = chains.examples as f64;
        let mut models = best.models.iter().map(|model| priced[*model].lm.clone());
        // Given to `escalate`, a cascade's cheap stage would answer even where it is unsure.
        let cheap_stage = threshold.and_then(|_| models.next());
        Ok(Recommendation {
            cheap_stage,
            models: models.collect(),
            labels: labels(&best, &priced),
            score: interval(scores),
            threshold,
            min_score,
            risk,
            cost_per_call: best.cost / examples,
            escalation_rate: escalations as f64 / examples,
            best_alone: priced[top.models[0]].label.clone(),
            saving_per_call: (top.cost - best.cost) / examples,
            unpriced,
        })
    }
}

fn labels<I, L, O>(chain: &Chain, priced: &[&ModelRun<I, L, O>]) -> Vec<String> {
    chain.models.iter().map(|model| priced[*model].label.clone()).collect()
}

fn why_none_is_shown<I, L, O>(
    chains: &Chains,
    priced: &[&ModelRun<I, L, O>],
    min_score: f64,
    risk: f64,
    risk_of_chains: f64,
) -> String {
    let examples = chains.examples;
    let describe = |chain: &Chain| {
        let names = labels(chain, priced).join(", then ");
        format!("{names} scores {:.3}", chain.score / examples as f64)
    };
    let top = chains.best_alone();
    // The best model alone needs the fewest examples, so it is named before any cheaper chain.
    let promising = top.clone().filter(|top| meets(top.score / examples as f64, min_score));
    let Some(promising) = promising.or_else(|| chains.cheapest(min_score, |_| true)) else {
        let best = top.map(|top| format!("; the best alone, {}", describe(&top)));
        let best = best.unwrap_or_default();
        return format!("no model or chain with a known cost scores {min_score}{best}");
    };
    let own_risk = risk_of_chains * chains.share_of_risk(&promising);
    let advice = match count_to_show_above(chains.scores(&promising), min_score, own_risk) {
        Some(count) => format!("about {count} such examples would show it"),
        None => "ask for a lower score, as showing one takes a margin above it".into(),
    };
    format!(
        "{examples} examples are too few to show a score of {min_score} at a risk of {}: {}; {advice}",
        percent(risk),
        describe(&promising)
    )
}

impl fmt::Display for Recommendation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let per_thousand = |usd: f64| format!("{} per 1,000 calls", dollars(Some(usd.abs() * 1e3)));
        let saving = self.saving_per_call;
        let other = &self.best_alone;
        let mut figures = vec![
            ("use", self.labels.join(", then ")),
            ("score", self.score.to_string()),
            ("shown", format!("at least {}, at a risk of {}", self.min_score, percent(self.risk))),
            ("cost", per_thousand(self.cost_per_call)),
            ("escalated", percent(self.escalation_rate)),
        ];
        if let Some(threshold) = self.threshold {
            figures.insert(1, ("as", format!("a cascade, with a threshold near {threshold:.3}")));
        }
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
