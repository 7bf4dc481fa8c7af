use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Expr, Kernel, Loop, MemoryId, Region, Result, Rewriter, Space, Stmt, StmtId};

use crate::{Context, pass};

pass! {
    /// Turns the private arrays whose indices are all constants into values.
    ///
    /// ```text
    /// private sum: i32[1]
    /// sum[0] = 0
    /// for i in range(0, n) { sum[0] = sum[0] + src[i] }
    /// out[0] = sum[0]
    /// ```
    /// becomes
    /// ```text
    /// let total = for i in range(0, n) with sum = 0 { yield sum + src[i] }
    /// out[0] = total
    /// ```
    pub struct PromoteArrays = "promote-arrays", run, after: [Vectors, Predicates, IrregularAtomics, MixedArrays]
}

fn run(kernel: &Kernel, _: &mut Context) -> Result<Option<Kernel>> {
    let private = kernel.memories().filter(|(_, memory)| memory.space == Space::Private);
    let mut arrays: FxHashSet<MemoryId> = private.map(|(id, _)| id).collect();
    for place in kernel.stmts().filter_map(|(_, stmt)| stmt.place()) {
        if kernel.constant(place.index()).is_none() {
            arrays.remove(&place.memory);
        }
    }
    if arrays.is_empty() {
        return Ok(None);
    }
    let promote = |rewriter: &Rewriter| {
        Promotion { rewriter, arrays: &arrays, contents: FxHashMap::default() }.region(kernel.body());
    };
    kernel.rewrite_body(promote).map(Some)
}

/// An element of an array.
type Cell = (MemoryId, i128);

struct Promotion<'r, 'b> {
    rewriter: &'r Rewriter<'b>,
    arrays: &'r FxHashSet<MemoryId>,
    contents: FxHashMap<Cell, Expr<'b>>,
}

impl<'b> Promotion<'_, 'b> {
    fn cell(&self, stmt: &Stmt) -> Option<Cell> {
        let place = stmt.place().filter(|place| self.arrays.contains(&place.memory))?;
        Some((place.memory, self.rewriter.old.as_int(place.index())?))
    }

    /// What nothing has written is undefined, so zero will do.
    fn read(&self, cell: Cell) -> Expr<'b> {
        let Rewriter { old, new, .. } = self.rewriter;
        self.contents.get(&cell).copied().unwrap_or_else(|| new.int(old[cell.0].element, 0))
    }

    fn write(&mut self, cells: &[Cell], values: &[Expr<'b>]) {
        for (&cell, &value) in cells.iter().zip(values) {
            self.contents.insert(cell, value.named(self.rewriter.old[cell.0].name.as_str()));
        }
    }

    fn region(&mut self, region: &Region) -> Vec<Expr<'b>> {
        self.rewriter.each_stmt(region, |id| self.stmt(id))
    }

    /// A region that starts with `entry` in `cells`, and yields their contents after its own results.
    fn threaded(&mut self, region: &Region, cells: &[Cell], entry: &[Expr<'b>]) -> Region {
        self.write(cells, entry);
        self.rewriter.new.region(|| {
            let own = self.region(region);
            own.into_iter().chain(cells.iter().map(|&cell| self.read(cell))).collect()
        })
    }

    fn stmt(&mut self, id: StmtId) {
        let rewriter = self.rewriter;
        let (old, b, stmt) = (rewriter.old, rewriter.new, &rewriter.old[id]);
        let inside = stmt.regions().into_iter().flat_map(|region| old.walk(region));
        let stored = inside.filter(|(_, inner)| inner.writes().is_some()).filter_map(|(_, inner)| self.cell(inner));
        let cells = Vec::from_iter(stored.collect::<BTreeSet<Cell>>());
        let before: Vec<Expr> = cells.iter().map(|&cell| self.read(cell)).collect();
        let results = match (stmt, self.cell(stmt)) {
            (Stmt::Load { .. }, Some(cell)) => vec![self.read(cell)],
            (Stmt::Store { value, .. }, Some(cell)) => return self.write(&[cell], &[rewriter.value(*value)]),
            (Stmt::If { condition, then, otherwise, .. }, _) => {
                let [then, otherwise] = [then, otherwise].map(|arm| self.threaded(arm, &cells, &before));
                b.branch(rewriter.value(*condition), then, otherwise)
            }
            (Stmt::For(Loop { index, start, end, carried, initial, body, .. }), _) => {
                let (index, start, end) = (rewriter.fresh(*index), rewriter.value(*start), rewriter.value(*end));
                let added: Vec<Expr> = before.iter().map(|value| b.var(value.ty())).collect();
                let vars = carried.iter().map(|&var| rewriter.fresh(var)).chain(added.iter().copied());
                let pairs: Vec<_> = vars.zip(rewriter.values(initial).into_iter().chain(before)).collect();
                b.repeat(index, start, end, &pairs, self.threaded(body, &cells, &added))
            }
            _ => return rewriter.copy(id),
        };
        let (own, after) = results.split_at(stmt.results().len());
        rewriter.bind_all(stmt.results(), own);
        self.write(&cells, after);
    }
}
