use std::collections::BTreeSet;

use super::engine::{
    Algorithm, Ask, Candidate, Entry, Job, Method, ORIGINAL, Rollout, Search, Strategy,
};
use super::options::{Auto, optimizer};
use crate::error::Result;
use crate::eval::score::meets;
use crate::util::options::check_nonzero;

/// How many rewrites come from one look at a parent's runs.
const CHILDREN: usize = 3;
/// How many of the best entries may be parents.
const CONTENDERS: usize = 4;
/// By how many standard deviations a parent may trail the leader. An entry is best on many examples
/// merely for having had many, as the original has, so the front alone would favour it.
const PARENT_DOUBT: f64 = 0.25;
/// How many minibatches a parent may run in search of mistakes to learn from.
const MOST_BATCHES: usize = 4;
const MOST_MERGES: usize = 5;

optimizer! {
    /// Rewrites instructions from the metric's feedback, after GEPA (Agrawal et al., 2025).
    ///
    /// It draws a parent from the Pareto front, runs it until it has made a few mistakes, and shows a
    /// model what one predictor did and [the feedback for it](crate::Score::feedback_for). The
    /// predictors take turns, and branches that changed different ones are merged. Demos stay as
    /// they are. Each [`Trial`](super::Trial) has its parents.
    ///
    /// ```no_run
    /// # use dspy::prelude::*;
    /// # sig!(Qa: question -> answer);
    /// # async fn tune(cx: &Context, train: &[ExampleOf<Qa>], val: &[ExampleOf<Qa>]) -> Result<()> {
    /// let mut program = ChainOfThought::<Qa>::new();
    /// let metric = |example: &ExampleOf<Qa>, out: &QaOutput| example.expected == *out;
    /// let run = Gepa::new(metric).auto(Auto::Light).compile(cx, &mut program, train, val).await?;
    /// # Ok(()) }
    /// ```
    Gepa(Settings): proposes, races
}

#[derive(Debug, Clone)]
struct Settings {
    auto: Auto,
    minibatch: usize,
    merges: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { auto: Auto::Light, minibatch: 3, merges: true }
    }
}

impl<I, L, O> Gepa<'_, I, L, O> {
    /// Sets how long it searches. The default is [`Auto::Light`].
    pub fn auto(mut self, auto: Auto) -> Self {
        self.settings.auto = auto;
        self
    }

    /// Sets how many training examples a rewrite learns from. The default is 3. Up to four times as
    /// many are run, to find ones with a mistake.
    pub fn minibatch(mut self, examples: usize) -> Self {
        self.settings.minibatch = examples;
        self
    }

    /// Sets whether branches are merged. By default they are.
    pub fn merge(mut self, merged: bool) -> Self {
        self.settings.merges = merged;
        self
    }
}

impl Algorithm for Settings {
    const NAME: &'static str = "Gepa";

    fn check(&self) -> Result<()> {
        check_nonzero("minibatch", self.minibatch)
    }

    fn most_examples(&self) -> usize {
        self.auto.most_examples()
    }

    fn effort(&self, _: usize, val: usize) -> usize {
        let (per_example, for_many) =
            self.auto.pick((8, 200 + 2 * val), (12, 350 + 5 * val / 2), (18, 520 + 7 * val / 2));
        (per_example * val + 30).min(for_many)
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        search.enter_formats().await?;
        let (parts, minibatch) =
            (search.open_parts(), self.minibatch.min(search.data.train().len()));
        let mut merges_left = if self.merges { MOST_MERGES } else { 0 };
        // A turn that finds nothing new to run or to say costs nothing, so the turns are counted.
        for &part in parts.iter().cycle().take(search.plan.effort) {
            if !search.can_afford_entry(minibatch + CHILDREN) {
                break;
            }
            let mut offers = children(search, part, minibatch).await?;
            if let Some(offer) = merger(search).filter(|_| merges_left > 0) {
                offers.push(offer);
                merges_left -= 1;
            }
            search.enter(offers).await?;
            search.round(Strategy::Bayesian, Vec::new()).await?;
        }
        Ok(())
    }
}

async fn children(
    search: &mut Search<'_>,
    part: usize,
    minibatch: usize,
) -> Result<Vec<(Candidate, Vec<usize>)>> {
    let wins = front(search);
    let parent = search.random.choice(wins).unwrap_or(ORIGINAL);
    let base = search.entries[parent].candidate.clone();
    let runs = worst_runs(search, &base, minibatch).await?;
    let mut cases: Vec<_> = runs.iter().filter_map(|run| search.case(part, run)).collect();
    if cases.is_empty() || runs.iter().all(is_perfect) {
        return Ok(Vec::new());
    }
    let asks = (0..CHILDREN).map(|_| {
        cases.rotate_left(1);
        Ask { part, from: base[part].instruction, method: Method::Revise(cases.clone()) }
    });
    let child = |instruction| {
        let mut candidate = base.clone();
        candidate[part].instruction = instruction;
        (candidate, vec![parent])
    };
    Ok(search.propose(asks.collect()).await?.into_iter().flatten().map(child).collect())
}

fn is_perfect(run: &Rollout) -> bool {
    meets(run.score.value(), 1.0)
}

/// The worst `count` of a candidate's next training runs. One with no mistake teaches little.
async fn worst_runs(
    search: &mut Search<'_>,
    candidate: &Candidate,
    count: usize,
) -> Result<Vec<Rollout>> {
    let mut runs: Vec<Rollout> = Vec::new();
    for _ in 0..MOST_BATCHES {
        let wanted = count - runs.iter().filter(|run| !is_perfect(run)).count();
        if wanted == 0 || !search.can_afford_entry(wanted + CHILDREN) {
            break;
        }
        let mut rows = search.next_train(wanted);
        rows.retain(|&row| runs.iter().all(|run| run.row != row));
        runs.extend(search.run(Job::on_each(candidate, rows)).await?);
    }
    runs.sort_by(|a, b| a.score.value().total_cmp(&b.score.value()));
    runs.truncate(count);
    Ok(runs)
}

/// Each contender that no better one matches everywhere, once for each example that it is best on.
fn front(search: &Search) -> Vec<usize> {
    let mut contenders: Vec<_> = search.ranking().into_iter().take(CONTENDERS).collect();
    let lead = search.estimate(contenders[0]);
    contenders.retain(|&entry| search.hope(entry, PARENT_DOUBT) >= lead);
    let scores: Vec<_> = contenders.iter().map(|&entry| &search.entries[entry].scores).collect();
    let top = |example: usize| {
        scores.iter().filter_map(|it| it.get(example)).copied().fold(0.0, f64::max)
    };
    let (mut wins, mut covered) = (Vec::new(), BTreeSet::new());
    for (&entry, own) in contenders.iter().zip(&scores) {
        let won: Vec<_> = (0..own.len()).filter(|&example| own[example] >= top(example)).collect();
        if won.iter().any(|example| !covered.contains(example)) {
            wins.resize(wins.len() + won.len(), entry);
            covered.extend(won);
        }
    }
    wins
}

/// The first untried blend of two good entries, in which each part comes from the one that changed
/// it since their common ancestor, or else from the better.
fn merger(search: &Search) -> Option<(Candidate, Vec<usize>)> {
    let (entries, best) = (&search.entries, search.ranking());
    let best = &best[..best.len().min(CONTENDERS)];
    let pairs = (0..best.len()).flat_map(|b| (0..b).map(move |a| (best[a], best[b])));
    let blends = pairs.filter_map(|(a, b)| {
        let &ancestor = lineage(entries, a).intersection(&lineage(entries, b)).max()?;
        if search.estimate(ancestor) >= search.estimate(b) {
            return None;
        }
        let mut blend = entries[a].candidate.clone();
        for (part, choice) in blend.iter_mut().enumerate() {
            if choice.instruction == entries[ancestor].candidate[part].instruction {
                choice.instruction = entries[b].candidate[part].instruction;
            }
        }
        Some((blend, vec![a, b]))
    });
    blends.into_iter().find(|(blend, _)| !search.is_tried(blend))
}

/// An entry and its ancestors, which all come before it.
fn lineage(entries: &[Entry], entry: usize) -> BTreeSet<usize> {
    let mut line = BTreeSet::from([entry]);
    for at in (0..=entry).rev() {
        if line.contains(&at) {
            line.extend(&entries[at].parents);
        }
    }
    line
}
