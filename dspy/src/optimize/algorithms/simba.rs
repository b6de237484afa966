use super::{Auto, runs_per_candidate};
use crate::error::Result;
use crate::optimize::search::{
    Candidate, Job, ProposalMethod, ProposalRequest, Rollout, Submission,
};
use crate::optimize::{Algorithm, Optimizer, Plan, Search, TaskSize};
use crate::util::options::check_count;

/// How often each example of a minibatch is run.
const SAMPLES: usize = 3;
/// How many candidates a step makes, and how many of the best ones it draws their parents from.
const CANDIDATES_PER_STEP: usize = 4;
/// The share of the plan over which the steps are spread. The rest goes to the final race.
const STEPPING_SHARE: f64 = 0.65;
const MAX_STEPS: usize = 64;
const MAX_MINIBATCH: usize = 64;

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
pub type Simba<'m, I, L, O> = Optimizer<'m, SimbaAlgorithm, I, L, O>;

/// The algorithm of [`Simba`].
#[derive(Debug, Clone)]
pub struct SimbaAlgorithm {
    steps: usize,
    minibatch: usize,
    max_demos: usize,
}

impl Default for SimbaAlgorithm {
    fn default() -> Self {
        Self { steps: 6, minibatch: 8, max_demos: 4 }
    }
}

impl<I, L, O> Simba<'_, I, L, O> {
    /// Sets the number of steps, from 1 to 64. The default is 6.
    pub fn steps(mut self, steps: usize) -> Self {
        self.algorithm_mut().steps = steps;
        self
    }

    /// Sets how many training examples a step runs, from 1 to 64. The default is 8.
    pub fn minibatch(mut self, examples: usize) -> Self {
        self.algorithm_mut().minibatch = examples;
        self
    }

    /// Sets the most demos that a predictor gets. The default is 4.
    pub fn max_demos(mut self, demos: usize) -> Self {
        self.algorithm_mut().max_demos = demos;
        self
    }
}

impl Algorithm for SimbaAlgorithm {
    fn name(&self) -> &'static str {
        "Simba"
    }

    fn plan(&self, size: TaskSize) -> Result<Plan> {
        check_count("steps", self.steps, MAX_STEPS)?;
        check_count("minibatch", self.minibatch, MAX_MINIBATCH)?;
        let examples = Auto::Medium.validation_examples(size);
        let sampling_runs = SAMPLES * self.minibatch.min(size.train) * 3 / 2;
        let runs_per_step = sampling_runs + CANDIDATES_PER_STEP * runs_per_candidate(examples);
        Ok(Plan::race(examples + self.steps * runs_per_step)
            .validation_examples(examples)
            .proposals(self.steps * CANDIDATES_PER_STEP * size.predictors)
            .demos(self.max_demos))
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        for step in 0..self.steps {
            let minibatch = self.minibatch.min(search.runs_left() / (2 * SAMPLES)).max(1);
            if !search.can_afford_candidate(SAMPLES * minibatch + search.predictors().len()) {
                break;
            }
            let mut jobs = Vec::new();
            for row in search.next_train_rows(minibatch) {
                for sample in 0..SAMPLES as u32 {
                    let index = draw_candidate(search);
                    jobs.push(Job::new(&search.scored()[index].candidate, row).sample(sample));
                }
            }
            let mut runs = search.run(jobs).await?;
            let mut contrasts: Vec<_> = runs.chunks_mut(SAMPLES).map(Contrast::of).collect();
            contrasts.sort_by(|left, right| {
                let by_best_score = right.best.score.value().total_cmp(&left.best.score.value());
                right.gap().total_cmp(&left.gap()).then(by_best_score)
            });
            let mut submissions = Vec::new();
            for contrast in contrasts.into_iter().take(CANDIDATES_PER_STEP) {
                let parent = draw_candidate(search);
                let mut candidate = search.scored()[parent].candidate.clone();
                self.learn(search, &mut candidate, contrast).await?;
                submissions.push(Submission::new(candidate, [parent]));
            }
            search.submit(submissions).await?;
            search.race_until(STEPPING_SHARE * (step + 1) as f64 / self.steps as f64).await?;
        }
        Ok(())
    }
}

impl SimbaAlgorithm {
    /// Adds a demo or a rule to the candidate. Where both are possible, a coin decides.
    async fn learn(
        &self,
        search: &mut Search<'_>,
        candidate: &mut Candidate,
        contrast: Contrast<'_>,
    ) -> Result<()> {
        let can_add_demo = contrast.best.score.passed() && self.max_demos > 0;
        let can_add_rule = contrast.worst.score.value() < 1.0
            && search.can_afford_candidate(search.predictors().len());
        if can_add_demo && (!can_add_rule || search.rng().bool()) {
            self.add_demos(search, candidate, contrast.best);
        } else if can_add_rule {
            add_rules(search, candidate, contrast).await?;
        }
        Ok(())
    }

    /// Gives each predictor one of its calls in the run as a demo, dropping others to make room.
    fn add_demos(&self, search: &mut Search<'_>, candidate: &mut Candidate, run: &Rollout) {
        let traced = search.traced_demos(std::slice::from_ref(run));
        for (choice, new_demos) in candidate.iter_mut().zip(traced) {
            let Some(&demo) = new_demos.first().filter(|demo| !choice.demos.contains(demo)) else {
                continue;
            };
            while choice.nearest.is_none() && choice.demos.len() >= self.max_demos {
                choice.demos.remove(search.rng().usize(..choice.demos.len()));
            }
            choice.demos.push(demo);
        }
    }
}

/// Has the proposer add a rule to each predictor's instruction, from the two runs.
async fn add_rules(
    search: &mut Search<'_>,
    candidate: &mut Candidate,
    Contrast { worst, best }: Contrast<'_>,
) -> Result<()> {
    let mut requests = Vec::new();
    for predictor in search.tunable_predictors() {
        let mut cases = Vec::new();
        cases.extend(search.case(predictor, worst));
        cases.extend(search.case(predictor, best));
        cases.dedup();
        if !cases.is_empty() {
            let current = candidate[predictor].instruction;
            let method = ProposalMethod::Advise(cases);
            requests.push(ProposalRequest { predictor, current, method });
        }
    }
    let predictors: Vec<_> = requests.iter().map(|request| request.predictor).collect();
    for (predictor, proposal) in predictors.into_iter().zip(search.propose(requests).await?) {
        if let Some(instruction) = proposal {
            candidate[predictor].instruction = instruction;
        }
    }
    Ok(())
}

/// One of the best candidates. Taking the better of two draws makes the better ones likelier.
fn draw_candidate(search: &mut Search) -> usize {
    let ranking = search.ranking();
    let ranks = ..ranking.len().min(CANDIDATES_PER_STEP);
    let first = search.rng().usize(ranks);
    let second = search.rng().usize(ranks);
    ranking[first.min(second)]
}

/// The worst and the best of one example's runs.
#[derive(Clone, Copy)]
struct Contrast<'r> {
    worst: &'r Rollout,
    best: &'r Rollout,
}

impl<'r> Contrast<'r> {
    fn of(runs: &'r mut [Rollout]) -> Self {
        runs.sort_by(|left, right| left.score.value().total_cmp(&right.score.value()));
        Self { worst: &runs[0], best: &runs[runs.len() - 1] }
    }

    fn gap(&self) -> f64 {
        self.best.score.value() - self.worst.score.value()
    }
}
