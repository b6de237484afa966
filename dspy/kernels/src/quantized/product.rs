//! The inner loops of a quantized product.

use std::ops::Range;

use rten_simd::ops::{BitOps, IntOps, NumOps, ToFloat};
use rten_simd::{Isa, Simd};

use super::inputs::{InputBlock, RoundedInputs};
use super::{GROUP_COLUMNS, Line, Precision, Quantized, TILE_ROWS};
use crate::cpu::{Bytes, Cpu, Floats, Ints, Kernel};
use crate::dense::store_pair;

/// How many lines ahead the weights are asked for. Writing a token waits mostly for memory.
const PREFETCH_LINES: usize = 64;

/// Some of the columns of a product.
pub(super) struct Band<'a> {
    pub weights: Quantized<'a>,
    pub inputs: &'a RoundedInputs,
    pub columns: Range<usize>,
    /// For each [`Quantized::ROW_STEP`] columns of the whole product, whether they are needed.
    pub wanted_steps: Option<&'a [bool]>,
    pub outputs: Vec<&'a mut [f32]>,
}

/// The weights of as many outputs as one vector has lanes.
#[derive(Clone, Copy)]
struct Strip<'a> {
    tile: &'a [Line],
    /// Where they start in each line.
    first_byte: usize,
}

impl Kernel for Band<'_> {
    #[inline(always)]
    fn run<C: Cpu>(self, cpu: C) {
        const LINES_8: usize = Precision::Bits8.block_lines();
        const LINES_4: usize = Precision::Bits4.block_lines();
        match self.weights.shape.precision {
            Precision::Bits8 => self.multiply::<C, LINES_8>(cpu),
            Precision::Bits4 => self.multiply::<C, LINES_4>(cpu),
        }
    }
}

impl<'a> Band<'a> {
    /// `LINES` is the length of a block.
    #[inline(always)]
    fn multiply<C: Cpu, const LINES: usize>(mut self, cpu: C) {
        let lanes = cpu.isa().f32().len();
        for column in self.columns.clone().step_by(2 * lanes) {
            if self.wanted_steps.is_some_and(|steps| !steps[column / Quantized::ROW_STEP]) {
                continue;
            }
            for row in (0..self.outputs.len()).step_by(C::QUANTIZED_ROWS) {
                match (self.outputs.len() - row).min(C::QUANTIZED_ROWS) {
                    1 => self.multiply_rows::<C, LINES, 1>(cpu, row, column),
                    2 => self.multiply_rows::<C, LINES, 2>(cpu, row, column),
                    3 => self.multiply_rows::<C, LINES, 3>(cpu, row, column),
                    4 => self.multiply_rows::<C, LINES, 4>(cpu, row, column),
                    5 => self.multiply_rows::<C, LINES, 5>(cpu, row, column),
                    _ => self.multiply_rows::<C, LINES, 6>(cpu, row, column),
                }
            }
        }
    }

    #[inline(always)]
    fn strip(&self, column: usize) -> Strip<'a> {
        let lines = self.weights.shape.tile_lines();
        let tile = &self.weights.lines[column / TILE_ROWS * lines..][..lines];
        Strip { tile, first_byte: column % TILE_ROWS * GROUP_COLUMNS }
    }

    /// Writes two vectors of outputs for each of `COUNT` rows.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "the index is into each row, not into `rows`")]
    fn multiply_rows<C: Cpu, const LINES: usize, const COUNT: usize>(
        &mut self,
        cpu: C,
        first_row: usize,
        column: usize,
    ) {
        let (floats, ints) = (cpu.isa().f32(), cpu.isa().i32());
        let strips = [self.strip(column), self.strip(column + floats.len())];
        let rows: [&[InputBlock]; COUNT] =
            std::array::from_fn(|row| self.inputs.row(first_row + row));
        let mut totals = [[floats.zero(); 2]; COUNT];
        for block in 0..self.inputs.blocks_per_row() {
            let left: &[Line; LINES] = &strips[0].tile.as_chunks().0[block];
            let right: &[Line; LINES] = &strips[1].tile.as_chunks().0[block];
            let inputs: [&InputBlock; COUNT] = std::array::from_fn(|row| &rows[row][block]);
            let mut sums = [[ints.zero(); 2]; COUNT];
            if C::KEEPS_OFFSET {
                for row in 0..COUNT {
                    sums[row] = [ints.splat(inputs[row].correction); 2];
                }
            }
            for line in 1..LINES {
                let left = load(cpu, &left[line], strips[0].first_byte);
                let right = load(cpu, &right[line], strips[1].first_byte);
                if LINES == Precision::Bits8.block_lines() {
                    add_group(cpu, &mut sums, [left, right], inputs, line - 1);
                } else {
                    let first = [upper_halves(cpu, left), upper_halves(cpu, right)];
                    add_group(cpu, &mut sums, first, inputs, 2 * line - 2);
                    let second = [lower_halves(cpu, left), lower_halves(cpu, right)];
                    add_group(cpu, &mut sums, second, inputs, 2 * line - 1);
                }
            }
            let scales: [Floats<C>; 2] = [
                load(cpu, &left[0], strips[0].first_byte).reinterpret_cast(),
                load(cpu, &right[0], strips[1].first_byte).reinterpret_cast(),
            ];
            for row in 0..COUNT {
                for side in 0..2 {
                    let scale = floats.mul(scales[side], floats.splat(inputs[row].scale));
                    let sum = ints.to_float(sums[row][side]);
                    totals[row][side] = floats.mul_add(sum, scale, totals[row][side]);
                }
            }
        }
        for (output, totals) in self.outputs[first_row..].iter_mut().zip(totals) {
            store_pair(cpu.isa(), totals, output, column - self.columns.start);
        }
    }
}

#[inline(always)]
fn add_group<C: Cpu, const COUNT: usize>(
    cpu: C,
    sums: &mut [[Ints<C>; 2]; COUNT],
    weights: [Bytes<C>; 2],
    inputs: [&InputBlock; COUNT],
    group: usize,
) {
    for row in 0..COUNT {
        let input = cpu.isa().i32().splat(inputs[row].groups[group]);
        sums[row][0] = cpu.dot(sums[row][0], weights[0], input);
        sums[row][1] = cpu.dot(sums[row][1], weights[1], input);
    }
}

/// The 4-bit weights in the upper half of each byte, as 8-bit ones.
#[inline(always)]
fn upper_halves<C: Cpu>(cpu: C, both: Bytes<C>) -> Bytes<C> {
    let bytes = cpu.isa().u8();
    bytes.and(both, bytes.splat(0xF0))
}

#[inline(always)]
fn lower_halves<C: Cpu>(cpu: C, both: Bytes<C>) -> Bytes<C> {
    // x86 cannot shift single bytes. The bits that cross into the next byte are masked away.
    let shifted = cpu.isa().i32().shift_left::<4>(both.reinterpret_cast());
    upper_halves(cpu, shifted.reinterpret_cast())
}

#[inline(always)]
fn load<C: Cpu>(cpu: C, line: &Line, first_byte: usize) -> Bytes<C> {
    let bytes = cpu.isa().u8();
    bytes.prefetch(line.as_ptr().wrapping_add(PREFETCH_LINES * size_of::<Line>()));
    bytes.load(&line[first_byte..])
}
