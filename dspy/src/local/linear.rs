//! Matrices of weights in 8 bits, in the form that candle multiplies fastest on this CPU.

use std::sync::{Arc, LazyLock, Weak};

use candle_core::quantized::k_quants::BlockQ8_0;
use candle_core::quantized::{GgmlDType, QMatMul, QStorage, QTensor, QuantizedType};
use candle_core::{CpuStorage, DType, Device, Module, Tensor};
use half::f16;

use super::weights::Weights;
use super::{Computed, fault};
use crate::error::Result;

/// candle's tiled kernels take only matrices whose sides are multiples of these.
const TILE: (usize, usize) = (16, 256);
/// So many rows are quantized at a time, which stay in the CPU's cache.
const PIECE_ROWS: usize = 32;

/// Whether candle has tiled `Q8_0` kernels for this CPU, for any number of tokens. Where it has
/// not, its `Q8K` product is several times as fast as its plain `Q8_0` one.
static HAS_TILES: LazyLock<bool> = LazyLock::new(|| {
    let try_them = || {
        let zeros = GgmlDType::Q8_0.cpu_zeros(TILE.0 * TILE.1);
        let matrix = tiles_only(zeros, TILE)?;
        [1, 2, 5, 64].into_iter().try_for_each(|tokens| multiply_zeros(&matrix, tokens, TILE.1))
    };
    try_them().is_ok()
});

/// A matrix with its rows padded by zeros to whole tiles.
#[derive(Clone)]
pub(super) struct Linear {
    matrix: QMatMul,
    inputs: usize,
}

/// A matrix's blocks, before candle has them.
struct Quantized {
    blocks: Box<dyn QuantizedType>,
    shape: (usize, usize),
}

impl Linear {
    /// Stacks the named matrices, given with their numbers of outputs, so one product serves all.
    pub fn load(
        weights: &Weights,
        prefix: &str,
        parts: &[(&str, usize)],
        inputs: usize,
    ) -> Result<Self> {
        let Quantized { blocks, shape } = quantize(weights, prefix, parts, inputs)?;
        let matrix = match blocks.dtype() {
            GgmlDType::Q8_0 => tiles_only(blocks, shape),
            _ => matrix(blocks, shape),
        };
        Ok(Self { matrix: matrix.map_err(fault)?, inputs })
    }

    /// A matrix whose [`rows`](Self::rows) can be read as well.
    pub fn table(weights: &Weights, name: &str, rows: usize, inputs: usize) -> Result<Self> {
        let Quantized { blocks, shape } = quantize(weights, "", &[(name, rows)], inputs)?;
        Ok(Self { matrix: matrix(blocks, shape).map_err(fault)?, inputs })
    }

    pub fn apply(&self, input: &Tensor) -> Computed {
        self.matrix.forward(&pad(input)?)
    }

    pub fn rows(&self, indices: &[u32]) -> Computed {
        let padded = self.matrix.embedding(&Tensor::new(indices, &Device::Cpu)?)?;
        padded.narrow(1, 0, self.inputs)?.contiguous()
    }
}

fn quantize(
    weights: &Weights,
    prefix: &str,
    parts: &[(&str, usize)],
    inputs: usize,
) -> Result<Quantized> {
    let outputs: usize = parts.iter().map(|(_, outputs)| outputs).sum();
    let is_tiled = *HAS_TILES && outputs.is_multiple_of(TILE.0);
    let dtype = if is_tiled { GgmlDType::Q8_0 } else { GgmlDType::Q8K };
    let mut bytes = Vec::new();
    for &(name, rows) in parts {
        let name = format!("{prefix}{name}.weight");
        for first in (0..rows).step_by(PIECE_ROWS) {
            let piece =
                weights.rows(&name, &[rows, inputs], first..rows.min(first + PIECE_ROWS))?;
            let piece =
                pad(&piece).and_then(|padded| QTensor::quantize(&padded, dtype)).map_err(fault)?;
            bytes.extend_from_slice(&piece.data().map_err(fault)?);
        }
    }
    let shape = (outputs, inputs.next_multiple_of(TILE.1));
    Ok(Quantized { blocks: dtype.from_data(bytes.into()), shape })
}

fn pad(matrix: &Tensor) -> Computed {
    let width = matrix.dim(1)?;
    matrix.pad_with_zeros(1, 0, width.next_multiple_of(TILE.1) - width)
}

fn matrix(blocks: Box<dyn QuantizedType>, shape: (usize, usize)) -> Computed<QMatMul> {
    Ok(QMatMul::QTensor(Arc::new(QTensor::new(QStorage::Cpu(blocks), shape)?)))
}

/// At its first product candle copies a matrix into tiles, and from then on reads only those. So
/// it gets the blocks on loan for that one product, which halves the model's memory.
fn tiles_only(blocks: Box<dyn QuantizedType>, shape: (usize, usize)) -> Computed<QMatMul> {
    let blocks: Arc<Box<_>> = Arc::new(blocks);
    let matrix = matrix(Box::new(BorrowedBlocks(Arc::downgrade(&blocks))), shape)?;
    multiply_zeros(&matrix, 1, shape.1)?;
    Ok(matrix)
}

fn multiply_zeros(matrix: &QMatMul, tokens: usize, inputs: usize) -> Computed<()> {
    matrix.forward(&Tensor::zeros((tokens, inputs), DType::F32, &Device::Cpu)?).map(drop)
}

/// `Q8_0` blocks that can only be copied, and are none once their owner has dropped them.
struct BorrowedBlocks(Weak<Box<dyn QuantizedType>>);

fn not_tiled<T>() -> Computed<T> {
    candle_core::bail!("this matrix exists only as tiles")
}

impl QuantizedType for BorrowedBlocks {
    fn dtype(&self) -> GgmlDType {
        GgmlDType::Q8_0
    }
    fn block_size(&self) -> usize {
        self.dtype().block_size()
    }
    fn as_ptr(&self) -> *const u8 {
        self.0
            .upgrade()
            .map_or(std::ptr::dangling::<BlockQ8_0>().cast(), |weights| weights.as_ptr())
    }
    fn size(&self) -> usize {
        self.0.upgrade().map_or(0, |blocks| blocks.size())
    }
    fn storage_size_in_bytes(&self) -> usize {
        self.size()
    }
    fn matmul_t(&self, _: (usize, usize, usize), _: &[f32], _: &mut [f32]) -> Computed<()> {
        not_tiled()
    }
    fn matmul_t_f16(&self, _: (usize, usize, usize), _: &[f16], _: &mut [f16]) -> Computed<()> {
        not_tiled()
    }
    fn embedding(&self, _: &[u32], _: usize, _: usize) -> Computed<CpuStorage> {
        not_tiled()
    }
    fn dequantize(&self, _: usize) -> Computed<CpuStorage> {
        not_tiled()
    }
    fn from_float(&mut self, _: &[f32]) {}
    fn from_float_imatrix(&mut self, _: &[f32], _: &[f32], _: usize) {}
}
