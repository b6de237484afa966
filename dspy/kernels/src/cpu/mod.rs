//! Runs a kernel with the best instructions that this CPU has.

#[cfg(target_arch = "aarch64")]
mod arm;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

use rten_simd::Isa;

use self::portable::Portable;
use crate::threads::map_in_parallel;

pub(crate) type Floats<C> = <<C as Cpu>::Isa as Isa>::F32;
pub(crate) type Ints<C> = <<C as Cpu>::Isa as Isa>::I32;
pub(crate) type Bytes<C> = <<C as Cpu>::Isa as Isa>::U8;

/// What is added to a signed weight to store it in an unsigned byte.
pub(crate) const WEIGHT_OFFSET: u8 = 128;

/// A set of instructions. A value of the type proves that this CPU has them.
pub(crate) trait Cpu: Copy {
    type Isa: Isa;
    /// Whether [`dot`](Self::dot) leaves [`WEIGHT_OFFSET`] in the weights, for its caller to undo.
    const KEEPS_OFFSET: bool;
    /// For how many rows of the input the registers can hold sums, in a quantized product.
    const QUANTIZED_ROWS: usize;

    fn isa(self) -> Self::Isa;

    /// Adds to each lane the dot product of its four weights with the lane's four signed bytes of
    /// `inputs`, none of which is -128.
    fn dot(self, sums: Ints<Self>, weights: Bytes<Self>, inputs: Ints<Self>) -> Ints<Self>;
}

/// Work that is compiled once for each [`Cpu`].
///
/// `run` and all that it calls in its loops must be `#[inline(always)]`. A function that is not
/// inlined is compiled without the instructions, and is many times slower.
pub(crate) trait Kernel {
    fn run<C: Cpu>(self, cpu: C);
}

#[derive(Clone, Copy)]
pub(crate) enum Instructions {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(x86::Avx512Vnni),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(x86::AvxVnni),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "aarch64")]
    NeonDot(arm::NeonDot),
    Portable,
}

/// `DSPY_INSTRUCTIONS` may name a lesser set, to measure what another CPU would get.
static CHOSEN: LazyLock<Instructions> = LazyLock::new(|| {
    let wanted = std::env::var("DSPY_INSTRUCTIONS").unwrap_or_default();
    let available = Instructions::available();
    available.iter().find(|(name, _)| *name == wanted).unwrap_or(&available[0]).1
});

impl Instructions {
    /// Those that this CPU has, with their names, best first.
    pub fn available() -> Vec<(&'static str, Self)> {
        let all = [
            #[cfg(target_arch = "x86_64")]
            ("avx512-vnni", x86::Avx512Vnni::detect().map(Self::Avx512Vnni)),
            #[cfg(target_arch = "x86_64")]
            ("avx-vnni", x86::AvxVnni::detect().map(Self::AvxVnni)),
            #[cfg(target_arch = "x86_64")]
            ("avx2", x86::Avx2::detect().map(Self::Avx2)),
            #[cfg(target_arch = "aarch64")]
            ("neon-dot", arm::NeonDot::detect().map(Self::NeonDot)),
            ("portable", Some(Self::Portable)),
        ];
        all.into_iter().filter_map(|(name, found)| Some((name, found?))).collect()
    }

    pub fn chosen() -> Self {
        *CHOSEN
    }

    /// Shares the kernels among the threads.
    pub fn run_all(self, kernels: Vec<impl Kernel + Send>) {
        map_in_parallel(kernels, |kernel| self.run(kernel));
    }

    fn run(self, kernel: impl Kernel) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vnni(cpu) => cpu.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::AvxVnni(cpu) => cpu.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(cpu) => cpu.run(kernel),
            #[cfg(target_arch = "aarch64")]
            Self::NeonDot(cpu) => cpu.run(kernel),
            Self::Portable => kernel.run(Portable),
        }
    }
}
