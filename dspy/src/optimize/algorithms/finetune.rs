use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use indicatif::ProgressStyle;
use serde::Serialize;
use serde_json::Value;

use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::builder::EmbeddedName;
use crate::lm::{Lm, Lora};
use crate::local::train::{Training, TrainingSettings};
use crate::optimize::export::safe_name;
use crate::optimize::search::{DemoId, DemoLimits, DemoPools, ORIGINAL, Submission, TraceLimits};
use crate::optimize::task::TypedTask;
use crate::optimize::{Algorithm, Optimizer, Plan, Search, TaskSize};
use crate::program::{Demo, Example, Format, Module, SchemaFormat};
use crate::util::options::{bad_option, check_count};

const MAX_RANK: usize = 256;
const MAX_EPOCHS: usize = 1000;
/// How many hex digits of a job's fingerprint are in its folder's name.
const NAME_DIGITS: usize = 12;

/// Trains a LoRA adapter for each predictor, on its embedded model and in this process. The tuned
/// predictor needs no demos or schema in its prompt, and its calls are as fast as those of the model alone.
///
/// It learns from the labels if they give all of a predictor's fields. Otherwise, or with a
/// [`teacher_lm`](Optimizer::teacher_lm), it learns from the calls of the runs that pass. The
/// adapters stay if they raise the validation score. An example of more than 2,048 tokens is left
/// out, with a warning in the log.
///
/// ```no_run
/// # use dspy::prelude::*;
/// # sig!(Qa: question -> answer);
/// # async fn tune(train: &[ExampleOf<Qa>], val: &[ExampleOf<Qa>]) -> Result<()> {
/// let cx = Context::new(Lm::new("local")?);
/// let mut program = Predict::<Qa>::new();
/// let finetune = Finetune::new(|example: &ExampleOf<Qa>, out: &QaOutput| example.expected == *out);
/// println!("about {:.0?}", finetune.training_time(&cx, &program, train).await?);
/// println!("{}", finetune.compile(&cx, &mut program, train, val).await?);
/// program.save("program.json")?; // It names the adapter's folder.
/// # Ok(()) }
/// ```
pub type Finetune<'m, I, L, O> = Optimizer<'m, FinetuneAlgorithm, I, L, O>;

/// The algorithm of [`Finetune`].
#[derive(Debug, Clone)]
pub struct FinetuneAlgorithm {
    folder: PathBuf,
    settings: TrainingSettings,
}

impl Default for FinetuneAlgorithm {
    fn default() -> Self {
        let settings = TrainingSettings { rank: 8, epochs: 3, learning_rate: 1e-3, seed: 0 };
        Self { folder: "adapters".into(), settings }
    }
}

impl<I, L, O> Finetune<'_, I, L, O> {
    /// Sets where the adapters go. The default is `adapters`, in the working directory.
    ///
    /// Each gets a folder in it, named after its predictor and its job, so no adapter replaces
    /// another. A checkpoint is written there every minute, and the same job goes on from it.
    pub fn folder(mut self, path: impl Into<PathBuf>) -> Self {
        self.algorithm_mut().folder = path.into();
        self
    }

    /// Sets how often training goes through the examples. The default is 3.
    pub fn epochs(mut self, epochs: usize) -> Self {
        self.algorithm_mut().settings.epochs = epochs;
        self
    }

    /// Sets the rank of the change to each matrix, from 1 to 256. The default is 8.
    pub fn rank(mut self, rank: usize) -> Self {
        self.algorithm_mut().settings.rank = rank;
        self
    }

    /// Sets the highest learning rate. The default is 0.001.
    pub fn learning_rate(mut self, rate: f64) -> Self {
        self.algorithm_mut().settings.learning_rate = rate;
        self
    }
}

impl<I, L, O> Finetune<'_, I, L, O>
where
    I: Serialize + Clone + Send + Sync + 'static,
    L: Serialize + Sync,
    O: Send + Sync + 'static,
{
    /// About how long the training would take on this machine. It loads the model, and times two
    /// steps on the labelled examples. A teacher's replies may be longer than those.
    ///
    /// # Errors
    /// Those of [`compile`](Self::compile), and if the labels fit no field of a predictor.
    pub fn training_time<'a>(
        &'a self,
        cx: &'a Context,
        program: &'a impl Module<Input = I, Output = O>,
        train: &'a [Example<I, L>],
    ) -> BoxFuture<'a, Result<Duration>> {
        Box::pin(async move {
            let task = TypedTask::new(program, &self.metric, train, &[]);
            let mut search = Search::new(self.algorithm(), &self.options, cx, &task)?;
            let labelled = search.labelled_demos();
            let mut total = Duration::ZERO;
            for predictor in search.tunable_predictors() {
                let training =
                    self.algorithm().prepare(&mut search, predictor, &labelled[predictor]).await?;
                total += on_own_thread(move || training.estimate()).await?;
            }
            Ok(total)
        })
    }
}

impl Algorithm for FinetuneAlgorithm {
    fn name(&self) -> &'static str {
        "Finetune"
    }

    fn plan(&self, size: TaskSize) -> Result<Plan> {
        let TrainingSettings { rank, epochs, learning_rate, .. } = self.settings;
        check_count("rank", rank, MAX_RANK)?;
        check_count("epochs", epochs, MAX_EPOCHS)?;
        if !(learning_rate > 0.0 && learning_rate <= 1.0) {
            return Err(bad_option("`learning_rate` must be above 0, and at most 1"));
        }
        Ok(Plan::single_candidate(size.train).teacher_runs(size.train))
    }

    fn check(&self, search: &Search<'_>) -> Result<()> {
        for predictor in search.tunable_predictors() {
            let lm = search.lm_of(predictor);
            let name = &search.predictors()[predictor].name;
            let refusal = |error: Error| error.context(format_args!("cannot fine-tune `{name}`"));
            embedded_name(&lm).map_err(refusal)?;
            // A module that writes code refuses any demo, which should not wait for a teacher's bill.
            if let Err(error) = search.worked_call(predictor, Format::default(), &Demo::default())
                && error.kind() == ErrorKind::Unsupported
            {
                return Err(refusal(error));
            }
        }
        Ok(())
    }

    async fn search(&self, search: &mut Search<'_>) -> Result<()> {
        let demos = demos_to_learn(search).await?;
        let mut candidate = search.original();
        for predictor in search.tunable_predictors() {
            let training = self.prepare(search, predictor, &demos[predictor]).await?;
            let name = safe_name(&search.predictors()[predictor].name);
            let folder =
                self.folder.join(format!("{name}-{}", &training.fingerprint()[..NAME_DIGITS]));
            train(search, training, folder.clone()).await?;
            candidate[predictor].set_demos(Vec::new());
            candidate[predictor].format = tuned_format(search, predictor);
            candidate[predictor].lora = Some(Lora::open(&search.lm_of(predictor), folder)?);
        }
        search.submit(vec![Submission::new(candidate, [ORIGINAL])]).await
    }
}

impl FinetuneAlgorithm {
    async fn prepare(
        &self,
        search: &mut Search<'_>,
        predictor: usize,
        demos: &[DemoId],
    ) -> Result<Training> {
        let schema = search.predictors()[predictor].predictor.output_schema().json_schema();
        let required = schema["required"].as_array().into_iter().flatten();
        // A model must not learn a reply that its grammar will never let it write.
        let is_whole = |demo: &&Demo| {
            required.clone().filter_map(Value::as_str).all(|name| demo.output.contains_key(name))
        };
        let demos: Vec<_> = demos.iter().map(|&demo| search.demo(demo)).filter(is_whole).collect();
        if demos.is_empty() {
            return Err(bad_option(format!(
                "`{}` has nothing to learn from, as no label fits its fields and no passing run \
                 called it; give labels or a `teacher_lm`, or `freeze` it",
                search.predictors()[predictor].name
            )));
        }
        let format = tuned_format(search, predictor);
        let calls = demos.into_iter().map(|demo| search.worked_call(predictor, format, demo));
        let calls = calls.collect::<Result<Vec<_>>>()?;
        let settings = TrainingSettings { seed: search.rng().u64(..), ..self.settings };
        let lm = search.lm_of(predictor);
        on_own_thread(move || Training::new(embedded_name(&lm)?, &calls, settings)).await
    }
}

/// The model learns the schema from the examples, so the prompt leaves it out unless the user has
/// chosen how it is shown.
fn tuned_format(search: &Search<'_>, predictor: usize) -> Format {
    let mut format = search.predictors()[predictor].predictor.tuning().format;
    if format.schema == SchemaFormat::Auto {
        format.schema = SchemaFormat::Hidden;
    }
    format
}

async fn demos_to_learn(search: &mut Search<'_>) -> Result<DemoPools> {
    let mut demos = search.labelled_demos();
    let mut traced = search.tunable_predictors();
    traced.retain(|&predictor| {
        search.has_teacher_lm() || !search.is_fully_labelled(predictor, &demos)
    });
    if traced.is_empty() {
        return Ok(demos);
    }
    let teacher = search.teacher_candidate(&demos, DemoLimits::default());
    let runs = search.passing_runs(&teacher, TraceLimits::default()).await?;
    let mut calls = search.traced_demos(&runs);
    for predictor in traced {
        demos[predictor] = std::mem::take(&mut calls[predictor]);
    }
    Ok(demos)
}

/// Dropping the future ends the training after its current step, with a checkpoint.
async fn train(search: &Search<'_>, training: Training, folder: PathBuf) -> Result<()> {
    let style = ProgressStyle::with_template("training {wide_bar} step {pos} of {len}, {eta} left");
    let bar = search.progress_bar(training.steps()).with_style(style.map_err(Error::other)?);
    let waiting = Arc::new(());
    let waiter = Arc::downgrade(&waiting);
    let goes_on = move |steps| {
        let is_first = bar.position() == 0;
        bar.set_position(steps as u64);
        if is_first {
            // The steps before a checkpoint took no time in this process.
            bar.reset_eta();
        }
        waiter.strong_count() > 0
    };
    search.context().in_time(on_own_thread(move || training.run(&folder, goes_on))).await
}

async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::other)?
}

fn embedded_name(lm: &Lm) -> Result<EmbeddedName<'_>> {
    EmbeddedName::of(lm.model()).ok_or_else(|| {
        bad_option(format!("its model is `{}`; give it a `local` one, or `freeze` it", lm.model()))
    })
}
