//! Plain Rust, for any CPU.

use rten_simd::isa::GenericIsa;
use rten_simd::ops::BitOps;
use rten_simd::{Isa, Simd};

use super::{Bytes, Cpu, Ints};

#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Cpu for Portable {
    type Isa = GenericIsa;
    const KEEPS_OFFSET: bool = true;
    const QUANTIZED_ROWS: usize = 2;

    #[inline(always)]
    fn isa(self) -> GenericIsa {
        GenericIsa::new()
    }

    #[inline(always)]
    fn dot(self, sums: Ints<Self>, weights: Bytes<Self>, inputs: Ints<Self>) -> Ints<Self> {
        let mut sums = sums.to_array();
        let inputs = inputs.reinterpret_cast::<<GenericIsa as Isa>::I8>().to_array();
        for (index, (weight, input)) in weights.to_array().into_iter().zip(inputs).enumerate() {
            sums[index / 4] += i32::from(weight) * i32::from(input);
        }
        self.isa().i32().load(&sums)
    }
}
