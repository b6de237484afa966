//! The Adam optimizer, with its state in a form that a checkpoint can hold.

use std::collections::HashMap;

use candle_core::{Device, Tensor};

use super::Computed;
use super::network::Matrices;

const MEAN_DECAY: f64 = 0.9;
const SQUARE_DECAY: f64 = 0.99;
const EPSILON: f64 = 1e-8;
/// A longer gradient is scaled down to this length, so that one odd example cannot undo the rest.
const MAX_NORM: f64 = 1.0;

pub(super) struct Adam {
    pub matrices: Matrices,
    pub steps: usize,
    /// The running means of the gradients, and of their squares.
    means: Matrices,
    squares: Matrices,
}

impl Adam {
    pub fn new(matrices: Matrices) -> Computed<Self> {
        let zeros = matrices.iter().map(Tensor::zeros_like).collect::<Computed<Vec<_>>>()?;
        Ok(Self { matrices, steps: 0, means: zeros.clone(), squares: zeros })
    }

    /// Takes a step against `gradients`, which are sums over this many tokens.
    pub fn step(&mut self, gradients: &Matrices, tokens: usize, rate: f64) -> Computed<()> {
        let mut square = 0.0;
        for gradient in gradients {
            square += f64::from(gradient.sqr()?.sum_all()?.to_scalar::<f32>()?);
        }
        let scale = (tokens as f64).max(square.sqrt() / MAX_NORM).recip();
        self.steps += 1;
        // The running means start at zero, and so are too small by these shares.
        let mean_share = 1.0 - MEAN_DECAY.powf(self.steps as f64);
        let square_share = 1.0 - SQUARE_DECAY.powf(self.steps as f64);
        for (index, gradient) in gradients.iter().enumerate() {
            let new_mean = (gradient * (scale * (1.0 - MEAN_DECAY)))?;
            let new_square = (gradient.sqr()? * (scale * scale * (1.0 - SQUARE_DECAY)))?;
            self.means[index] = ((&self.means[index] * MEAN_DECAY)? + new_mean)?;
            self.squares[index] = ((&self.squares[index] * SQUARE_DECAY)? + new_square)?;
            let size = self.squares[index].sqrt()?.affine(square_share.sqrt().recip(), EPSILON)?;
            let change = ((&self.means[index] / size)? * (rate / mean_share))?;
            self.matrices[index] = (&self.matrices[index] - change)?;
        }
        Ok(())
    }

    /// All of its state, by name.
    pub fn tensors(&mut self) -> Computed<HashMap<String, Tensor>> {
        let steps = Tensor::new(self.steps as i64, &Device::Cpu)?;
        let named = self.named().map(|(name, tensor)| (name, tensor.clone()));
        Ok(named.chain([("steps".into(), steps)]).collect())
    }

    /// Goes back to what [`tensors`](Self::tensors) gave.
    pub fn restore(&mut self, saved: &HashMap<String, Tensor>) -> Computed<()> {
        let get = |name: &str| {
            saved.get(name).ok_or_else(|| candle_core::Error::msg(format!("`{name}` is missing")))
        };
        self.steps = get("steps")?.to_scalar::<i64>()? as usize;
        for (name, tensor) in self.named() {
            *tensor = get(&name)?.reshape(tensor.shape())?;
        }
        Ok(())
    }

    fn named(&mut self) -> impl Iterator<Item = (String, &mut Tensor)> {
        let lists = [
            ("matrix", &mut self.matrices),
            ("mean", &mut self.means),
            ("square", &mut self.squares),
        ];
        lists.into_iter().flat_map(|(kind, list)| {
            list.iter_mut()
                .enumerate()
                .map(move |(index, tensor)| (format!("{kind}.{index}"), tensor))
        })
    }
}
