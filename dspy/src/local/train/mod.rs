//! Trains a LoRA adapter for an embedded model.

mod adam;
mod examples;
mod network;
mod ops;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::time::{Duration, Instant};

use candle_core::{DType, Device, Tensor};
use dspy_kernels::map_in_parallel;
use serde_json::json;

use self::adam::Adam;
use self::examples::{Example, examples_of};
use self::network::{Matrices, Network};
use super::config::Config;
use super::decoder::Decoder;
use super::files::{io_error, malformed};
use super::peft::tensor_names;
use super::prompter::Prompter;
use super::weights::Weights;
use super::worker::catching_panics;
use super::{ModelSource, download, fault, precision_of};
use crate::adapter::WorkedCall;
use crate::error::Result;
use crate::lm::Lora;
use crate::lm::builder::{EmbeddedName, files_stamp};
use crate::util::files::write_atomically;
use crate::util::options::bad_option;
use crate::util::stored::digest;

type Computed<T = Tensor> = candle_core::Result<T>;

/// What the product of an adapter's matrices is multiplied by. PEFT stores it as `lora_alpha / r`.
const LORA_SCALE: f64 = 2.0;
const EXAMPLES_PER_STEP: usize = 4;
/// The share of the steps over which the learning rate rises. It then falls to zero.
const WARM_UP: f64 = 0.05;
const CHECKPOINT_FILE: &str = "checkpoint.safetensors";
const CHECKPOINT_EVERY: Duration = Duration::from_secs(60);
/// It is part of a job's fingerprint, so a checkpoint is resumed only by the method that wrote it.
const METHOD_VERSION: u32 = 1;

#[derive(Debug, Clone, Copy)]
pub(crate) struct TrainingSettings {
    pub rank: usize,
    pub epochs: usize,
    pub learning_rate: f64,
    pub seed: u64,
}

/// One adapter to train. All of its methods block.
pub(crate) struct Training {
    checkpoint: String,
    network: Network,
    examples: Vec<Example>,
    settings: TrainingSettings,
    fingerprint: String,
}

impl Training {
    /// Loads the model, which learns to write the assistant's turns in each call's answer.
    pub fn new(
        model: EmbeddedName,
        calls: &[WorkedCall],
        settings: TrainingSettings,
    ) -> Result<Self> {
        catching_panics(|| {
            let folder = ModelSource::new(model.checkpoint)?.folder(download::language_model)?;
            let config = Config::read(&folder)?;
            let prompter = Prompter::load(&folder, &config)?;
            let examples = examples_of(calls, &prompter, &config)?;
            // The messages stand for the tokens, because a template may put today's date in those.
            let job = format!("{METHOD_VERSION} {model:?} {} {settings:?}", files_stamp(&folder));
            let fingerprint = digest(json!([job, calls]).to_string());
            let decoder =
                Decoder::load(config, &Weights::open(&folder)?, precision_of(model), None)?;
            let network = Network::new(decoder);
            Ok(Self {
                checkpoint: model.checkpoint.into(),
                network,
                examples,
                settings,
                fingerprint,
            })
        })
    }

    /// It differs whenever the model, the examples or the settings do.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub fn steps(&self) -> usize {
        self.examples.len().div_ceil(EXAMPLES_PER_STEP) * self.settings.epochs
    }

    /// About how long [`run`](Self::run) takes from the start, judged by the tokens of two steps.
    pub fn estimate(&self) -> Result<Duration> {
        let tokens =
            |batch: &[&Example]| batch.iter().map(|example| example.tokens.len()).sum::<usize>();
        let batches = self.batches();
        let timed = &batches[..batches.len().min(2)];
        let mut adam = self.start().map_err(fault)?;
        let started = Instant::now();
        timed.iter().try_for_each(|batch| self.step(&mut adam, batch))?;
        let share = tokens(&timed.concat()) as f64 / tokens(&batches.concat()).max(1) as f64;
        Ok(started.elapsed().div_f64(share.max(f64::EPSILON)))
    }

    /// Trains the adapter and writes it to `folder`, going on from a checkpoint or a finished
    /// adapter there. `goes_on` is told the steps so far, and may stop the training.
    pub fn run(&self, folder: &Path, goes_on: impl Fn(usize) -> bool) -> Result<()> {
        if folder.join(Lora::CONFIG_FILE).exists() {
            return Ok(());
        }
        std::fs::create_dir_all(folder).map_err(io_error(folder))?;
        let checkpoint = folder.join(CHECKPOINT_FILE);
        let mut adam = self.start().map_err(fault)?;
        if checkpoint.exists() {
            candle_core::safetensors::load(&checkpoint, &Device::Cpu)
                .and_then(|saved| adam.restore(&saved))
                .map_err(|error| {
                    malformed(&checkpoint, format!("{error}; delete it to start again"))
                })?;
        }
        let mut saved_at = Instant::now();
        for batch in self.batches().iter().skip(adam.steps) {
            self.step(&mut adam, batch)?;
            let is_stopped = !goes_on(adam.steps);
            if is_stopped || saved_at.elapsed() > CHECKPOINT_EVERY {
                write_tensors(&checkpoint, &adam.tensors().map_err(fault)?)?;
                saved_at = Instant::now();
            }
            if is_stopped {
                return Err(fault("its training was stopped"));
            }
        }
        self.write_adapter(folder, adam.matrices)?;
        if checkpoint.exists() {
            std::fs::remove_file(&checkpoint).map_err(io_error(&checkpoint))?;
        }
        Ok(())
    }

    /// Each `A` starts at random and each `B` at zero, so the adapter starts by changing nothing.
    fn start(&self) -> Computed<Adam> {
        let rank = self.settings.rank;
        let mut random = fastrand::Rng::with_seed(self.settings.seed);
        let mut matrices = Vec::new();
        for module in self.network.modules() {
            let bound = (module.inputs as f32).sqrt().recip();
            let values = (0..rank * module.inputs).map(|_| bound * (2.0 * random.f32() - 1.0));
            matrices.push(Tensor::from_vec(values.collect(), (rank, module.inputs), &Device::Cpu)?);
            matrices.push(Tensor::zeros((module.outputs, rank), DType::F32, &Device::Cpu)?);
        }
        Adam::new(matrices)
    }

    /// The examples of every step.
    fn batches(&self) -> Vec<Vec<&Example>> {
        let mut random = fastrand::Rng::with_seed(self.settings.seed);
        let mut order: Vec<_> = self.examples.iter().collect();
        let mut batches = Vec::new();
        for _ in 0..self.settings.epochs {
            random.shuffle(&mut order);
            batches.extend(order.chunks(EXAMPLES_PER_STEP).map(<[_]>::to_vec));
        }
        batches
    }

    fn step(&self, adam: &mut Adam, batch: &[&Example]) -> Result<()> {
        let (loss, gradients) = self.gradients(&adam.matrices, batch).map_err(fault)?;
        if !loss.is_finite() {
            return Err(bad_option(
                "the training loss is no longer a number; lower `learning_rate`",
            ));
        }
        let tokens = batch.iter().map(|example| example.tokens.len() - example.reply_start).sum();
        tracing::debug!(step = adam.steps, loss = loss / tokens as f32, "fine-tuning");
        let progress = (adam.steps as f64 + 0.5) / self.steps() as f64;
        let share = (progress / WARM_UP).min((1.0 - progress) / (1.0 - WARM_UP));
        adam.step(&gradients, tokens, share * self.settings.learning_rate).map_err(fault)
    }

    /// The loss and the gradients, summed over the batch.
    fn gradients(&self, adapter: &Matrices, batch: &[&Example]) -> Computed<(f32, Matrices)> {
        let results =
            map_in_parallel(batch.to_vec(), |example| self.network.gradients(adapter, example));
        let mut total_loss = 0.0;
        let mut totals = adapter.iter().map(Tensor::zeros_like).collect::<Computed<Vec<_>>>()?;
        for result in results {
            let (loss, gradients) = result?;
            total_loss += loss;
            for (total, gradient) in totals.iter_mut().zip(gradients) {
                *total = (&*total + gradient)?;
            }
        }
        Ok((total_loss, totals))
    }

    /// The configuration comes last, so a folder that has it is whole.
    fn write_adapter(&self, folder: &Path, matrices: Matrices) -> Result<()> {
        let names = self.network.modules().flat_map(|module| tensor_names(module.name));
        write_tensors(&folder.join(Lora::WEIGHTS_FILE), &names.zip(matrices).collect())?;
        let targets: BTreeSet<_> =
            self.network.modules().filter_map(|module| module.name.rsplit('.').next()).collect();
        let config = json!({
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "base_model_name_or_path": self.checkpoint,
            "r": self.settings.rank,
            "lora_alpha": LORA_SCALE as usize * self.settings.rank,
            "lora_dropout": 0.0,
            "bias": "none",
            "target_modules": targets,
        });
        write_atomically(folder.join(Lora::CONFIG_FILE), format!("{config:#}\n"))
    }
}

fn write_tensors(path: &Path, tensors: &HashMap<String, Tensor>) -> Result<()> {
    write_atomically(path, safetensors::serialize(tensors, None).map_err(fault)?)
}
