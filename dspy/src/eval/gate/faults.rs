//! Decides whether a gate passes, and says why not.

use super::Rules;
use super::baseline::{Baseline, Case};
use crate::eval::Summary;
use crate::eval::score::{ROUNDING, meets};
use crate::eval::text::{dollars, line};

const CASES_SHOWN: usize = 50;
const VALUE_CHARS: usize = 400;

#[derive(Default)]
pub(super) struct Faults {
    /// What accepting would not mend.
    limits: Vec<String>,
    /// How the run departs from the baseline, case by case.
    changes: Vec<String>,
    /// The other failing cases, where they are why the score is short.
    failures: Vec<String>,
}

impl Faults {
    pub fn find(
        rules: &Rules,
        summary: &Summary,
        before: Option<&Baseline>,
        now: &Baseline,
    ) -> Self {
        let mut faults = Self::default();
        faults.limits.extend(score_fault(rules.min_score, summary));
        let is_short = !faults.limits.is_empty();
        faults.limits.extend(rules.max_cost.and_then(|most| cost_fault(most, summary.spend.cost)));
        for (name, case) in &now.cases {
            let old = before.and_then(|before| before.cases.get(name));
            if let Some(change) = old.and_then(|old| change(old, case)) {
                faults.changes.push(describe(name, change, old, Some(case)));
            } else if is_short && !case.passed {
                faults.failures.push(describe(name, "fails", None, Some(case)));
            }
        }
        for (name, old) in before.iter().flat_map(|before| &before.cases) {
            if old.passed && !now.cases.contains_key(name) {
                faults.changes.push(describe(name, "passed, and is gone", Some(old), None));
            }
        }
        faults
    }

    pub fn message(&self, rules: &Rules) -> Option<String> {
        let Self { limits, changes, failures } = self;
        let mut reasons = limits.clone();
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
        if let Some(path) = rules.baseline.as_ref().filter(|_| !changes.is_empty()) {
            parts.push(format!(
                "To accept the change, run `DSPY_ACCEPT={name} cargo test` outside CI and commit {}",
                path.display()
            ));
        }
        Some(parts.join("\n\n"))
    }
}

fn score_fault(min_score: Option<f64>, summary: &Summary) -> Option<String> {
    let Summary { passed, scored, score, .. } = summary;
    match min_score {
        None if passed < scored => {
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

fn change(old: &Case, new: &Case) -> Option<&'static str> {
    if old.input_hash != new.input_hash {
        Some("has another input than in the baseline")
    } else if old.expected != new.expected {
        Some("has another label than in the baseline")
    } else {
        (old.passed && !new.passed).then_some("passed, and now fails")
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
