//! Estimates what an optimizer will spend, without a call.

use std::fmt;

use super::Algorithm;
use super::confirmation::FEW_EXAMPLES;
use super::dataset::Dataset;
use super::options::Options;
use super::predictors::with_options;
use super::schedule::Schedule;
use super::task::Task;
use crate::context::Context;
use crate::error::Result;
use crate::eval::Spend;
use crate::eval::text::dollars;
use crate::lm::Lm;
use crate::predict::policy::Models;
use crate::program::Predictor;
use crate::record::Usage;

const BYTES_PER_TOKEN: usize = 4;
/// What a chat template puts around a question and its answer.
const EXCHANGE_BYTES: usize = 10 * BYTES_PER_TOKEN;
/// What a predictor's reply is assumed to take, beyond the length of the label.
const REPLY_TOKENS: usize = 40;
/// What the proposer's own instruction and the description of the task are assumed to take.
const PROPOSER_PROMPT_TOKENS: usize = 250;
const PROPOSAL_TOKENS: usize = 200;
const EXAMPLES_PER_PROPOSAL: usize = 3;

/// What an optimizer expects to spend.
///
/// Each call is priced at the model that will answer it: the predictor's own, the teacher, the
/// proposer or else the context's. The forecast assumes that each run calls each predictor once,
/// and that there is no cache. Loops, agents, re-asks and judges cost more than that, so set a
/// [`budget`](super::Optimizer::budget) if you need a hard limit.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    /// The maximum number of runs, including the final comparison on held-out examples. A run is
    /// one call of the program on one example, or one request for a new instruction.
    pub runs: u64,
    /// The expected number of model calls in those runs.
    pub calls: u64,
    /// Roughly their tokens.
    pub usage: Usage,
    /// Roughly their cost in US dollars, or `None` if the price of any of the models is unknown.
    pub cost: Option<f64>,
    /// How many examples are held out to compare the best candidate with the original. More may be
    /// used, if the search does not need them. With fewer than 50, a real gain is often missed, and
    /// the printed forecast has a warning.
    pub kept_back: usize,
}

pub(super) fn forecast(
    algorithm: &impl Algorithm,
    options: &Options,
    cx: &Context,
    task: &dyn Task,
) -> Result<Forecast> {
    let predictors = with_options(task.predictors(), options)?;
    let dataset = task.dataset()?;
    let schedule = Schedule::new(algorithm, options, &dataset, &predictors)?;
    let plan = schedule.plan;
    let runs = schedule.total_runs();
    dataset.check(&predictors)?;
    dataset.check_has_validation()?;

    let row = MeanRow::of(&dataset);
    let mut total = Spend::default();
    let mut own_runs = runs;
    let teacher_runs = plan.teacher_runs.unwrap_or(0).min(runs);
    if options.teacher.is_some() {
        own_runs -= teacher_runs;
    }
    for named in &predictors {
        let predictor = named.predictor;
        let lm = &Models::first_of(predictor, cx);
        let most_demos = plan.demos.min(dataset.rows.len());
        // Candidates range from no demos to the most, whereas the teacher is shown them all.
        total += spend(lm, row.call_usage(predictor, most_demos.div_ceil(2)), own_runs);
        if let Some(teacher) = &options.teacher {
            total += spend(teacher, row.call_usage(predictor, most_demos), teacher_runs);
        }
    }
    // A search may make fewer proposals and use those runs for the program, so both are counted.
    let proposer = options.proposer.as_ref().unwrap_or(cx.lm());
    total += spend(proposer, row.proposal_usage(), plan.proposals.unwrap_or(0).min(runs));

    let calls = runs.saturating_mul(predictors.len());
    Ok(Forecast {
        runs: runs as u64,
        calls: calls as u64,
        usage: total.usage,
        cost: total.cost,
        kept_back: schedule.kept_back(dataset.validation().len()),
    })
}

/// What this many like calls spend. One call is priced first, as a long prompt may cost more.
fn spend(lm: &Lm, call: Usage, calls: usize) -> Spend {
    if calls == 0 {
        return Spend::default();
    }
    let input_tokens = call.input_tokens.saturating_mul(calls as u64);
    let output_tokens = call.output_tokens.saturating_mul(calls as u64);
    Spend {
        usage: Usage::new(input_tokens, output_tokens),
        cost: lm.cost_of(call).map(|cost| cost * calls as f64),
    }
}

/// The mean length of the examples as JSON.
struct MeanRow {
    input_bytes: usize,
    label_bytes: usize,
}

impl MeanRow {
    fn of(dataset: &Dataset) -> Self {
        let rows = &dataset.rows;
        let inputs: usize = rows.iter().map(|row| row.input.to_string().len()).sum();
        let labels: usize = rows.iter().map(|row| row.expected.to_string().len()).sum();
        Self { input_bytes: inputs / rows.len(), label_bytes: labels / rows.len() }
    }

    fn demo_bytes(&self) -> usize {
        self.input_bytes + self.label_bytes + EXCHANGE_BYTES
    }

    /// The tokens of one call that shows this many demos, or the predictor's own if it has more.
    fn call_usage(&self, predictor: &Predictor, demos: usize) -> Usage {
        let tuning = predictor.tuning();
        let shown = tuning.nearest.as_ref().map_or(usize::MAX, |nearest| nearest.k);
        let demos = demos.max(tuning.demos.len().min(shown));
        let preamble = tuning.instruction.len() + predictor.output_schema().compact().len();
        let prompt = preamble + demos * self.demo_bytes() + self.input_bytes + EXCHANGE_BYTES;
        let reply_tokens = self.label_bytes / BYTES_PER_TOKEN + REPLY_TOKENS;
        Usage::new((prompt / BYTES_PER_TOKEN) as u64, reply_tokens as u64)
    }

    fn proposal_usage(&self) -> Usage {
        let example_tokens = EXAMPLES_PER_PROPOSAL * self.demo_bytes() / BYTES_PER_TOKEN;
        Usage::new((PROPOSER_PROMPT_TOKENS + example_tokens) as u64, PROPOSAL_TOKENS as u64)
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tokens = self.usage.total_tokens();
        write!(f, "about {} calls and {tokens} tokens, {}", self.calls, dollars(self.cost))?;
        if self.kept_back < FEW_EXAMPLES {
            let kept_back = self.kept_back;
            write!(f, "; only {kept_back} examples are held out to confirm a gain")?;
            write!(f, ", and {FEW_EXAMPLES} are recommended")?;
        }
        Ok(())
    }
}
