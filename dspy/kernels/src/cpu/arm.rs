//! The byte product of 64-bit Arm.

#![expect(unsafe_code, reason = "instructions that are detected at run time have no safe API")]

use std::arch::aarch64::{int32x4_t, uint8x16_t};
use std::arch::{asm, is_aarch64_feature_detected};

use rten_simd::Isa;
use rten_simd::isa::ArmNeonIsa;
use rten_simd::ops::BitOps;

use super::{Bytes, Cpu, Ints, Kernel, WEIGHT_OFFSET};

/// Apple's chips, Graviton from 2, and the Raspberry Pi 5.
#[derive(Clone, Copy)]
pub(crate) struct NeonDot(ArmNeonIsa);

impl NeonDot {
    pub fn detect() -> Option<Self> {
        ArmNeonIsa::new().filter(|_| is_aarch64_feature_detected!("dotprod")).map(Self)
    }

    pub fn run(self, kernel: impl Kernel) {
        #[target_feature(enable = "dotprod")]
        fn compiled(cpu: NeonDot, kernel: impl Kernel) {
            kernel.run(cpu);
        }
        // SAFETY: `detect` found this feature.
        unsafe { compiled(self, kernel) }
    }
}

impl Cpu for NeonDot {
    type Isa = ArmNeonIsa;
    const KEEPS_OFFSET: bool = false;
    const QUANTIZED_ROWS: usize = 6;

    #[inline(always)]
    fn isa(self) -> ArmNeonIsa {
        self.0
    }

    #[inline(always)]
    fn dot(self, sums: Ints<Self>, weights: Bytes<Self>, inputs: Ints<Self>) -> Ints<Self> {
        let bytes = self.0.u8();
        let weights = bytes.xor(weights, bytes.splat(WEIGHT_OFFSET));
        // SAFETY: `detect` found the dot product.
        unsafe { signed_dot(sums, weights, inputs) }
    }
}

/// The intrinsic for this instruction is not yet stable.
#[inline]
#[target_feature(enable = "dotprod")]
fn signed_dot(mut sums: int32x4_t, weights: uint8x16_t, inputs: int32x4_t) -> int32x4_t {
    // SAFETY: The instruction touches only these registers.
    unsafe {
        asm!(
            "sdot {sums:v}.4s, {weights:v}.16b, {inputs:v}.16b",
            sums = inout(vreg) sums,
            weights = in(vreg) weights,
            inputs = in(vreg) inputs,
            options(pure, nomem, nostack),
        );
    }
    sums
}
