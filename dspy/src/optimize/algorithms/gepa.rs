use std::collections::{BTreeSet, HashMap};

use super::Auto;
use crate::error::Result;
use crate::eval::score::meets;
use crate::optimize::search::{
    Candidate, Case, Job, ORIGINAL, ProposalMethod, ProposalRequest, Rollout, ScoredCandidate,
    Submission,
};
use crate::optimize::{Algorithm, Optimizer, Plan, Search, Strategy, TaskSize};
use crate::util::options::check_nonzero;

/// How many rewrites come from one look at a parent's runs. One of them adds rules to the
/// instruction, and the others replace it.
const REWRITES_PER_TURN: usize = 3;
/// How many of the best candidates may be parents.
const MAX_PARENTS: usize = 4;
/// By how many standard deviations a parent may trail the leader. A candidate that has had many
/// examples, as the original has, is the best on many of them for that reason alone. So the Pareto
/// front would favour it without this limit.
const PARENT_MARGIN: f64 = 0.25;
/// How many minibatches a parent may run in search of mistakes to learn from.
const MAX_MINIBATCHES: usize = 4;
/// A rewrite sees up to this many times as many cases as a minibatch has examples.
const CASES_PER_MINIBATCH_EXAMPLE: usize = 3;
const MAX_MERGES: usize = 5;
/// About one run in this many is a proposal.
const RUNS_PER_PROPOSAL: usize = 12;

/// Rewrites instructions from the metric's feedback, after GEPA (Agrawal et al., 2025).
///
/// It draws a parent from the Pareto front, runs it until it has made a few mistakes, and shows a
/// model what one predictor did and [the feedback for it](crate::Score::feedback_for). The
/// predictors take turns, and branches that changed different ones are merged. Demos stay as
/// they are. Each [`Trial`](crate::optimize::Trial) has its parents.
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
pub type Gepa<'m, I, L, O> = Optimizer<'m, GepaAlgorithm, I, L, O>;

/// The algorithm of [`Gepa`].
#[derive(Debug, Clone)]
pub struct GepaAlgorithm {
    auto: Auto,
    minibatch: usize,
    merges: bool,
}

impl Default for GepaAlgorithm {
    fn default() -> Self {
        Self { auto: Auto::Light, minibatch: 3, merges: true }
    }
}

impl<I, L, O> Gepa<'_, I, L, O> {
    /// Sets how long it searches. The default is [`Auto::Light`].
    pub fn auto(mut self, auto: Auto) -> Self {
        self.algorithm_mut().auto = auto;
        self
    }

    /// Sets how many training examples the proposer sees when it rewrites an instruction. The
    /// default is 3. Up to four times as many are run, to find examples with a mistake. While all
    /// of them fail, the proposer sees up to three times as many.
    pub fn minibatch(mut self, examples: usize) -> Self {
        self.algorithm_mut().minibatch = examples;
        self
    }

    /// Sets whether branches are merged. By default they are.
    pub fn merge(mut self, merged: bool) -> Self {
        self.algorithm_mut().merges = merged;
        self
    }
}

impl Algorithm for GepaAlgorithm {
    fn name(&self) -> &'static str {
        "Gepa"
    }

    fn plan(&self, size: TaskSize) -> Result<Plan> {
        check_nonzero("minibatch", self.minibatch)?;
        let examples = self.auto.validation_examples(size);
        // The first term limits the runs on a small validation set, and the second on a large one.
        let runs = match self.auto {
            Auto::Light => (8 * examples + 30).min(140 + 2 * examples),
            Auto::Medium => (12 * examples + 30).min(290 + 5 * examples / 2),
            Auto::Heavy => (18 * examples + 30).min(460 + 7 * examples / 2),
        };
        Ok(Plan::race(runs).validation_examples(examples).proposals(runs / RUNS_PER_PROPOSAL))
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        let predictors = search.tunable_predictors();
        let minibatch = self.minibatch.min(search.train_len());
        let mut merges_left = if self.merges { MAX_MERGES } else { 0 };
        // A turn that finds nothing new to run or to propose uses no runs, so the loop needs a
        // limit of its own.
        for &predictor in predictors.iter().cycle().take(search.planned_runs()) {
            if !search.can_afford_candidate(minibatch + REWRITES_PER_TURN) {
                break;
            }
            let mut submissions = rewrites(search, predictor, minibatch).await?;
            if merges_left > 0
                && let Some(merged) = next_merge(search)
            {
                submissions.push(merged);
                merges_left -= 1;
            }
            search.submit(submissions).await?;
            search.race_round(Strategy::Bayesian, Vec::new()).await?;
        }
        Ok(())
    }
}

/// Draws a parent, and has one predictor's instruction rewritten from the parent's mistakes.
async fn rewrites(
    search: &mut Search<'_>,
    predictor: usize,
    minibatch: usize,
) -> Result<Vec<Submission>> {
    let front = pareto_front(search);
    let parent = search.rng().choice(front).unwrap_or(ORIGINAL);
    let base = search.scored()[parent].candidate.clone();
    let runs = worst_runs(search, &base, minibatch).await?;
    let cases = runs.iter().filter_map(|run| search.case(predictor, run)).collect();
    let cases = most_telling(cases, CASES_PER_MINIBATCH_EXAMPLE * minibatch);
    if cases.iter().all(|case| meets(case.score, 1.0)) {
        return Ok(Vec::new());
    }
    let current = base[predictor].instruction;
    let mistakes = cases.iter().filter(|case| !meets(case.score, 1.0)).map(describe_mistake);
    let mut methods = vec![ProposalMethod::AddRules(mistakes.collect())];
    methods.resize(REWRITES_PER_TURN, ProposalMethod::Revise(cases));
    let request = |method| ProposalRequest { predictor, current, method };
    let requests = methods.into_iter().map(request).collect();
    let child = |instruction| {
        let mut candidate = base.clone();
        candidate[predictor].instruction = instruction;
        Submission::new(candidate, [parent])
    };
    Ok(search.propose(requests).await?.into_iter().flatten().map(child).collect())
}

/// The wrong output is left out, because a small model would make a rule of it.
fn describe_mistake(case: &Case) -> String {
    format!("{}; feedback: {}", case.input, case.feedback)
}

/// At most `count` of the cases. No feedback comes twice before each has come once.
fn most_telling(mut cases: Vec<Case>, count: usize) -> Vec<Case> {
    let mut occurrences = HashMap::new();
    cases.sort_by_cached_key(|case| {
        let occurrence = occurrences.entry(case.feedback.clone()).or_insert(0);
        *occurrence += 1;
        *occurrence
    });
    cases.truncate(count);
    cases
}

fn is_perfect(run: &Rollout) -> bool {
    meets(run.score.value(), 1.0)
}

/// The worst of a candidate's next training runs, as a run with no mistake teaches little.
///
/// It gives `count` of them, or more for as long as every run has a mistake. Such a candidate has
/// much to learn, and each lesson then costs one run, where a further rewrite would cost many.
async fn worst_runs(
    search: &mut Search<'_>,
    candidate: &Candidate,
    count: usize,
) -> Result<Vec<Rollout>> {
    let mut runs: Vec<Rollout> = Vec::new();
    let mistakes = |runs: &[Rollout]| runs.iter().filter(|run| !is_perfect(run)).count();
    for _ in 0..MAX_MINIBATCHES {
        let has_all_failed = runs.iter().all(|run| !run.score.passed());
        let wanted = if has_all_failed { count } else { count.saturating_sub(mistakes(&runs)) };
        if wanted == 0 || !search.can_afford_candidate(wanted + REWRITES_PER_TURN) {
            break;
        }
        let mut rows = search.next_train_rows(wanted);
        rows.retain(|&row| runs.iter().all(|run| run.row != row));
        runs.extend(search.run(Job::for_rows(candidate, rows)).await?);
    }
    runs.sort_by(|left, right| left.score.value().total_cmp(&right.score.value()));
    runs.truncate(count.max(mistakes(&runs)));
    Ok(runs)
}

/// The possible parents that are the best on some example where no better-ranked one is. Each is
/// listed once for every example that it is best on, so that a uniform draw is weighted by wins.
fn pareto_front(search: &Search) -> Vec<usize> {
    let scored = search.scored();
    let mut parents = search.ranking();
    parents.truncate(MAX_PARENTS);
    let leading_estimate = scored[parents[0]].estimate;
    parents.retain(|&parent| scored[parent].upper_bound(PARENT_MARGIN) >= leading_estimate);
    let top_score = |example: usize| {
        let scores = parents.iter().filter_map(|&parent| scored[parent].scores.get(example));
        scores.copied().fold(0.0, f64::max)
    };
    let mut front = Vec::new();
    let mut covered = BTreeSet::new();
    for &parent in &parents {
        let scores = &scored[parent].scores;
        let won: Vec<_> =
            (0..scores.len()).filter(|&example| scores[example] >= top_score(example)).collect();
        if won.iter().any(|example| !covered.contains(example)) {
            front.extend(std::iter::repeat_n(parent, won.len()));
            covered.extend(won);
        }
    }
    front
}

/// The first merge of two good candidates that has not been scored yet.
fn next_merge(search: &Search) -> Option<Submission> {
    let mut parents = search.ranking();
    parents.truncate(MAX_PARENTS);
    for (rank, &worse) in parents.iter().enumerate() {
        for &better in &parents[..rank] {
            if let Some(merged) = merge(search.scored(), better, worse)
                && !search.is_scored(&merged)
            {
                return Some(Submission::new(merged, [better, worse]));
            }
        }
    }
    None
}

/// Takes each instruction from the candidate that changed it since their common ancestor, or from
/// the better one if both did. There is no merge unless both have improved on that ancestor.
fn merge(scored: &[ScoredCandidate], better: usize, worse: usize) -> Option<Candidate> {
    let &ancestor = lineage(scored, better).intersection(&lineage(scored, worse)).max()?;
    if scored[ancestor].estimate >= scored[worse].estimate {
        return None;
    }
    let mut merged = scored[better].candidate.clone();
    for (predictor, choice) in merged.iter_mut().enumerate() {
        if choice.instruction == scored[ancestor].candidate[predictor].instruction {
            choice.instruction = scored[worse].candidate[predictor].instruction;
        }
    }
    Some(merged)
}

/// A candidate and its ancestors. One pass is enough, because parents come before their children.
fn lineage(scored: &[ScoredCandidate], descendant: usize) -> BTreeSet<usize> {
    let mut lineage = BTreeSet::from([descendant]);
    for index in (0..=descendant).rev() {
        if lineage.contains(&index) {
            lineage.extend(&scored[index].parents);
        }
    }
    lineage
}
