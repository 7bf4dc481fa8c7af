use sylvite_ir::Scalar::{F64, I32, I64, U32, U64};
use sylvite_ir::{
    Error, Expr, Kernel, Node, Op, Result, Rewrite, Rewriter, Scalar, Site, Size, Stmt, StmtId, Type, Value,
};

use super::bits::{self, sign_mask};
use super::scalarize::Scalarize;
use crate::{Context, pass};

pass! {
    /// Emulates 64-bit integers on pairs of 32-bit words.
    ///
    /// A widened operand's high word is zero or its sign, which folds, so a widening multiplication costs only the
    /// partial products of the low words.
    ///
    /// ```text
    /// out[0] = u32((u64(a) + u64(b)) >> 32)    // a and b are u32
    /// ```
    /// becomes
    /// ```text
    /// out[0] = select(a + b < a, 1u32, 0u32)
    /// ```
    pub struct WideInts = "wide-ints", run,
    after: [Vectors, Intrinsics, HostTypes, SharedLayout, BoolArithmetic, Division, WideDivision, WideConversions,
            Int64Atomics],
    removes: [Int64], only_for: [Int64]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    // Pairs are made as two-lane vectors, which leaves the splitting of branches and loops to one place.
    kernel.rewrite(&WideInts)?.rewrite(&Scalarize)
}

fn is_wide(ty: Scalar) -> bool {
    matches!(ty, I64 | U64)
}

#[derive(Clone, Copy)]
struct Pair<'b> {
    low: Expr<'b>,
    high: Expr<'b>,
}

impl<'b> Pair<'b> {
    fn of(vector: Expr<'b>) -> Pair<'b> {
        Pair { low: vector.lane(0), high: vector.lane(1) }
    }

    fn vector(self) -> Expr<'b> {
        self.low.builder().op(Op::Concat, &[self.low, self.high])
    }

    fn zip(self, other: Pair<'b>, combine: impl Fn(Expr<'b>, Expr<'b>) -> Expr<'b>) -> Pair<'b> {
        Pair { low: combine(self.low, other.low), high: combine(self.high, other.high) }
    }

    fn choose(self, condition: Expr<'b>, otherwise: Pair<'b>) -> Pair<'b> {
        self.zip(otherwise, |then, otherwise| condition.select(then, otherwise))
    }

    /// The high word with the signedness of `ty`.
    fn top(self, ty: Scalar) -> Expr<'b> {
        self.high.cast(if ty.is_signed() { I32 } else { U32 })
    }

    /// `Lt` or `Le`.
    fn compare(self, op: Op, other: Pair<'b>, ty: Scalar) -> Expr<'b> {
        self.top(ty).lt(other.top(ty)) | (self.high.eq(other.high) & self.low.binary(op, other.low))
    }

    fn shift(self, op: Op, amount: Expr<'b>, ty: Scalar) -> Pair<'b> {
        // Word shifts take the amount modulo 32. Shifting by 1 and then by 31 - n is a shift by 32 - n, even for n = 0.
        let (by, far) = (amount & 31, (amount & 32).ne(0));
        let across = |word: Expr<'b>, op: Op| match by.as_int() {
            Some(0) => word.like(0),
            Some(places) => word.binary(op, 32 - places),
            None => word.binary(op, 1).binary(op, by ^ 31),
        };
        if op == Op::Shl {
            let near = Pair { low: self.low << by, high: (self.high << by) | across(self.low, Op::Shr) };
            return Pair { low: by.like(0), high: near.low }.choose(far, near);
        }
        let top = self.top(ty);
        let near =
            Pair { low: (self.low >> by) | across(self.high, Op::Shl), high: (top >> by.cast(top.scalar())).cast(U32) };
        Pair { low: near.high, high: sign_mask(top).cast(U32) }.choose(far, near)
    }
}

/// An operation whose operands are all 64-bit integers of type `ty`.
fn arithmetic<'b>(op: Op, a: Pair<'b>, b: Pair<'b>, ty: Scalar) -> Expr<'b> {
    let one_if = |condition: Expr<'b>| condition.select(a.low.like(1), 0);
    let pair = match op {
        Op::Eq => return a.low.eq(b.low) & a.high.eq(b.high),
        Op::Ne => return a.low.ne(b.low) | a.high.ne(b.high),
        Op::Lt | Op::Le => return a.compare(op, b, ty),
        Op::Add => Pair { low: a.low + b.low, high: a.high + b.high + one_if((a.low + b.low).lt(a.low)) },
        Op::Sub => Pair { low: a.low - b.low, high: a.high - b.high - one_if(a.low.lt(b.low)) },
        Op::Mul => {
            Pair { low: a.low * b.low, high: bits::multiply_high(a.low, b.low) + a.low * b.high + a.high * b.low }
        }
        Op::Min => a.choose(a.compare(Op::Lt, b, ty), b),
        Op::Max => b.choose(a.compare(Op::Lt, b, ty), a),
        Op::Shl | Op::Shr => a.shift(op, b.low, ty),
        Op::Not => a.zip(a, |word, _| !word),
        _ => a.zip(b, |left, right| left.binary(op, right)),
    };
    pair.vector()
}

impl Rewrite for WideInts {
    fn begin(&self, rewriter: &Rewriter) {
        for (id, _) in rewriter.old.memories().filter(|(_, memory)| is_wide(memory.element)) {
            rewriter.new.edit_memory(id, |memory| {
                memory.retype(U32);
                if let Size::Fixed(length) = &mut memory.size {
                    *length = length.saturating_mul(2);
                }
            });
        }
    }

    fn retype(&self, ty: Type) -> Type {
        if is_wide(ty.scalar) { U32.lanes(2) } else { ty }
    }

    fn leaf<'b>(&self, rewriter: &Rewriter<'b>, old: Value) -> Option<Expr<'b>> {
        let (kernel, b) = (rewriter.old, rewriter.new);
        match kernel[old] {
            _ if !is_wide(kernel.ty(old).scalar) => None,
            Node::Const(constant) => {
                Some(Pair { low: b.int(U32, constant.bits()), high: b.int(U32, constant.bits() >> 32) }.vector())
            }
            _ => {
                let message = format!("`{}` is a 64-bit scalar", kernel.name_of(old).unwrap_or_default());
                b.fail(Error::new(message).with_help("target hlsl_sm60, or pass two 32-bit halves"));
                Some(b.var(U32.lanes(2)))
            }
        }
    }

    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        let Site { op, operands, rewriter, .. } = site;
        let (from, to) = (rewriter.old.ty(rewriter.old[site.old].operands()[0]).scalar, site.ty.scalar);
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        Some(match (op, is_wide(from), is_wide(to)) {
            (_, false, false) => return None,
            (Op::Select, ..) => Pair::of(operands[1]).choose(first, Pair::of(last)).vector(),
            (Op::Cast | Op::Reinterpret, true, true) => first,
            (Op::Reinterpret, ..) if to == F64 => first.lane(0).binary(Op::DoubleFromWords, first.lane(1)),
            (Op::Reinterpret, ..) => Pair { low: first.unary(Op::LowWord), high: first.unary(Op::HighWord) }.vector(),
            (Op::Cast, true, _) => first.lane(0).cast(to),
            (Op::Cast, ..) => Pair { low: first.cast(U32), high: sign_mask(first).cast(U32) }.vector(),
            _ => arithmetic(op, Pair::of(first), Pair::of(last), from),
        })
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (old, b) = (rewriter.old, rewriter.new);
        match old[id] {
            Stmt::Load { result, ref place, .. } if is_wide(old.ty(result).scalar) => {
                let place = rewriter.place(place);
                let words: Vec<Expr> = bits::subdivide(b, &place, 2).map(|word| b.load(word, U32)).collect();
                rewriter.bind(result, b.op(Op::Concat, &words));
            }
            Stmt::Store { ref place, value } if is_wide(old.ty(value).scalar) => {
                let (place, pair) = (rewriter.place(place), rewriter.value(value));
                for (word, lane) in bits::subdivide(b, &place, 2).zip(0..) {
                    b.store(word, pair.lane(lane));
                }
            }
            _ if old[id].accessed().is_some_and(|value| is_wide(old.ty(value).scalar)) => {
                let error = Error::new("an atomic on a private array of 64-bit integers cannot be split into words");
                b.fail(error.with_help("run `atomics` first"));
            }
            _ => rewriter.copy(id),
        }
    }
}
