//! Products of floats.

use rten_simd::Isa;
use rten_simd::ops::{BitOps, NumOps};

use crate::cpu::{Cpu, Instructions, Kernel};
use crate::matrix::Matrix;
use crate::threads::task_count;

/// The outputs whose weights are stored side by side. It is two of the widest vectors.
pub(crate) const PANEL: usize = 32;
/// The rows of the input whose sums are held in registers together.
const ROWS: usize = 6;

/// For each input, its weight in each of a panel's outputs.
pub(crate) type Panel = [[f32; PANEL]];

/// The weights of a linear layer, in full precision.
#[derive(Debug)]
pub struct Dense {
    /// One [`Panel`] after another.
    panels: Vec<[f32; PANEL]>,
    inputs: usize,
    outputs: usize,
}

impl Dense {
    /// A layer with one output for each row of `weights`.
    pub fn new(weights: &Matrix) -> Self {
        let (outputs, inputs) = (weights.height(), weights.width());
        let mut panels = Vec::new();
        weights.rows().enumerate().for_each(|(output, row)| set_output(&mut panels, output, row));
        Self { panels, inputs, outputs }
    }

    /// The outputs for each row of `input`.
    ///
    /// # Panics
    /// If the input has another width than the weights.
    pub fn apply(&self, input: &Matrix) -> Matrix {
        self.apply_with(Instructions::chosen(), input)
    }

    fn apply_with(&self, instructions: Instructions, input: &Matrix) -> Matrix {
        assert_eq!(input.width(), self.inputs);
        let mut result = Matrix::zeros(input.height(), self.outputs);
        let inputs = &Vec::from_iter(input.rows());
        let panels_each = self.outputs.div_ceil(PANEL * task_count());
        let weights = self.panels.chunks(panels_each * self.inputs);
        let bands = result.bands(panels_each * PANEL).into_iter().zip(weights);
        let bands = bands.map(|(outputs, weights)| Band {
            inputs,
            panels: weights.chunks(self.inputs),
            outputs,
        });
        instructions.run_all(bands.collect());
        result
    }
}

/// Stores the weights of one output, and adds its panel if need be.
#[inline(always)]
pub(crate) fn set_output(panels: &mut Vec<[f32; PANEL]>, output: usize, weights: &[f32]) {
    let start = output / PANEL * weights.len();
    if panels.len() == start {
        panels.resize(start + weights.len(), [0.0; PANEL]);
    }
    for (stored, weight) in panels[start..].iter_mut().zip(weights) {
        stored[output % PANEL] = *weight;
    }
}

/// Some of the columns of a product.
struct Band<'a> {
    inputs: &'a [&'a [f32]],
    panels: std::slice::Chunks<'a, [f32; PANEL]>,
    outputs: Vec<&'a mut [f32]>,
}

impl Kernel for Band<'_> {
    #[inline(always)]
    fn run<C: Cpu>(mut self, cpu: C) {
        for (index, panel) in self.panels.enumerate() {
            multiply(cpu.isa(), self.inputs, panel, &mut self.outputs, index * PANEL);
        }
    }
}

/// Writes each input's product with a panel to its output, from `column` on and as far as it fits.
#[inline(always)]
pub(crate) fn multiply(
    isa: impl Isa,
    inputs: &[&[f32]],
    panel: &Panel,
    outputs: &mut [&mut [f32]],
    column: usize,
) {
    for (inputs, outputs) in inputs.chunks(ROWS).zip(outputs.chunks_mut(ROWS)) {
        match inputs.len() {
            1 => multiply_rows::<1>(isa, inputs, panel, outputs, column),
            2 => multiply_rows::<2>(isa, inputs, panel, outputs, column),
            3 => multiply_rows::<3>(isa, inputs, panel, outputs, column),
            4 => multiply_rows::<4>(isa, inputs, panel, outputs, column),
            5 => multiply_rows::<5>(isa, inputs, panel, outputs, column),
            _ => multiply_rows::<ROWS>(isa, inputs, panel, outputs, column),
        }
    }
}

#[inline(always)]
fn multiply_rows<const COUNT: usize>(
    isa: impl Isa,
    inputs: &[&[f32]],
    panel: &Panel,
    outputs: &mut [&mut [f32]],
    column: usize,
) {
    let floats = isa.f32();
    let lanes = floats.len();
    // With their lengths known, the inner loop needs no bounds checks.
    let inputs: [&[f32]; COUNT] = std::array::from_fn(|row| &inputs[row][..panel.len()]);
    for first in (0..PANEL).step_by(2 * lanes) {
        let mut sums = [[floats.zero(); 2]; COUNT];
        for (index, weights) in panel.iter().enumerate() {
            let [left, right] = floats.load_many(&weights[first..]);
            for row in 0..COUNT {
                let input = floats.splat(inputs[row][index]);
                sums[row][0] = floats.mul_add(left, input, sums[row][0]);
                sums[row][1] = floats.mul_add(right, input, sums[row][1]);
            }
        }
        for row in 0..COUNT {
            store_pair(isa, sums[row], outputs[row], column + first);
        }
    }
}

/// Writes two vectors from `column` on, as far as they fit.
#[inline(always)]
pub(crate) fn store_pair<I: Isa>(isa: I, pair: [I::F32; 2], output: &mut [f32], column: usize) {
    let floats = isa.f32();
    let lanes = floats.len();
    let rest = output.get_mut(column..).unwrap_or_default();
    if rest.len() >= 2 * lanes {
        floats.store(pair[0], rest);
        floats.store(pair[1], &mut rest[lanes..]);
    } else {
        let mut whole = [0.0; PANEL];
        floats.store(pair[0], &mut whole);
        floats.store(pair[1], &mut whole[lanes..]);
        rest.copy_from_slice(&whole[..rest.len()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_set_of_instructions_gives_the_plain_product() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20 {
            let width = random.usize(1..80);
            let weights = Matrix::random(random.usize(1..100), width, &mut random);
            let input = Matrix::random(random.usize(1..15), width, &mut random);
            let dense = Dense::new(&weights);
            for (name, instructions) in Instructions::available() {
                let result = dense.apply_with(instructions, &input);
                assert!(result.error_as_product(&input, &weights) < 1e-4, "{name}");
            }
        }
    }
}
