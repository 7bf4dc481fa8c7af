//! The parts of the IR that lowering takes away. Passes state their order in these terms.

use std::fmt;
use std::ops::{BitAnd, BitOr, Sub};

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
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(Feature::ALL[*self as usize].1.trim())
    }
}

/// A set of [`Feature`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features(u32);

impl Features {
    /// The set of these features.
    pub fn new(features: &[Feature]) -> Features {
        Features(features.iter().fold(0, |set, &feature| set | 1 << feature as u32))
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
        Features(self.0 | u32::from(present) << feature as u32)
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

fn survey(kernel: &Kernel, mut note: impl FnMut(Features, Span)) {
    use Feature::*;
    let none = Features::default();
    for value in kernel.values() {
        note(of_value(kernel, value), kernel.span_of(value));
    }
    for (id, stmt) in kernel.stmts() {
        let Some(place) = stmt.place() else { continue };
        let memory = &kernel[place.memory];
        let is_atomic = stmt.updates().is_some();
        let on_words = matches!(memory.element, Scalar::I32 | Scalar::U32);
        let irregular = match stmt {
            Stmt::Atomic { op, value, .. } => !has_atomic_instruction(*op, kernel.ty(*value).scalar, memory),
            _ => is_atomic && memory.space == Space::Private,
        };
        let features = (none.with(Predicates, place.predicate.is_some()).with(IrregularAtomics, irregular))
            .with(SharedLayout, is_atomic && memory.space == Space::Shared && !on_words);
        note(features, kernel.stmt_span(id));
    }
    let shared = kernel.memories().filter(|(_, memory)| memory.space == Space::Shared).count();
    let [too_many_bytes, too_many_halves] = [2, 4].map(|half| unpacked_shared_bytes(kernel, half) > MAX_SHARED_BYTES);
    for (_, memory) in kernel.memories() {
        let can_shrink = memory.space == Space::Shared && matches!(memory.size, Size::Fixed(2..));
        // The runtime tells a shader only the total size, so a dynamic array must be the only one.
        let unpooled = matches!(memory.size, Size::Dynamic(_)) && (shared > 1 || memory.element != Scalar::U32);
        let features = (none.with(MixedArrays, memory.mixed && memory.space != Space::Shared))
            .with(SharedLayout, memory.space == Space::Shared && (memory.mixed || unpooled))
            .with(SharedLayout, can_shrink && too_many_bytes && memory.element.bytes() == 1)
            .with(SharedHalves, can_shrink && too_many_halves && memory.element.bytes() <= 2)
            .with(HostTypes, memory.space.is_argument() && memory.element.bits() != 32);
        note(features, memory.span);
    }
}

/// The size of the shared arrays if an 8-bit element takes a word, and a 16-bit one `half` bytes.
fn unpacked_shared_bytes(kernel: &Kernel, half: u32) -> u64 {
    let bytes = |(_, memory): (_, &Memory)| match (memory.space, memory.size, memory.element.bytes()) {
        (Space::Shared, Size::Fixed(length), own) => {
            u64::from(length) * u64::from(if own == 2 { half } else { own.max(4) })
        }
        _ => 0,
    };
    kernel.memories().map(bytes).sum()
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
        let wide = |ty: Scalar| matches!(ty, I64 | U64);
        let is_cast = op == Op::Cast;
        Features::of_type(to)
            .with(Vectors, !op.is_lanewise())
            .with(Intrinsics, is_expanded(op, from))
            .with(FloatOps, lacks_float_instruction(op, from))
            .with(Float16Ops, (to == F16 || from == F16) && !has_half_instruction(op, to))
            .with(BoolArithmetic, (from == Bool && is_arithmetic(op)) || (is_cast && (to == Bool || from == Bool)))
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

/// Whether HLSL lacks this operation on the float type `from`, or cannot be trusted with it.
pub fn lacks_float_instruction(op: Op, from: Scalar) -> bool {
    use Op::*;
    match op {
        IsNan | IsInf | IsFinite | StrictMin | StrictMax | StrictLt | StrictLe | StrictEq => true,
        Mod => from.is_float(),
        Fma => from != Scalar::F64,
        _ => from == Scalar::F64 && (op.is_approximate() || matches!(op, Floor | Ceil | Round | Trunc)),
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

/// Whether the printer can write this atomic as it is: as an instruction, or for floats as a loop of exchanges.
pub fn has_atomic_instruction(op: Op, ty: Scalar, memory: &Memory) -> bool {
    match ty {
        Scalar::I32 | Scalar::U32 => op != Op::Mul && memory.space != Space::Private,
        Scalar::F32 => memory.space.is_argument(),
        _ => false,
    }
}
