//! Decides which candidates get the next validation examples.

use super::stock::Candidate;
use super::surrogate::Belief;
use super::{Entry, Job, ORIGINAL, Search};
use crate::context::Event;
use crate::error::Result;
use crate::eval::score::meets;

/// How many candidates advance in one round.
const WIDTH: usize = 3;
/// How many standard deviations of doubt count in a candidate's favour.
const OPTIMISM: f64 = 1.0;
/// A candidate that trails by more standard deviations than this is out.
const HOPELESS: f64 = 2.5;
/// The score that a prompt forfeits for being `e` times as long, which settles near ties.
const LENGTH_COST: f64 = 0.005;
/// Past this share of the plan, a new candidate would have no time to prove itself.
const LAST_ENTRY: f64 = 0.7;

/// How [`Mipro`](crate::Mipro) picks the candidates to score next.
///
/// ```
/// use dspy::optimize::Strategy;
///
/// assert_eq!(Strategy::default(), Strategy::Bayesian);
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Strategy {
    /// Those that could be best, by their estimated score plus its uncertainty.
    #[default]
    Bayesian,
    /// Those with the best estimated score, once every option has been tried.
    Greedy,
    /// At random, leaning to the best and the least tried, and more to the best as the plan runs out.
    Adaptive,
}

/// A candidate that has yet to be scored, and the entries that it was made from.
pub(crate) type Offer = (Candidate, Vec<usize>);

impl Search<'_> {
    /// The entries, best first by estimated score.
    pub fn ranking(&self) -> Vec<usize> {
        let worth = |at: usize| self.worth(&self.entries[at].candidate, self.estimate(at));
        let mut ranking: Vec<_> = (0..self.entries.len()).map(|at| (at, worth(at))).collect();
        ranking.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranking.into_iter().map(|it| it.0).collect()
    }

    pub fn leader(&self) -> usize {
        self.ranking()[0]
    }

    pub fn estimate(&self, entry: usize) -> f64 {
        self.beliefs.of_entries[entry].mean
    }

    /// An entry's estimated score, with this many standard deviations of doubt in its favour.
    pub fn hope(&self, entry: usize, doubt: f64) -> f64 {
        let Belief { mean, spread } = self.beliefs.of_entries[entry];
        mean + doubt * spread
    }

    fn worth(&self, candidate: &Candidate, score: f64) -> f64 {
        score - LENGTH_COST * (self.size(candidate) as f64).ln_1p()
    }

    /// What is left of the plan, less what it would take to confirm the leader.
    pub fn room(&self) -> usize {
        let leader = Some(self.leader()).filter(|&leader| leader != ORIGINAL);
        // While the original leads, a rival may yet have to be confirmed from the start.
        let owed = self.lacks(ORIGINAL) + leader.map_or(self.plan.shared, |it| self.lacks(it));
        self.unused().saturating_sub(owed)
    }

    pub(super) fn unused(&self) -> usize {
        self.plan.effort.saturating_sub(self.runner.used)
    }

    /// How many of the shared examples an entry has yet to be scored on.
    pub(super) fn lacks(&self, entry: usize) -> usize {
        self.plan.shared.saturating_sub(self.entries[entry].scores.len())
    }

    /// The share of the plan that has gone.
    pub fn progress(&self) -> f64 {
        self.runner.used as f64 / self.plan.effort.max(1) as f64
    }

    /// Whether it is still worth spending this much on a new candidate, besides its first examples.
    pub fn can_afford_entry(&self, making: usize) -> bool {
        !self.is_solved()
            && self.progress() < LAST_ENTRY
            && self.room() >= making + self.plan.entry()
    }

    /// How many candidates can enter and leave over half of the room for the race.
    pub fn affordable_entries(&self) -> usize {
        (self.room() * 2 / 5 / self.plan.entry()).max(1)
    }

    fn is_solved(&self) -> bool {
        let is_whole = |entry: &&Entry| entry.scores.len() >= self.plan.examples;
        self.entries.iter().filter(is_whole).any(|it| meets(it.mean(), self.options.stop_mark))
    }

    /// Whether more examples could show an entry to be better than the original.
    pub(super) fn is_contender(&self, entry: usize) -> bool {
        !self.is_solved() && self.hope(entry, OPTIMISM) > self.estimate(ORIGINAL)
    }

    pub fn is_tried(&self, candidate: &Candidate) -> bool {
        self.entries.iter().any(|entry| entry.candidate == *candidate)
    }

    /// Gives each new candidate its first examples, as far as the plan has room.
    pub async fn enter(&mut self, offers: Vec<Offer>) -> Result<()> {
        let (entry, first) = (self.plan.entry(), self.entries.len());
        let most = if self.races { self.room() / entry } else { usize::MAX };
        for offer in offers {
            if self.entries.len() - first < most && !self.is_tried(&offer.0) {
                self.add(offer);
            }
        }
        self.advance((first..self.entries.len()).map(|at| (at, entry)).collect()).await
    }

    pub(super) fn add(&mut self, (candidate, parents): Offer) -> usize {
        self.entries.push(Entry { candidate, parents, scores: Vec::new(), calls: 0 });
        self.entries.len() - 1
    }

    /// Advances the most promising of the entries and the offers. Returns false if none was.
    pub async fn round(&mut self, strategy: Strategy, mut offers: Vec<Offer>) -> Result<bool> {
        offers.extend(self.better_formats(self.leader()));
        let is_open = self.can_afford_entry(0);
        offers.retain(|offer| is_open && !self.is_tried(&offer.0));
        let (mut room, mut targets) = (if self.is_solved() { 0 } else { self.room() }, Vec::new());
        let (tried, picks) = (self.entries.len(), self.most_promising(strategy, &offers));
        for pick in picks {
            let seen = if pick < tried { self.entries[pick].scores.len() } else { 0 };
            let more = self.plan.block.min(self.plan.examples - seen).min(room);
            if more > 0 && (pick < tried || !self.is_tried(&offers[pick - tried].0)) {
                let entry =
                    if pick < tried { pick } else { self.add(offers[pick - tried].clone()) };
                targets.push((entry, seen + more));
                room -= more;
            }
        }
        let goes_on = !targets.is_empty();
        self.advance(targets).await.map(|()| goes_on)
    }

    /// Races the entries until the plan is spent, or this share of it is.
    pub async fn race_until(&mut self, progress: f64) -> Result<()> {
        while self.progress() < progress && self.round(Strategy::Bayesian, Vec::new()).await? {}
        Ok(())
    }

    /// Places in the entries followed by the offers.
    fn most_promising(&mut self, strategy: Strategy, offers: &[Offer]) -> Vec<usize> {
        let (lead, heat) = (self.estimate(self.leader()), 1.0 - 0.9 * self.progress().min(1.0));
        let mut random = self.random.fork();
        let tried = self.entries.iter().zip(&self.beliefs.of_entries);
        let tried = tried.map(|(entry, belief)| (&entry.candidate, entry.scores.len(), *belief));
        let untried =
            offers.iter().map(|(it, _)| (it, 0, self.beliefs.of_untried(it, &self.stock)));
        let mut promises = Vec::new();
        for (at, (candidate, seen, Belief { mean, spread })) in tried.chain(untried).enumerate() {
            let bonus = match strategy {
                Strategy::Bayesian => OPTIMISM * spread,
                Strategy::Greedy => 0.0,
                // The largest few, after Gumbel noise is added, are a draw from the softmax.
                Strategy::Adaptive => {
                    let noise = -(-random.f64().max(f64::MIN_POSITIVE).ln()).ln();
                    heat * (0.1 / (1.0 + seen as f64).sqrt() + 0.05 * noise)
                }
            };
            if seen < self.plan.examples && mean + HOPELESS * spread >= lead {
                promises.push((at, self.worth(candidate, mean + bonus)));
            }
        }
        promises.sort_by(|a, b| b.1.total_cmp(&a.1));
        promises.into_iter().take(WIDTH).map(|it| it.0).collect()
    }

    /// Scores each entry up to its number of examples. The original keeps pace with the furthest,
    /// so that wherever a cap falls, the best so far has met it on the same examples.
    pub(super) async fn advance(&mut self, mut targets: Vec<(usize, usize)>) -> Result<()> {
        let Some(furthest) = targets.iter().map(|target| target.1).max() else { return Ok(()) };
        let own = targets.extract_if(.., |it| it.0 == ORIGINAL).map(|it| it.1).max();
        targets.insert(0, (ORIGINAL, furthest.min(self.plan.shared).max(own.unwrap_or(0))));
        targets.retain(|&(at, count)| count > self.entries[at].scores.len());
        let (mut jobs, mut owners) = (Vec::new(), Vec::new());
        for &(at, count) in &targets {
            let Entry { candidate, scores, .. } = &self.entries[at];
            jobs.extend(Job::on_each(
                candidate,
                self.val_order[scores.len()..count].iter().copied(),
            ));
            owners.resize(jobs.len(), at);
        }
        let rollouts = self.run(jobs).await.inspect_err(|_| {
            self.entries.truncate(self.beliefs.of_entries.len().max(1));
        })?;
        for (at, rollout) in owners.into_iter().zip(rollouts) {
            if at == ORIGINAL {
                self.original_silence.note(rollout.error.as_ref());
                self.original_silence.check()?;
            }
            self.entries[at].scores.push(rollout.score.value());
            self.entries[at].calls = self.runner.calls();
        }
        self.beliefs.update(&self.entries, &self.stock);
        let leader = self.leader();
        self.curve.push((self.runner.calls(), self.estimate(leader).clamp(0.0, 1.0)));
        for (at, _) in targets {
            self.runner.cx.emit_with(|path| Event::OptimizerStep {
                path,
                optimizer: self.name.into(),
                step: self.steps_told,
                score: self.entries[at].mean(),
                best: self.entries[leader].mean(),
            });
            self.steps_told += 1;
        }
        Ok(())
    }
}
