//! What a target can do. The answers are Halide's, so that a schedule written against them carries over.

use sylvite_ir::{Scalar, Type};

use super::Feature::{self, *};
use super::{Arch, Target};

/// The features that ask for a shader model, from 6.0 upwards.
pub(super) const SHADER_MODELS: [Feature; 10] =
    [HlslSm60, HlslSm61, HlslSm62, HlslSm63, HlslSm64, HlslSm65, HlslSm66, HlslSm67, HlslSm68, HlslSm69];

/// Where a loop can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceApi {
    /// Wherever the enclosing loop runs.
    None,
    /// The CPU.
    Host,
    /// Whichever GPU API the target has.
    DefaultGpu,
    /// NVIDIA's CUDA.
    Cuda,
    /// OpenCL.
    OpenCl,
    /// Apple's Metal.
    Metal,
    /// Qualcomm's Hexagon DSP.
    Hexagon,
    /// Hexagon's DMA engine.
    HexagonDma,
    /// Direct3D 12 compute shaders, which Sylvite emits.
    D3D12Compute,
    /// Vulkan.
    Vulkan,
    /// WebGPU.
    WebGpu,
    /// The streaming mode of Arm's Scalable Matrix Extension.
    SmeStreaming,
}

impl Target {
    /// The shader model times ten: the lowest of `hlsl_sm60` to `hlsl_sm69` that is on, and otherwise 51.
    ///
    /// ```
    /// # use sylvite::target::Target;
    /// assert_eq!(Target::default().shader_model(), 51);
    /// assert_eq!("hlsl_sm66-hlsl_sm62".parse::<Target>()?.shader_model(), 62);
    /// # Ok::<(), sylvite::target::TargetError>(())
    /// ```
    pub fn shader_model(&self) -> u8 {
        for (model, feature) in (60..).zip(SHADER_MODELS) {
            if self.has_feature(feature) {
                return model;
            }
        }
        51
    }

    /// Whether any GPU API is on.
    pub fn has_gpu_feature(&self) -> bool {
        self.features_any_of(&[Cuda, OpenCl, Metal, D3D12Compute, Vulkan, WebGpu])
    }

    /// Whether loops can be scheduled on `api`.
    pub fn supports_device_api(&self, api: DeviceApi) -> bool {
        self.has_feature(match api {
            DeviceApi::None | DeviceApi::Host => return true,
            DeviceApi::DefaultGpu => return self.has_gpu_feature(),
            DeviceApi::Cuda => Cuda,
            DeviceApi::OpenCl => OpenCl,
            DeviceApi::Metal => Metal,
            DeviceApi::Hexagon => Hvx,
            DeviceApi::HexagonDma => HexagonDma,
            DeviceApi::D3D12Compute => D3D12Compute,
            DeviceApi::Vulkan => Vulkan,
            DeviceApi::WebGpu => WebGpu,
            DeviceApi::SmeStreaming => Sme2,
        })
    }

    /// Whether every device of the target has `ty`, so that buffers and scalar arguments may hold it.
    ///
    /// Inside a kernel Sylvite also accepts the types for which this is false, and emulates them where it must.
    ///
    /// ```
    /// # use sylvite::target::{Feature, Target};
    /// # use sylvite_ir::Scalar;
    /// let int64 = Scalar::I64.into();
    /// assert!(!Target::default().supports_type(int64));
    /// assert!(Target::default().with_feature(Feature::HlslSm60).supports_type(int64));
    /// ```
    pub fn supports_type(&self, ty: Type) -> bool {
        let needs = |api, extension| !self.has_feature(api) || self.has_feature(extension);
        let has_64_bits =
            !self.features_any_of(&[Metal, WebGpu]) && (!self.has_feature(D3D12Compute) || self.shader_model() >= 60);
        match ty.scalar {
            Scalar::F64 => has_64_bits && needs(OpenCl, ClDoubles) && needs(Vulkan, VulkanFloat64),
            Scalar::I64 | Scalar::U64 => has_64_bits && needs(Vulkan, VulkanInt64),
            _ => true,
        }
    }

    /// How many elements of `ty` fill one of the host's vector registers.
    ///
    /// `None` if the target [has unknowns](Self::has_unknowns), or for integers on Hexagon without `hvx`.
    ///
    /// ```
    /// # use sylvite::target::Target;
    /// # use sylvite_ir::Scalar;
    /// let target: Target = "x86-64-windows-avx2".parse()?;
    /// assert_eq!(target.natural_vector_size(Scalar::F32.into()), Some(8));
    /// # Ok::<(), sylvite::target::TargetError>(())
    /// ```
    pub fn natural_vector_size(&self, ty: Type) -> Option<u32> {
        if self.has_unknowns() {
            return None;
        }
        let is_float = ty.scalar.is_float();
        let element_bits = ty.scalar.bits().max(8);
        let is_scalable = |has_unit: bool| has_unit && self.vector_bits != 0;
        let register_bits = match self.arch {
            Arch::X86 => self.x86_register_bits(is_float),
            Arch::Arm if is_scalable(self.has_feature(Sve2) || is_float && self.has_feature(Sve)) => self.vector_bits,
            Arch::RiscV if is_scalable(self.has_feature(Rvv)) => self.vector_bits,
            Arch::RiscV => element_bits,
            Arch::Hexagon if is_float => element_bits,
            Arch::Hexagon => self.has_feature(Hvx).then_some(1024)?,
            Arch::Wasm if !self.has_feature(WasmSimd128) => element_bits,
            _ => 128,
        };
        Some(register_bits / element_bits)
    }

    fn x86_register_bits(&self, is_float: bool) -> u32 {
        // The first AVX-512, like the first AVX, widened only its float operations.
        let first_avx512 = self.features_any_of(&[Avx512, Avx512Knl]);
        let later_avx512 =
            self.features_any_of(&[Avx512Skylake, Avx512Cannonlake, Avx512SapphireRapids, Avx512Zen4, Avx512Zen5]);
        if later_avx512 || first_avx512 && is_float {
            512
        } else if first_avx512 || self.has_feature(Avx2) || self.has_feature(Avx) && is_float {
            256
        } else {
            128
        }
    }

    /// The largest buffer in bytes: 2<sup>63</sup> − 1 with `large_buffers` on 64 bits, else 2<sup>31</sup> − 1.
    pub fn maximum_buffer_size(&self) -> u64 {
        if self.bits == 64 && self.has_feature(LargeBuffers) { (1 << 63) - 1 } else { (1 << 31) - 1 }
    }
}
