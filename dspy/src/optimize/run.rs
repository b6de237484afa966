//! What an optimizer reports.

use std::fmt;
use std::path::Path;

use crate::error::Result;
use crate::eval::html::{cards, escape, line_chart, page};
use crate::eval::text::{dollars, line, percent, table};
use crate::eval::{Interval, Spend};
use crate::program::{Changed, Diff, State};
use crate::util::files::write_atomically;

/// How many lines of changes are printed.
const MAX_LINES_PRINTED: usize = 120;
const MAX_LINE_CHARS: usize = 400;

/// What an optimizer did and found. It displays as the figures and the changes.
///
/// The winner was chosen on the validation examples, so its score there leans high. Measure it on a
/// test set before you quote it.
///
/// ```
/// fn report(run: &dspy::optimize::Run) -> dspy::Result<()> {
///     assert!(run.score() >= run.baseline());
///     println!("{run}");
///     run.save_html("run.html")
/// }
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Run {
    /// The optimizer's name.
    pub optimizer: &'static str,
    /// The original's score on [`examples`](Self::examples).
    pub before: Interval,
    /// The returned program's score on the same examples. It is never the lower.
    pub after: Interval,
    /// The second less the first, example by example.
    pub gain: Interval,
    /// The indexes in the validation set of the examples that both were scored on.
    pub examples: Vec<usize>,
    /// How many examples the validation set has. A search may compare the two on only some.
    pub validation_size: usize,
    /// Every candidate that was scored, with the original first.
    pub trials: Vec<Trial>,
    /// The index in `trials` of the one that the program now has.
    pub best: usize,
    /// What changed in the program.
    pub changes: Diff,
    /// The requests that reached a model, those of proposers and judges included.
    pub calls: u64,
    /// Their tokens and cost.
    pub spend: Spend,
    /// The tokens of a mean call of the original, or `None` if a cache answered them all.
    pub tokens_per_call_before: Option<f64>,
    /// The same for the returned program.
    pub tokens_per_call_after: Option<f64>,
    /// The budget's refusal, if it ended the search early.
    pub stopped: Option<String>,
    /// How many runs ended in an error of the program or the metric, and so scored 0.
    pub errors: usize,
    /// The first of those errors.
    pub first_error: Option<String>,
    /// How many of those runs got no reply, such as by a timeout.
    pub unanswered: usize,
    /// Why each proposal that gave no new instruction was skipped.
    pub skipped_proposals: Vec<String>,
    /// The calls made and the leader's estimated score, after each round.
    pub curve: Vec<(u64, f64)>,
}

/// One candidate of a [`Run`].
///
/// ```
/// use dspy::prelude::*;
///
/// fn adopt(program: &mut impl Parameters, trial: &dspy::optimize::Trial) -> Result<()> {
///     program.set_state(&trial.state)
/// }
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trial {
    /// Its instructions, demos and formats.
    pub state: State,
    /// The indexes of the trials that it was made from.
    pub parents: Vec<usize>,
    /// Its score on those validation examples that it got. A mean of few says little.
    pub score: Interval,
    /// How many validation examples it got. Every trial gets them in the same order.
    pub examples: usize,
    /// How many calls the run had made when it was last scored.
    pub calls: u64,
}

fn range(Interval { mean, low, high }: Interval) -> String {
    format!("{} ({} to {})", percent(mean), percent(low), percent(high))
}

impl Run {
    /// The returned program's score, from 0 to 1, on the validation
    /// [`examples`](Self::examples) that it was chosen on.
    pub fn score(&self) -> f64 {
        self.after.mean
    }

    /// The original's score on the same examples.
    pub fn baseline(&self) -> f64 {
        self.before.mean
    }

    fn title(&self) -> String {
        let Self { optimizer, validation_size: all, .. } = self;
        let trials = self.trials.len();
        let examples = self.examples.len();
        format!("{optimizer}: {trials} trials, compared on {examples} of {all} validation examples")
    }

    fn figures(&self) -> [(&'static str, String); 7] {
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

    fn warnings(&self) -> Vec<String> {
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
        if self.best > 0 && self.trials.len() > 2 {
            let bias = "The winner was chosen on these examples, so its score and gain lean high.";
            warnings.push(bias.into());
        }
        warnings
    }

    /// One page that needs no other file and runs no script: the figures, score against spend, the
    /// changes and every trial.
    pub fn to_html(&self) -> String {
        let warning = |text: String| format!("<p class=\"warning\">{}</p>", escape(&text));
        let block = |text: &str| format!("<pre>\n{}</pre>", escape(text));
        let mut body: String = self.warnings().into_iter().map(warning).collect();
        body += &cards(self.figures());
        let curve: Vec<_> =
            self.curve.iter().map(|&(calls, score)| (calls as usize, score)).collect();
        let original = curve.iter().map(|&(calls, _)| (calls, self.baseline())).collect();
        let caption = "The leader's estimated score, and the original's, by model calls";
        body += &format!("<div class=\"charts\">{}</div>", line_chart(caption, &[curve, original]));
        body += &format!("<h2>Changes</h2>{}<h2>Trials</h2>", block(&self.changes.to_string()));
        let head = ["trial", "parents", "examples", "score", "calls so far", "changed"];
        let rows = self.trials.iter().enumerate().map(|(index, trial)| {
            let parents: Vec<_> = trial.parents.iter().map(usize::to_string).collect();
            [
                if index == self.best { format!("{index} (returned)") } else { index.to_string() },
                parents.join(", "),
                trial.examples.to_string(),
                range(trial.score),
                trial.calls.to_string(),
                self.changed_in(trial),
            ]
        });
        body += &block(&table([head.map(String::from)].into_iter().chain(rows)));
        page(&self.title(), &body)
    }

    fn changed_in(&self, trial: &Trial) -> String {
        let Some(original) = self.trials.first() else { return String::new() };
        let diff = original.state.diff(&trial.state);
        let parts = diff.changes().iter().map(|change| {
            let part = match change.part {
                Changed::Instruction => "instruction",
                Changed::Format => "format",
                _ => "demos",
            };
            format!("{} {part}", change.predictor)
        });
        let mut parts: Vec<_> = parts.collect();
        parts.dedup();
        parts.join(", ")
    }

    /// Writes [`to_html`](Self::to_html) to a file, atomically.
    ///
    /// # Errors
    /// [`ErrorKind::Io`](crate::ErrorKind::Io) if it cannot be written.
    pub fn save_html(&self, path: impl AsRef<Path>) -> Result<()> {
        write_atomically(path, self.to_html())
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.title())?;
        for warning in self.warnings() {
            writeln!(f, "{}", line(&warning, MAX_LINE_CHARS))?;
        }
        let figures = table(self.figures().map(|(name, figure)| [name.into(), figure]));
        writeln!(f, "{}", figures.trim_end())?;
        let changes = self.changes.to_string();
        for change in changes.lines().take(MAX_LINES_PRINTED) {
            writeln!(f, "{}", line(change, MAX_LINE_CHARS))?;
        }
        match changes.lines().count().saturating_sub(MAX_LINES_PRINTED) {
            0 => Ok(()),
            more => writeln!(f, "... and {more} more lines, which `changes` has"),
        }
    }
}
