//! What an optimizer reports.

use std::fmt;

use super::Confirmation;
use crate::eval::text::{dollars, line, percent, table};
use crate::eval::{Interval, Spend};
use crate::program::{Change, Changed, Diff, State};

/// How many lines of changes are printed.
const MAX_LINES_PRINTED: usize = 120;
const MAX_DEMOS_PRINTED: usize = 16;
const MAX_LINE_CHARS: usize = 400;

/// What an optimizer did and found. It displays as the figures and the changes.
///
/// The scores are measured on examples that took no part in choosing the winner.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Run {
    /// The optimizer's name.
    pub optimizer: &'static str,
    /// The original's score on [`examples`](Self::examples) and
    /// [`train_examples`](Self::train_examples).
    pub before: Interval,
    /// The tuned program's score on the same examples. It can be lower than `before` only if a
    /// [`token_penalty`](super::Optimizer::token_penalty) allows that.
    pub after: Interval,
    /// `after` minus `before`, paired by example. It is exactly 0 if the original was kept.
    pub gain: Interval,
    /// Whether the winner of the search was installed, and why.
    pub confirmation: Confirmation,
    /// The indexes in the validation set of the examples that both were scored on. If no winner was
    /// compared with the original, they are those that the original got in the race.
    pub examples: Vec<usize>,
    /// The indexes in the training set of further examples that both were scored on. The search
    /// did not learn from them.
    pub train_examples: Vec<usize>,
    /// How many examples the validation set has.
    pub validation_size: usize,
    /// Every candidate that was scored, with the original first.
    pub trials: Vec<Trial>,
    /// The index in `trials` of the one that the program now has.
    pub best: usize,
    /// What changed in the program.
    pub changes: Diff,
    /// The number of program runs plus requests for new instructions, including cached ones.
    pub runs: u64,
    /// The requests that reached a model, those of proposers and judges included.
    pub calls: u64,
    /// Their tokens and cost.
    pub spend: Spend,
    /// The tokens of a mean call of the original, or `None` if a cache answered them all.
    pub tokens_per_call_before: Option<f64>,
    /// The same for the returned program.
    pub tokens_per_call_after: Option<f64>,
    /// The message of the budget error, if the budget ended the search early.
    pub stopped: Option<String>,
    /// How many runs ended in an error of the program or the metric, and so scored 0.
    pub errors: usize,
    /// The first of those errors.
    pub first_error: Option<String>,
    /// How many of those runs got no reply, such as by a timeout.
    pub unanswered: usize,
    /// Why each proposal that gave no new instruction was skipped.
    pub skipped_proposals: Vec<String>,
    /// The progress after each round of scoring: the number of model calls so far, and the
    /// estimated score of the best candidate.
    pub curve: Vec<(u64, f64)>,
}

/// One candidate of a [`Run`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trial {
    /// Its instructions, demos and formats.
    pub state: State,
    /// The indexes of the trials that it was made from.
    pub parents: Vec<usize>,
    /// Its mean score on the validation examples that it was run on. This is noisy if they are few,
    /// and the highest score among many trials is biased upward.
    pub score: Interval,
    /// The search's estimate of its true score, adjusted for how few examples it was run on.
    pub estimate: f64,
    /// About how many tokens its prompts have together, without their inputs.
    pub prompt_tokens: u64,
    /// How many validation examples it got. Every trial gets them in the same order.
    pub examples: usize,
    /// How many calls the run had made when it was last scored.
    pub calls: u64,
}

pub(super) fn range(Interval { mean, low, high, .. }: Interval) -> String {
    format!("{} ({} to {})", percent(mean), percent(low), percent(high))
}

impl Run {
    /// The returned program's score, from 0 to 1, on examples that did not choose it.
    pub fn score(&self) -> f64 {
        self.after.mean
    }

    /// The original's score on the same examples.
    pub fn baseline(&self) -> f64 {
        self.before.mean
    }

    /// The indexes of the trials on the Pareto front of estimated score and prompt length, shortest
    /// first. Only the trial that the program now uses was checked on held-out examples.
    pub fn frontier(&self) -> Vec<usize> {
        let mut indexes: Vec<_> = (0..self.trials.len()).collect();
        indexes.sort_by(|&left, &right| {
            let left = &self.trials[left];
            let right = &self.trials[right];
            let by_score = right.estimate.total_cmp(&left.estimate);
            left.prompt_tokens.cmp(&right.prompt_tokens).then(by_score)
        });
        let mut best = f64::NEG_INFINITY;
        indexes.retain(|&index| {
            let is_better = self.trials[index].estimate > best;
            best = best.max(self.trials[index].estimate);
            is_better
        });
        indexes
    }

    pub(super) fn title(&self) -> String {
        let Self { optimizer, validation_size: all, .. } = self;
        let trials = self.trials.len();
        let examples = self.examples.len();
        let title = format!(
            "{optimizer}: {trials} trials, compared on {examples} of {all} validation examples"
        );
        match self.train_examples.len() {
            0 => title,
            count => format!("{title} and {count} training examples"),
        }
    }

    pub(super) fn figures(&self) -> [(&'static str, String); 7] {
        let tokens = |mean: Option<f64>| mean.map_or("unknown".into(), |mean| format!("{mean:.0}"));
        let before = tokens(self.tokens_per_call_before);
        let after = tokens(self.tokens_per_call_after);
        [
            ("before", range(self.before)),
            ("after", range(self.after)),
            ("gain", range(self.gain)),
            ("calls", self.calls.to_string()),
            ("tokens", self.spend.usage.total_tokens().to_string()),
            ("cost", self.spend.cost.map_or("unknown".into(), |cost| dollars(Some(cost)))),
            ("tokens per call", format!("{before} before, {after} after")),
        ]
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(cause) = &self.stopped {
            warnings.push(format!("Stopped early: {cause}"));
        }
        if let Some(first) = &self.first_error {
            let count = self.errors;
            warnings.push(format!("{count} of the runs failed, and scored 0; the first: {first}"));
        }
        if self.unanswered > 0 {
            warnings.push(format!("{} of the runs got no reply, and scored 0.", self.unanswered));
        }
        match &self.skipped_proposals[..] {
            [] => {}
            [only] => warnings.push(format!("1 proposal was skipped: {only}")),
            all @ [.., last] => {
                warnings.push(format!("{} proposals were skipped; the last: {last}", all.len()));
            }
        }
        warnings
    }

    /// Many demos are only counted, as they would hide the other changes.
    fn describe_changes(&self) -> String {
        let mut text = String::new();
        let is_demo = |change: &Change| matches!(change.part, Changed::Demo(_));
        let are_demos_of_one = |one: &Change, next: &Change| {
            one.predictor == next.predictor && is_demo(one) && is_demo(next)
        };
        for group in self.changes.changes().chunk_by(are_demos_of_one) {
            if group.len() <= MAX_DEMOS_PRINTED {
                text.extend(group.iter().map(Change::to_string));
                continue;
            }
            let added = group.iter().filter(|change| change.after.is_some()).count();
            let removed = group.len() - added;
            text += &format!("{}: {added} demos added, {removed} removed\n", group[0].predictor);
        }
        if text.is_empty() { self.changes.to_string() } else { text }
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.title())?;
        writeln!(f, "{}", self.confirmation)?;
        for warning in self.warnings() {
            writeln!(f, "{}", line(&warning, MAX_LINE_CHARS))?;
        }
        let figures = table(self.figures().map(|(name, figure)| [name.into(), figure]));
        writeln!(f, "{}", figures.trim_end())?;
        let changes = self.describe_changes();
        for change in changes.lines().take(MAX_LINES_PRINTED) {
            writeln!(f, "{}", line(change, MAX_LINE_CHARS))?;
        }
        match changes.lines().count().saturating_sub(MAX_LINES_PRINTED) {
            0 => Ok(()),
            more => writeln!(f, "... and {more} more lines, which `changes` has"),
        }
    }
}
