use sylvite_ir::{Kernel, Place, Result, Rewrite, Rewriter, Stmt, StmtId};

use crate::{Context, pass};

pass! {
    /// Turns predicated loads and stores into branches.
    ///
    /// ```text
    /// let v = src[i when p]
    /// ```
    /// becomes
    /// ```text
    /// let v = if p { yield src[i] } else { yield 0 }
    /// ```
    pub struct Predicates = "predicates", run, after: [Vectors], removes: [Predicates], only_for: [Predicates]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Kernel> {
    kernel.rewrite(&Predicates)
}

impl Rewrite for Predicates {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (b, stmt) = (rewriter.new, &rewriter.old[id]);
        let Some(old_place @ &Place { predicate: Some(predicate), .. }) = stmt.place() else {
            return rewriter.copy(id);
        };
        let predicate = rewriter.value(predicate);
        let mut place = rewriter.place(old_place);
        place.predicate = None;
        match *stmt {
            Stmt::Load { result, .. } => {
                let ty = rewriter.old.ty(result).scalar;
                let load = b.region(|| vec![b.load(place, ty)]);
                let zero = b.region(|| vec![b.int(ty, 0)]);
                rewriter.bind(result, b.branch(predicate, load, zero)[0]);
            }
            Stmt::Store { value, .. } => b.when(predicate, || b.store(place, rewriter.value(value))),
            _ => rewriter.copy(id),
        }
    }
}
