use std::fmt;

use super::task::{self, Task};
use super::{Algorithm, Plan};
use crate::context::Context;
use crate::error::Result;
use crate::eval::text::dollars;
use crate::optimize::options::Options;
use crate::record::Usage;

const BYTES_PER_TOKEN: usize = 4;
/// What a chat template puts around a question and its answer.
const EXCHANGE_BYTES: usize = 10 * BYTES_PER_TOKEN;
/// For a step's reply, beyond what the label shows of it.
const REPLY_TOKENS: usize = 40;

/// What an optimizer expects to spend.
///
/// It assumes one call of each predictor in a run, to the context's model, and no cache. Loops,
/// agents, re-asks and judges add to that, so use `budget` for a limit that holds.
///
/// ```
/// fn is_cheap(forecast: &dspy::optimize::Forecast) -> bool {
///     forecast.cost.is_some_and(|usd| usd < 1.0)
/// }
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    /// The most runs of the program and proposals, together.
    pub runs: u64,
    /// The model calls that those make.
    pub calls: u64,
    /// Roughly their tokens.
    pub usage: Usage,
    /// Roughly their cost in US dollars, or `None` if the price is unknown.
    pub cost: Option<f64>,
}

pub(crate) fn forecast<A: Algorithm>(
    algorithm: &A,
    options: &Options,
    cx: &Context,
    task: &dyn Task,
) -> Result<Forecast> {
    let (parts, data) = (task::parts(task, options)?, task.data()?);
    let runs = Plan::new(algorithm, options, &data, &parts)?.effort as u64;
    data.check_val()?;
    let lengths =
        data.rows.iter().map(|it| (it.input.to_string().len(), it.expected.to_string().len()));
    let sums = lengths.fold((0, 0), |sums, row| (sums.0 + row.0, sums.1 + row.1));
    let (input, label) = (sums.0 / data.rows.len(), sums.1 / data.rows.len());
    let prompts = parts.iter().map(|part| {
        let tuning = part.predictor.tuning();
        let own = tuning.nearest.as_ref().map_or(tuning.demos.len(), |nearest| nearest.k);
        let demos = own.max(algorithm.most_demos().div_ceil(2)).min(data.rows.len());
        let fixed = tuning.instruction.len() + part.predictor.output_schema().compact().len();
        fixed + input + EXCHANGE_BYTES + demos * (input + label + EXCHANGE_BYTES)
    });
    let read = prompts.sum::<usize>() / BYTES_PER_TOKEN;
    let written = parts.len() * (label / BYTES_PER_TOKEN + REPLY_TOKENS);
    let usage = Usage::new(runs.saturating_mul(read as u64), runs.saturating_mul(written as u64));
    // Priced a run at a time, as a price may be higher for a long prompt.
    let cost = cx.lm().cost_of(Usage::new(read as u64, written as u64)).map(|it| it * runs as f64);
    Ok(Forecast { runs, calls: runs.saturating_mul(parts.len() as u64), usage, cost })
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (calls, tokens, cost) = (self.calls, self.usage.total_tokens(), dollars(self.cost));
        write!(f, "about {calls} calls and {tokens} tokens, {cost}")
    }
}
