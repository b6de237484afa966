//! Reads a LoRA adapter in the format of Python's PEFT library.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use dspy_kernels::{Dense, Matrix};
use serde::Deserialize;
use serde_json::Value;

use super::files::{self, malformed};
use super::linear::Linear;
use super::weights::Weights;
use crate::error::{Error, ErrorKind, Result};
use crate::lm::Lora;

/// Options that change what an adapter computes, in a way that is not implemented.
const UNSUPPORTED_OPTIONS: [&str; 6] = [
    "use_dora",
    "rank_pattern",
    "alpha_pattern",
    "layer_replication",
    "alora_invocation_tokens",
    "fan_in_fan_out",
];

pub(super) struct Adapter {
    /// By the name of the module that each changes.
    updates: HashMap<String, Update>,
    scale: f32,
}

/// A change to a matrix, as the product of two thin ones.
struct Update {
    a: Dense,
    b: Matrix,
}

#[derive(Deserialize)]
struct AdapterConfig {
    r: usize,
    lora_alpha: f32,
    #[serde(default)]
    use_rslora: bool,
}

/// The names of a module's two matrices in an adapter's file.
pub(super) fn tensor_names(module: &str) -> [String; 2] {
    ["A", "B"].map(|matrix| format!("base_model.model.{module}.lora_{matrix}.weight"))
}

impl Adapter {
    /// The adapter's changes to these layers. It must have no others.
    pub fn load<'a>(lora: &Lora, linears: impl Iterator<Item = &'a Linear>) -> Result<Self> {
        lora.check_unchanged()?;
        let AdapterConfig { r: rank, lora_alpha, use_rslora } = read_config(lora.folder())?;
        let weights = Weights::open_files(lora.folder(), [Lora::WEIGHTS_FILE.to_owned()])?;
        let mut unused: BTreeSet<_> = weights.names().collect();
        let mut updates = HashMap::new();
        for linear in linears {
            for (module, outputs) in &linear.modules {
                let [a_name, b_name] = tensor_names(module);
                if unused.remove(a_name.as_str()) {
                    unused.remove(b_name.as_str());
                    let a = weights.matrix(&a_name, [rank, linear.shape.inputs])?;
                    let b = weights.matrix(&b_name, [*outputs, rank])?;
                    updates.insert(module.clone(), Update { a: Dense::new(&a.transposed()), b });
                }
            }
        }
        if let Some(name) = unused.first() {
            return Err(unsupported(&format!("the tensor `{name}`")));
        }
        let divisor = if use_rslora { (rank as f32).sqrt() } else { rank as f32 };
        Ok(Self { updates, scale: lora_alpha / divisor })
    }

    /// Adds the change to some rows of a module's matrix.
    pub fn merge(&self, module: &str, rows: Range<usize>, weights: &mut Matrix) {
        if let Some(Update { a, b }) = self.updates.get(module) {
            weights.add(&a.apply(&b.select(&Vec::from_iter(rows))), self.scale);
        }
    }
}

fn read_config(folder: &Path) -> Result<AdapterConfig> {
    let path = folder.join(Lora::CONFIG_FILE);
    let json: Value = files::read_json(&path)?;
    if json["peft_type"] != "LORA" {
        return Err(unsupported(&format!("the type {}", json["peft_type"])));
    }
    let is_set = |option: &&str| match &json[option] {
        Value::Null | Value::Bool(false) => false,
        Value::Object(entries) => !entries.is_empty(),
        _ => true,
    };
    if let Some(option) = UNSUPPORTED_OPTIONS.into_iter().find(is_set) {
        return Err(unsupported(&format!("`{option}`")));
    }
    // The other ways to start, such as PiSSA, also change the model's own weights.
    let start = &json["init_lora_weights"];
    if start.as_str().is_some_and(|name| !matches!(name, "gaussian" | "eva" | "orthogonal")) {
        return Err(unsupported(&format!("`init_lora_weights` of {start}")));
    }
    AdapterConfig::deserialize(&json).map_err(|error| malformed(&path, error))
}

fn unsupported(feature: &str) -> Error {
    let message = format!(
        "the embedded model takes plain LoRA on its attention and MLP layers, and this adapter has \
         {feature}; check that it is for this model, or merge it in Python and load the result"
    );
    Error::new(ErrorKind::Unsupported, message)
}
