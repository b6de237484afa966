//! The byte products of x86-64.

#![expect(unsafe_code, reason = "instructions that are detected at run time have no safe API")]

use std::arch::x86_64::{
    _mm256_abs_epi8, _mm256_add_epi32, _mm256_dpbusd_avx_epi32, _mm256_madd_epi16,
    _mm256_maddubs_epi16, _mm256_set1_epi8, _mm256_set1_epi16, _mm256_sign_epi8, _mm256_xor_si256,
    _mm512_dpbusd_epi32,
};

use rten_simd::isa::{Avx2Isa, Avx512Isa};

use super::{Bytes, Cpu, Ints, Kernel, WEIGHT_OFFSET};

/// AMD from Zen 4, and Intel's servers from Cascade Lake.
#[derive(Clone, Copy)]
pub(crate) struct Avx512Vnni(Avx512Isa);

impl Avx512Vnni {
    pub fn detect() -> Option<Self> {
        Avx512Isa::new().filter(|_| is_x86_feature_detected!("avx512vnni")).map(Self)
    }

    pub fn run(self, kernel: impl Kernel) {
        #[target_feature(enable = "avx512f,avx512vl,avx512bw,avx512dq,avx512vnni,f16c")]
        fn compiled(cpu: Avx512Vnni, kernel: impl Kernel) {
            kernel.run(cpu);
        }
        // SAFETY: `detect` found these features.
        unsafe { compiled(self, kernel) }
    }
}

impl Cpu for Avx512Vnni {
    type Isa = Avx512Isa;
    const KEEPS_OFFSET: bool = true;
    const QUANTIZED_ROWS: usize = 6;

    #[inline(always)]
    fn isa(self) -> Avx512Isa {
        self.0
    }

    #[inline(always)]
    fn dot(self, sums: Ints<Self>, weights: Bytes<Self>, inputs: Ints<Self>) -> Ints<Self> {
        // SAFETY: `detect` found AVX-512 VNNI.
        unsafe { _mm512_dpbusd_epi32(sums.0, weights.0, inputs.0) }.into()
    }
}

/// Intel's desktops and laptops from Alder Lake.
#[derive(Clone, Copy)]
pub(crate) struct AvxVnni(Avx2Isa);

impl AvxVnni {
    pub fn detect() -> Option<Self> {
        Avx2Isa::new().filter(|_| is_x86_feature_detected!("avxvnni")).map(Self)
    }

    pub fn run(self, kernel: impl Kernel) {
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        fn compiled(cpu: AvxVnni, kernel: impl Kernel) {
            kernel.run(cpu);
        }
        // SAFETY: `detect` found these features.
        unsafe { compiled(self, kernel) }
    }
}

impl Cpu for AvxVnni {
    type Isa = Avx2Isa;
    const KEEPS_OFFSET: bool = true;
    const QUANTIZED_ROWS: usize = 6;

    #[inline(always)]
    fn isa(self) -> Avx2Isa {
        self.0
    }

    #[inline(always)]
    fn dot(self, sums: Ints<Self>, weights: Bytes<Self>, inputs: Ints<Self>) -> Ints<Self> {
        // SAFETY: `detect` found AVX-VNNI.
        unsafe { _mm256_dpbusd_avx_epi32(sums.0, weights.0, inputs.0) }.into()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Avx2(Avx2Isa);

impl Avx2 {
    pub fn detect() -> Option<Self> {
        Avx2Isa::new().map(Self)
    }

    pub fn run(self, kernel: impl Kernel) {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn compiled(cpu: Avx2, kernel: impl Kernel) {
            kernel.run(cpu);
        }
        // SAFETY: `detect` found these features.
        unsafe { compiled(self, kernel) }
    }
}

impl Cpu for Avx2 {
    type Isa = Avx2Isa;
    const KEEPS_OFFSET: bool = false;
    const QUANTIZED_ROWS: usize = 4;

    #[inline(always)]
    fn isa(self) -> Avx2Isa {
        self.0
    }

    /// AVX2 adds pairs of products in 16 bits, which weights with their offset would overflow. So
    /// each weight's magnitude is multiplied, and its sign goes to the input.
    #[inline(always)]
    fn dot(self, sums: Ints<Self>, weights: Bytes<Self>, inputs: Ints<Self>) -> Ints<Self> {
        // SAFETY: `detect` found AVX2.
        unsafe {
            let weights = _mm256_xor_si256(weights.0, _mm256_set1_epi8(WEIGHT_OFFSET as i8));
            let inputs = _mm256_sign_epi8(inputs.0, weights);
            let pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(weights), inputs);
            _mm256_add_epi32(sums.0, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))).into()
        }
    }
}
