use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Expr, Kernel, Op, Result, Rewrite, Rewriter, Scalar, Site, Stmt, StmtId, Value};

use crate::{Context, Fault, pass};

pass! {
    /// Keeps FXC from seeing a conditional swap of floats.
    ///
    /// It has an instruction for that, into which it folds negations and magnitudes, and then refuses its own output with
    /// X8000. So where the same two floats are chosen between more than once, the choice is made on their bits.
    ///
    /// ```text
    /// out[0] = select(p, a, b) - select(p, b, a)
    /// ```
    /// becomes
    /// ```text
    /// out[0] = select(p, a, b) - reinterpret<f32>(select(p, bits_a ^ bits_b, 0) ^ bits_a)
    /// ```
    pub struct Swaps = "swaps", run, after: [Vectors]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    if !context.options().target().has_fault(Fault::SwapOfNegatedFloats) {
        return Ok(None);
    }
    let selects = kernel.values().filter_map(|value| match kernel.op(value)? {
        (Op::Select, &[_, a, b]) => Some((value, a, b)),
        _ => None,
    });
    let results = kernel.stmts().flat_map(|(_, stmt)| match stmt {
        Stmt::If { then, otherwise, results, .. } => {
            results.iter().zip(&then.yields).zip(&otherwise.yields).map(|((&result, &a), &b)| (result, a, b)).collect()
        }
        _ => Vec::new(),
    });
    let (mut seen, mut repeats) = (FxHashSet::default(), Repeats(FxHashMap::default()));
    for (choice, a, b) in results.chain(selects) {
        let is_computed = kernel.op(a).is_some() || kernel.op(b).is_some();
        if is_computed && kernel.ty(choice).scalar == Scalar::F32 && !seen.insert((a.min(b), a.max(b))) {
            repeats.0.insert(choice, (a, b));
        }
    }
    (!repeats.0.is_empty()).then(|| kernel.rewrite(&repeats)).transpose()
}

/// The choices to make on bits, with their two values.
struct Repeats(FxHashMap<Value, (Value, Value)>);

fn choose<'b>(condition: Expr<'b>, then: Expr<'b>, otherwise: Expr<'b>) -> Expr<'b> {
    let (then, otherwise) = (then.reinterpret(Scalar::U32), otherwise.reinterpret(Scalar::U32));
    (condition.select(then ^ otherwise, 0) ^ otherwise).reinterpret(Scalar::F32)
}

impl Rewrite for Repeats {
    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        self.0.contains_key(&site.old).then(|| choose(site.operands[0], site.operands[1], site.operands[2]))
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        rewriter.copy(id);
        let Stmt::If { condition, then, otherwise, results } = &rewriter.old[id] else { return };
        // What both arms can yield is available outside them.
        let swapped = results.iter().filter_map(|result| Some((*result, *self.0.get(result)?)));
        for (result, (a, b)) in swapped.filter(|(_, (a, b))| otherwise.yields.contains(a) && then.yields.contains(b)) {
            rewriter.bind(result, choose(rewriter.value(*condition), rewriter.value(a), rewriter.value(b)));
        }
    }
}
