//! A [`Run`] as a web page.

use std::path::Path;

use super::run::range;
use super::{Run, Trial};
use crate::error::Result;
use crate::eval::html::{cards, escape, line_chart, page, scatter_chart};
use crate::eval::text::{percent, table};
use crate::program::Changed;
use crate::util::files::write_atomically;

impl Run {
    /// One page that needs no other file and runs no script: the figures, score against spend and
    /// against the length of the prompts, the changes and every trial.
    pub fn to_html(&self) -> String {
        let warning = |text: String| format!("<p class=\"warning\">{}</p>", escape(&text));
        let block = |text: &str| format!("<pre>\n{}</pre>", escape(text));
        let mut body = format!("<p>{}</p>", escape(&self.confirmation.to_string()));
        body.extend(self.warnings().into_iter().map(warning));
        body += &cards(self.figures());
        let charts = self.progress_chart() + &self.length_chart();
        body += &format!("<div class=\"charts\">{charts}</div>");
        body += &format!("<h2>Changes</h2>{}<h2>Trials</h2>", block(&self.changes.to_string()));
        let head = [
            "trial",
            "parents",
            "examples",
            "score",
            "estimate",
            "tokens",
            "calls so far",
            "changed",
        ];
        let rows = self.trials.iter().enumerate().map(|(index, trial)| {
            let parents: Vec<_> = trial.parents.iter().map(usize::to_string).collect();
            [
                if index == self.best { format!("{index} (returned)") } else { index.to_string() },
                parents.join(", "),
                trial.examples.to_string(),
                range(trial.score),
                percent(trial.estimate),
                trial.prompt_tokens.to_string(),
                trial.calls.to_string(),
                self.changed_in(trial),
            ]
        });
        body += &block(&table([head.map(String::from)].into_iter().chain(rows)));
        page(&self.title(), &body)
    }

    fn progress_chart(&self) -> String {
        let curve: Vec<_> =
            self.curve.iter().map(|&(calls, score)| (calls as usize, score)).collect();
        let original = curve.iter().map(|&(calls, _)| (calls, self.baseline())).collect();
        let caption = "The leader's estimated score, and the original's, by model calls";
        line_chart(caption, &[curve, original])
    }

    fn length_chart(&self) -> String {
        let point = |trial: &Trial| (trial.prompt_tokens as usize, trial.estimate);
        let points: Vec<_> = self.trials.iter().map(point).collect();
        let frontier: Vec<_> = self.frontier().into_iter().map(|index| points[index]).collect();
        let caption = "Each trial's estimated score, by the tokens that its prompts cost on every \
                       call. The ring is the one returned";
        scatter_chart(caption, &points, self.best, &frontier)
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
