//! What every optimizer has in common, as its user sees it.

use std::path::PathBuf;

use crate::context::Budget;
use crate::lm::Lm;
use crate::program::DEFAULT_CONCURRENCY;

/// How long a search goes on.
///
/// ```
/// assert_eq!(dspy::Auto::default(), dspy::Auto::Light);
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Auto {
    /// A few hundred runs of the program, on up to 100 validation examples.
    #[default]
    Light,
    /// About twice as many, on up to 300.
    Medium,
    /// About three times as many, on up to 1,000.
    Heavy,
}

impl Auto {
    pub(super) fn pick<T>(self, light: T, medium: T, heavy: T) -> T {
        match self {
            Self::Light => light,
            Self::Medium => medium,
            Self::Heavy => heavy,
        }
    }

    pub(super) fn most_examples(self) -> usize {
        self.pick(100, 300, 1000)
    }
}

#[derive(Debug, Clone)]
pub(super) struct Options {
    pub seed: u64,
    pub concurrency: usize,
    pub budget: Option<Budget>,
    pub checkpoint: Option<PathBuf>,
    pub teacher: Option<Lm>,
    pub proposer: Option<Lm>,
    pub frozen: Vec<String>,
    pub frozen_texts: Vec<String>,
    pub pass_mark: Option<f64>,
    pub stop_mark: f64,
    pub searches_formats: bool,
    pub validates_fully: bool,
    pub progress: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: 0,
            concurrency: DEFAULT_CONCURRENCY,
            budget: None,
            checkpoint: None,
            teacher: None,
            proposer: None,
            frozen: Vec::new(),
            frozen_texts: Vec::new(),
            pass_mark: None,
            stop_mark: 1.0,
            searches_formats: true,
            validates_fully: false,
            progress: true,
        }
    }
}

/// Declares an optimizer around its `$settings`, which are an `Algorithm`. Each `$group` adds the
/// options of one thing that it does.
macro_rules! optimizer {
    ($(#[$docs:meta])* $name:ident($settings:ty): $($group:ident),*) => {
        $(#[$docs])*
        #[must_use = "nothing is optimized until `compile` is awaited"]
        pub struct $name<'m, I, L, O> {
            pub(super) metric: $crate::eval::BoxMetric<'m, I, L, O>,
            pub(super) options: super::options::Options,
            settings: $settings,
        }

        impl<'m, I, L, O> $name<'m, I, L, O> {
            /// An optimizer that raises this metric.
            pub fn new<S: 'm>(metric: impl $crate::Metric<I, L, O, S> + 'm) -> Self {
                let (options, settings) = Default::default();
                Self { metric: $crate::eval::BoxMetric::new(metric), options, settings }
            }

            /// Sets the seed, which is 0 by default. Given the same replies, a seed gives the same
            /// result at any concurrency.
            pub fn seed(mut self, seed: u64) -> Self {
                self.options.seed = seed;
                self
            }

            /// Sets how many examples run at once. The default is 8.
            pub fn concurrency(mut self, examples: usize) -> Self {
                self.options.concurrency = examples;
                self
            }

            /// Caps all that one `compile` spends, on proposals and judges too. At the cap it
            /// returns the best so far. A cap on calls also shortens the plan to fit.
            pub fn budget(mut self, budget: $crate::Budget) -> Self {
                self.options.budget = Some(budget);
                self
            }

            /// Appends each reply to this file. A run that finds it there replays what it has, and
            /// pays only for the rest.
            pub fn checkpoint(mut self, path: impl AsRef<std::path::Path>) -> Self {
                self.options.checkpoint = Some(path.as_ref().into());
                self
            }

            /// Leaves alone the predictor with this name, or all those in the field with this name.
            pub fn freeze(mut self, name: impl Into<String>) -> Self {
                self.options.frozen.push(name.into());
                self
            }

            /// Sets the score at which a run passes, in place of the metric's own mark.
            pub fn pass_at(mut self, mark: f64) -> Self {
                self.options.pass_mark = Some(mark);
                self
            }

            /// Sets whether a progress bar is shown when standard error is a terminal. By default
            /// it is.
            pub fn progress(mut self, shown: bool) -> Self {
                self.options.progress = shown;
                self
            }

            $(super::options::optimizer!(@$group);)*
        }

        impl<I, L, O> $name<'_, I, L, O>
        where
            I: serde::Serialize + Clone + Send + Sync + 'static,
            L: serde::Serialize + Sync,
            O: Send + Sync + 'static,
        {
            /// Learns from `train`, chooses on `val`, and gives `program` the state that won.
            ///
            /// # Errors
            ///
            /// A bad key or setting, a server that is away or stops answering, an input that is in both sets,
            /// or a predictor made inside `forward`. An error, like a dropped future, leaves
            /// `program` as it was.
            pub fn compile<'a>(
                &'a self,
                cx: &'a $crate::Context,
                program: &'a mut impl $crate::Module<Input = I, Output = O>,
                train: &'a [$crate::Example<I, L>],
                val: &'a [$crate::Example<I, L>],
            ) -> futures_util::future::BoxFuture<'a, $crate::Result<super::Run>> {
                Box::pin(async move {
                    let task = super::engine::Typed::new(&*program, &self.metric, train, val);
                    let run = super::engine::optimize(&self.settings, &self.options, cx, &task).await?;
                    drop(task);
                    program.set_state(&run.trials[run.best].state)?;
                    Ok(run)
                })
            }

            /// What [`compile`](Self::compile) is expected to spend, without a call.
            ///
            /// # Errors
            /// Where `compile` would refuse the settings or the examples.
            pub fn estimate(
                &self,
                cx: &$crate::Context,
                program: &impl $crate::Module<Input = I, Output = O>,
                train: &[$crate::Example<I, L>],
                val: &[$crate::Example<I, L>],
            ) -> $crate::Result<super::Forecast> {
                let task = super::engine::Typed::new(program, &self.metric, train, val);
                super::engine::forecast(&self.settings, &self.options, cx, &task)
            }
        }

        impl<I, L, O> Clone for $name<'_, I, L, O> {
            fn clone(&self) -> Self {
                let (metric, options) = (self.metric.clone(), self.options.clone());
                Self { metric, options, settings: self.settings.clone() }
            }
        }

        impl<I, L, O> std::fmt::Debug for $name<'_, I, L, O> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("settings", &self.settings)
                    .field("options", &self.options)
                    .finish_non_exhaustive()
            }
        }
    };
    (@teaches) => {
        /// Has this model make the traces that become demos.
        pub fn teacher_lm(mut self, lm: $crate::Lm) -> Self {
            self.options.teacher = Some(lm);
            self
        }
    };
    (@proposes) => {
        /// Has this model write the instructions, in place of the context's.
        pub fn proposer_lm(mut self, lm: $crate::Lm) -> Self {
            self.options.proposer = Some(lm);
            self
        }

        /// Keeps this text, word for word, in each instruction that has it now.
        pub fn freeze_text(mut self, text: impl Into<String>) -> Self {
            self.options.frozen_texts.push(text.into());
            self
        }
    };
    (@races) => {
        /// Sets whether the other prompt formats are tried too. By default they are.
        pub fn formats(mut self, tried: bool) -> Self {
            self.options.searches_formats = tried;
            self
        }

        /// Stops once a candidate's validation score reaches this. The default is 1.
        pub fn stop_at(mut self, score: f64) -> Self {
            self.options.stop_mark = score;
            self
        }

        /// Compares the winner with the original on every validation example, at the cost of the
        /// added runs. By default it may be as few as 50, and the [`Run`](super::Run) says which.
        pub fn full_validation(mut self, full: bool) -> Self {
            self.options.validates_fully = full;
            self
        }
    };
    (@limits_demos) => {
        /// Sets the most demos that a predictor gets in all. The default is 16.
        pub fn max_demos(mut self, demos: usize) -> Self {
            self.settings.demos.total = demos;
            self
        }

        /// Sets how many of them may come from passing traces. The default is 4.
        pub fn max_bootstrapped(mut self, demos: usize) -> Self {
            self.settings.demos.bootstrapped = demos;
            self
        }
    };
}
pub(super) use optimizer;
