//! Small changes to a kernel, of the kinds that a mistake in a pass would make.

use sylvite_ir::{Const, Expr, Kernel, Op, Rewrite, Rewriter, Site, Span, Stmt, StmtId, Value};

use super::dice::Dice;

/// Operations that take and give the same types, so that any of a row can stand in for another.
const RELATIVES: [&[Op]; 8] = [
    &[Op::Add, Op::Sub],
    &[Op::Mul, Op::Add],
    &[Op::Div, Op::Mod],
    &[Op::Min, Op::Max],
    &[Op::Lt, Op::Le],
    &[Op::Eq, Op::Ne],
    &[Op::And, Op::Or],
    &[Op::Shl, Op::Shr],
];

#[derive(Clone, Copy, PartialEq)]
pub enum Mutation {
    /// Adds a step to the constant operand at a position.
    Constant(Value, usize, i8),
    Operator(Value, Op),
    /// Adds these steps to a loop's start and end.
    Bounds(StmtId, [i8; 2]),
    Index(StmtId, i8),
    Drop(StmtId),
}

impl Mutation {
    /// Every mutation of a kernel.
    pub fn all(kernel: &Kernel) -> Vec<Mutation> {
        let mut all = Vec::new();
        for value in kernel.values() {
            let Some((op, operands)) = kernel.op(value).filter(|(op, _)| *op != Op::Shuffle) else { continue };
            for position in (0..operands.len()).filter(|&position| kernel.constant(operands[position]).is_some()) {
                all.extend([1, -1].map(|step| Mutation::Constant(value, position, step)));
            }
            let relatives = RELATIVES.into_iter().find(|row| row.contains(&op)).unwrap_or_default();
            all.extend(relatives.iter().filter(|&&other| other != op).map(|&other| Mutation::Operator(value, other)));
        }
        for (id, stmt) in kernel.stmts() {
            if let Stmt::For(_) = stmt {
                all.extend([[1, 0], [-1, 0], [0, 1], [0, -1]].map(|steps| Mutation::Bounds(id, steps)));
            }
            if stmt.place().is_some() {
                all.extend([1, -1].map(|step| Mutation::Index(id, step)));
            }
            if matches!(stmt, Stmt::Barrier(_) | Stmt::Store { .. } | Stmt::Atomic { .. } | Stmt::Update { .. }) {
                all.push(Mutation::Drop(id));
            }
        }
        all
    }

    /// One of these, with each kind that there is as likely as another.
    pub fn pick(dice: &Dice, kernel: &Kernel, all: &[Mutation]) -> Option<Mutation> {
        let mut kinds: Vec<&str> = all.iter().map(|mutation| mutation.kind(kernel)).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let kind = dice.pick_where(&kinds, |_| true)?;
        dice.pick_where(all, |mutation| mutation.kind(kernel) == kind)
    }

    pub fn kind(self, kernel: &Kernel) -> &'static str {
        match self {
            Mutation::Constant(..) => "constant",
            Mutation::Operator(..) => "operator",
            Mutation::Bounds(..) => "bound",
            Mutation::Index(..) => "index",
            Mutation::Drop(id) if matches!(kernel[id], Stmt::Barrier(_)) => "dropped barrier",
            Mutation::Drop(_) => "dropped store",
        }
    }

    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the command line shows mutants"))]
    pub fn span(self, kernel: &Kernel) -> Span {
        match self {
            Mutation::Constant(value, ..) | Mutation::Operator(value, _) => kernel.span_of(value),
            Mutation::Bounds(id, _) | Mutation::Index(id, _) | Mutation::Drop(id) => kernel.stmt_span(id),
        }
    }

    /// The mutant, if it is valid and is not the same kernel.
    pub fn apply(self, kernel: &Kernel) -> Option<Kernel> {
        kernel.rewrite(&self).ok().filter(|mutant| mutant.verify().is_ok() && mutant != kernel)
    }
}

impl Rewrite for Mutation {
    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        let (b, mut operands) = (site.rewriter.new, site.operands.to_vec());
        match *self {
            Mutation::Constant(value, position, step) if value == site.old => {
                operands[position] = b.constant(stepped(operands[position].constant()?, step));
                Some(b.typed_op(site.op, site.ty, &operands))
            }
            Mutation::Operator(value, op) if value == site.old => Some(b.typed_op(op, site.ty, &operands)),
            _ => None,
        }
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (b, stmt) = (rewriter.new, &rewriter.old[id]);
        match (*self, stmt, stmt.place()) {
            (Mutation::Drop(target), ..) if target == id => {}
            (Mutation::Index(target, step), _, Some(place)) if target == id => {
                let mut place = rewriter.place(place);
                place.coordinates[0] = (b.expr(place.index()) + i32::from(step)).value();
                rewriter.copy_at(id, place);
            }
            (Mutation::Bounds(target, steps), Stmt::For(for_loop), _) if target == id => {
                let start = rewriter.value(for_loop.start) + i32::from(steps[0]);
                let end = rewriter.value(for_loop.end) + i32::from(steps[1]);
                let initial = rewriter.values(&for_loop.initial);
                let carried: Vec<_> = for_loop.carried.iter().map(|&var| rewriter.fresh(var)).zip(initial).collect();
                let index = rewriter.fresh(for_loop.index);
                let body = b.region(|| rewriter.inline(&for_loop.body));
                rewriter.bind_all(&for_loop.results, &b.repeat(index, start, end, &carried, body));
            }
            _ => rewriter.copy(id),
        }
    }
}

/// The next integer, or a float that is a sixteenth further on.
fn stepped(constant: Const, step: i8) -> Const {
    let (ty, number) = (constant.ty(), constant.as_float());
    match ty.is_float() {
        true => Const::float(ty, number + f64::from(step) * if number == 0.0 { 1.0 } else { number.abs() / 16.0 }),
        false => Const::int(ty, constant.as_int() + i128::from(step)),
    }
}
