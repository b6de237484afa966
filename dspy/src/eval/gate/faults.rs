//! Decides whether a gate passes, and says why not.

use super::Rules;
use super::baseline::{Baseline, Case};
use super::chance::{fall_of_mean, has_fallen};
use crate::eval::Summary;
use crate::eval::score::{ROUNDING, meets};
use crate::eval::text::{dollars, line};

const CASES_SHOWN: usize = 50;
const VALUE_CHARS: usize = 400;

#[derive(Default)]
pub(super) struct Faults {
    /// What accepting would not mend.
    limits: Vec<String>,
    /// How the mean score fell, if chance does not explain it.
    fall: Option<String>,
    /// How the run departs from the baseline, case by case.
    changes: Vec<String>,
    /// The other failing cases, where they are why the score is short.
    failures: Vec<String>,
    /// Whether the gate would fail even if each case of the baseline recovered when run again.
    pub are_certain: bool,
}

impl Faults {
    pub fn find(
        rules: &Rules,
        summary: &Summary,
        before: Option<&Baseline>,
        now: &Baseline,
    ) -> Self {
        let score_fault = score_fault(rules.min_score, summary, now);
        let cost_fault = rules.max_cost.and_then(|most| cost_fault(most, summary.spend.cost));
        let is_short = score_fault.is_some();
        let fall = before.and_then(|before| fall_of_mean(before, now));
        let mut faults = Self {
            are_certain: fall.is_some()
                || cost_fault.is_some()
                || (is_short && rules.min_score.is_some()),
            fall: fall.map(|fall| format!("the mean score fell by {fall:.3}")),
            limits: score_fault.into_iter().chain(cost_fault).collect(),
            ..Self::default()
        };
        for (name, case) in &now.cases {
            let old = before.and_then(|before| before.cases.get(name));
            let fails = is_short && !case.passed && !case.details.is_flaky;
            if let Some(change) = old.and_then(|old| change(old, case, fall.is_some())) {
                faults.changes.push(describe(name, &change, old, Some(case)));
            } else if fails {
                faults.failures.push(describe(name, "fails", None, Some(case)));
            }
            faults.are_certain |= old.map_or(fails, |old| !old.is_same_test_as(case));
        }
        for (name, old) in before.iter().flat_map(|before| &before.cases) {
            if old.passed && !now.cases.contains_key(name) {
                faults.changes.push(describe(name, "passed, and is gone", Some(old), None));
                faults.are_certain = true;
            }
        }
        faults
    }

    pub fn message(&self, rules: &Rules) -> Option<String> {
        let Self { limits, fall, changes, failures, .. } = self;
        let mut reasons: Vec<_> = limits.iter().chain(fall).cloned().collect();
        if !changes.is_empty() {
            reasons.push(format!("the baseline differs in {} of its cases", changes.len()));
        }
        if reasons.is_empty() {
            return None;
        }
        let name = &rules.name;
        let mut parts = vec![format!("the gate `{name}` failed: {}", reasons.join("; "))];
        parts.extend(changes.iter().chain(failures).take(CASES_SHOWN).cloned());
        if let hidden @ 1.. = (changes.len() + failures.len()).saturating_sub(CASES_SHOWN) {
            parts.push(format!("and {hidden} more cases"));
        }
        if !limits.is_empty() {
            parts.push("Mend the program, or change the gate's `min_score` or `max_cost`.".into());
        }
        let departs = fall.is_some() || !changes.is_empty();
        if let Some(path) = rules.baseline.as_ref().filter(|_| departs) {
            parts.push(format!(
                "To accept the change, run `DSPY_ACCEPT={name} cargo test` outside CI and commit {}",
                path.display()
            ));
        }
        Some(parts.join("\n\n"))
    }
}

fn score_fault(min_score: Option<f64>, summary: &Summary, now: &Baseline) -> Option<String> {
    let Summary { passed, scored, score, .. } = summary;
    match min_score {
        None if now.cases.values().any(|case| !case.passed && !case.details.is_flaky) => {
            Some(format!("{passed} of {scored} cases pass, and with no `min_score` all must"))
        }
        Some(_) if score.mean == 0.0 => Some("the score is zero".into()),
        Some(least) if !meets(score.mean, least) => {
            Some(format!("the score is {:.4}, and `min_score` is {least}", score.mean))
        }
        _ => None,
    }
}

fn cost_fault(most: f64, cost: Option<f64>) -> Option<String> {
    match cost {
        Some(cost) if cost <= most * (1.0 + ROUNDING) => None,
        Some(_) => Some(format!("the run cost {}, and `max_cost` is ${most}", dollars(cost))),
        None => {
            Some("the cost is unknown, so `max_cost` cannot hold: see `LmBuilder::price`".into())
        }
    }
}

/// Where the mean has fallen, every lower score has a part in that.
fn change(old: &Case, new: &Case, has_mean_fallen: bool) -> Option<String> {
    let lowest = old.lowest_score();
    if old.input_hash != new.input_hash {
        Some("has another input than in the baseline".into())
    } else if old.expected != new.expected {
        Some("has another label than in the baseline".into())
    } else if new.details.is_flaky {
        None
    } else if old.passed && !new.passed {
        Some("passed, and now fails".into())
    } else if has_fallen(old, new.score, new.passed) || (has_mean_fallen && new.score < lowest) {
        Some(format!("scored {lowest:.3}, and now scores {:.3}", new.score))
    } else {
        None
    }
}

fn describe(name: &str, what: &str, old: Option<&Case>, new: Option<&Case>) -> String {
    let mut lines = Vec::new();
    if let Some(Case { expected, output, details, .. }) = new {
        lines.extend([("input", details.input.to_string()), ("expected", expected.to_string())]);
        lines.push((
            "actual",
            if details.has_output { output.to_string() } else { "no output".into() },
        ));
        lines.extend((!details.remarks.is_empty()).then(|| ("remarks", details.remarks.clone())));
    }
    if let Some(old) = old {
        let is_relabelled = new.is_none_or(|new| new.expected != old.expected);
        lines.extend(is_relabelled.then(|| ("old label", old.expected.to_string())));
        lines.push(("old output", old.output.to_string()));
    }
    let lines =
        lines.iter().map(|(key, text)| format!("\n  {key:<10}  {}", line(text, VALUE_CHARS)));
    format!("`{}` {what}{}", line(name, VALUE_CHARS), lines.collect::<String>())
}
