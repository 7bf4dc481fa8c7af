//! The words of a target string, each with the enum it stands for.

use std::fmt;

/// Declares an enum whose variants are spelled as words in a target string.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`", $word, "`")] $variant,)*
        }

        impl $name {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The word for this value in a target string.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }

            /// The value that a word of a target string stands for.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.name() == name)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}

words! {
    /// An operating system.
    Os {
        Unknown = "os_unknown",
        Linux = "linux",
        Windows = "windows",
        Osx = "osx",
        Android = "android",
        Ios = "ios",
        Qurt = "qurt",
        NoOs = "noos",
        Fuchsia = "fuchsia",
        WasmRuntime = "wasmrt",
    }
}

words! {
    /// A processor architecture.
    Arch {
        Unknown = "arch_unknown",
        X86 = "x86",
        Arm = "arm",
        Hexagon = "hexagon",
        PowerPc = "powerpc",
        Wasm = "wasm",
        RiscV = "riscv",
    }
}

words! {
    /// The processor that host code is tuned for.
    Processor {
        Generic = "tune_generic",
        Amdfam10 = "tune_amdfam10",
        Bdver1 = "tune_bdver1",
        Bdver2 = "tune_bdver2",
        Bdver3 = "tune_bdver3",
        Bdver4 = "tune_bdver4",
        Btver1 = "tune_btver1",
        Btver2 = "tune_btver2",
        K8 = "tune_k8",
        K8Sse3 = "tune_k8_sse3",
        Znver1 = "tune_znver1",
        Znver2 = "tune_znver2",
        Znver3 = "tune_znver3",
        Znver4 = "tune_znver4",
        Znver5 = "tune_znver5",
    }
}

words! {
    /// An optional feature, as in Halide 21 and Halide's main branch. Ordered by name, as target strings list them.
    Feature {
        ArmDotProd = "arm_dot_prod",
        ArmFp16 = "arm_fp16",
        Armv7s = "armv7s",
        Armv81a = "armv81a",
        Armv82a = "armv82a",
        Armv83a = "armv83a",
        Armv84a = "armv84a",
        Armv85a = "armv85a",
        Armv86a = "armv86a",
        Armv87a = "armv87a",
        Armv88a = "armv88a",
        Armv89a = "armv89a",
        Armv8a = "armv8a",
        Asan = "asan",
        Avx = "avx",
        Avx10_1 = "avx10_1",
        Avx2 = "avx2",
        Avx512 = "avx512",
        Avx512Cannonlake = "avx512_cannonlake",
        Avx512Knl = "avx512_knl",
        Avx512SapphireRapids = "avx512_sapphirerapids",
        Avx512Skylake = "avx512_skylake",
        Avx512Zen4 = "avx512_zen4",
        Avx512Zen5 = "avx512_zen5",
        AvxVnni = "avxvnni",
        CPlusPlusNameMangling = "c_plus_plus_name_mangling",
        CheckUnsafePromises = "check_unsafe_promises",
        ClAtomics64 = "cl_atomics64",
        ClDoubles = "cl_doubles",
        ClHalf = "cl_half",
        Cuda = "cuda",
        CudaCapability100 = "cuda_capability_100",
        CudaCapability120 = "cuda_capability_120",
        CudaCapability30 = "cuda_capability_30",
        CudaCapability32 = "cuda_capability_32",
        CudaCapability35 = "cuda_capability_35",
        CudaCapability50 = "cuda_capability_50",
        CudaCapability61 = "cuda_capability_61",
        CudaCapability70 = "cuda_capability_70",
        CudaCapability75 = "cuda_capability_75",
        CudaCapability80 = "cuda_capability_80",
        CudaCapability86 = "cuda_capability_86",
        CudaCapability89 = "cuda_capability_89",
        CudaCapability90 = "cuda_capability_90",
        D3D12Compute = "d3d12compute",
        Debug = "debug",
        Egl = "egl",
        EmbedBitcode = "embed_bitcode",
        EnableBacktraces = "enable_backtraces",
        EnableLlvmLoopOpt = "enable_llvm_loop_opt",
        F16c = "f16c",
        Fma = "fma",
        Fma4 = "fma4",
        FuzzFloatStores = "fuzz_float_stores",
        HexagonDma = "hexagon_dma",
        HlslSm60 = "hlsl_sm60",
        HlslSm61 = "hlsl_sm61",
        HlslSm62 = "hlsl_sm62",
        HlslSm63 = "hlsl_sm63",
        HlslSm64 = "hlsl_sm64",
        HlslSm65 = "hlsl_sm65",
        HlslSm66 = "hlsl_sm66",
        HlslSm67 = "hlsl_sm67",
        HlslSm68 = "hlsl_sm68",
        HlslSm69 = "hlsl_sm69",
        Hvx = "hvx",
        HvxV62 = "hvx_v62",
        HvxV65 = "hvx_v65",
        HvxV66 = "hvx_v66",
        HvxV68 = "hvx_v68",
        Jit = "jit",
        LargeBuffers = "large_buffers",
        LlvmLargeCodeModel = "llvm_large_code_model",
        Metal = "metal",
        Msan = "msan",
        NoAsserts = "no_asserts",
        NoBoundsQuery = "no_bounds_query",
        NoNeon = "no_neon",
        NoRuntime = "no_runtime",
        OpenCl = "opencl",
        PowerArch207 = "power_arch_2_07",
        Profile = "profile",
        ProfileByTimer = "profile_by_timer",
        Rvv = "rvv",
        SanitizerCoverage = "sanitizer_coverage",
        Semihosting = "semihosting",
        Simulator = "simulator",
        Sme2 = "sme2",
        SmeSvl1024 = "sme_svl1024",
        SmeSvl128 = "sme_svl128",
        SmeSvl2048 = "sme_svl2048",
        SmeSvl256 = "sme_svl256",
        SmeSvl512 = "sme_svl512",
        SoftFloatAbi = "soft_float_abi",
        Spirv = "spirv",
        Sse41 = "sse41",
        StrictFloat = "strict_float",
        Sve = "sve",
        Sve2 = "sve2",
        TraceLoads = "trace_loads",
        TracePipeline = "trace_pipeline",
        TraceRealizations = "trace_realizations",
        TraceStores = "trace_stores",
        Tsan = "tsan",
        UserContext = "user_context",
        VulkanFloat16 = "vk_float16",
        VulkanFloat64 = "vk_float64",
        VulkanInt16 = "vk_int16",
        VulkanInt64 = "vk_int64",
        VulkanInt8 = "vk_int8",
        VulkanV10 = "vk_v10",
        VulkanV12 = "vk_v12",
        VulkanV13 = "vk_v13",
        Vsx = "vsx",
        Vulkan = "vulkan",
        WasmBulkMemory = "wasm_bulk_memory",
        WasmMvpOnly = "wasm_mvponly",
        WasmSimd128 = "wasm_simd128",
        WasmThreads = "wasm_threads",
        WebGpu = "webgpu",
        X86Apx = "x86apx",
    }
}
