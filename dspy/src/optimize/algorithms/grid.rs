//! A search over fixed lists of instructions and demo sets.

use crate::error::Result;
use crate::optimize::search::{
    DemoId, DemoLimits, DemoPools, InstructionId, ORIGINAL, Rollout, Submission, TraceLimits,
};
use crate::optimize::{Search, Strategy};

/// How many of the leader's neighbours are considered in one round.
const NEIGHBOURS_PER_ROUND: usize = 24;
/// One run in this many may go to the teacher, and as many again if none of those passes.
const RUNS_PER_TEACHER_RUN: usize = 8;
/// The demo sets take turns at being a quarter, all, an eighth and a half of the most demos.
const SET_SIZE_DIVISORS: [usize; 4] = [4, 1, 8, 2];

/// How many of these runs a grid gives to the teacher.
pub(super) fn planned_teacher_runs(runs: usize) -> usize {
    runs / RUNS_PER_TEACHER_RUN
}

/// The options of each predictor. In each list, the original's own option comes first.
pub(super) struct Grid {
    pub instructions: Vec<Vec<InstructionId>>,
    demo_sets: Vec<Vec<Vec<DemoId>>>,
    /// Each predictor's worked examples, to show a proposer.
    pub examples: DemoPools,
}

impl Grid {
    /// A grid with up to `set_count` new demo sets for each predictor, of several sizes.
    pub async fn of_demos(
        search: &mut Search<'_>,
        set_count: usize,
        limits: DemoLimits,
    ) -> Result<Self> {
        let labelled = search.labelled_demos();
        let runs = teacher_runs(search, &labelled, set_count, limits).await?;
        let traced = search.traced_demos(&runs);

        let mut grid =
            Self { instructions: Vec::new(), demo_sets: Vec::new(), examples: Vec::new() };
        for ((choice, traced), labelled) in search.original().into_iter().zip(traced).zip(labelled)
        {
            let mut sets = vec![choice.demos];
            for divisor in SET_SIZE_DIVISORS.into_iter().cycle().take(set_count) {
                let total = limits.total.div_ceil(divisor);
                let set = search.draw_demos(&traced, &labelled, DemoLimits { total, ..limits });
                if !set.is_empty() && !sets.contains(&set) {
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
        search.submit(self.covering_candidates(search)).await?;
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
        let submissions = (0..count).map(|index| {
            let mut candidate = base.clone();
            for (predictor, choice) in candidate.iter_mut().enumerate() {
                let instructions = &self.instructions[predictor];
                choice.instruction = instructions[index % instructions.len()];
                let new_sets = &self.demo_sets[predictor][1..];
                if !new_sets.is_empty() {
                    choice.set_demos(new_sets[index % new_sets.len()].clone());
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
        let original = search.original();
        let mut neighbours = Vec::new();
        for predictor in search.tunable_predictors() {
            for &instruction in &self.instructions[predictor] {
                let mut candidate = base.clone();
                candidate[predictor].instruction = instruction;
                neighbours.push(Submission::new(candidate, [leader]));
            }
            for (index, demos) in self.demo_sets[predictor].iter().enumerate() {
                let mut candidate = base.clone();
                candidate[predictor].set_demos(demos.clone());
                // The original's demos may be a pool from which each call shows the nearest.
                if index == 0 {
                    candidate[predictor].nearest.clone_from(&original[predictor].nearest);
                }
                neighbours.push(Submission::new(candidate, [leader]));
            }
        }
        search.rng().choose_multiple(neighbours, NEIGHBOURS_PER_ROUND)
    }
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
