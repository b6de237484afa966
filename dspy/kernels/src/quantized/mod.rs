//! Weights in 8 or 4 bits, and their product with inputs that are rounded to 8 bits.
//!
//! A matrix is cut into *tiles* of 16 rows, and a tile into *blocks* of 64 columns. A block is a
//! series of *lines* of 64 bytes, with four bytes for each row. Its first line has each row's scale
//! as an `f32`. Each further line has four weights of each row, so one instruction multiplies a line
//! by four inputs. In 4 bits a line has two such groups, the first in the upper half of each byte.
//!
//! Files hold this layout, so a change to it needs a new [`Quantized::LAYOUT_VERSION`].

mod inputs;
mod product;
mod weights;

use self::inputs::RoundedInputs;
use self::product::Band;
use crate::cpu::Instructions;
use crate::matrix::Matrix;
use crate::threads::task_count;

const TILE_ROWS: usize = 16;
const BLOCK_COLUMNS: usize = 64;
/// The columns that one instruction multiplies.
const GROUP_COLUMNS: usize = 4;
const GROUPS: usize = BLOCK_COLUMNS / GROUP_COLUMNS;

type Line = [u8; TILE_ROWS * GROUP_COLUMNS];

/// The bits of one weight.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    /// Close to the original weights.
    Bits8,
    /// About half the size, and less exact.
    Bits4,
}

impl Precision {
    const fn block_lines(self) -> usize {
        match self {
            Self::Bits8 => 1 + GROUPS,
            Self::Bits4 => 1 + GROUPS / 2,
        }
    }
}

/// The size and precision of a [`Quantized`] matrix.
#[derive(Debug, Clone, Copy)]
pub struct QuantizedShape {
    /// Its rows.
    pub outputs: usize,
    /// Its columns.
    pub inputs: usize,
    /// The bits of each weight.
    pub precision: Precision,
}

impl QuantizedShape {
    /// The bytes that it takes.
    pub fn bytes(self) -> usize {
        self.outputs.next_multiple_of(Quantized::ROW_STEP) / TILE_ROWS
            * self.tile_lines()
            * size_of::<Line>()
    }

    fn tile_lines(self) -> usize {
        self.inputs.div_ceil(BLOCK_COLUMNS) * self.precision.block_lines()
    }
}

/// The weights of a linear layer, in bytes that [`encode`](Self::encode) made.
#[derive(Debug, Clone, Copy)]
pub struct Quantized<'a> {
    lines: &'a [Line],
    shape: QuantizedShape,
}

impl<'a> Quantized<'a> {
    /// Tells the bytes of one layout and way of rounding from those of another.
    pub const LAYOUT_VERSION: u32 = 1;
    /// Rows are padded to a multiple of this, which is as many as the widest CPU takes at once. A
    /// matrix may be encoded in pieces of such a multiple, and their bytes joined.
    pub const ROW_STEP: usize = 2 * TILE_ROWS;

    /// Rounds a matrix that has a row for each output.
    pub fn encode(weights: &Matrix, precision: Precision) -> Vec<u8> {
        weights::encode(weights, precision)
    }

    /// The matrix at the start of `bytes`.
    ///
    /// # Panics
    /// If there are too few bytes.
    pub fn new(bytes: &'a [u8], shape: QuantizedShape) -> Self {
        Self { lines: bytes[..shape.bytes()].as_chunks().0, shape }
    }

    /// Some rows as floats, as of a table of embeddings.
    pub fn rows(&self, rows: &[u32]) -> Matrix {
        let mut matrix = Matrix::zeros(rows.len(), self.shape.inputs);
        let tile_lines = self.shape.tile_lines();
        for (&row, values) in rows.iter().zip(matrix.rows_mut()) {
            let tile = &self.lines[row as usize / TILE_ROWS * tile_lines..][..tile_lines];
            weights::decode_row(tile, row as usize % TILE_ROWS, self.shape.precision, values);
        }
        matrix
    }

    /// The outputs for each row of `input`.
    pub fn apply(&self, input: &Matrix) -> Matrix {
        self.apply_with(Instructions::chosen(), input, None)
    }

    /// Like [`apply`](Self::apply), but outputs that are not in `wanted` may be left at zero.
    pub fn apply_for(&self, input: &Matrix, wanted: &[&[u32]]) -> Matrix {
        let mut steps = vec![false; self.shape.outputs.div_ceil(Self::ROW_STEP)];
        for &output in wanted.iter().copied().flatten() {
            steps[output as usize / Self::ROW_STEP] = true;
        }
        self.apply_with(Instructions::chosen(), input, Some(&steps))
    }

    fn apply_with(
        &self,
        instructions: Instructions,
        input: &Matrix,
        wanted_steps: Option<&[bool]>,
    ) -> Matrix {
        assert_eq!(input.width(), self.shape.inputs);
        let inputs = &RoundedInputs::new(instructions, input);
        let mut result = Matrix::zeros(input.height(), self.shape.outputs);
        let columns = self.shape.outputs.div_ceil(task_count()).next_multiple_of(Self::ROW_STEP);
        let bands = result.bands(columns).into_iter().enumerate().map(|(index, outputs)| {
            let columns = index * columns..self.shape.outputs.min((index + 1) * columns);
            Band { weights: *self, inputs, columns, wanted_steps, outputs }
        });
        instructions.run_all(bands.collect());
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape_of(weights: &Matrix, precision: Precision) -> QuantizedShape {
        QuantizedShape { outputs: weights.height(), inputs: weights.width(), precision }
    }

    #[test]
    fn every_set_of_instructions_gives_the_product_of_the_rounded_weights() {
        let mut random = fastrand::Rng::with_seed(1);
        for (precision, most_error) in [(Precision::Bits8, 0.004), (Precision::Bits4, 0.2)] {
            for _ in 0..20 {
                let width = random.usize(1..200);
                let weights = Matrix::random(random.usize(1..100), width, &mut random);
                let input = Matrix::random(random.usize(1..15), width, &mut random);
                let bytes = Quantized::encode(&weights, precision);
                let quantized = Quantized::new(&bytes, shape_of(&weights, precision));

                let rounded = quantized.rows(&Vec::from_iter(0..weights.height() as u32));
                let mut errors = rounded.clone();
                errors.add(&weights, -1.0);
                assert!(errors.into_values().iter().all(|error| error.abs() < most_error));
                for (name, instructions) in Instructions::available() {
                    let result = quantized.apply_with(instructions, &input, None);
                    assert!(result.error_as_product(&input, &rounded) < 0.1, "{name}");
                }
            }
        }
    }

    #[test]
    fn the_largest_values_do_not_overflow() {
        for precision in [Precision::Bits8, Precision::Bits4] {
            let signs = Matrix::new([[1.0; 64], [-1.0; 64], [0.0; 64]].concat(), 64);
            let bytes = Quantized::encode(&signs, precision);
            let quantized = Quantized::new(&bytes, shape_of(&signs, precision));
            for (name, instructions) in Instructions::available() {
                let result = quantized.apply_with(instructions, &signs, None);
                assert!(result.error_as_product(&signs, &signs) < 1e-3, "{name}");
            }
        }
    }

    #[test]
    fn a_row_gets_the_same_bits_alone_and_for_fewer_outputs() {
        let mut random = fastrand::Rng::with_seed(2);
        let weights = Matrix::random(300, 130, &mut random);
        let input = Matrix::random(11, 130, &mut random);
        let bytes = Quantized::encode(&weights, Precision::Bits8);
        let quantized = Quantized::new(&bytes, shape_of(&weights, Precision::Bits8));
        let together = quantized.apply(&input);
        for row in 0..input.height() {
            let alone = input.select(&[row]);
            assert_eq!(quantized.apply(&alone).row(0), together.row(row));
            assert_eq!(quantized.apply_for(&alone, &[&[299]]).row(0)[299], together.row(row)[299]);
        }
    }

    #[test]
    fn the_layout_is_that_of_its_version() {
        let weights =
            Matrix::new(vec![0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 127.0, -1.0, 2.0, 0.0, 3.0, 4.0], 6);
        let bytes = Quantized::encode(&weights, Precision::Bits8);
        assert_eq!((Quantized::LAYOUT_VERSION, bytes.len()), (1, 2 * 17 * 64));
        assert_eq!(bytes[4..8], 1.0_f32.to_le_bytes());
        assert_eq!(bytes[68..72], [255, 127, 130, 128]);
        assert_eq!(bytes[132..136], [131, 132, 128, 128]);

        let weights = Matrix::new(vec![-8.0, 1.0, 0.0, 7.0, 2.0], 5);
        let bytes = Quantized::encode(&weights, Precision::Bits4);
        assert_eq!((bytes.len(), &bytes[..4]), (2 * 9 * 64, &0.0625_f32.to_le_bytes()[..]));
        assert_eq!(bytes[64..68], [0x0A, 0x98, 0x88, 0xF8]);
    }
}
