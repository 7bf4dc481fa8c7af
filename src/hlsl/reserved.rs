//! The words that mean something to FXC or DXC.
//!
//! The lists come from trying each identifier in the binaries of both compilers on them, with the words of later
//! releases of DXC added. Intrinsics in lower case that the printer never calls, such as `transpose` and `normalize`,
//! are left out: they are natural names for a kernel, and both compilers take such an entry for an overload.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

/// Keywords, words that are set aside, and the functions that the printer calls. FXC ignores the case of some.
const IN_ANY_CASE: &str = "
    abs alignas alignof all and and_eq any asdouble asfloat asfloat16 asint asint16 asm asm_fragment asuint asuint16 auto
    bitand bitor break buffer byteaddressbuffer case catch cbuffer ceil center centroid char char16_t char32_t class
    column_major compile compile_fragment compl const const_cast constantbuffer constexpr continue cos countbits decl
    decltype default defined delete discard do dx dynamic_cast else enum exp exp2 explicit export ext_result_id ext_type
    extern f16tof32 f32tof16 false firstbithigh firstbitlow floor fma for friend fxgroup globallycoherent goto
    groupshared hlsl if in indices inline inout interface line lineadj linear log log2 long matrix max min mutable
    namespace new noexcept nointerpolation noperspective not not_eq nullptr operator or or_eq out packoffset pass payload
    pixelfragment pixelshader point precise primitives private protected public rcp register reinterpret_cast
    reordercoherent return round row_major rsqrt rwbuffer rwbyteaddressbuffer rwstructuredbuffer rwtexture1d rwtexture2d
    rwtexture3d sample sampler sampler1d sampler2d sampler3d sampler_state samplercube samplerstate select shared short
    signed sin sizeof snorm spirv sqrt stateblock stateblock_state static static_assert static_cast std string struct
    structuredbuffer switch tan tbuffer technique technique10 technique11 template texture texture1d texture2d texture3d
    texturecube this thread_local throw triangle triangleadj true trunc try typedef typeid typename typeof uniform union
    unorm unsigned using vector vertexfragment vertexshader vertices virtual vk void volatile wchar_t while xor xor_eq";

const OBJECTS: &str = "
    AppendStructuredBuffer BlendState BuiltInTriangleIntersectionAttributes CompileShader ComputeShader
    ConsumeStructuredBuffer DepthStencilState DepthStencilView DispatchNodeInputRecord DomainShader EmptyNodeInput
    EmptyNodeOutput EmptyNodeOutputArray FeedbackTexture2D FeedbackTexture2DArray GeometryShader GlobalRootSignature
    GroupNodeInputRecords GroupNodeOutputRecords HullShader InputPatch LineStream LocalRootSignature NodeOutput
    NodeOutputArray OutputPatch PointStream ProceduralPrimitiveHitGroup RWDispatchNodeInputRecord RWGroupNodeInputRecords
    RWTexture1DArray RWTexture2DArray RWTexture2DMS RWTexture2DMSArray RWThreadNodeInputRecord RasterizerState RayDesc
    RayQuery RaytracingAccelerationStructure RaytracingPipelineConfig RaytracingPipelineConfig1 RaytracingShaderConfig
    RenderTargetView ResourceDescriptorHeap SamplerComparisonState SamplerDescriptorHeap StateObjectConfig
    SubobjectToExportsAssociation SubpassInput SubpassInputMS Texture1DArray Texture2DArray Texture2DMS Texture2DMSArray
    TextureBuffer TextureCubeArray ThreadNodeInputRecord ThreadNodeOutputRecords TriangleHitGroup TriangleStream";

const INTRINSICS: &str = "
    AcceptHitAndEndSearch AddUint64 AllMemoryBarrier AllMemoryBarrierWithGroupSync Barrier CallShader
    CheckAccessFullyMapped D3DCOLORtoUBYTE4 DeviceMemoryBarrier DeviceMemoryBarrierWithGroupSync DispatchMesh
    DispatchRaysDimensions DispatchRaysIndex EvaluateAttributeAtSample EvaluateAttributeCentroid EvaluateAttributeSnapped
    GeometryIndex GetAttributeAtVertex GetRemainingRecursionLevels GetRenderTargetSampleCount GetRenderTargetSamplePosition
    GroupMemoryBarrier GroupMemoryBarrierWithGroupSync HitKind IgnoreHit InstanceID InstanceIndex IsHelperLane
    NonUniformResourceIndex ObjectRayDirection ObjectRayOrigin ObjectToWorld ObjectToWorld3x4 ObjectToWorld4x3
    PrimitiveIndex ProcessIsolineTessFactors QuadAll QuadAny RayFlags RayTCurrent RayTMin ReportHit SetMeshOutputCounts
    TraceRay WaveGetLaneCount WaveGetLaneIndex WaveIsFirstLane WaveMatch WorldRayDirection WorldRayOrigin WorldToObject
    WorldToObject3x4 WorldToObject4x3";

/// Predefined macros, the one that Sylvite defines, and the keywords that DXC has from C.
const MACROS_AND_C_KEYWORDS: &str = "
    D3D10_COMPILER D3DX D3DX_VERSION DIRECT3D HALIDE_D3D12_SM HLSL_VERSION NULL
    _Alignas _Alignof _Atomic _Complex _Decimal128 _Decimal32 _Decimal64 _Generic _Imaginary _Nonnull _Noreturn
    _Null_unspecified _Nullable _Pragma _Static_assert _Thread_local";

/// Each starts a family of macros, objects, constants or intrinsics.
const PREFIXES: &str = "
    __ BARRIER_SEMANTIC_FLAG CANDIDATE_ COMMITTED_ HIT_KIND_ Interlocked MEMORY_TYPE_FLAG Process2DQuadTessFactors
    ProcessQuadTessFactors ProcessTriTessFactors QuadRead RAYQUERY_FLAG RAYTRACING_PIPELINE_FLAG RAY_FLAG RasterizerOrdered
    SAMPLER_FEEDBACK_ STATE_OBJECT_FLAG WaveActive WaveMultiPrefix WavePrefix WaveReadLane";

/// Each starts a family of types, such as `float`, `float4x4` and `float16_t2`.
const TYPE_STEMS: &[&str] = &["bool", "int", "uint", "dword", "half", "float", "double"];

/// Whether an entry point cannot have this name.
pub fn is_reserved(name: &str) -> bool {
    let mut exact_words = [OBJECTS, INTRINSICS, MACROS_AND_C_KEYWORDS].into_iter().flat_map(str::split_whitespace);
    let mut prefixes = PREFIXES.split_whitespace();
    let may_be_listed = !name.starts_with(|first: char| first.is_ascii_lowercase());
    is_keyword(name)
        || (may_be_listed && (exact_words.any(|word| word == name) || prefixes.any(|prefix| name.starts_with(prefix))))
}

/// Whether a name is reserved in any case. No other reserved word starts with a small letter.
pub fn is_keyword(name: &str) -> bool {
    static WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| IN_ANY_CASE.split_whitespace().collect());
    let name = name.to_ascii_lowercase();
    WORDS.contains(name.as_str()) || is_numeric_type(&name)
}

fn is_numeric_type(name: &str) -> bool {
    let precisions = ["min10", "min12", "min16"];
    let name = precisions.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    let Some(rest) = TYPE_STEMS.iter().find_map(|stem| name.strip_prefix(stem)) else { return false };
    let sizes = rest.replace("_t", "").replace("_packed", "");
    sizes.chars().all(|letter| letter.is_ascii_digit() || letter == 'x')
}
