use sylvite_ir::{Expr, Kernel, Region, Result, Rewriter, Stmt, StmtId, Value};

use crate::analysis::UniformityInfo;
use crate::transform::StmtRewrite;
use crate::{Context, Remarks, pass};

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

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let mut branches = kernel.stmts().filter_map(|(id, _)| Branch::of(kernel, id));
    if !branches.any(|outer| outer.nested_branch(kernel).is_some()) {
        context.remarks().idle("no two-armed branch has another as the whole of its first arm");
        return Ok(None);
    }
    Flattening { uniformity: UniformityInfo::of(kernel), remarks: context.remarks() }.apply(kernel).map(Some)
}

/// An `if` whose second arm does something.
struct Branch<'k> {
    id: StmtId,
    condition: Value,
    then: &'k Region,
    otherwise: &'k Region,
    results: &'k [Value],
}

impl<'k> Branch<'k> {
    fn of(kernel: &'k Kernel, id: StmtId) -> Option<Branch<'k>> {
        let Stmt::If { condition, then, otherwise, results } = &kernel[id] else { return None };
        (!otherwise.stmts.is_empty()).then_some(Branch { id, condition: *condition, then, otherwise, results })
    }

    /// The branch that is all of the first arm.
    fn nested_branch(&self, kernel: &'k Kernel) -> Option<Branch<'k>> {
        let [only] = self.then.stmts[..] else { return None };
        Branch::of(kernel, only).filter(|inner| inner.results == self.then.yields)
    }
}

struct Flattening {
    uniformity: UniformityInfo,
    remarks: Remarks,
}

impl StmtRewrite for Flattening {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let nest = self.nest_from(rewriter.old, id);
        let [outermost, .., innermost] = &nest[..] else { return self.copy(rewriter, id) };
        let depth = nest.len();
        self.remarks.applied(
            rewriter.old.stmt_span(id),
            format_args!("one test now leads to the innermost of {depth} branches"),
        );
        let results = self.test_innermost_first(rewriter, &nest, innermost.then);
        rewriter.bind_all(outermost.results, &results);
    }
}

impl Flattening {
    /// The branches that nest from this statement inwards, as far as they may be flattened.
    fn nest_from<'k>(&self, kernel: &'k Kernel, id: StmtId) -> Vec<Branch<'k>> {
        let mut nest = Vec::new();
        let mut steers_barrier = false;
        let mut next = Branch::of(kernel, id);
        while let Some(branch) = next {
            // Flattening puts the outer branches' arms under this condition too.
            if steers_barrier && !self.uniformity.is_block_uniform(branch.condition) {
                break;
            }
            steers_barrier |= self.uniformity.stmt_steers_barrier(branch.id);
            next = branch.nested_branch(kernel);
            nest.push(branch);
        }
        nest
    }

    /// Runs `interior` if every condition of the nest holds, and otherwise the second arm of the outermost that fails.
    fn test_innermost_first<'b>(
        &mut self,
        rewriter: &Rewriter<'b>,
        nest: &[Branch],
        interior: &Region,
    ) -> Vec<Expr<'b>> {
        let Some((innermost, outer_branches)) = nest.split_last() else { return self.inline(rewriter, interior) };
        let builder = rewriter.new;
        let mut all_hold = builder.constant(true);
        for branch in nest {
            all_hold = all_hold & rewriter.value(branch.condition);
        }
        let then = builder.region(|| self.inline(rewriter, interior));
        let otherwise = builder.region(|| self.test_innermost_first(rewriter, outer_branches, innermost.otherwise));
        builder.branch(all_hold, then, otherwise)
    }
}
