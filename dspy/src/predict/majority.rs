use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::Value;

use super::best_of::run_aside;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::program::{Module, delegate_parameters};
use crate::schema::one_line;
use crate::util::options::zero_option;

type Ballot<T> = Arc<dyn Fn(&T) -> Result<Value> + Send + Sync>;

/// Runs a module `n` times at once, and gives the output that most runs agree on.
///
/// Text is compared ignoring case, spacing and a final full stop. A tie goes to the earliest run.
/// A run whose answer fails its contract has no vote; any other failure fails the call.
///
/// ```
/// # use dspy::prelude::*;
/// sig!(Solve: problem -> working, answer: i64);
///
/// let solve = Majority::new(Predict::<Solve>::new(), 5).by(|out| out.answer);
/// ```
#[derive(Clone)]
pub struct Majority<M: Module> {
    module: M,
    n: usize,
    ballot: Ballot<M::Output>,
}

impl<M: Module<Input: Clone, Output: Serialize>> Majority<M> {
    /// Wraps `module`. The runs vote on the whole output.
    pub fn new(module: M, n: usize) -> Self {
        Self { module, n, ballot: Arc::new(normalized_json) }
    }

    /// Votes on this part of the output, and gives the first whole output that has the winner.
    #[must_use]
    pub fn by<K: Serialize>(self, part: impl Fn(&M::Output) -> K + Send + Sync + 'static) -> Self {
        Self { ballot: Arc::new(move |output| normalized_json(&part(output))), ..self }
    }
}

fn normalized_json<T: Serialize>(value: &T) -> Result<Value> {
    fn normalized(value: Value) -> Value {
        match value {
            Value::String(text) => one_line(&text).trim_end_matches('.').to_lowercase().into(),
            Value::Array(items) => items.into_iter().map(normalized).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(name, value)| (name, normalized(value))).collect()
            }
            other => other,
        }
    }
    serde_json::to_value(value).map(normalized).map_err(Error::other)
}

delegate_parameters!([M: Module] Majority<M>, module as "module");

impl<M: Module<Input: Clone>> Module for Majority<M> {
    type Input = M::Input;
    type Output = M::Output;

    async fn forward(&self, cx: &Context, input: M::Input) -> Result<M::Output> {
        // Runs that stream at once under one name would be a jumble.
        let quiet = cx.without_updates();
        let mut runs = Vec::new();
        for number in 0..self.n {
            let (cx, input) = (quiet.with_sample(number as u32), input.clone());
            runs.push(async move { run_aside(&self.module, &cx, input).await });
        }
        let (mut tries, mut last_error) = (Vec::new(), zero_option("n"));
        for result in join_all(runs).await {
            match result {
                Ok(tried) => tries.push(tried),
                Err(error) if error.is_bad_answer() => last_error = error,
                Err(error) => return Err(error),
            }
        }
        let ballots = tries.iter().map(|tried| (self.ballot)(&tried.output));
        let ballots = ballots.collect::<Result<Vec<_>>>()?;
        let votes = |at: &usize| ballots.iter().filter(|ballot| **ballot == ballots[*at]).count();
        let winner = tries
            .swap_remove((0..ballots.len()).min_by_key(|at| Reverse(votes(at))).ok_or(last_error)?);
        cx.adopt(&winner.trace);
        Ok(winner.output)
    }

    fn module_name(&self) -> &'static str {
        "Majority"
    }
}

impl<M: Module + fmt::Debug> fmt::Debug for Majority<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Majority")
            .field("module", &self.module)
            .field("n", &self.n)
            .finish_non_exhaustive()
    }
}
