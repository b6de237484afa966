//! Rotary position embedding: by how much each position turns a head's queries and keys.

use std::f64::consts::TAU;

use dspy_kernels::Matrix;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone)]
pub(super) struct Rope {
    /// Radians a position, for each pair of a head's values.
    frequencies: Vec<f64>,
}

#[derive(Deserialize)]
struct Llama3Scaling {
    factor: f64,
    low_freq_factor: f64,
    high_freq_factor: f64,
    original_max_position_embeddings: f64,
}

impl Rope {
    /// The kind of scaling in a `config.json`, if it is one that is not implemented.
    pub fn unsupported_scaling(config: &Value) -> Option<&str> {
        Some(scaling(config)).filter(|kind| !matches!(*kind, "default" | "llama3"))
    }

    pub fn new(config: &Value, default_theta: f64, head_width: usize) -> serde_json::Result<Self> {
        let rope = parameters(config);
        let theta =
            rope["rope_theta"].as_f64().or(config["rope_theta"].as_f64()).unwrap_or(default_theta);
        let frequency = |index: usize| theta.powf(-(index as f64) / head_width as f64);
        let mut frequencies: Vec<_> = (0..head_width).step_by(2).map(frequency).collect();
        if scaling(config) == "llama3" {
            let scaling = Llama3Scaling::deserialize(rope)?;
            frequencies.iter_mut().for_each(|frequency| *frequency = scaling.apply(*frequency));
        }
        Ok(Self { frequencies })
    }

    /// A row for each position, with the cosines of its angles and then their sines.
    pub fn rotations(&self, positions: impl Iterator<Item = usize>) -> Matrix {
        let mut values = Vec::new();
        for position in positions {
            let angles = self.frequencies.iter().map(|frequency| position as f64 * frequency);
            values.extend(angles.clone().map(|angle| angle.cos() as f32));
            values.extend(angles.map(|angle| angle.sin() as f32));
        }
        Matrix::new(values, 2 * self.frequencies.len())
    }
}

/// Transformers 5 renamed `rope_scaling`, and moved `rope_theta` into it.
fn parameters(config: &Value) -> &Value {
    config.get("rope_scaling").filter(|old| old.is_object()).unwrap_or(&config["rope_parameters"])
}

fn scaling(config: &Value) -> &str {
    let rope = parameters(config);
    rope["rope_type"].as_str().or(rope["type"].as_str()).unwrap_or("default")
}

impl Llama3Scaling {
    /// Slows the long waves by `factor`, keeps the short ones, and blends those between.
    fn apply(&self, frequency: f64) -> f64 {
        let turns = self.original_max_position_embeddings * frequency / TAU;
        let band = self.high_freq_factor - self.low_freq_factor;
        let kept = ((turns - self.low_freq_factor) / band).clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / self.factor)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn llama3_scaling_slows_only_the_long_waves() {
        let plain = Rope::new(&json!({}), 500_000.0, 64).unwrap().frequencies;
        let rope = json!({
            "rope_type": "llama3", "rope_theta": 500_000.0, "factor": 32.0, "low_freq_factor": 1.0,
            "high_freq_factor": 4.0, "original_max_position_embeddings": 8192,
        });
        let scaled = Rope::new(&json!({"rope_parameters": rope}), 1.0, 64).unwrap().frequencies;
        assert_eq!(scaled[..15], plain[..15]);
        assert!((15..18).all(|at| plain[at] / 32.0 < scaled[at] && scaled[at] < plain[at]));
        assert!((18..32).all(|at| scaled[at] == plain[at] / 32.0));
    }
}
