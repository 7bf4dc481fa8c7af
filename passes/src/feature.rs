//! The parts of the IR that lowering takes away. Passes state their order in these terms.

use std::fmt;
use std::ops::{BitAnd, BitOr, Sub};

use sylvite_ir::op::{CoreOp, Family, LibraryOp, StrictOp};
use sylvite_ir::{Kernel, Memory, Node, Op, Scalar, Size, Space, Span, Stmt, Value};

/// The group-shared memory that Direct3D 12 gives a block.
pub const MAX_SHARED_BYTES: u64 = 32 << 10;

macro_rules! features {
    ($(#[doc = $doc:literal] $name:ident,)*) => {
        /// Something that a kernel may contain and that HLSL may lack.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Feature {
            $(#[doc = $doc] $name,)*
        }

        impl Feature {
            const ALL: &[(Feature, &str)] = &[$((Feature::$name, $doc)),*];
        }
    };
}

features! {
    /// vectors
    Vectors,
    /// predicated accesses
    Predicates,
    /// buffers or private arrays of mixed types
    MixedArrays,
    /// atomics with no instruction
    IrregularAtomics,
    /// Halide's intrinsics
    Intrinsics,
    /// float operations with no instruction
    FloatOps,
    /// arguments that are not seen as 32-bit
    HostTypes,
    /// shared arrays that must become words
    SharedLayout,
    /// shared arrays that would not fit with a word for each 16-bit element
    SharedHalves,
    /// bfloat16 values
    BFloat16,
    /// float16 values
    Float16,
    /// float16 operations with no instruction
    Float16Ops,
    /// arithmetic or casts on bool
    BoolArithmetic,
    /// 8-bit integers
    Int8,
    /// 16-bit integers
    Int16,
    /// Euclidean division
    Division,
    /// 64-bit division
    WideDivision,
    /// conversions between floats and 64-bit integers
    WideConversions,
    /// 64-bit integers
    Int64,
    /// atomics on 64-bit elements that are not declared as integers of that width
    WideAtomics,
    /// 64-bit atomic instructions
    Int64Atomics,
    /// atomics on arguments of narrow or mixed elements
    NarrowAtomics,
    /// atomic updates, or atomic arithmetic on floats
    AtomicLoops,
    /// compare-exchanges of floats
    FloatCompareExchange,
    /// float32 library functions with no instruction
    LibraryFunctions,
    /// strict float32 division
    StrictDivision,
    /// reinterpretations between doubles and 64-bit integers
    DoubleBits,
    /// arrays of lanes
    Lanes,
    /// wave operations
    Waves,
    /// float64 library functions
    DoubleFunctions,
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(Feature::ALL[*self as usize].1.trim())
    }
}

/// A set of [`Feature`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features(u64);

impl Features {
    /// The set of these features.
    pub fn new(features: &[Feature]) -> Features {
        Features(features.iter().fold(0, |set, &feature| set | 1 << feature as u32))
    }

    /// The features that are lowered last, after all optimisation. Any pass may introduce them without saying so.
    pub fn late() -> Features {
        use Feature::*;
        Features::new(&[AtomicLoops, FloatCompareExchange, LibraryFunctions, StrictDivision, DoubleBits])
    }

    /// The features that a kernel contains.
    pub fn of(kernel: &Kernel) -> Features {
        let mut all = Features::default();
        survey(kernel, |features, _| all = all | features);
        all
    }

    /// The first place where a kernel contains one of these features, and which.
    pub fn find_in(self, kernel: &Kernel) -> Option<(Feature, Span)> {
        let mut found = None;
        survey(kernel, |features, span| found = found.or((features & self).iter().next().map(|first| (first, span))));
        found
    }

    /// Whether the set has this feature.
    pub fn contains(self, feature: Feature) -> bool {
        self.0 >> feature as u32 & 1 == 1
    }

    /// Whether the set has no feature.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The features of the set.
    pub fn iter(self) -> impl Iterator<Item = Feature> {
        Feature::ALL.iter().map(|entry| entry.0).filter(move |&feature| self.contains(feature))
    }

    /// Every feature that is not in the set.
    pub fn complement(self) -> Features {
        Features((1 << Feature::ALL.len()) - 1) - self
    }

    fn with(self, feature: Feature, present: bool) -> Features {
        Features(self.0 | u64::from(present) << feature as u32)
    }
}

impl BitOr for Features {
    type Output = Features;

    fn bitor(self, other: Features) -> Features {
        Features(self.0 | other.0)
    }
}

impl BitAnd for Features {
    type Output = Features;

    fn bitand(self, other: Features) -> Features {
        Features(self.0 & other.0)
    }
}

impl Sub for Features {
    type Output = Features;

    fn sub(self, other: Features) -> Features {
        Features(self.0 & !other.0)
    }
}

/// Shows `note` the features of each value, statement and memory.
fn survey(kernel: &Kernel, mut note: impl FnMut(Features, Span)) {
    for value in kernel.values() {
        note(of_value(kernel, value), kernel.span_of(value));
    }
    for (id, stmt) in kernel.stmts() {
        note(of_stmt(kernel, stmt), kernel.stmt_span(id));
    }
    let shared = SharedMemory::of(kernel);
    for (_, memory) in kernel.memories() {
        let features = match memory.space {
            Space::Shared => shared.features_of(memory),
            space => Features::default()
                .with(Feature::MixedArrays, memory.mixed)
                .with(Feature::Lanes, space == Space::Lanes)
                .with(Feature::HostTypes, space.is_argument() && memory.element.bits() != 32),
        };
        note(features, memory.span);
    }
}

fn of_stmt(kernel: &Kernel, stmt: &Stmt) -> Features {
    use Feature::*;
    let (Some(place), Some(accessed)) = (stmt.place(), stmt.accessed()) else {
        return Features::default().with(Waves, matches!(stmt, Stmt::Wave { .. }));
    };
    if stmt.updates().is_none() {
        return Features::default().with(Predicates, place.predicate.is_some());
    }
    let (memory, ty) = (&kernel[place.memory], kernel.ty(accessed).scalar);
    if memory.space == Space::Private {
        return Features::new(&[IrregularAtomics]);
    }
    let of_form = match *stmt {
        Stmt::Atomic { op, .. } if !has_atomic_instruction(op, ty, memory) => Features::new(&[IrregularAtomics]),
        Stmt::Atomic { .. } => Features::default().with(AtomicLoops, ty.is_float()),
        Stmt::Exchange { expected, .. } => Features::default()
            .with(FloatCompareExchange, expected.is_some() && ty == Scalar::F32 && memory.space.is_argument()),
        _ => Features::new(&[AtomicLoops]),
    };
    let is_shared = memory.space == Space::Shared;
    let is_wide = ty.bits() == 64;
    let is_declared_wide = || match is_shared {
        true => ty.is_int() && !memory.mixed && !has_dynamic_size(kernel),
        false => memory.words.is_some(),
    };
    of_form
        .with(Int64Atomics, is_wide)
        .with(WideAtomics, is_wide && !is_declared_wide())
        .with(NarrowAtomics, !is_shared && has_narrow_elements(memory))
        .with(SharedLayout, is_shared && !has_shared_atomics(memory.element))
}

/// What the layout of each shared array depends on.
struct SharedMemory {
    /// How many arrays would go into a pool.
    poolable: usize,
    /// Whether they are too large if an 8-bit element takes a word, and a 16-bit one two bytes.
    bytes_overflow: bool,
    /// Whether they are too large if both take a word.
    halves_overflow: bool,
}

impl SharedMemory {
    fn of(kernel: &Kernel) -> SharedMemory {
        let (mut poolable, mut with_wide_bytes, mut with_wide_halves) = (0, 0, 0);
        for (_, memory) in kernel.memories().filter(|(_, memory)| memory.space == Space::Shared) {
            poolable += usize::from(!memory.extra);
            if let Size::Fixed(length) = memory.size {
                let own = u64::from(memory.element.bytes());
                with_wide_bytes += u64::from(length) * if own == 2 { own } else { own.max(4) };
                with_wide_halves += u64::from(length) * own.max(4);
            }
        }
        let [bytes_overflow, halves_overflow] = [with_wide_bytes, with_wide_halves].map(|size| size > MAX_SHARED_BYTES);
        SharedMemory { poolable, bytes_overflow, halves_overflow }
    }

    fn features_of(&self, memory: &Memory) -> Features {
        let can_shrink = matches!(memory.size, Size::Fixed(2..));
        // The runtime tells a shader only the total size, so a dynamic array must be the only one.
        let is_pool = self.poolable == 1 && memory.element == Scalar::U32;
        let needs_pool = matches!(memory.size, Size::Dynamic(_)) && !is_pool;
        let needs_packing = can_shrink && self.bytes_overflow && memory.element.bytes() == 1;
        Features::default()
            .with(Feature::SharedLayout, memory.mixed || needs_pool || needs_packing)
            .with(Feature::SharedHalves, can_shrink && self.halves_overflow && memory.element.bytes() <= 2)
    }
}

/// Whether the size of some shared array is known only at launch.
pub fn has_dynamic_size(kernel: &Kernel) -> bool {
    kernel.memories().any(|(_, memory)| matches!(memory.size, Size::Dynamic(_)))
}

/// Whether a shared array of this type can take atomics without becoming one of words.
pub fn has_shared_atomics(element: Scalar) -> bool {
    element.is_int() && element.bits() >= 32
}

/// Whether an argument is bound as a view of a format that is narrower than a word.
pub fn has_narrow_elements(memory: &Memory) -> bool {
    memory.host.bits() < 32 && memory.words.is_none()
}

fn of_value(kernel: &Kernel, value: Value) -> Features {
    let ty = kernel.ty(value);
    let features = match &kernel[value] {
        Node::Op(op, operands) => Features::of_operation(*op, ty.scalar, kernel.ty(operands[0]).scalar),
        Node::Uniform(_) => Features::of_type(ty.scalar).with(Feature::HostTypes, (8..32).contains(&ty.scalar.bits())),
        _ => Features::of_type(ty.scalar),
    };
    features.with(Feature::Vectors, ty.is_vector())
}

impl Features {
    pub(crate) fn of_type(ty: Scalar) -> Features {
        use Feature::*;
        use Scalar::*;
        Features::new(match ty {
            I8 | U8 => &[Int8],
            I16 | U16 => &[Int16],
            I64 | U64 => &[Int64],
            F16 => &[Float16],
            BF16 => &[BFloat16],
            _ => &[],
        })
    }

    /// The features of an operation with result type `to`, on a first operand of type `from`.
    pub(crate) fn of_operation(op: Op, to: Scalar, from: Scalar) -> Features {
        use Feature::*;
        use Scalar::*;
        // The manager asks this of every value after every pass, and most are arithmetic on words.
        if matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Min | Op::Max | Op::Shl | Op::Shr | Op::And)
            && matches!(to, I32 | U32)
        {
            return Features::default();
        }
        let wide = |ty: Scalar| matches!(ty, I64 | U64);
        let is_cast = op == Op::Cast;
        let crosses_double = (from == F64 && wide(to)) || (wide(from) && to == F64);
        Features::of_type(to)
            .with(Vectors, !op.is_lanewise())
            .with(Intrinsics, is_expanded(op, from))
            .with(FloatOps, lacks_float_instruction(op, from))
            .with(Float16Ops, (to == F16 || from == F16) && !has_half_instruction(op, to))
            .with(BoolArithmetic, (from == Bool && is_arithmetic(op)) || (is_cast && (to == Bool || from == Bool)))
            .with(LibraryFunctions, to == F32 && is_missing_function(op))
            .with(DoubleFunctions, to == F64 && op.is_approximate() && op != Op::FastInverse)
            .with(StrictDivision, to == F32 && op == Op::StrictDiv)
            .with(DoubleBits, op == Op::Reinterpret && crosses_double)
            .with(Division, matches!(op, Op::Div | Op::Mod) && to.is_int())
            .with(WideDivision, matches!(op, Op::Quot | Op::Rem) && wide(to))
            .with(WideConversions, is_cast && ((wide(to) && from.is_float()) || (to.is_float() && wide(from))))
    }
}

fn is_arithmetic(op: Op) -> bool {
    matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Mod | Op::Min | Op::Max | Op::Lt | Op::Le)
}

/// Whether this is an intrinsic, on a first operand of type `from`, that HLSL does not have.
pub fn is_expanded(op: Op, from: Scalar) -> bool {
    op.is_intrinsic()
        && !(op == Op::Abs && (from.is_float() || from == Scalar::I32))
        && (op, from) != (Op::Popcount, Scalar::U32)
}

/// Whether this is a library function that HLSL lacks, or computes too roughly.
fn is_missing_function(op: Op) -> bool {
    use LibraryOp::*;
    let Family::Library(function) = op.family() else { return false };
    match function {
        Asin | Acos | Atan | Atan2 | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh | Pow => true,
        Sqrt | Sin | Cos | Tan | Exp | Log | FastInverse | FastInverseSqrt => false,
    }
}

/// Whether HLSL lacks this operation on the float type `from`, or cannot be trusted with it.
pub fn lacks_float_instruction(op: Op, from: Scalar) -> bool {
    use StrictOp::*;
    match op.family() {
        Family::Strict(IsNan | IsInf | IsFinite | StrictMin | StrictMax | StrictLt | StrictLe | StrictEq) => true,
        Family::Strict(Fma) => from != Scalar::F64,
        Family::Strict(StrictAdd | StrictSub | StrictMul | StrictDiv) => false,
        Family::Core(op) => op == CoreOp::Mod && from.is_float(),
        Family::Rounding(_) | Family::Library(LibraryOp::FastInverse) => from == Scalar::F64,
        Family::Library(_) | Family::Vector(_) | Family::Intrinsic(_) | Family::Hardware(_) => false,
    }
}

/// Whether hardware with 16-bit floats does this operation, with result type `to`, exactly.
pub fn has_half_instruction(op: Op, to: Scalar) -> bool {
    use Op::*;
    match op {
        Cast => to == Scalar::F32,
        Add | Sub | Mul | StrictAdd | StrictSub | StrictMul | Min | Max | Abs | Select | Reinterpret => true,
        _ => op.is_comparison() || !op.is_lanewise(),
    }
}

/// Whether this atomic is worth keeping as an operation: it has an instruction, or a lowering that is better than that
/// of a general update.
pub fn has_atomic_instruction(op: Op, ty: Scalar, memory: &Memory) -> bool {
    match ty {
        Scalar::I32 | Scalar::U32 | Scalar::I64 | Scalar::U64 => op != Op::Mul && memory.space != Space::Private,
        Scalar::F32 => memory.space.is_argument(),
        _ => false,
    }
}
