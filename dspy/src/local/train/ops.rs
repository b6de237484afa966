//! The matrix products of training, as operations that candle can differentiate.
//!
//! They run on the kernels of inference. The model's own weights then stay in 8 bits and get no
//! gradient, and a result does not depend on the number of threads.

use std::sync::Arc;

use candle_core::{CpuStorage, CustomOp1, CustomOp2, Device, Layout, Shape, Tensor};
use dspy_kernels::{Dense, Matrix, Precision, Quantized, QuantizedShape};

use super::Computed;
use crate::local::decoder::Decoder;
use crate::local::linear::Linear;

/// One of the model's linear layers, which training leaves as it is.
#[derive(Clone)]
pub(super) struct Frozen {
    decoder: Arc<Decoder>,
    linear: Arc<Linear>,
    transposed: Transposed,
}

/// A layer's matrix with its rows as columns, which takes a gradient from outputs to inputs.
#[derive(Clone)]
struct Transposed {
    bytes: Arc<Vec<u8>>,
    shape: QuantizedShape,
}

impl Frozen {
    pub fn new(decoder: &Arc<Decoder>, linear: &Linear) -> Self {
        let QuantizedShape { outputs, inputs, .. } = linear.shape;
        let shape =
            QuantizedShape { outputs: inputs, inputs: outputs, precision: Precision::Bits8 };
        let weights = linear.weights(&decoder.buffer).rows(&Vec::from_iter(0..outputs as u32));
        let bytes = Arc::new(Quantized::encode(&weights.transposed(), shape.precision));
        Self {
            decoder: Arc::clone(decoder),
            linear: Arc::new(linear.clone()),
            transposed: Transposed { bytes, shape },
        }
    }

    pub fn apply(&self, input: &Tensor) -> Computed {
        input.contiguous()?.apply_op1(self.clone())
    }
}

impl CustomOp1 for Frozen {
    fn name(&self) -> &'static str {
        "frozen-linear"
    }

    fn cpu_fwd(&self, input: &CpuStorage, layout: &Layout) -> Computed<(CpuStorage, Shape)> {
        Ok(stored(self.linear.apply(&self.decoder.buffer, &matrix(input, layout)?)))
    }

    fn bwd(&self, _: &Tensor, _: &Tensor, gradient: &Tensor) -> Computed<Option<Tensor>> {
        gradient.contiguous()?.apply_op1_no_bwd(&self.transposed).map(Some)
    }
}

impl CustomOp1 for Transposed {
    fn name(&self) -> &'static str {
        "frozen-linear-backward"
    }

    fn cpu_fwd(&self, input: &CpuStorage, layout: &Layout) -> Computed<(CpuStorage, Shape)> {
        Ok(stored(Quantized::new(&self.bytes, self.shape).apply(&matrix(input, layout)?)))
    }
}

/// The dot product of each row of `left` with each row of `right`. Both may have a first dimension
/// of heads.
pub(super) fn product(left: &Tensor, right: &Tensor) -> Computed {
    left.contiguous()?.apply_op2(&right.contiguous()?, Product)
}

struct Product;

impl CustomOp2 for Product {
    fn name(&self) -> &'static str {
        "product"
    }

    fn cpu_fwd(
        &self,
        left: &CpuStorage,
        left_layout: &Layout,
        right: &CpuStorage,
        right_layout: &Layout,
    ) -> Computed<(CpuStorage, Shape)> {
        let mut shape = left_layout.dims().to_vec();
        let heads = if shape.len() == 3 { shape[0] } else { 1 };
        let [left, right] = [matrix(left, left_layout)?, matrix(right, right_layout)?];
        let of_head = |all: &Matrix, head: usize| {
            let rows = all.height() / heads;
            all.select(&Vec::from_iter(head * rows..(head + 1) * rows))
        };
        let mut values = Vec::new();
        for head in 0..heads {
            let result = Dense::new(&of_head(&right, head)).apply(&of_head(&left, head));
            values.append(&mut result.into_values());
        }
        shape.pop();
        shape.push(right.height() / heads);
        Ok((CpuStorage::F32(values), shape.into()))
    }

    fn bwd(
        &self,
        left: &Tensor,
        right: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> Computed<(Option<Tensor>, Option<Tensor>)> {
        let of_left = product(gradient, &right.detach().t()?)?;
        let of_right = product(&gradient.t()?, &left.detach().t()?)?;
        Ok((Some(of_left), Some(of_right)))
    }
}

pub(super) fn tensor(matrix: Matrix) -> Computed {
    let shape = (matrix.height(), matrix.width());
    Tensor::from_vec(matrix.into_values(), shape, &Device::Cpu)
}

/// A contiguous tensor, with a row for each run of its last dimension.
fn matrix(storage: &CpuStorage, layout: &Layout) -> Computed<Matrix> {
    let (Some((start, end)), Some(&width)) = (layout.contiguous_offsets(), layout.dims().last())
    else {
        candle_core::bail!("a product needs contiguous rows");
    };
    Ok(Matrix::new(storage.as_slice()?[start..end].to_vec(), width))
}

fn stored(matrix: Matrix) -> (CpuStorage, Shape) {
    let shape = (matrix.height(), matrix.width()).into();
    (CpuStorage::F32(matrix.into_values()), shape)
}
