//! Accessing elements of any type in a memory that is declared as 32-bit words.

use sylvite_ir::Scalar::{I32, U32};
use sylvite_ir::{Expr, Op, Place, Rewriter, Scalar, Stmt};

use super::bits::{self, from_bits, to_bits};
use super::retry::{bind_previous, compare_exchange_loop, next_value};

/// Where an element lies among the words.
pub struct Field<'b> {
    /// The element's word, or its low one.
    word: Place,
    /// How much greater the index of the next word is.
    word_stride: u32,
    ty: Scalar,
    /// The position of the element's lowest bit.
    shift: Expr<'b>,
    /// Ones in the bits of the other elements in the word.
    others: Expr<'b>,
    shares_word: bool,
}

impl<'b> Field<'b> {
    /// An element that has a word to itself, or two.
    pub fn whole(rewriter: &Rewriter<'b>, word: Place, word_stride: u32, ty: Scalar) -> Field<'b> {
        let zero = rewriter.new.int(U32, 0);
        Field { word, word_stride, ty, shift: zero, others: zero, shares_word: false }
    }

    /// A narrow element that starts at bit `shift` of a word which it shares with others.
    pub fn packed(word: Place, shift: Expr<'b>, ty: Scalar) -> Field<'b> {
        let others = !(shift.like(ty.unsigned().mask()) << shift);
        Field { word, word_stride: 0, ty, shift, others, shares_word: true }
    }

    /// Builds what replaces an access to this element. An atomic one must not be 64 bits wide.
    pub fn access(&self, rewriter: &Rewriter<'b>, stmt: &Stmt) {
        let (b, word) = (rewriter.new, self.word.clone());
        let operand = |value| self.place_bits(rewriter.value(value));
        let change = |word: Expr<'b>| {
            let next = next_value(rewriter, stmt, self.extract(word));
            (word & self.others) | self.place_bits(next)
        };
        let previous_word = match *stmt {
            Stmt::Load { result, .. } if self.ty.bits() == 64 => {
                let words = self.both_words(rewriter).map(|word| b.load(word, U32));
                return rewriter.bind(result, bits::join(&words, self.ty));
            }
            Stmt::Store { value, .. } if self.ty.bits() == 64 => {
                for (word, bits) in self.both_words(rewriter).into_iter().zip(bits::words(rewriter.value(value))) {
                    b.store(word, bits);
                }
                return;
            }
            Stmt::Load { atomic, .. } => {
                // Other threads may be storing to the neighbours meanwhile.
                let loaded = b.var(U32);
                b.push(Stmt::Load { result: loaded.value(), place: word, atomic: atomic || self.shares_word });
                loaded
            }
            Stmt::Store { value, .. } if self.shares_word => {
                // Neither step disturbs a neighbour, or a thread that has stored the same value.
                let bits = operand(value);
                b.atomic(Op::And, word.clone(), bits | self.others);
                return b.atomic(Op::Or, word, bits);
            }
            Stmt::Store { value, .. } => return b.store(word, operand(value)),
            Stmt::Atomic { op, value, .. } if works_on_unsigned_word(op, self.ty) => {
                return b.atomic(op, word, operand(value));
            }
            Stmt::Exchange { .. } if self.shares_word => compare_exchange_loop(b, word, U32, change),
            Stmt::Exchange { expected: None, value, .. } => b.exchange(word, operand(value)),
            Stmt::Exchange { expected: Some(expected), value, .. } => {
                b.compare_exchange(word, operand(expected), operand(value))
            }
            _ => {
                let current = b.var(U32);
                return b.update(word, current, change(current));
            }
        };
        bind_previous(rewriter, stmt, self.extract(previous_word));
    }

    fn both_words(&self, rewriter: &Rewriter) -> [Place; 2] {
        let next_index = rewriter.new.expr(self.word.index()) + self.word_stride;
        [self.word.clone(), bits::with_index(&self.word, next_index)]
    }

    fn extract(&self, word: Expr<'b>) -> Expr<'b> {
        from_bits(word >> self.shift, self.ty)
    }

    /// A word that has the element's bits in their place, and zeros elsewhere.
    fn place_bits(&self, element: Expr<'b>) -> Expr<'b> {
        to_bits(element).cast(U32) << self.shift
    }
}

/// Whether an atomic operation on type `ty` does to the bits what it would do on `u32`.
fn works_on_unsigned_word(op: Op, ty: Scalar) -> bool {
    ty == U32 || (ty == I32 && !matches!(op, Op::Min | Op::Max))
}
