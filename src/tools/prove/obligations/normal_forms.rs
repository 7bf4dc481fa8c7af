//! The simplifier's algebra keeps the value of an expression.
//!
//! It is Rust, which a solver cannot read. So it is run on seeded expressions, and each result is proved for all inputs.

use sylvite_ir::{Builder, Expr, Kernel, Memory, Op, Place, Scalar, Size, Space, Uniform};
use sylvite_passes::rules::RuleSet;
use sylvite_passes::{Context, Options, Registry};

use crate::tools::fuzz::Dice;
use crate::tools::prove::decide::Verdict;
use crate::tools::prove::formula::Claim;
use crate::tools::prove::kernels::Comparison;
use crate::tools::prove::obligation::Obligation;

const SUBJECT: &str = "normal forms";
const EXPRESSIONS_PROVED: u64 = 200;

/// The algebra is the same at every width. At the narrowest, ranges often only just wrap, and the solver is quick.
pub fn all() -> Vec<Obligation> {
    let obligation = |seed: u64| {
        let ty = if seed.is_multiple_of(2) { Scalar::I8 } else { Scalar::U8 };
        let case = format!("{ty}, expression {seed}");
        Some(match claim(&generate(ty, seed, 8))? {
            Ok(claim) => Obligation::to_decide(SUBJECT, case, claim),
            Err(why) => Obligation::new(SUBJECT, case, move |_| Ok(Verdict::False(why.clone()))),
        })
    };
    (0..).filter_map(obligation).take(EXPRESSIONS_PROVED as usize).collect()
}

/// That the simplifier, with no rules, keeps what a kernel stores. `None` if it changes nothing.
fn claim(kernel: &Kernel) -> Option<Result<Claim, String>> {
    let mut options = Options::default();
    options.rules = RuleSet::new([]);
    let pipeline = Registry::default().pipeline(["simplify"]).expect("it is a built-in pass");
    match pipeline.run(kernel.clone(), &mut Context::new(&options), |step| step.after.verify()) {
        Ok(simpler) if simpler == *kernel => None,
        Ok(simpler) => Some(Comparison::default().of([kernel, &simpler], ["before", "after"]).map_err(String::from)),
        Err(error) => Some(Err(error.to_string())),
    }
}

/// A kernel that stores the last two of some values, each made from earlier ones so that they have much in common.
fn generate(ty: Scalar, seed: u64, steps: u32) -> Kernel {
    let (builder, dice) = (Builder::new("sampled"), Dice::new(&[], seed));
    let mut generator = Generator { dice: &dice, values: Vec::new() };
    for name in ["a", "b", "c"] {
        let argument = builder.uniform(builder.add_uniform(Uniform::new(name, ty)));
        // An exclusive or is opaque to the algebra, and has a range.
        let reach = dice.pick(&[2, 3, 3, 4, 4, ty.bits() - 2, ty.bits() - 1, ty.bits()]);
        generator.values.push((argument >> (ty.bits() - reach)) ^ 1);
    }
    for _ in 0..steps {
        generator.values.push(generator.step());
    }
    let out = builder.add_memory(Memory::new("out", Space::Buffer, ty, Size::Unknown));
    for (index, &value) in (0..2).zip(generator.values.iter().rev()) {
        builder.store(Place::new(out, builder.int(Scalar::I32, index)), value);
    }
    builder.finish().expect("its operations are well typed")
}

struct Generator<'g, 'b> {
    dice: &'g Dice,
    values: Vec<Expr<'b>>,
}

impl<'b> Generator<'_, 'b> {
    fn step(&self) -> Expr<'b> {
        let (dice, a) = (self.dice, self.value());
        let divisor = dice.pick(&[2, 2, 3, 4, 6, 8]);
        let other_sign = if a.scalar().is_signed() { a.scalar().unsigned() } else { a.scalar().signed() };
        match dice.below(16) {
            0..=3 => a.binary(dice.pick(&[Op::Add, Op::Sub]), self.operand()),
            4 => a * dice.pick(&[2, 2, 3, 4, 8, -1, -2]),
            5 => dice.pick(&[a * self.operand(), !a, a << 1]),
            6 | 7 => self.offset(a).binary(Op::Div, divisor),
            8 => dice.pick(&[a.binary(Op::Mod, divisor), a & 7, a & 3, a >> 2]),
            9 => a.cast(other_sign).binary(dice.pick(&[Op::Min, Op::Max, Op::Shr, Op::Add]), divisor).cast(a.scalar()),
            10 | 11 => self.condition(2).select(self.operand(), self.offset(a)),
            _ => self.offset(a).binary(dice.pick(&[Op::Min, Op::Max]), self.operand()),
        }
    }

    fn condition(&self, depth: u32) -> Expr<'b> {
        match self.dice.below(if depth == 0 { 1 } else { 5 }) {
            2 => self.condition(depth - 1) & self.condition(depth - 1),
            3 => self.condition(depth - 1) | self.condition(depth - 1),
            4 => !self.condition(depth - 1),
            _ => {
                self.operand().binary(self.dice.pick(&[Op::Lt, Op::Lt, Op::Le, Op::Le, Op::Eq, Op::Ne]), self.operand())
            }
        }
    }

    /// More often a recent one.
    fn value(&self) -> Expr<'b> {
        let count = self.values.len() as u32;
        self.values[self.dice.below(count).max(self.dice.below(count)) as usize]
    }

    fn operand(&self) -> Expr<'b> {
        let value = self.value();
        self.offset(if self.dice.one_in(6) { value.like(0) } else { value })
    }

    fn offset(&self, value: Expr<'b>) -> Expr<'b> {
        match self.dice.below(8) {
            0 => value + value.builder().constant(self.dice.constant(value.scalar())),
            1..=3 => value + self.dice.pick(&[1, 1, 2, 3, 7, 8, -1, -1, -2, -8]),
            _ => value,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::prove::testing;

    #[test]
    fn sampled_expressions_keep_their_values() {
        use Scalar::*;
        let count = std::env::var("SYLVITE_EXPRESSIONS").map_or(1500, |count| count.parse().unwrap());
        let mut changed = 0;
        for seed in 0..count {
            let kernel = generate([I8, U8, I8, I16, I32, U32, I64, U64][seed as usize % 8], seed, 6 + seed as u32 % 23);
            let Some(claim) = claim(&kernel) else { continue };
            changed += 1;
            if let Err(why) = claim.and_then(|claim| testing::quickly(&claim)) {
                panic!("{why}\n{kernel}");
            }
        }
        assert!(changed > count / 2, "only {changed} were simplified");
    }
}
