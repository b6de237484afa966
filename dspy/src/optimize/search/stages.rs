//! The stages of an optimization in their order: the search, the shortening and the confirmation.

use super::{ORIGINAL, Search};
use crate::context::{Budget, Context, Kind, Remaining};
use crate::error::{ErrorKind, Result};
use crate::optimize::options::Options;
use crate::optimize::schedule::MAX_CONFIRMING_SHARE;
use crate::optimize::task::Task;
use crate::optimize::{Algorithm, Run};

/// The share of a budget in tokens, dollars or time that a race may spend. What the confirmation
/// takes depends on the winner's length, which is not known in advance.
const SEARCHING_SHARE: f64 = 0.6;

/// Runs a whole search in a span of its own.
pub(in crate::optimize) async fn optimize(
    algorithm: &impl Algorithm,
    options: &Options,
    cx: &Context,
    task: &dyn Task,
) -> Result<Run> {
    let (cx, span) = cx.clone().open(Kind::Optimizer, || format!("optimize {}", algorithm.name()));
    let result = span.over(search_and_report(algorithm, options, &cx, task)).await;
    span.set("dspy.score", result.as_ref().ok().map(Run::score));
    span.end(result.as_ref().err());
    result
}

async fn search_and_report(
    algorithm: &impl Algorithm,
    options: &Options,
    cx: &Context,
    task: &dyn Task,
) -> Result<Run> {
    let mut search = Search::new(algorithm, options, cx, task)?;
    match search.run_algorithm(algorithm).await {
        Ok(()) => Ok(search.report()),
        Err(error) => Err(search.executor.spend().charge_to(error)),
    }
}

impl Search<'_> {
    async fn run_algorithm(&mut self, algorithm: &impl Algorithm) -> Result<()> {
        self.dataset.check_has_validation()?;
        // The original goes first. A bad key then costs no proposal, and a budget that runs out
        // later still leaves something to report.
        self.score_up_to(vec![(ORIGINAL, self.schedule.first_examples())]).await?;

        let mut note = "";
        if self.schedule.plan.is_race {
            if let Some(budget) = self.searching_budget() {
                self.executor.limit_budget(budget);
            }
            note = " (that was the race's share, and the rest was kept to confirm its winner)";
        }
        let searched = self.find_winner(algorithm).await;
        let has_run_out = self.note_refusal(searched, note)?;
        self.executor.restore_budget(has_run_out);

        self.winner = self.winner.or_else(|| self.pick_winner());
        if let Some(winner) = self.winner {
            let confirmed = self.confirm(winner).await;
            if self.note_refusal(confirmed, "")? {
                return self.executor.check_has_scored();
            }
        }
        self.check_runs()
    }

    async fn find_winner(&mut self, algorithm: &impl Algorithm) -> Result<()> {
        self.submit_other_formats().await?;
        algorithm.search(self).await?;
        if self.schedule.plan.is_race {
            self.race_until(1.0).await?;
        }
        self.winner = self.pick_winner();
        self.shorten_winner().await
    }

    /// The part of the budgets that can be spent before the confirmation, if there are any.
    fn searching_budget(&self) -> Option<Budget> {
        let Remaining { tokens, usd, calls, time } = self.executor.cx.remaining();
        let calls_per_run = self.executor.calls().div_ceil(self.executor.runs_used.max(1) as u64);
        let calls_per_run = calls_per_run.max(self.predictors.len() as u64);
        let confirming_calls = 2 * self.schedule.confirmation_examples as u64 * calls_per_run;
        let kept_back =
            |left: u64| confirming_calls.min((left as f64 * MAX_CONFIRMING_SHARE) as u64);
        let limits = [
            calls.map(|calls| Budget::calls(calls - kept_back(calls))),
            tokens.map(|tokens| Budget::tokens((tokens as f64 * SEARCHING_SHARE) as u64)),
            usd.map(|usd| Budget::usd(usd * SEARCHING_SHARE)),
            time.map(|time| Budget::time(time.mul_f64(SEARCHING_SHARE))),
        ];
        limits.into_iter().flatten().reduce(Budget::and)
    }

    /// Keeps a budget's refusal for the report, and says whether there was one.
    fn note_refusal(&mut self, result: Result<()>, note: &str) -> Result<bool> {
        match result {
            Ok(()) => Ok(false),
            Err(error) if error.kind() == ErrorKind::Budget => {
                self.stopped = Some(format!("{error}{note}"));
                Ok(true)
            }
            Err(error) => Err(error),
        }
    }
}
