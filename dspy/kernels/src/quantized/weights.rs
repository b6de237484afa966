//! Rounds weights into blocks, and reads them back.

use super::inputs::{largest_magnitude, nearest, padded, round_to_bytes};
use super::{BLOCK_COLUMNS, GROUP_COLUMNS, Line, Precision, QuantizedShape, TILE_ROWS};
use crate::cpu::{Cpu, Instructions, Kernel, WEIGHT_OFFSET};
use crate::matrix::Matrix;

/// The levels at which 4-bit rounding tries to put a block's largest weight. One past -8 clips it,
/// which gives the other weights finer steps.
const LEVELS_FOR_LARGEST: [f32; 6] = [-8.0, -7.0, -7.5, -8.5, -9.0, -9.5];

type Block = [f32; BLOCK_COLUMNS];

pub(super) fn encode(weights: &Matrix, precision: Precision) -> Vec<u8> {
    let shape = QuantizedShape { outputs: weights.height(), inputs: weights.width(), precision };
    let mut bytes = vec![0; shape.bytes()];
    let rows = Vec::from_iter(weights.rows());
    let tiles = bytes.as_chunks_mut().0.chunks_mut(shape.tile_lines()).zip(rows.chunks(TILE_ROWS));
    let tasks = tiles.map(|(lines, rows)| EncodeTile { rows, precision, lines });
    Instructions::chosen().run_all(tasks.collect());
    bytes
}

struct EncodeTile<'a> {
    rows: &'a [&'a [f32]],
    precision: Precision,
    lines: &'a mut [Line],
}

impl Kernel for EncodeTile<'_> {
    #[inline(always)]
    fn run<C: Cpu>(self, _: C) {
        for (row, values) in self.rows.iter().enumerate() {
            let blocks = self.lines.chunks_mut(self.precision.block_lines());
            for (values, lines) in values.chunks(BLOCK_COLUMNS).zip(blocks) {
                let (scale, bytes) = match self.precision {
                    Precision::Bits8 => round_to_8_bits(&padded(values)),
                    Precision::Bits4 => round_to_4_bits(&padded(values)),
                };
                lines[0].as_chunks_mut().0[row] = scale.to_le_bytes();
                for (line, group) in lines[1..].iter_mut().zip(bytes.as_chunks().0) {
                    line.as_chunks_mut::<GROUP_COLUMNS>().0[row] = *group;
                }
            }
        }
    }
}

#[inline(always)]
fn round_to_8_bits(block: &Block) -> (f32, [u8; BLOCK_COLUMNS]) {
    let (scale, mut bytes) = round_to_bytes(block);
    for byte in &mut bytes {
        *byte = byte.wrapping_add(WEIGHT_OFFSET);
    }
    (scale, bytes)
}

/// Only the first half of the bytes is used. Each half of a byte stands for the 8-bit weight that
/// has it as its upper half, so one product serves both precisions.
#[inline(always)]
fn round_to_4_bits(block: &Block) -> (f32, [u8; BLOCK_COLUMNS]) {
    let magnitude = largest_magnitude(block);
    if !magnitude.is_finite() {
        // Damaged weights must spoil the result, so that the caller notices them.
        return (f32::NAN, [0; BLOCK_COLUMNS]);
    }
    let largest = if block.contains(&magnitude) { magnitude } else { -magnitude };
    let mut best = (0.0, 0.0, [0; BLOCK_COLUMNS]);
    for level in LEVELS_FOR_LARGEST {
        let inverse = if largest == 0.0 { 0.0 } else { level / largest };
        let mut levels = [0; BLOCK_COLUMNS];
        let mut products = [0.0_f32; 16];
        let mut squares = 0;
        for index in 0..BLOCK_COLUMNS {
            levels[index] = nearest(block[index] * inverse).clamp(-8, 7);
            squares += levels[index] * levels[index];
        }
        for (values, levels) in block.chunks_exact(16).zip(levels.chunks_exact(16)) {
            for lane in 0..16 {
                products[lane] += values[lane] * levels[lane] as f32;
            }
        }
        // Least squares gives the best scale for these levels, and how much of the block they explain.
        let product: f32 = products.iter().sum();
        let scale = product / squares.max(1) as f32;
        if scale * product > best.0 {
            best = (scale * product, scale, levels);
        }
    }
    let (_, scale, levels) = best;
    let mut bytes = [0; BLOCK_COLUMNS];
    for (group, levels) in bytes.chunks_mut(GROUP_COLUMNS).zip(levels.chunks(2 * GROUP_COLUMNS)) {
        for (column, byte) in group.iter_mut().enumerate() {
            *byte = ((levels[column] + 8) << 4 | (levels[column + GROUP_COLUMNS] + 8)) as u8;
        }
    }
    (scale / 16.0, bytes)
}

pub(super) fn decode_row(tile: &[Line], row: usize, precision: Precision, values: &mut [f32]) {
    let blocks = tile.chunks(precision.block_lines());
    for (values, lines) in values.chunks_mut(BLOCK_COLUMNS).zip(blocks) {
        let scale = f32::from_le_bytes(lines[0].as_chunks().0[row]);
        for (column, value) in values.iter_mut().enumerate() {
            let group = column / GROUP_COLUMNS;
            let place = row * GROUP_COLUMNS + column % GROUP_COLUMNS;
            let byte = match precision {
                Precision::Bits8 => lines[1 + group][place],
                Precision::Bits4 if group.is_multiple_of(2) => lines[1 + group / 2][place] & 0xF0,
                Precision::Bits4 => lines[1 + group / 2][place] << 4,
            };
            *value = scale * (f32::from(byte) - f32::from(WEIGHT_OFFSET));
        }
    }
}
