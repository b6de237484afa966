//! Rounds a product's inputs to 8 bits, a block at a time.

use super::{BLOCK_COLUMNS, GROUPS};
use crate::cpu::{Cpu, Instructions, Kernel, WEIGHT_OFFSET};
use crate::matrix::Matrix;

/// Fewer rows than this are not worth another thread.
const ROWS_PER_TASK: usize = 16;

#[derive(Clone, Copy, Default)]
pub(super) struct InputBlock {
    /// Four signed bytes in each.
    pub groups: [i32; GROUPS],
    pub scale: f32,
    /// What takes [`WEIGHT_OFFSET`] out of a product with this block.
    pub correction: i32,
}

pub(super) struct RoundedInputs {
    blocks: Vec<InputBlock>,
    blocks_per_row: usize,
}

impl RoundedInputs {
    pub fn new(instructions: Instructions, input: &Matrix) -> Self {
        let blocks_per_row = input.width().div_ceil(BLOCK_COLUMNS);
        let mut blocks = vec![InputBlock::default(); input.height() * blocks_per_row];
        let rows = Vec::from_iter(input.rows());
        let pieces =
            blocks.chunks_mut(ROWS_PER_TASK * blocks_per_row).zip(rows.chunks(ROWS_PER_TASK));
        instructions.run_all(pieces.map(|(blocks, rows)| RoundRows { rows, blocks }).collect());
        Self { blocks, blocks_per_row }
    }

    #[inline(always)]
    pub fn blocks_per_row(&self) -> usize {
        self.blocks_per_row
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[InputBlock] {
        &self.blocks[row * self.blocks_per_row..][..self.blocks_per_row]
    }
}

struct RoundRows<'a> {
    rows: &'a [&'a [f32]],
    blocks: &'a mut [InputBlock],
}

impl Kernel for RoundRows<'_> {
    #[inline(always)]
    fn run<C: Cpu>(self, _: C) {
        let values = self.rows.iter().flat_map(|row| row.chunks(BLOCK_COLUMNS));
        for (block, values) in self.blocks.iter_mut().zip(values) {
            let (scale, bytes) = round_to_bytes(&padded(values));
            let mut sum = 0;
            for byte in bytes {
                sum += i32::from(byte as i8);
            }
            for (group, bytes) in block.groups.iter_mut().zip(bytes.as_chunks().0) {
                *group = i32::from_ne_bytes(*bytes);
            }
            block.scale = scale;
            block.correction = -sum * i32::from(WEIGHT_OFFSET);
        }
    }
}

/// A scale, and each value as a multiple of it from -127 to 127, in two's complement.
#[inline(always)]
pub(super) fn round_to_bytes(block: &[f32; BLOCK_COLUMNS]) -> (f32, [u8; BLOCK_COLUMNS]) {
    let scale = largest_magnitude(block) / 127.0;
    let inverse = if scale.is_normal() { scale.recip() } else { 0.0 };
    let mut bytes = [0; BLOCK_COLUMNS];
    for (byte, value) in bytes.iter_mut().zip(block) {
        *byte = nearest(value * inverse) as u8;
    }
    (scale, bytes)
}

#[inline(always)]
pub(super) fn padded(values: &[f32]) -> [f32; BLOCK_COLUMNS] {
    values.try_into().unwrap_or_else(|_| {
        let mut block = [0.0; BLOCK_COLUMNS];
        block[..values.len()].copy_from_slice(values);
        block
    })
}

/// The bits of floats without a sign are in the floats' own order, and compare in vectors. A NaN is
/// the largest, so it reaches the result and is noticed there.
#[inline(always)]
pub(super) fn largest_magnitude(block: &[f32; BLOCK_COLUMNS]) -> f32 {
    let mut largest = 0;
    for value in block {
        largest = largest.max(value.abs().to_bits());
    }
    f32::from_bits(largest)
}

/// The integer nearest to a small float. `as` would check for overflow, one value at a time.
#[inline(always)]
pub(super) fn nearest(value: f32) -> i32 {
    // Floats from 2^23 to 2^24 are one apart, so the sum is rounded and its bits count in ones.
    const SHIFT: f32 = 12_582_912.0;
    ((value + SHIFT).to_bits() as i32).wrapping_sub(SHIFT.to_bits() as i32)
}
