//! Whether the simplifier can do without a rule.

use sylvite_ir::{Builder, Const, Expr, Kernel, Memory, Op, Place, Scalar, Size, Space, Uniform};
use sylvite_passes::analysis::Facts;
use sylvite_passes::rules::{Domain, Instance, Rule};
use sylvite_passes::{Context, Options, Registry};

use crate::tools::fuzz::Dice;

/// Examples of each choice of types, and how many may be drawn to find those that satisfy the guards.
const EXAMPLES: usize = 6;
const DRAWS: usize = 20_000;

/// Whether, in sampled examples at each of a rule's types, the rules of `others` show its sides to be equal and take
/// the left side to something as cheap as the right.
pub fn is_derivable(rule: &Rule, others: &Options) -> bool {
    let dice = Dice::new(&[], 0);
    rule.instances().all(|instance| {
        let mut examples = (0..DRAWS).filter_map(|_| example(instance, &dice)).take(EXAMPLES).peekable();
        examples.peek().is_some() && examples.all(|example| derives(instance, &example, others) == Some(true))
    })
}

/// What a variable of a rule stands for: `(anything & mask) + offset`.
#[derive(Clone, Copy)]
struct Binding {
    mask: Const,
    offset: Const,
}

impl Binding {
    fn anything(ty: Scalar) -> Binding {
        Binding { mask: Const::from_bits(ty, u64::MAX), offset: Const::from_bits(ty, 0) }
    }

    fn facts(self) -> Facts {
        let ty = self.mask.ty();
        if self.mask.bits() == 0 {
            return Facts::exactly(self.offset);
        } else if !ty.is_int() {
            return Facts::unknown(ty);
        }
        let masked = Facts::after(Op::And, ty, &[Facts::unknown(ty), Facts::exactly(self.mask)]);
        Facts::after(Op::Add, ty, &[masked, Facts::exactly(self.offset)])
    }
}

/// Random bindings, if they satisfy the guards. No more is known of a variable than they need.
fn example(instance: Instance, dice: &Dice) -> Option<Vec<Binding>> {
    let mut bindings = Vec::new();
    for (variable, ty) in instance.variables() {
        let mask = ((2 << dice.below(5)) - 1) << dice.pick(&[0, 0, 1, 2, 3]);
        bindings.push(match ty.is_int() {
            _ if variable.is_constant() => Binding { mask: Const::from_bits(ty, 0), offset: dice.constant(ty) },
            true => Binding { mask: Const::int(ty, mask), offset: Const::int(ty, dice.pick(&[0, 0, 0, 1, 8, 40, -8])) },
            false => Binding::anything(ty),
        });
    }
    let is_allowed = |bindings: &[Binding]| instance.is_allowed_by(|position| bindings[position].facts());
    if !is_allowed(&bindings) {
        return None;
    }
    for (position, (_, ty)) in instance.variables().enumerate().filter(|(_, (variable, _))| !variable.is_constant()) {
        let bounded = std::mem::replace(&mut bindings[position], Binding::anything(ty));
        if !is_allowed(&bindings) {
            bindings[position] = bounded;
        }
    }
    Some(bindings)
}

fn derives(instance: Instance, bindings: &[Binding], options: &Options) -> Option<bool> {
    let pipeline = Registry::default().pipeline(["simplify"]).ok()?;
    let simplified = |sides: &[usize]| {
        pipeline.run(storing(instance, bindings, sides)?, &mut Context::new(options), |_| Ok(())).ok()
    };
    let [left, right, both] = [simplified(&[0])?, simplified(&[1])?, simplified(&[0, 1])?];
    let stored: Vec<_> = both.stmts().filter_map(|(_, stmt)| stmt.accessed()).collect();
    Some(stored[0] == stored[1] && options.costs.of_kernel(&left) <= options.costs.of_kernel(&right))
}

/// A kernel that stores these sides of the rule.
fn storing(instance: Instance, bindings: &[Binding], sides: &[usize]) -> Option<Kernel> {
    let builder = Builder::new("example");
    let variables = bindings.iter().enumerate().map(|(position, &binding)| variable(&builder, position, binding));
    let values = instance.sides(&mut Building { builder: &builder, variables: variables.collect() });
    let out = builder.add_memory(Memory::new("out", Space::Buffer, values[0].scalar(), Size::Unknown));
    for &side in sides {
        builder.store(Place::new(out, builder.int(Scalar::I32, side as i128)), values[side]);
    }
    builder.finish().ok()
}

/// The result of a branch has the facts of what its arms yield, and no rule can see how those were made.
fn variable(builder: &Builder, position: usize, Binding { mask, offset }: Binding) -> Expr<'_> {
    let argument = |name: &str, ty| builder.uniform(builder.add_uniform(Uniform::new(format!("{name}{position}"), ty)));
    let ty = mask.ty();
    if mask.bits() == 0 {
        return builder.constant(offset);
    } else if mask.bits() == ty.mask() {
        return argument("any", ty);
    }
    let arm = |name| builder.region(|| vec![(argument(name, ty) & builder.constant(mask)) + builder.constant(offset)]);
    builder.branch(argument("choice", Scalar::Bool), arm("first"), arm("second"))[0]
}

struct Building<'b> {
    builder: &'b Builder,
    variables: Vec<Expr<'b>>,
}

impl<'b> Domain for Building<'b> {
    type Value = Expr<'b>;

    fn variable(&mut self, position: usize) -> Expr<'b> {
        self.variables[position]
    }

    fn constant(&mut self, constant: Const) -> Expr<'b> {
        self.builder.constant(constant)
    }

    fn operation(&mut self, op: Op, ty: Scalar, operands: &[Expr<'b>]) -> Expr<'b> {
        self.builder.typed_op(op, ty, operands)
    }

    fn never_wraps(&mut self, _: Op, _: Scalar, _: &[Expr<'b>]) -> Expr<'b> {
        unreachable!("the parser takes `never_wraps` only in guards")
    }
}
