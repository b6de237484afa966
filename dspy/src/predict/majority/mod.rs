//! Voting among several runs of a module.

mod ballot;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::Value;

use self::ballot::Ballot;
use super::best_of::run_aside;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::program::{Module, delegate_parameters};
use crate::record::{Confidence, ConfidenceSource, VoteCount};
use crate::util::canonical::Tree;
use crate::util::options::{bad_option, zero_option};

/// One run alone shows no agreement.
const DEFAULT_MIN_VOTES: usize = 2;

type Select<T> = Arc<dyn Fn(&T) -> serde_json::Result<Tree> + Send + Sync>;

/// Runs a module up to `n` times, and gives the answer that most runs agree on.
///
/// It starts the fewest runs that could decide the vote, and stops once the rest could not change
/// the answer. The winner's share of the runs made is the
/// [`confidence`](crate::Prediction::confidence), with any model.
///
/// The runs vote on the choices in the output: its `bool` and enum fields, and lists of them, taken
/// together. So a score or an explanation does not split the vote. Of the runs that made the
/// winning choices, the one whose other fields agree most with the rest is returned. An output with
/// no choice is voted on whole, and [`by`](Self::by) names any other part.
///
/// Text is compared ignoring case, spacing and a final full stop, and maps and sets ignoring order.
/// [`Prediction::vote_count`](crate::Prediction::vote_count) has the count.
///
/// ```
/// # use dspy::prelude::*;
/// # use dspy::testing::Scripted;
/// sig!(Solve: problem -> working, answer: i64);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> dspy::Result<()> {
/// let reply = |answer: i64| format!(r#"{{"working": "3 times 4", "answer": {answer}}}"#);
/// let model = Scripted::replies([12, 7, 12, 12].map(reply));
/// let solve = Majority::new(Predict::<Solve>::new(), 5).by(|out| out.answer);
/// let out = solve.call(&model.context(), SolveInput::new("3 boxes of 4?")).await?;
/// assert_eq!(out.answer, 12);
/// assert_eq!(model.calls(), 4); // a fifth run could not change the result
/// # Ok(()) }
/// ```
///
/// # Errors
/// A call fails with [`ErrorKind::Contract`] if the vote is tied, or the winner has fewer than
/// [`min_votes`](Self::min_votes). A run whose answer fails its contract has no vote; any other
/// failure fails the call.
#[derive(Clone)]
pub struct Majority<M: Module> {
    module: M,
    n: usize,
    min_votes: usize,
    /// Gives the output, or the part of it that `by` chose.
    select: Select<M::Output>,
    votes_on_choices: bool,
    stops_early: bool,
}

impl<M: Module<Input: Clone, Output: Serialize>> Majority<M> {
    /// Wraps `module`.
    pub fn new(module: M, n: usize) -> Self {
        Self {
            module,
            n,
            min_votes: DEFAULT_MIN_VOTES.min(n),
            select: Arc::new(Tree::of),
            votes_on_choices: true,
            stops_early: true,
        }
    }

    /// Votes on this part of the output, and gives the first whole output that has the winner.
    #[must_use]
    pub fn by<K: Serialize>(self, part: impl Fn(&M::Output) -> K + Send + Sync + 'static) -> Self {
        let select = Arc::new(move |output: &M::Output| Tree::of(&part(output)));
        Self { select, votes_on_choices: false, ..self }
    }

    /// Sets how many votes the winner needs. The default is 2, or 1 if there is only one run. Use
    /// `n / 2 + 1` to ask for more than half.
    #[must_use]
    pub fn min_votes(self, min_votes: usize) -> Self {
        Self { min_votes, ..self }
    }

    /// Whether to stop once the vote is decided, which is the default. With `false`, all `n` runs
    /// start at once: that costs more, but takes one round and gives a finer confidence.
    #[must_use]
    pub fn stop_early(self, stops_early: bool) -> Self {
        Self { stops_early, ..self }
    }
}

impl<M: Module> Majority<M> {
    fn ballots(&self, selected: &[Tree]) -> Vec<Ballot> {
        if self.votes_on_choices {
            ballot::on_choices(selected, &self.module)
        } else {
            ballot::on_whole(selected)
        }
    }

    /// The fewest more runs that could decide the vote, after `runs` of which these were valid.
    fn runs_needed(&self, selected: &[Tree], runs: usize) -> usize {
        let left = self.n - runs;
        if !self.stops_early {
            return left;
        }
        let wholes = ballot::on_whole(selected);
        let mut counts: Vec<_> = tally(&wholes).into_values().collect();
        counts.sort_by_key(|&count| Reverse(count));
        let leader = counts.first().copied().unwrap_or(0);
        // Where runs make the same choices but differ in other fields, later runs also decide which
        // of them is given. Only an output that outnumbers all the others together is then safe.
        let differ_elsewhere = tally(&self.ballots(selected)).len() < counts.len();
        let rival = match counts.get(1) {
            Some(_) if differ_elsewhere => selected.len() - leader,
            second => second.copied().unwrap_or(0),
        };
        let to_lead = (rival + left + 1).saturating_sub(leader).div_ceil(2);
        to_lead.max(self.min_votes.saturating_sub(leader)).min(left)
    }

    /// The position of the winning ballot, and the count.
    fn count(&self, ballots: &[Ballot], runs: usize) -> Result<(usize, VoteCount)> {
        let tally = tally(ballots);
        let votes = tally.values().copied().max().unwrap_or(0);
        let count = VoteCount { votes, valid_runs: ballots.len(), runs };
        let is_tied = tally.values().filter(|&&others| others == votes).count() > 1;
        let winner = (0..ballots.len())
            .filter(|&index| tally[&ballots[index].vote] == votes)
            .min_by_key(|&index| Reverse(ballots[index].support));
        match winner {
            Some(winner) if !is_tied && votes >= self.min_votes => Ok((winner, count)),
            _ => Err(self.no_majority(count, is_tied)),
        }
    }

    fn no_majority(&self, count: VoteCount, is_tied: bool) -> Error {
        let VoteCount { votes, valid_runs, runs } = count;
        let cause = if is_tied {
            format!("the vote is tied at {votes}")
        } else {
            format!("the leading answer has {votes} of the {} votes needed", self.min_votes)
        };
        let fix = if is_tied && votes == 1 && self.votes_on_choices {
            "name the part to vote on with `by`, or use more runs"
        } else {
            "use more runs"
        };
        let message =
            format!("no majority: {cause}, and {valid_runs} of {runs} runs were valid; {fix}");
        Error::new(ErrorKind::Contract, message)
    }
}

fn tally(ballots: &[Ballot]) -> HashMap<&Value, usize> {
    let mut tally = HashMap::new();
    for ballot in ballots {
        *tally.entry(&ballot.vote).or_default() += 1;
    }
    tally
}

delegate_parameters!([M: Module] Majority<M>, module as "module");

impl<M: Module<Input: Clone>> Module for Majority<M> {
    type Input = M::Input;
    type Output = M::Output;

    async fn forward(&self, cx: &Context, input: M::Input) -> Result<M::Output> {
        if self.n == 0 {
            return Err(zero_option("n"));
        }
        if !(1..=self.n).contains(&self.min_votes) {
            return Err(bad_option("`min_votes` must be from 1 to the number of runs"));
        }
        // The updates of runs that stream at once under one name could not be told apart.
        let quiet = cx.without_updates();
        let mut valid = Vec::new();
        let mut selected = Vec::new();
        let mut last_error = None;
        let mut runs = 0;
        while let more @ 1.. = self.runs_needed(&selected, runs) {
            let mut round = Vec::new();
            for number in runs..runs + more {
                let cx = quiet.with_sample(number as u32);
                let input = input.clone();
                round.push(async move { run_aside(&self.module, &cx, input).await });
            }
            runs += more;
            for result in join_all(round).await {
                match result {
                    Ok(run) => {
                        selected.push((self.select)(&run.output)?);
                        valid.push(run);
                    }
                    Err(error) if error.is_bad_answer() => last_error = Some(error),
                    Err(error) => return Err(error),
                }
            }
        }
        if let Some(error) = last_error.filter(|_| valid.is_empty()) {
            return Err(error);
        }
        let (position, count) = self.count(&self.ballots(&selected), runs)?;
        let mut confidence = Confidence::new(ConfidenceSource::Votes, false);
        confidence.value = count.votes as f64 / runs as f64;
        confidence.probabilities = ballot::shares_of_labels(&selected, &self.module);
        let mut winner = valid.swap_remove(position);
        winner.trace.vote_count = Some(count);
        winner.trace.confidence = Some(Arc::new(confidence));
        cx.adopt(&winner.trace);
        Ok(winner.output)
    }

    fn module_name(&self) -> &'static str {
        "Majority"
    }
}

impl<M: Module + fmt::Debug> fmt::Debug for Majority<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Majority")
            .field("module", &self.module)
            .field("n", &self.n)
            .field("min_votes", &self.min_votes)
            .finish_non_exhaustive()
    }
}
