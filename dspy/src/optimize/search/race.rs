//! Decides which candidates get the next validation examples.

use super::candidate::{Candidate, Submission};
use super::surrogate::Posterior;
use super::{Job, ORIGINAL, Rollout, Search, Strategy};
use crate::error::Result;
use crate::eval::score::meets;
use crate::event::Event;
use crate::util::options::bad_option;

/// How many candidates get more examples in one round.
const CANDIDATES_PER_ROUND: usize = 3;
/// A candidate that trails the leader by more standard deviations than this gets no more examples.
const ELIMINATION_MARGIN: f64 = 2.5;
/// Under a budget, this many new candidates are scored at a time, as it may cut the last ones short.
const CANDIDATES_PER_BUDGETED_STEP: usize = 4;
/// After this share of the plan, too few runs are left to show that a new candidate is better.
const SUBMISSION_DEADLINE: f64 = 0.7;

/// A candidate in the race, with what is known about it.
#[derive(Debug)]
pub struct ScoredCandidate {
    /// The candidate.
    pub candidate: Candidate,
    /// The earlier candidates that it was made from.
    pub parents: Vec<usize>,
    /// Its scores on the first validation examples. All candidates get those in the same order.
    pub scores: Vec<f64>,
    /// Its estimated true score. The estimate allows for how hard its examples were, and for the
    /// scores of candidates with the same instructions, demos or formats.
    pub estimate: f64,
    /// The standard deviation of that estimate.
    pub std_dev: f64,
    /// For each score, whether it is the 0 of a run that ended in an error.
    failed: Vec<bool>,
    /// How many calls the search had made when this candidate was last scored.
    pub(super) calls: u64,
}

impl ScoredCandidate {
    pub(super) fn new(Submission { candidate, parents }: Submission) -> Self {
        Self {
            candidate,
            parents,
            scores: Vec::new(),
            estimate: 0.0,
            std_dev: 0.0,
            failed: Vec::new(),
            calls: 0,
        }
    }

    /// The plain mean of its scores.
    pub fn mean(&self) -> f64 {
        self.scores.iter().sum::<f64>() / self.scores.len().max(1) as f64
    }

    /// The estimate plus this many standard deviations.
    pub fn upper_bound(&self, std_devs: f64) -> f64 {
        self.estimate + std_devs * self.std_dev
    }

    /// Its score less the other's, on each example that both have had.
    pub(super) fn leads_over(&self, other: &Self) -> impl Iterator<Item = f64> {
        self.scores.iter().zip(&other.scores).map(|(own, other)| own - other)
    }

    /// Whether more of its runs ended in an error, on the examples that both have had.
    pub(super) fn fails_more_than(&self, other: &Self) -> bool {
        let shared = self.failed.len().min(other.failed.len());
        let failures = |failed: &[bool]| failed[..shared].iter().filter(|&&failed| failed).count();
        failures(&self.failed) > failures(&other.failed)
    }

    fn push(&mut self, rollout: &Rollout) {
        self.scores.push(rollout.score.value());
        self.failed.push(rollout.error.is_some());
    }
}

impl Search<'_> {
    /// The candidates that have been scored, oldest first. The first is the [`ORIGINAL`].
    pub fn scored(&self) -> &[ScoredCandidate] {
        &self.scored
    }

    /// The scored candidates, best first by their estimate, with a penalty for length.
    pub fn ranking(&self) -> Vec<usize> {
        let values = self.scored.iter().map(|one| self.penalized(&one.candidate, one.estimate));
        best_first(values.enumerate().collect())
    }

    /// The first of the [`ranking`](Self::ranking).
    pub fn leader(&self) -> usize {
        self.ranking()[0]
    }

    /// Whether this candidate has been scored already.
    pub fn is_scored(&self, candidate: &Candidate) -> bool {
        self.scored.iter().any(|scored| scored.candidate == *candidate)
    }

    /// How many runs the plan has in all.
    pub fn planned_runs(&self) -> usize {
        self.schedule.runs
    }

    /// How many runs of the plan are left.
    pub fn runs_left(&self) -> usize {
        self.schedule.runs.saturating_sub(self.executor.runs_used)
    }

    /// The share of the plan that has been used, from 0 to about 1.
    pub fn progress(&self) -> f64 {
        self.executor.runs_used as f64 / self.schedule.runs.max(1) as f64
    }

    /// How many runs it takes to [`submit`](Self::submit) one candidate.
    pub fn runs_per_submission(&self) -> usize {
        self.schedule.first_examples()
    }

    /// Whether a new candidate is still worth submitting, if it takes this many runs to make.
    pub fn can_afford_candidate(&self, runs_to_make: usize) -> bool {
        !self.is_solved()
            && self.progress() < SUBMISSION_DEADLINE
            && self.runs_left() >= runs_to_make.saturating_add(self.runs_per_submission())
    }

    /// How many more candidates can be submitted while leaving over half of the remaining runs for
    /// comparing them. It is at least 1.
    pub fn affordable_candidates(&self) -> usize {
        (self.runs_left().saturating_mul(2) / 5 / self.runs_per_submission()).max(1)
    }

    /// Scores each new candidate on its first few validation examples.
    ///
    /// A candidate is skipped if it has been scored already, or if a race has no runs left for it.
    /// If its prompt is over [`max_prompt_tokens`](crate::Optimizer::max_prompt_tokens), demos are
    /// removed until it fits, and it is skipped if that is not enough.
    ///
    /// # Errors
    /// Whatever ends the search, and a candidate that changes what the user has frozen.
    pub async fn submit(&mut self, submissions: Vec<Submission>) -> Result<()> {
        submissions.iter().try_for_each(|submission| self.check_submission(submission))?;
        let examples = self.runs_per_submission();
        let affordable =
            if self.schedule.plan.is_race { self.runs_left() / examples } else { usize::MAX };
        let mut new: Vec<Submission> = Vec::new();
        for mut submission in submissions {
            if !self.fit_to_cap(&mut submission.candidate) {
                self.skipped_proposals.push("the prompt was over `max_prompt_tokens`".into());
                continue;
            }
            let is_known = self.is_scored(&submission.candidate)
                || new.iter().any(|other| other.candidate == submission.candidate);
            if new.len() < affordable && !is_known {
                new.push(submission);
            }
        }
        let step =
            if self.executor.has_budget() { CANDIDATES_PER_BUDGETED_STEP } else { usize::MAX };
        for submissions in new.chunks(step) {
            let add = |submission: &Submission| (self.add_candidate(submission.clone()), examples);
            let targets = submissions.iter().map(add).collect();
            self.score_up_to(targets).await?;
        }
        Ok(())
    }

    /// Scores a candidate until it has had this many validation examples, however unpromising it
    /// looks. It stops sooner if the examples or the planned runs are used up.
    ///
    /// # Errors
    /// Whatever ends the search, and an index that is not that of a scored candidate.
    pub async fn score_further(&mut self, index: usize, examples: usize) -> Result<()> {
        let Some(scored) = self.scored.get(index) else {
            return Err(bad_option(format!("{index} is not a scored candidate")));
        };
        let affordable = scored.scores.len().saturating_add(self.runs_left());
        self.score_up_to(vec![(index, examples.min(affordable).min(self.schedule.examples))]).await
    }

    /// Gives a few more validation examples to the most promising candidates. Each of `unscored`
    /// is considered too, by the estimate for its instructions and demos, and costs nothing unless
    /// it is picked. It returns `false` once no candidate can be given more.
    ///
    /// # Errors
    /// Those of [`submit`](Self::submit).
    pub async fn race_round(
        &mut self,
        strategy: Strategy,
        mut unscored: Vec<Submission>,
    ) -> Result<bool> {
        unscored.iter().try_for_each(|submission| self.check_submission(submission))?;
        unscored.extend(self.in_better_formats(self.leader()));
        let takes_new = self.can_afford_candidate(0);
        unscored.retain_mut(|Submission { candidate, .. }| {
            takes_new && self.fit_to_cap(candidate) && !self.is_scored(candidate)
        });

        let mut runs_left = if self.is_solved() { 0 } else { self.runs_left() };
        let mut targets = Vec::new();
        let scored_count = self.scored.len();
        for pick in self.most_promising(strategy, &unscored) {
            let new = pick.checked_sub(scored_count).map(|index| &unscored[index]);
            let seen = if new.is_some() { 0 } else { self.scored[pick].scores.len() };
            let more =
                self.schedule.round_examples.min(self.schedule.examples - seen).min(runs_left);
            if more == 0 || new.is_some_and(|submission| self.is_scored(&submission.candidate)) {
                continue;
            }
            let index = new.map_or(pick, |submission| self.add_candidate(submission.clone()));
            targets.push((index, seen + more));
            runs_left -= more;
        }
        let has_work = !targets.is_empty();
        self.score_up_to(targets).await?;
        Ok(has_work)
    }

    /// Races the scored candidates until [`progress`](Self::progress) reaches this share.
    ///
    /// # Errors
    /// Whatever ends the search.
    pub async fn race_until(&mut self, progress: f64) -> Result<()> {
        while self.progress() < progress {
            if !self.race_round(Strategy::Bayesian, Vec::new()).await? {
                break;
            }
        }
        Ok(())
    }

    fn check_submission(&self, Submission { candidate, parents }: &Submission) -> Result<()> {
        self.store.check(candidate, &self.predictors)?;
        if let Some(parent) = parents.iter().find(|&&parent| parent >= self.scored.len()) {
            return Err(bad_option(format!("the parent {parent} is not a scored candidate")));
        }
        let original = &self.scored[ORIGINAL].candidate;
        for (index, named) in self.predictors.iter().enumerate() {
            let instruction = self.store.instruction(candidate[index].instruction);
            let keeps_texts = named.frozen_texts.iter().all(|text| instruction.contains(text));
            if !keeps_texts || (named.is_frozen && candidate[index] != original[index]) {
                return Err(bad_option(format!(
                    "a candidate of `{}` changes what is frozen in `{}`",
                    self.name, named.name
                )));
            }
        }
        Ok(())
    }

    /// Whether a candidate has reached the `stop_at` score on all the race's examples.
    pub(super) fn reaches_target(&self, scored: &ScoredCandidate) -> bool {
        let target = self.options.stop_at.unwrap_or(1.0);
        scored.scores.len() >= self.schedule.examples && meets(scored.mean(), target)
    }

    fn is_solved(&self) -> bool {
        self.scored.iter().any(|scored| self.reaches_target(scored))
    }

    pub(super) fn add_candidate(&mut self, submission: Submission) -> usize {
        self.scored.push(ScoredCandidate::new(submission));
        self.scored.len() - 1
    }

    /// The candidates for the next round, as indexes into the scored ones followed by `unscored`.
    fn most_promising(&mut self, strategy: Strategy, unscored: &[Submission]) -> Vec<usize> {
        let mut rng = self.rng.fork();
        let leading_estimate = self.scored[self.leader()].estimate;
        let scored = self.scored.iter().map(|scored| {
            let posterior = Posterior { mean: scored.estimate, std_dev: scored.std_dev };
            (&scored.candidate, scored.scores.len(), posterior)
        });
        let unscored = unscored.iter().map(|Submission { candidate, .. }| {
            (candidate, 0, self.surrogate.predict(candidate, &self.store))
        });
        let mut values = Vec::new();
        for (index, (candidate, seen, posterior)) in scored.chain(unscored).enumerate() {
            let Posterior { mean, std_dev } = posterior;
            let bonus = strategy.exploration_bonus(std_dev, seen, self.progress(), &mut rng);
            let may_lead = mean + ELIMINATION_MARGIN * std_dev >= leading_estimate;
            if may_lead && seen < self.schedule.examples {
                values.push((index, self.penalized(candidate, mean + bonus)));
            }
        }
        let mut picks = best_first(values);
        picks.truncate(CANDIDATES_PER_ROUND);
        picks
    }

    /// Scores each candidate until it has had the number of examples that is paired with it.
    pub(super) async fn score_up_to(&mut self, mut targets: Vec<(usize, usize)>) -> Result<()> {
        targets.retain(|&(index, count)| count > self.scored[index].scores.len());
        if targets.is_empty() {
            return Ok(());
        }
        let mut jobs = Vec::new();
        let mut candidate_of_job = Vec::new();
        for &(index, count) in &targets {
            let ScoredCandidate { candidate, scores, .. } = &self.scored[index];
            let rows = &self.validation_order[scores.len()..count];
            jobs.extend(Job::for_rows(candidate, rows.iter().copied()));
            candidate_of_job.resize(jobs.len(), index);
        }
        let rollouts = self.run_any_rows(jobs).await.inspect_err(|_| {
            // The new candidates got no score, so they must not be ranked or reported.
            self.scored.truncate(self.surrogate.candidate_count().max(1));
        })?;
        for (index, rollout) in candidate_of_job.into_iter().zip(&rollouts) {
            self.scored[index].push(rollout);
            self.scored[index].calls = self.executor.calls();
        }
        self.update_estimates();

        let leader = &self.scored[self.leader()];
        self.curve.push((self.executor.calls(), leader.estimate.clamp(0.0, 1.0)));
        for (index, _) in targets {
            self.executor.cx.emit_with(|path| Event::OptimizerStep {
                path,
                optimizer: self.name.into(),
                step: self.events_emitted,
                score: self.scored[index].mean(),
                best: leader.mean(),
            });
            self.events_emitted += 1;
        }
        Ok(())
    }

    fn update_estimates(&mut self) {
        let posteriors = self.surrogate.fit(&self.scored, &self.store);
        for (scored, posterior) in self.scored.iter_mut().zip(posteriors) {
            scored.estimate = posterior.mean;
            scored.std_dev = posterior.std_dev;
        }
    }
}

/// The indexes in falling order of the values that they are paired with.
fn best_first(mut values: Vec<(usize, f64)>) -> Vec<usize> {
    values.sort_by(|(_, left), (_, right)| right.total_cmp(left));
    values.into_iter().map(|(index, _)| index).collect()
}
