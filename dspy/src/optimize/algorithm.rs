//! The trait that tells one optimizer from another.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Plan, Search, TaskSize};
use crate::error::Result;

/// The part of an [`Optimizer`](super::Optimizer) that makes candidates.
///
/// The optimizer does the rest. It scores the candidates on the validation set, enforces the
/// budget, writes the checkpoint, compares the best candidate with the original program on held-out
/// examples, and writes the report.
///
/// ```
/// use dspy::optimize::Search;
/// use dspy::optimize::search::{ORIGINAL, Submission};
/// use dspy::prelude::*;
/// use dspy::{Algorithm, Optimizer};
///
/// /// Tries each of these instructions on the first predictor.
/// struct TryEach(Vec<&'static str>);
///
/// impl Algorithm for TryEach {
///     fn name(&self) -> &'static str {
///         "TryEach"
///     }
///
///     async fn search(&self, search: &mut Search<'_>) -> Result<()> {
///         let mut submissions = Vec::new();
///         for text in &self.0 {
///             let mut candidate = search.original();
///             candidate[0].instruction = search.add_instruction(*text);
///             submissions.push(Submission::new(candidate, [ORIGINAL]));
///         }
///         search.submit(submissions).await
///     }
/// }
///
/// sig!(Qa: question -> answer);
/// let metric = |example: &ExampleOf<Qa>, out: &QaOutput| example.expected == *out;
/// let optimizer = Optimizer::with_algorithm(TryEach(vec!["Be brief.", "Be exact."]), metric);
/// ```
pub trait Algorithm: Send + Sync {
    /// The name in reports, events and spans.
    fn name(&self) -> &'static str;

    /// Says how much work the algorithm will do on a task of this size. The default is a
    /// [`Plan::race`] with six runs for each validation example.
    ///
    /// # Errors
    /// Refuse a setting that is out of range here, because no model has been called yet.
    fn plan(&self, size: TaskSize) -> Result<Plan> {
        Ok(Plan::race(size.validation.saturating_mul(6)))
    }

    /// Looks at the program before any model is called. By default every program will do.
    ///
    /// # Errors
    /// Refuse a program that the algorithm cannot tune.
    fn check(&self, _search: &Search<'_>) -> Result<()> {
        Ok(())
    }

    /// Makes candidates and [submits](Search::submit) them. When it returns, the optimizer spends
    /// the plan's remaining runs on scoring the most promising candidates further.
    ///
    /// Draw random numbers from [`Search::rng`] only. A run then repeats for the same seed, and
    /// so it can resume from a checkpoint.
    ///
    /// # Errors
    /// Pass on the errors of `search`. The optimizer turns a used-up budget into the best result
    /// so far.
    fn search(&self, search: &mut Search<'_>) -> impl Future<Output = Result<()>> + Send;
}

/// Any [`Algorithm`], so that several kinds of optimizer fit in one list. Clones share it.
///
/// See [`Optimizer::boxed`](super::Optimizer::boxed).
#[derive(Clone)]
pub struct BoxAlgorithm(Arc<dyn DynAlgorithm>);

trait DynAlgorithm: Send + Sync {
    fn dyn_name(&self) -> &'static str;
    fn dyn_plan(&self, size: TaskSize) -> Result<Plan>;
    fn dyn_check(&self, search: &Search<'_>) -> Result<()>;
    fn dyn_search<'a>(&'a self, search: &'a mut Search<'_>) -> BoxFuture<'a, Result<()>>;
}

impl<A: Algorithm> DynAlgorithm for A {
    fn dyn_name(&self) -> &'static str {
        self.name()
    }

    fn dyn_plan(&self, size: TaskSize) -> Result<Plan> {
        self.plan(size)
    }

    fn dyn_check(&self, search: &Search<'_>) -> Result<()> {
        self.check(search)
    }

    fn dyn_search<'a>(&'a self, search: &'a mut Search<'_>) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.search(search))
    }
}

impl BoxAlgorithm {
    /// Hides the algorithm's type.
    pub fn new(algorithm: impl Algorithm + 'static) -> Self {
        Self(Arc::new(algorithm))
    }
}

impl Algorithm for BoxAlgorithm {
    fn name(&self) -> &'static str {
        self.0.dyn_name()
    }

    fn plan(&self, size: TaskSize) -> Result<Plan> {
        self.0.dyn_plan(size)
    }

    fn check(&self, search: &Search<'_>) -> Result<()> {
        self.0.dyn_check(search)
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        self.0.dyn_search(search).await
    }
}

impl fmt::Debug for BoxAlgorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BoxAlgorithm").field(&self.name()).finish()
    }
}
