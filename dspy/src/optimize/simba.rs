use super::engine::{Algorithm, Ask, Candidate, Job, Method, Rollout, Search};
use super::options::{Auto, optimizer};
use crate::error::Result;
use crate::util::options::check_count;

/// How often each example of a batch is run.
const SAMPLES: usize = 3;
/// How many candidates a step makes, and how many of the best entries it draws from.
const CANDIDATES: usize = 4;
/// The share of the plan over which the steps are spread.
const STEPPING_SHARE: f64 = 0.65;
const MOST_OF_EITHER: usize = 64;

optimizer! {
    /// Learns from the examples on which the program is least steady, after SIMBA.
    ///
    /// Each step samples a batch several times. Where the runs differ most, the best becomes a
    /// demo, or a model contrasts it with the worst and adds a rule to the instruction.
    ///
    /// ```no_run
    /// # use dspy::prelude::*;
    /// # sig!(Qa: question -> answer);
    /// # async fn tune(cx: &Context, train: &[ExampleOf<Qa>], val: &[ExampleOf<Qa>]) -> Result<()> {
    /// let mut program = ChainOfThought::<Qa>::new();
    /// let metric = |example: &ExampleOf<Qa>, out: &QaOutput| example.expected == *out;
    /// let run = Simba::new(metric).steps(4).compile(cx, &mut program, train, val).await?;
    /// # Ok(()) }
    /// ```
    Simba(Settings): proposes, races
}

#[derive(Debug, Clone)]
struct Settings {
    steps: usize,
    minibatch: usize,
    max_demos: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { steps: 6, minibatch: 8, max_demos: 4 }
    }
}

impl<I, L, O> Simba<'_, I, L, O> {
    /// Sets the number of steps, from 1 to 64. The default is 6.
    pub fn steps(mut self, steps: usize) -> Self {
        self.settings.steps = steps;
        self
    }

    /// Sets how many training examples a step runs, from 1 to 64. The default is 8.
    pub fn minibatch(mut self, examples: usize) -> Self {
        self.settings.minibatch = examples;
        self
    }

    /// Sets the most demos that a predictor gets. The default is 4.
    pub fn max_demos(mut self, demos: usize) -> Self {
        self.settings.max_demos = demos;
        self
    }
}

impl Algorithm for Settings {
    const NAME: &'static str = "Simba";

    fn check(&self) -> Result<()> {
        check_count("steps", self.steps, MOST_OF_EITHER)?;
        check_count("minibatch", self.minibatch, MOST_OF_EITHER)
    }

    fn most_examples(&self) -> usize {
        Auto::Medium.most_examples()
    }

    fn effort(&self, train: usize, val: usize) -> usize {
        let per_candidate = (val / 6 + 5).min(val + 1);
        2 * val
            + self.steps
                * (SAMPLES * self.minibatch.min(train) * 3 / 2 + CANDIDATES * per_candidate)
    }

    fn most_demos(&self) -> usize {
        self.max_demos
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        search.enter_formats().await?;
        for step in 0..self.steps {
            let batch = self.minibatch.min(search.room() / (2 * SAMPLES)).max(1);
            if !search.can_afford_entry(SAMPLES * batch + search.parts.len()) {
                break;
            }
            let mut jobs = Vec::new();
            for row in search.next_train(batch) {
                for sample in 0..SAMPLES as u32 {
                    let entry = draw(search);
                    jobs.push(Job { sample, ..Job::new(&search.entries[entry].candidate, row) });
                }
            }
            let mut runs = search.run(jobs).await?;
            let mut groups: Vec<_> = runs.chunks_mut(SAMPLES).map(extremes).collect();
            let gap = |it: &[&Rollout; 2]| {
                (it[1].score.value() - it[0].score.value(), it[1].score.value())
            };
            groups
                .sort_by(|a, b| gap(b).0.total_cmp(&gap(a).0).then(gap(b).1.total_cmp(&gap(a).1)));
            let mut offers = Vec::new();
            for runs in groups.into_iter().take(CANDIDATES) {
                let parent = draw(search);
                let base = search.entries[parent].candidate.clone();
                offers.push((self.learn(search, base, runs).await?, vec![parent]));
            }
            search.enter(offers).await?;
            search.race_until(STEPPING_SHARE * (step + 1) as f64 / self.steps as f64).await?;
        }
        Ok(())
    }
}

impl Settings {
    async fn learn(
        &self,
        search: &mut Search<'_>,
        mut candidate: Candidate,
        [worst, best]: [&Rollout; 2],
    ) -> Result<Candidate> {
        let can_advise = worst.score.value() < 1.0 && search.can_afford_entry(search.parts.len());
        if best.score.passed() && self.max_demos > 0 && (!can_advise || search.random.bool()) {
            let traced = search.traced_demos(std::slice::from_ref(best));
            for (choice, new) in candidate.iter_mut().zip(traced) {
                let Some(&demo) = new.first().filter(|it| !choice.demos.contains(it)) else {
                    continue;
                };
                while choice.nearest.is_none() && choice.demos.len() >= self.max_demos {
                    choice.demos.remove(search.random.usize(..choice.demos.len()));
                }
                choice.demos.push(demo);
            }
        } else if can_advise {
            let mut asks = Vec::new();
            for part in search.open_parts() {
                let mut cases: Vec<_> =
                    [worst, best].iter().filter_map(|it| search.case(part, it)).collect();
                cases.dedup();
                if !cases.is_empty() {
                    asks.push(Ask {
                        part,
                        from: candidate[part].instruction,
                        method: Method::Advise(cases),
                    });
                }
            }
            let parts: Vec<_> = asks.iter().map(|ask| ask.part).collect();
            for (part, id) in parts.into_iter().zip(search.propose(asks).await?) {
                candidate[part].instruction = id.unwrap_or(candidate[part].instruction);
            }
        }
        Ok(candidate)
    }
}

/// One of the best entries, with the better ones likelier.
fn draw(search: &mut Search) -> usize {
    let best = search.ranking();
    let mut place = || search.random.usize(..best.len().min(CANDIDATES));
    best[place().min(place())]
}

/// The worst and the best of one example's runs.
fn extremes(runs: &mut [Rollout]) -> [&Rollout; 2] {
    runs.sort_by(|a, b| a.score.value().total_cmp(&b.score.value()));
    [&runs[0], &runs[runs.len() - 1]]
}
