//! The linear layers of a decoder, whose quantized weights lie one after another in one buffer.

use std::io::Write;
use std::ops::Range;

use dspy_kernels::{Matrix, Precision, Quantized, QuantizedShape, map_in_parallel};

use super::peft::Adapter;
use super::weights::Weights;
use crate::error::Result;

/// So many rows are quantized at a time. They stay in the CPU's cache, and loading never holds a
/// whole matrix in full precision.
const PIECE_ROWS: usize = 2 * Quantized::ROW_STEP;
const PIECES_AT_ONCE: usize = 32;

/// One or more of a checkpoint's modules that take the same input, stacked so that one product
/// serves them all.
#[derive(Clone)]
pub(super) struct Linear {
    /// Each module's name and number of outputs.
    pub modules: Vec<(String, usize)>,
    pub shape: QuantizedShape,
    pub bias: Option<Vec<f32>>,
    /// Where its weights start in the buffer.
    offset: usize,
}

/// Gives each linear layer its place in the buffer.
pub(super) struct Layout<'a> {
    weights: &'a Weights,
    linears: Vec<Linear>,
    bytes: usize,
}

impl<'a> Layout<'a> {
    pub fn new(weights: &'a Weights) -> Self {
        Self { weights, linears: Vec::new(), bytes: 0 }
    }

    pub fn add(
        &mut self,
        modules: Vec<(String, usize)>,
        inputs: usize,
        has_bias: bool,
        precision: Precision,
    ) -> Result<Linear> {
        let mut bias = has_bias.then(Vec::new);
        for (name, outputs) in &modules {
            self.weights.check(&format!("{name}.weight"), &[*outputs, inputs])?;
            if let Some(bias) = &mut bias {
                bias.extend(self.weights.vector(&format!("{name}.bias"), *outputs)?);
            }
        }
        let outputs = modules.iter().map(|(_, outputs)| outputs).sum();
        let shape = QuantizedShape { outputs, inputs, precision };
        let linear = Linear { modules, shape, bias, offset: self.bytes };
        self.bytes += shape.bytes();
        self.linears.push(linear.clone());
        Ok(linear)
    }

    /// The size of the buffer.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Quantizes every layer, with the adapter's changes merged into it, and writes the buffer.
    pub fn write(&self, adapter: Option<&Adapter>, buffer: &mut dyn Write) -> Result<()> {
        for linear in &self.linears {
            let QuantizedShape { outputs, precision, .. } = linear.shape;
            let encode = |first: usize| {
                let rows =
                    linear.read(self.weights, adapter, first..outputs.min(first + PIECE_ROWS));
                rows.map(|rows| Quantized::encode(&rows, precision))
            };
            let firsts: Vec<_> = (0..outputs).step_by(PIECE_ROWS).collect();
            for firsts in firsts.chunks(PIECES_AT_ONCE) {
                for piece in map_in_parallel(firsts.to_vec(), encode) {
                    buffer.write_all(&piece?)?;
                }
            }
        }
        Ok(())
    }
}

impl Linear {
    pub fn weights<'a>(&self, buffer: &'a [u8]) -> Quantized<'a> {
        Quantized::new(&buffer[self.offset..], self.shape)
    }

    pub fn apply(&self, buffer: &[u8], input: &Matrix) -> Matrix {
        let mut output = self.weights(buffer).apply(input);
        self.bias.iter().for_each(|bias| output.add_bias(bias));
        output
    }

    /// Some rows of the stack in full precision.
    fn read(
        &self,
        weights: &Weights,
        adapter: Option<&Adapter>,
        rows: Range<usize>,
    ) -> Result<Matrix> {
        let inputs = self.shape.inputs;
        let mut pieces = Vec::new();
        let mut first = 0;
        for (name, outputs) in &self.modules {
            let own =
                rows.start.saturating_sub(first)..rows.end.saturating_sub(first).min(*outputs);
            first += outputs;
            if own.is_empty() {
                continue;
            }
            let values =
                weights.read(&format!("{name}.weight"), &[*outputs, inputs], own.clone())?;
            let mut piece = Matrix::new(values, inputs);
            if let Some(adapter) = adapter {
                adapter.merge(name, own, &mut piece);
            }
            pieces.push(piece.into_values());
        }
        Ok(Matrix::new(pieces.concat(), inputs))
    }
}
