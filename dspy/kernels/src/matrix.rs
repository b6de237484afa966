//! A matrix of floats, and what is done to each of its rows.

use std::ops::Range;

use half::{bf16, f16};
use rten_simd::functional::simd_map;
use rten_simd::{Isa, SimdOp, SimdUnaryOp};
use rten_vecmath::{Gelu, Normalize, NormalizeOptions, Silu, Sum, SumSquare, SumSquareSub};

use crate::cpu::{Cpu, Instructions, Kernel};
use crate::threads::task_count;

/// Fewer values than this are not worth another thread.
const MIN_TASK_VALUES: usize = 16_384;

/// Floats, row after row. In a model, each row is a token.
#[derive(Debug, Clone, PartialEq)]
pub struct Matrix {
    values: Vec<f32>,
    width: usize,
}

/// How a file stores a float, in little-endian bytes.
#[derive(Debug, Clone, Copy)]
pub enum FloatFormat {
    /// The upper half of an `f32`.
    Bf16,
    /// IEEE half precision.
    F16,
    /// IEEE single precision.
    F32,
}

impl FloatFormat {
    /// The bytes of one float.
    pub fn size(self) -> usize {
        match self {
            Self::Bf16 | Self::F16 => 2,
            Self::F32 => 4,
        }
    }

    /// The floats in `bytes`.
    pub fn decode(self, bytes: &[u8]) -> Vec<f32> {
        let pairs = bytes.as_chunks().0.iter();
        match self {
            Self::Bf16 => pairs.map(|&pair| bf16::from_le_bytes(pair).to_f32()).collect(),
            Self::F16 => pairs.map(|&pair| f16::from_le_bytes(pair).to_f32()).collect(),
            Self::F32 => bytes.as_chunks().0.iter().map(|&four| f32::from_le_bytes(four)).collect(),
        }
    }
}

impl Matrix {
    /// A matrix whose rows each have `width` of these values.
    ///
    /// # Panics
    /// If the width is zero, or the last row is not whole.
    pub fn new(values: Vec<f32>, width: usize) -> Self {
        assert!(width > 0 && values.len().is_multiple_of(width), "the rows must be whole");
        Self { values, width }
    }

    /// A matrix of zeros.
    pub fn zeros(height: usize, width: usize) -> Self {
        Self::new(vec![0.0; height * width], width)
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.values.len() / self.width
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// One row.
    pub fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.width..][..self.width]
    }

    /// Each row in turn.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[f32]> {
        self.values.chunks_exact(self.width)
    }

    pub(crate) fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.values.chunks_exact_mut(self.width)
    }

    /// The values, row after row.
    pub fn into_values(self) -> Vec<f32> {
        self.values
    }

    /// A matrix of these rows.
    #[must_use]
    pub fn select(&self, rows: &[usize]) -> Self {
        Self::new(Vec::from_iter(rows.iter().map(|&row| self.row(row))).concat(), self.width)
    }

    /// The matrix with its rows as columns.
    #[must_use]
    pub fn transposed(&self) -> Self {
        let column = |index| self.rows().map(move |row| row[index]);
        Self::new((0..self.width).flat_map(column).collect(), self.height())
    }

    /// The mean of some rows.
    pub fn mean_of_rows(&self, rows: Range<usize>) -> Vec<f32> {
        let share = (rows.len() as f32).recip();
        let mut mean = vec![0.0; self.width];
        rows.for_each(|row| add_scaled(&mut mean, self.row(row), share));
        mean
    }

    /// Multiplies every value.
    pub fn scale(&mut self, factor: f32) {
        self.values.iter_mut().for_each(|value| *value *= factor);
    }

    /// Adds `factor` times a matrix of the same shape.
    pub fn add(&mut self, other: &Self, factor: f32) {
        self.apply(RowOp::Add { other, factor });
    }

    /// Adds a vector to each row.
    pub fn add_bias(&mut self, bias: &[f32]) {
        self.apply(RowOp::AddBias(bias));
    }

    /// RMS normalization of these columns, in pieces as long as `weights`.
    pub fn rms_norm(&mut self, columns: Range<usize>, weights: &[f32], epsilon: f32) {
        self.apply(RowOp::RmsNorm { columns: &columns, weights, epsilon });
    }

    /// Layer normalization of each row.
    pub fn layer_norm(&mut self, weights: &[f32], bias: &[f32], epsilon: f32) {
        self.apply(RowOp::LayerNorm { weights, bias, epsilon });
    }

    /// The exact GELU of every value.
    pub fn gelu(&mut self) {
        self.apply(RowOp::Gelu);
    }

    /// SwiGLU: the SiLU of each row's first half, times its second half.
    #[must_use]
    pub fn swiglu(&self) -> Self {
        let mut gated = Self::zeros(self.height(), self.width / 2);
        gated.apply(RowOp::SwigluOf(self));
        gated
    }

    /// Rotary position embedding of the heads in these columns. Each row of `rotations` is as wide
    /// as a head, and has the cosines of that row's angles and then their sines.
    pub fn rotate(&mut self, columns: Range<usize>, rotations: &Self) {
        self.apply(RowOp::Rotate { columns: &columns, rotations });
    }

    fn apply(&mut self, op: RowOp) {
        let width = self.width;
        let height = self.height().div_ceil(task_count()).max(MIN_TASK_VALUES.div_ceil(width));
        let pieces = self.values.chunks_mut(height * width).enumerate();
        let tasks =
            pieces.map(|(index, values)| RowTask { op, values, width, first_row: index * height });
        Instructions::chosen().run_all(tasks.collect());
    }

    /// Splits the matrix into bands of `columns` columns, so that each thread can write to its own.
    /// A band has a slice of every row.
    pub(crate) fn bands(&mut self, columns: usize) -> Vec<Vec<&mut [f32]>> {
        let mut bands = Vec::new();
        bands.resize_with(self.width.div_ceil(columns), || Vec::with_capacity(self.height()));
        for row in self.rows_mut() {
            bands.iter_mut().zip(row.chunks_mut(columns)).for_each(|(band, part)| band.push(part));
        }
        bands
    }
}

#[derive(Clone, Copy)]
enum RowOp<'a> {
    Add { other: &'a Matrix, factor: f32 },
    AddBias(&'a [f32]),
    RmsNorm { columns: &'a Range<usize>, weights: &'a [f32], epsilon: f32 },
    LayerNorm { weights: &'a [f32], bias: &'a [f32], epsilon: f32 },
    Gelu,
    SwigluOf(&'a Matrix),
    Rotate { columns: &'a Range<usize>, rotations: &'a Matrix },
}

struct RowTask<'a> {
    op: RowOp<'a>,
    values: &'a mut [f32],
    width: usize,
    first_row: usize,
}

impl Kernel for RowTask<'_> {
    #[inline(always)]
    fn run<C: Cpu>(self, cpu: C) {
        let isa = cpu.isa();
        for (index, row) in (self.first_row..).zip(self.values.chunks_exact_mut(self.width)) {
            match self.op {
                RowOp::Add { other, factor } => add_scaled(row, other.row(index), factor),
                RowOp::AddBias(bias) => add_scaled(row, bias, 1.0),
                RowOp::RmsNorm { columns, weights, epsilon } => {
                    for piece in row[columns.clone()].chunks_exact_mut(weights.len()) {
                        rms_norm(isa, piece, weights, epsilon);
                    }
                }
                RowOp::LayerNorm { weights, bias, epsilon } => {
                    layer_norm(isa, row, weights, bias, epsilon);
                }
                RowOp::Gelu => activate(isa, row, &Gelu {}),
                RowOp::SwigluOf(both) => {
                    let (gates, values) = both.row(index).split_at(row.len());
                    row.copy_from_slice(gates);
                    activate(isa, row, &Silu {});
                    row.iter_mut().zip(values).for_each(|(gate, value)| *gate *= value);
                }
                RowOp::Rotate { columns, rotations } => {
                    for head in row[columns.clone()].chunks_exact_mut(rotations.width) {
                        rotate(head, rotations.row(index));
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn add_scaled(target: &mut [f32], source: &[f32], factor: f32) {
    target.iter_mut().zip(source).for_each(|(sum, value)| *sum += factor * value);
}

#[inline(always)]
fn activate(isa: impl Isa, values: &mut [f32], function: &impl SimdUnaryOp<f32>) {
    simd_map(
        isa.f32(),
        values,
        #[inline(always)]
        |vector| function.eval(isa, vector),
    );
}

#[inline(always)]
fn rms_norm(isa: impl Isa, values: &mut [f32], weights: &[f32], epsilon: f32) {
    let mean_square = SumSquare::new(values).eval(isa) / values.len() as f32;
    let scale = (mean_square + epsilon).sqrt().recip();
    let options = NormalizeOptions { scale, element_scale: Some(weights), ..Default::default() };
    Normalize::new_mut(values, options).eval(isa);
}

#[inline(always)]
fn layer_norm(isa: impl Isa, values: &mut [f32], weights: &[f32], bias: &[f32], epsilon: f32) {
    let mean = Sum::new(values).eval(isa) / values.len() as f32;
    let variance = SumSquareSub::new(values, mean).eval(isa) / values.len() as f32;
    let options = NormalizeOptions {
        pre_scale_bias: mean,
        scale: (variance + epsilon).sqrt().recip(),
        element_scale: Some(weights),
        element_bias: Some(bias),
        bias: 0.0,
    };
    Normalize::new_mut(values, options).eval(isa);
}

/// Each value of a head's first half is paired with one of its second.
#[inline(always)]
fn rotate(head: &mut [f32], rotation: &[f32]) {
    let (cosines, sines) = rotation.split_at(head.len() / 2);
    let (firsts, seconds) = head.split_at_mut(cosines.len());
    for ((first, second), (cos, sin)) in
        firsts.iter_mut().zip(seconds).zip(cosines.iter().zip(sines))
    {
        (*first, *second) = (*first * cos - *second * sin, *second * cos + *first * sin);
    }
}

#[cfg(test)]
impl Matrix {
    /// Values between -1 and 1.
    pub(crate) fn random(height: usize, width: usize, random: &mut fastrand::Rng) -> Self {
        Self::new((0..height * width).map(|_| 2.0 * random.f32() - 1.0).collect(), width)
    }

    /// The largest difference from the plain product of `inputs` with each row of `weights`.
    pub(crate) fn error_as_product(&self, inputs: &Self, weights: &Self) -> f32 {
        let dot = |left: &[f32], right: &[f32]| left.iter().zip(right).map(|(a, b)| a * b).sum();
        let exact = inputs.rows().flat_map(|input| weights.rows().map(move |row| dot(input, row)));
        assert_eq!((self.height(), self.width), (inputs.height(), weights.height()));
        assert!(self.values.iter().all(|value| value.is_finite()));
        exact
            .zip(&self.values)
            .map(|(exact, value): (f32, _)| (exact - value).abs())
            .fold(0.0, f32::max)
    }
}
