use super::{Auto, runs_per_candidate};
use crate::error::Result;
use crate::optimize::search::{
    DemoLimits, InstructionId, ProposalMethod, ProposalRequest, Submission,
};
use crate::optimize::{Algorithm, Optimizer, Plan, Search, TaskSize};
use crate::util::options::check_count;

/// How many earlier instructions a proposal sees.
const HISTORY_LENGTH: usize = 4;
/// How many labelled examples it sees.
const EXAMPLES_SHOWN: DemoLimits = DemoLimits { total: 8, bootstrapped: 0 };
/// The share of the plan over which the rounds are spread. The rest goes to the final race.
const PROPOSING_SHARE: f64 = 0.65;
const MAX_BREADTH: usize = 32;
const MAX_DEPTH: usize = 32;

/// Improves the instructions one predictor at a time. In each round a model sees some training
/// examples and the best instructions so far with their scores, and proposes new instructions, or rules
/// to add to the best one. Demos stay as they are.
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
pub type Copro<'m, I, L, O> = Optimizer<'m, CoproAlgorithm, I, L, O>;

/// The algorithm of [`Copro`].
#[derive(Debug, Clone)]
pub struct CoproAlgorithm {
    breadth: usize,
    depth: usize,
}

impl Default for CoproAlgorithm {
    fn default() -> Self {
        Self { breadth: 8, depth: 3 }
    }
}

impl<I, L, O> Copro<'_, I, L, O> {
    /// Sets how many instructions a round proposes for a predictor, from 1 to 32. The default is 8.
    pub fn breadth(mut self, instructions: usize) -> Self {
        self.algorithm_mut().breadth = instructions;
        self
    }

    /// Sets the number of rounds, from 1 to 32. The default is 3.
    pub fn depth(mut self, rounds: usize) -> Self {
        self.algorithm_mut().depth = rounds;
        self
    }
}

impl Algorithm for CoproAlgorithm {
    fn name(&self) -> &'static str {
        "Copro"
    }

    fn plan(&self, size: TaskSize) -> Result<Plan> {
        check_count("breadth", self.breadth, MAX_BREADTH)?;
        check_count("depth", self.depth, MAX_DEPTH)?;
        let examples = Auto::Medium.validation_examples(size);
        let candidates = self.breadth * self.depth;
        let runs = examples + 20 + candidates * runs_per_candidate(examples);
        Ok(Plan::race(runs).validation_examples(examples).proposals(candidates * size.predictors))
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        let predictors = search.tunable_predictors();
        let labelled = search.labelled_demos();
        let turns = self.depth * predictors.len();
        // A new candidate takes one run for its proposal, and then its first examples.
        let candidate_cost = 1 + search.runs_per_submission();
        let affordable_per_turn = (search.runs_left() * 2 / 3 / turns / candidate_cost).max(1);
        for (turn, &predictor) in predictors.iter().cycle().take(turns).enumerate() {
            if !search.can_afford_candidate(1) {
                break;
            }
            let leader = search.leader();
            let base = search.scored()[leader].candidate.clone();
            let history = best_instructions(search, predictor);
            let affordable = affordable_per_turn.min(search.runs_left() / candidate_cost);
            // The draw covers as many different outputs as it can.
            let shown = search.draw_demos(&[], &labelled[predictor], EXAMPLES_SHOWN);
            let examples = Vec::from_iter(shown.into_iter().map(|demo| search.describe_demo(demo)));
            let current = base[predictor].instruction;
            let methods = proposal_methods(examples, history, self.breadth.min(affordable));
            let request = |method| ProposalRequest { predictor, current, method };
            let requests = methods.into_iter().map(request).collect();
            let mut submissions = Vec::new();
            for instruction in search.propose(requests).await?.into_iter().flatten() {
                let mut candidate = base.clone();
                candidate[predictor].instruction = instruction;
                submissions.push(Submission::new(candidate, [leader]));
            }
            search.submit(submissions).await?;
            search.race_until(PROPOSING_SHARE * (turn + 1) as f64 / turns as f64).await?;
        }
        Ok(())
    }
}

/// Half of the proposals add rules that the examples follow, and the rest start afresh. An inner
/// step may have no labelled examples, and then they all start afresh.
fn proposal_methods(
    examples: Vec<String>,
    history: Vec<String>,
    count: usize,
) -> Vec<ProposalMethod> {
    let with_rules = if examples.is_empty() { 0 } else { count / 2 };
    let mut methods = vec![ProposalMethod::AddRules(examples.clone()); with_rules];
    methods.resize(count, ProposalMethod::Write([examples, history].concat()));
    methods
}

/// A line for each of a predictor's best instructions with its score, worst first.
fn best_instructions(search: &Search, predictor: usize) -> Vec<String> {
    let mut listed: Vec<InstructionId> = Vec::new();
    let mut lines = Vec::new();
    for index in search.ranking() {
        let scored = &search.scored()[index];
        let id = scored.candidate[predictor].instruction;
        if listed.len() < HISTORY_LENGTH && !listed.contains(&id) {
            listed.push(id);
            let score = scored.estimate.clamp(0.0, 1.0);
            lines.push(format!("Scored {score:.2}: {}", search.instruction(id)));
        }
    }
    lines.reverse();
    lines
}
