//! A search over fixed lists of instructions and demo sets.

use crate::error::Result;
use crate::optimize::search::{
    Choice, DemoId, DemoLimits, DemoPools, InstructionId, ORIGINAL, Rollout, Submission,
    TraceLimits,
};
use crate::optimize::{Search, Strategy};
use crate::program::Nearest;

/// How many of the leader's neighbours are considered in one round.
const NEIGHBOURS_PER_ROUND: usize = 24;
/// One run in this many may go to the teacher, and as many again if none of those passes.
const RUNS_PER_TEACHER_RUN: usize = 8;
/// The demo sets take turns at being a quarter, all, an eighth and a half of the most demos.
const SET_SIZE_DIVISORS: [usize; 4] = [4, 1, 8, 2];
/// Where nearest demos are tried, one in this many of the first candidates has them. They often win
/// by far, and one candidate's few examples could hide that.
const CANDIDATES_PER_NEAREST: usize = 3;
/// The first of those gets at least this many examples, as the race may never come back to it.
const NEAREST_EXAMPLES: usize = 20;
/// The most examples that nearest demos are chosen from.
const MAX_POOL: usize = 10_000;

/// How many of these runs a grid gives to the teacher.
pub(super) fn planned_teacher_runs(runs: usize) -> usize {
    runs / RUNS_PER_TEACHER_RUN
}

/// Demos that every call shows, or a pool from which each shows the nearest.
#[derive(Clone, PartialEq)]
struct DemoSet {
    demos: Vec<DemoId>,
    nearest: Option<Nearest>,
}

impl DemoSet {
    fn apply_to(&self, choice: &mut Choice) {
        choice.demos.clone_from(&self.demos);
        choice.nearest.clone_from(&self.nearest);
    }
}

/// The options of each predictor. In each list, the original's own option comes first.
pub(super) struct Grid {
    pub instructions: Vec<Vec<InstructionId>>,
    demo_sets: Vec<Vec<DemoSet>>,
    /// Each predictor's worked examples, to show a proposer.
    pub examples: DemoPools,
}

impl Grid {
    /// A grid with up to `set_count` new demo sets for each predictor, of several sizes. With
    /// `nearest`, some of them are pools.
    pub async fn of_demos(
        search: &mut Search<'_>,
        set_count: usize,
        limits: DemoLimits,
        nearest: Option<&Nearest>,
    ) -> Result<Self> {
        let labelled = search.labelled_demos();
        let runs = teacher_runs(search, &labelled, set_count, limits).await?;
        let traced = search.traced_demos(&runs);

        let mut grid =
            Self { instructions: Vec::new(), demo_sets: Vec::new(), examples: Vec::new() };
        for ((choice, traced), labelled) in search.original().into_iter().zip(traced).zip(labelled)
        {
            let pools = nearest.map(|nearest| pools(search, [&labelled, &traced], nearest, limits));
            let mut pools = pools.iter().flatten().cycle();
            let mut divisors = SET_SIZE_DIVISORS.into_iter().cycle();
            let mut sets = vec![DemoSet { demos: choice.demos, nearest: choice.nearest }];
            for index in 0..set_count {
                if index % CANDIDATES_PER_NEAREST == 0
                    && let Some(pool) = pools.next()
                {
                    sets.push(pool.clone());
                    continue;
                }
                let total = limits.total.div_ceil(divisors.next().unwrap_or(1));
                let demos = search.draw_demos(&traced, &labelled, DemoLimits { total, ..limits });
                let set = DemoSet { demos, nearest: None };
                if !set.demos.is_empty() && !sets.contains(&set) {
                    sets.push(set);
                }
            }
            grid.instructions.push(vec![choice.instruction]);
            grid.demo_sets.push(sets);
            grid.examples.push(if traced.is_empty() { labelled } else { traced });
        }
        Ok(grid)
    }

    /// Tries every option once, and then races those candidates and the leader's neighbours.
    pub async fn race(&self, search: &mut Search<'_>, strategy: Strategy) -> Result<()> {
        let known = search.scored().len();
        search.submit(self.covering_candidates(search)).await?;
        let has_nearest = |index: &usize| {
            search.scored()[*index].candidate.iter().any(|choice| choice.nearest.is_some())
        };
        if let Some(index) = (known..search.scored().len()).find(has_nearest) {
            search.score_further(index, NEAREST_EXAMPLES).await?;
        }
        loop {
            let neighbours = self.neighbours_of_leader(search);
            if !search.race_round(strategy, neighbours).await? {
                return Ok(());
            }
        }
    }

    /// As few candidates as have every instruction and every new demo set between them.
    fn covering_candidates(&self, search: &Search) -> Vec<Submission> {
        let new_set_counts = self.demo_sets.iter().map(|sets| sets.len() - 1);
        let count = self.instructions.iter().map(Vec::len).chain(new_set_counts).max().unwrap_or(0);
        let base = &search.scored()[search.leader()].candidate;
        let original = search.original();
        let submissions = (0..count).map(|index| {
            let mut candidate = base.clone();
            for (predictor, choice) in candidate.iter_mut().enumerate() {
                let instructions = &self.instructions[predictor];
                choice.instruction = instructions[index % instructions.len()];
                let new_sets = &self.demo_sets[predictor][1..];
                if !new_sets.is_empty() {
                    new_sets[index % new_sets.len()].apply_to(choice);
                }
                // A format that helps without demos may harm with them. Keeping the original one
                // also makes the first of these candidates the one that `KnnFewShot` would build.
                if choice.nearest.is_some() {
                    choice.format = original[predictor].format;
                }
            }
            Submission::new(candidate, [ORIGINAL])
        });
        submissions.collect()
    }

    /// A random few of the candidates that differ from the leader in one option.
    fn neighbours_of_leader(&self, search: &mut Search) -> Vec<Submission> {
        let leader = search.leader();
        let base = &search.scored()[leader].candidate;
        let mut neighbours = Vec::new();
        for predictor in search.tunable_predictors() {
            for &instruction in &self.instructions[predictor] {
                let mut candidate = base.clone();
                candidate[predictor].instruction = instruction;
                neighbours.push(Submission::new(candidate, [leader]));
            }
            let sets = &self.demo_sets[predictor];
            for (index, set) in sets.iter().enumerate() {
                // A pool is listed more than once.
                if sets[..index].contains(set) {
                    continue;
                }
                let mut candidate = base.clone();
                set.apply_to(&mut candidate[predictor]);
                neighbours.push(Submission::new(candidate, [leader]));
            }
        }
        search.rng().choose_multiple(neighbours, NEIGHBOURS_PER_ROUND)
    }
}

/// A set of nearest demos for each list that has more than a call would show.
fn pools(
    search: &mut Search<'_>,
    lists: [&[DemoId]; 2],
    nearest: &Nearest,
    limits: DemoLimits,
) -> Vec<DemoSet> {
    let mut nearest = nearest.clone();
    nearest.k = nearest.k.min(limits.total);
    let mut sets = Vec::new();
    for list in lists.into_iter().filter(|list| nearest.k > 0 && list.len() > nearest.k) {
        let mut demos = list.to_vec();
        if demos.len() > MAX_POOL {
            demos = search.draw_demos(&[], list, DemoLimits { total: MAX_POOL, bootstrapped: 0 });
        }
        sets.push(DemoSet { demos, nearest: Some(nearest.clone()) });
    }
    sets
}

/// The passing runs to make demos of. There are none where the labels give whole demos, unless the
/// user has named a teacher.
async fn teacher_runs(
    search: &mut Search<'_>,
    labelled: &DemoPools,
    set_count: usize,
    limits: DemoLimits,
) -> Result<Vec<Rollout>> {
    let predictors = search.tunable_predictors();
    let labels_suffice =
        predictors.into_iter().all(|predictor| search.is_fully_labelled(predictor, labelled));
    let passes = set_count.saturating_mul(limits.bootstrapped.min(limits.total));
    if passes == 0 || (labels_suffice && !search.has_teacher_lm()) {
        return Ok(Vec::new());
    }
    let teacher = search.teacher_candidate(labelled, limits);
    let first_try =
        TraceLimits { passes, runs: planned_teacher_runs(search.runs_left()), rounds: 1 };
    let passed = search.passing_runs(&teacher, first_try).await?;
    if !passed.is_empty() {
        return Ok(passed);
    }
    search.passing_runs(&teacher, TraceLimits { passes: limits.bootstrapped, ..first_try }).await
}
