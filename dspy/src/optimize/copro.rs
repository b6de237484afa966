use super::engine::{Algorithm, Ask, Method, Search, describe_call};
use super::options::{Auto, optimizer};
use crate::error::Result;
use crate::util::options::check_count;

/// How many earlier instructions a proposal sees.
const HISTORY: usize = 4;
/// The share of the plan over which the rounds are spread.
const PROPOSING_SHARE: f64 = 0.65;
const MOST_OF_EITHER: usize = 32;

optimizer! {
    /// Improves the instructions one predictor at a time. In each round a model sees the best ones
    /// so far with their scores, and proposes more. Demos stay as they are.
    ///
    /// ```no_run
    /// # use dspy::prelude::*;
    /// # sig!(Qa: question -> answer);
    /// # async fn tune(cx: &Context, train: &[ExampleOf<Qa>], val: &[ExampleOf<Qa>]) -> Result<()> {
    /// let mut program = Predict::<Qa>::new();
    /// let metric = |example: &ExampleOf<Qa>, out: &QaOutput| example.expected == *out;
    /// let run = Copro::new(metric).breadth(6).depth(3).compile(cx, &mut program, train, val).await?;
    /// # Ok(()) }
    /// ```
    Copro(Settings): proposes, races
}

#[derive(Debug, Clone)]
struct Settings {
    breadth: usize,
    depth: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { breadth: 8, depth: 3 }
    }
}

impl<I, L, O> Copro<'_, I, L, O> {
    /// Sets how many instructions a round proposes for a predictor, from 1 to 32. The default is 8.
    pub fn breadth(mut self, instructions: usize) -> Self {
        self.settings.breadth = instructions;
        self
    }

    /// Sets the number of rounds, from 1 to 32. The default is 3.
    pub fn depth(mut self, rounds: usize) -> Self {
        self.settings.depth = rounds;
        self
    }
}

impl Algorithm for Settings {
    const NAME: &'static str = "Copro";

    fn check(&self) -> Result<()> {
        check_count("breadth", self.breadth, MOST_OF_EITHER)?;
        check_count("depth", self.depth, MOST_OF_EITHER)
    }

    fn most_examples(&self) -> usize {
        Auto::Medium.most_examples()
    }

    fn effort(&self, _: usize, val: usize) -> usize {
        2 * val + 20 + self.breadth * self.depth * (val / 6 + 5).min(val + 1)
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        search.enter_formats().await?;
        let (parts, samples) = (search.open_parts(), search.labelled_demos());
        let turns = self.depth * parts.len();
        let fair_share = search.room() * 2 / 3 / turns / (search.plan.entry() + 1);
        for (turn, &part) in parts.iter().cycle().take(turns).enumerate() {
            if !search.can_afford_entry(1) {
                break;
            }
            let leader = search.leader();
            let (base, history) = (search.entries[leader].candidate.clone(), history(search, part));
            let count =
                self.breadth.min(fair_share.max(1)).min(search.room() / (search.plan.entry() + 1));
            let asks = (0..count).map(|_| {
                let example = search.random.choice(&samples[part]);
                let example = example.map(|&demo| describe_call(search.stock.demo(demo)));
                let facts = example.into_iter().chain(history.iter().cloned()).collect();
                Ask { part, from: base[part].instruction, method: Method::Write(facts) }
            });
            let asks = asks.collect();
            let offers = search.propose(asks).await?.into_iter().flatten().map(|instruction| {
                let mut candidate = base.clone();
                candidate[part].instruction = instruction;
                (candidate, vec![leader])
            });
            search.enter(offers.collect()).await?;
            search.race_until(PROPOSING_SHARE * (turn + 1) as f64 / turns as f64).await?;
        }
        Ok(())
    }
}

/// A part's best instructions with their scores, worst first.
fn history(search: &Search, part: usize) -> Vec<String> {
    let mut best: Vec<(usize, f64)> = Vec::new();
    for entry in search.ranking() {
        let instruction = search.entries[entry].candidate[part].instruction;
        if best.len() < HISTORY && best.iter().all(|known| known.0 != instruction) {
            best.push((instruction, search.estimate(entry).clamp(0.0, 1.0)));
        }
    }
    let line = |&(id, score)| format!("Scored {score:.2}: {}", search.stock.instruction(id));
    best.iter().rev().map(line).collect()
}
