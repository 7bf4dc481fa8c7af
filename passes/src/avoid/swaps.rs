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
    let mut pairs_seen = FxHashSet::default();
    let mut repeats = Repeats(FxHashMap::default());
    for Choice { result, then, otherwise } in choices(kernel) {
        let is_computed = kernel.op(then).is_some() || kernel.op(otherwise).is_some();
        let unordered_pair = (then.min(otherwise), then.max(otherwise));
        if is_computed && kernel.ty(result).scalar == Scalar::F32 && !pairs_seen.insert(unordered_pair) {
            repeats.0.insert(result, (then, otherwise));
        }
    }
    if repeats.0.is_empty() {
        return Ok(None);
    }
    kernel.rewrite(&repeats).map(Some)
}

/// A result of a branch, or a select.
struct Choice {
    result: Value,
    then: Value,
    otherwise: Value,
}

fn choices(kernel: &Kernel) -> Vec<Choice> {
    let mut choices = Vec::new();
    for (_, stmt) in kernel.stmts() {
        if let Stmt::If { then, otherwise, results, .. } = stmt {
            for (position, &result) in results.iter().enumerate() {
                choices.push(Choice { result, then: then.yields[position], otherwise: otherwise.yields[position] });
            }
        }
    }
    for result in kernel.values() {
        if let Some((Op::Select, &[_, then, otherwise])) = kernel.op(result) {
            choices.push(Choice { result, then, otherwise });
        }
    }
    choices
}

/// The choices to make on bits, with their two values.
struct Repeats(FxHashMap<Value, (Value, Value)>);

fn select_bits<'b>(condition: Expr<'b>, then: Expr<'b>, otherwise: Expr<'b>) -> Expr<'b> {
    let then = then.reinterpret(Scalar::U32);
    let otherwise = otherwise.reinterpret(Scalar::U32);
    let bits_to_flip = condition.select(then ^ otherwise, 0);
    (bits_to_flip ^ otherwise).reinterpret(Scalar::F32)
}

impl Rewrite for Repeats {
    fn op<'b>(&self, site: Site<'_, 'b>) -> Option<Expr<'b>> {
        self.0.contains_key(&site.old).then(|| select_bits(site.operands[0], site.operands[1], site.operands[2]))
    }

    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        rewriter.copy(id);
        let Stmt::If { condition, then, otherwise, results } = &rewriter.old[id] else { return };
        for result in results {
            let Some(&(a, b)) = self.0.get(result) else { continue };
            // What both arms yield is available outside them.
            if otherwise.yields.contains(&a) && then.yields.contains(&b) {
                rewriter.bind(*result, select_bits(rewriter.value(*condition), rewriter.value(a), rewriter.value(b)));
            }
        }
    }
}
