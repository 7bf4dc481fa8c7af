use sylvite_ir::{Expr, Kernel, Region, Result, Rewrite, Rewriter, Stmt, StmtId, Value};

use crate::{Context, pass};

pass! {
    /// Tests for the innermost case of a nest of branches first.
    ///
    /// Halide nests the test for an image's interior, one axis inside the other. Whatever both edge cases compute would have
    /// to come before the whole nest, and the interior would pay for it.
    ///
    /// ```text
    /// if rows { if columns { interior } else { sides } } else { ends }
    /// ```
    /// becomes
    /// ```text
    /// if rows & columns { interior } else { if rows { sides } else { ends } }
    /// ```
    pub struct InteriorFirst = "interior-first", run
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Option<Kernel>> {
    let is_nest = |stmt| Branch::of(stmt).is_some_and(|outer| outer.inner(kernel).is_some());
    kernel.stmts().any(|(_, stmt)| is_nest(stmt)).then(|| kernel.rewrite(&InteriorFirst)).transpose()
}

/// An `if` whose second arm does something.
struct Branch<'k> {
    condition: Value,
    then: &'k Region,
    otherwise: &'k Region,
    results: &'k [Value],
}

impl<'k> Branch<'k> {
    fn of(stmt: &'k Stmt) -> Option<Branch<'k>> {
        let Stmt::If { condition, then, otherwise, results } = stmt else { return None };
        (!otherwise.stmts.is_empty()).then_some(Branch { condition: *condition, then, otherwise, results })
    }

    /// The branch that is all of the first arm.
    fn inner(&self, kernel: &'k Kernel) -> Option<Branch<'k>> {
        let [only] = self.then.stmts[..] else { return None };
        Branch::of(&kernel[only]).filter(|inner| inner.results == self.then.yields)
    }
}

impl Rewrite for InteriorFirst {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let nest: Vec<Branch> =
            std::iter::successors(Branch::of(&rewriter.old[id]), |it| it.inner(rewriter.old)).collect();
        match &nest[..] {
            [outermost, .., innermost] => rewriter.bind_all(outermost.results, &chain(rewriter, innermost.then, &nest)),
            _ => rewriter.copy(id),
        }
    }
}

/// Runs `first` if every condition of the nest holds, and otherwise the second arm of the outermost that fails.
fn chain<'b>(rewriter: &Rewriter<'b>, first: &Region, nest: &[Branch]) -> Vec<Expr<'b>> {
    let (b, Some((innermost, outer))) = (rewriter.new, nest.split_last()) else { return rewriter.inline(first) };
    let all = nest.iter().fold(b.constant(true), |all, branch| all & rewriter.value(branch.condition));
    b.branch(all, b.region(|| rewriter.inline(first)), b.region(|| chain(rewriter, innermost.otherwise, outer)))
}
