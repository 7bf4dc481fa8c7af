use sylvite_ir::Scalar::{F64, I32, I64, U32, U64};
use sylvite_ir::op::{CoreOp, Family};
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

    fn choose(self, condition: Expr<'b>, otherwise: Pair<'b>) -> Pair<'b> {
        Pair { low: condition.select(self.low, otherwise.low), high: condition.select(self.high, otherwise.high) }
    }

    /// The high word with the signedness of `ty`.
    fn top(self, ty: Scalar) -> Expr<'b> {
        self.high.cast(if ty.is_signed() { I32 } else { U32 })
    }

    /// `Lt` or `Le`.
    fn compare(self, op: Op, other: Pair<'b>, ty: Scalar) -> Expr<'b> {
        self.top(ty).lt(other.top(ty)) | (self.high.eq(other.high) & self.low.binary(op, other.low))
    }

    fn shift_left(self, amount: Expr<'b>) -> Pair<'b> {
        let (in_word, crosses_words) = (amount & 31, (amount & 32).ne(0));
        let near = Pair { low: self.low << in_word, high: (self.high << in_word) | spill(self.low, Op::Shr, in_word) };
        let far = Pair { low: amount.like(0), high: near.low };
        far.choose(crosses_words, near)
    }

    fn shift_right(self, amount: Expr<'b>, ty: Scalar) -> Pair<'b> {
        let (in_word, crosses_words) = (amount & 31, (amount & 32).ne(0));
        let top = self.top(ty);
        let low = (self.low >> in_word) | spill(self.high, Op::Shl, in_word);
        let near = Pair { low, high: (top >> in_word.cast(top.scalar())).cast(U32) };
        let far = Pair { low: near.high, high: sign_mask(top).cast(U32) };
        far.choose(crosses_words, near)
    }
}

/// The bits that leave a word which is shifted by 0 to 31 places, where they land in its neighbour. That is a shift by
/// 32 less the amount, in the `opposite` direction.
fn spill<'b>(word: Expr<'b>, opposite: Op, amount: Expr<'b>) -> Expr<'b> {
    match amount.as_int() {
        Some(0) => word.like(0),
        Some(places) => word.binary(opposite, 32 - places),
        // Word shifts take the amount modulo 32, so this goes in two steps, which is right even for 0.
        None => word.binary(opposite, 1).binary(opposite, amount ^ 31),
    }
}

/// An operation whose operands are all 64-bit integers of type `ty`.
fn arithmetic<'b>(op: CoreOp, a: Pair<'b>, b: Pair<'b>, ty: Scalar) -> Expr<'b> {
    use CoreOp::*;
    let one_if = |condition: Expr<'b>| condition.select(a.low.like(1), 0);
    let pair = match op {
        Eq => return a.low.eq(b.low) & a.high.eq(b.high),
        Ne => return a.low.ne(b.low) | a.high.ne(b.high),
        Lt => return a.compare(Op::Lt, b, ty),
        Le => return a.compare(Op::Le, b, ty),
        Add => {
            let low = a.low + b.low;
            Pair { low, high: a.high + b.high + one_if(low.lt(a.low)) }
        }
        Sub => Pair { low: a.low - b.low, high: a.high - b.high - one_if(a.low.lt(b.low)) },
        Mul => Pair { low: a.low * b.low, high: bits::multiply_high(a.low, b.low) + a.low * b.high + a.high * b.low },
        Min => a.choose(a.compare(Op::Lt, b, ty), b),
        Max => b.choose(a.compare(Op::Lt, b, ty), a),
        Shl => a.shift_left(b.low),
        Shr => a.shift_right(b.low, ty),
        Not => Pair { low: !a.low, high: !a.high },
        And => Pair { low: a.low & b.low, high: a.high & b.high },
        Or => Pair { low: a.low | b.low, high: a.high | b.high },
        Xor => Pair { low: a.low ^ b.low, high: a.high ^ b.high },
        Div | Mod | Select | Cast | Reinterpret => unreachable!("{op:?} is lowered earlier, or has other operands"),
    };
    pair.vector()
}

/// A cast between integers, or a reinterpretation of or as a double. One of the two types is a 64-bit integer.
fn convert(value: Expr, from: Scalar, to: Scalar) -> Expr {
    match (from, to) {
        (I64 | U64, I64 | U64) => value,
        (_, F64) => value.lane(0).binary(Op::DoubleFromWords, value.lane(1)),
        (F64, _) => Pair { low: value.unary(Op::LowWord), high: value.unary(Op::HighWord) }.vector(),
        (I64 | U64, _) => value.lane(0).cast(to),
        _ => Pair { low: value.cast(U32), high: sign_mask(value).cast(U32) }.vector(),
    }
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
        let (old, operands) = (site.rewriter.old, site.operands);
        let (from, to) = (old.ty(old[site.old].operands()[0]).scalar, site.ty.scalar);
        // The contract has every other family of operations on 64-bit integers lowered by now.
        let Family::Core(op) = site.op.family() else { return None };
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        Some(match op {
            _ if !is_wide(from) && !is_wide(to) => return None,
            CoreOp::Select => Pair::of(operands[1]).choose(first, Pair::of(last)).vector(),
            CoreOp::Cast | CoreOp::Reinterpret => convert(first, from, to),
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
