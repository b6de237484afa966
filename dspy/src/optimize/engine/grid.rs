//! A search over fixed lists of instructions and demo sets.

use super::demos::DemoLimits;
use super::race::{Offer, Strategy};
use super::{ORIGINAL, Search};
use crate::error::Result;

/// How many untried neighbours of the leader are weighed in a round.
const NEIGHBOURS: usize = 24;
/// The share of the plan that may go on making traces, and twice that if none passes.
const TRACING_SHARE: usize = 8;

/// The options of each part. The original's own come first.
pub(crate) struct Grid {
    pub instructions: Vec<Vec<usize>>,
    demo_sets: Vec<Vec<Vec<usize>>>,
    /// Each part's demos, to show a proposer.
    pub samples: Vec<Vec<usize>>,
}

impl Grid {
    /// A grid with up to `count` new demo sets for each part, of several sizes.
    pub async fn of_demos(
        search: &mut Search<'_>,
        count: usize,
        limits: DemoLimits,
    ) -> Result<Self> {
        let (original, labelled) = (search.original(), search.labelled_demos());
        let is_whole: Vec<_> =
            (0..original.len()).map(|it| search.are_whole(it, &labelled)).collect();
        let needs_traces = search.options.teacher.is_some()
            || search.open_parts().into_iter().any(|part| !is_whole[part]);
        let wanted = count.saturating_mul(limits.bootstrapped.min(limits.total));
        let mut runs = Vec::new();
        if needs_traces && wanted > 0 {
            let (teacher, most) =
                (search.teacher(&labelled, limits), search.room() / TRACING_SHARE);
            runs = search.passing_runs(&teacher, (wanted, most), 1).await?;
            if runs.is_empty() {
                runs = search.passing_runs(&teacher, (limits.bootstrapped, most), 1).await?;
            }
        }
        let traced = search.traced_demos(&runs);
        let mut demo_sets: Vec<_> = original.iter().map(|it| vec![it.demos.clone()]).collect();
        for (part, sets) in demo_sets.iter_mut().enumerate() {
            for divisor in [4, 1, 8, 2].into_iter().cycle().take(count) {
                let total = limits.total.div_ceil(divisor);
                let set = search.draw_demos(
                    &traced[part],
                    &labelled[part],
                    DemoLimits { total, ..limits },
                );
                if !set.is_empty() && !sets.contains(&set) {
                    sets.push(set);
                }
            }
        }
        let samples = traced.into_iter().zip(labelled);
        Ok(Self {
            instructions: original.iter().map(|choice| vec![choice.instruction]).collect(),
            samples: samples
                .map(|(traced, labelled)| if traced.is_empty() { labelled } else { traced })
                .collect(),
            demo_sets,
        })
    }

    /// Tries every option once, then races those entries and the leader's neighbours.
    pub async fn race(&self, search: &mut Search<'_>, strategy: Strategy) -> Result<()> {
        let new_sets = self.demo_sets.iter().map(|sets| sets.len() - 1);
        let count = self.instructions.iter().map(Vec::len).chain(new_sets).max().unwrap_or(0);
        let base = search.entries[search.leader()].candidate.clone();
        let offers = (0..count).map(|at| {
            let mut candidate = base.clone();
            for (part, choice) in candidate.iter_mut().enumerate() {
                let (instructions, sets) = (&self.instructions[part], &self.demo_sets[part]);
                choice.instruction = instructions[at % instructions.len()];
                if sets.len() > 1 {
                    (choice.demos, choice.nearest) =
                        (sets[1 + at % (sets.len() - 1)].clone(), None);
                }
            }
            (candidate, vec![ORIGINAL])
        });
        search.enter(offers.collect()).await?;
        loop {
            let offers = self.neighbours(search);
            if !search.round(strategy, offers).await? {
                return Ok(());
            }
        }
    }

    fn neighbours(&self, search: &mut Search) -> Vec<Offer> {
        let (leader, original) = (search.leader(), search.original());
        let mut offers = Vec::new();
        for part in search.open_parts() {
            let base = &search.entries[leader].candidate;
            for &instruction in &self.instructions[part] {
                let mut candidate = base.clone();
                candidate[part].instruction = instruction;
                offers.push((candidate, vec![leader]));
            }
            for (at, demos) in self.demo_sets[part].iter().enumerate() {
                let mut candidate = base.clone();
                candidate[part].demos.clone_from(demos);
                candidate[part].nearest = original[part].nearest.clone().filter(|_| at == 0);
                offers.push((candidate, vec![leader]));
            }
        }
        search.random.choose_multiple(offers, NEIGHBOURS)
    }
}
