use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Expr, Kernel, Loop, MemoryId, Place, Region, Result, Rewriter, Space, Stmt, StmtId, Value};

use crate::analysis::accesses;
use crate::transform::StmtRewrite;
use crate::{Context, Remarks, pass};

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

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let remarks = context.remarks();
    let arrays = promotable_arrays(kernel, &remarks);
    for (_, memory) in kernel.memories().filter(|(id, _)| arrays.contains(id)) {
        remarks.applied(memory.span, format_args!("the elements of `{}` became plain values", memory.name));
    }
    if arrays.is_empty() {
        return Ok(None);
    }
    Promotion { arrays, contents: FxHashMap::default() }.apply(kernel).map(Some)
}

fn promotable_arrays(kernel: &Kernel, remarks: &Remarks) -> FxHashSet<MemoryId> {
    let private = kernel.memories().filter(|(_, memory)| memory.space == Space::Private);
    let mut arrays: FxHashSet<MemoryId> = private.map(|(id, _)| id).collect();
    if arrays.is_empty() {
        remarks.idle("the kernel has no private array");
        return arrays;
    }
    for (id, stmt) in kernel.stmts() {
        match stmt {
            Stmt::Load { place, .. } | Stmt::Store { place, .. } if kernel.constant(place.index()).is_some() => {}
            Stmt::If { .. } | Stmt::For(_) => {}
            // Values are threaded through branches and counted loops alone.
            _ => {
                for access in accesses(kernel, &[id]) {
                    if arrays.remove(&access.place.memory) {
                        let name = &kernel[access.place.memory].name;
                        let is_plain = matches!(stmt, Stmt::Load { .. } | Stmt::Store { .. });
                        let why = if is_plain {
                            "this index is not a constant"
                        } else {
                            "it is used in an atomic or a retry loop"
                        };
                        remarks.missed(kernel.stmt_span(id), format_args!("`{name}` stays an array: {why}"));
                    }
                }
            }
        }
    }
    arrays
}

/// An array and an index into it.
type Element = (MemoryId, i128);

/// The construction of SSA form. Each branch or loop gains a result for each element that is stored inside it.
struct Promotion {
    arrays: FxHashSet<MemoryId>,
    /// The new value that each element has at the statement that is being rewritten.
    contents: FxHashMap<Element, Value>,
}

impl StmtRewrite for Promotion {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let stmt = &rewriter.old[id];
        let element = stmt.place().and_then(|place| self.element_at(rewriter.old, place));
        match (stmt, element) {
            (Stmt::Load { result, .. }, Some(element)) => rewriter.bind(*result, self.read(rewriter, element)),
            (Stmt::Store { value, .. }, Some(element)) => self.write(rewriter, &[element], &[rewriter.value(*value)]),
            (Stmt::If { .. } | Stmt::For(_), _) => self.thread_through(rewriter, id),
            _ => self.copy(rewriter, id),
        }
    }
}

impl Promotion {
    fn element_at(&self, kernel: &Kernel, place: &Place) -> Option<Element> {
        let index = kernel.as_int(place.index())?;
        self.arrays.contains(&place.memory).then_some((place.memory, index))
    }

    fn read<'b>(&self, rewriter: &Rewriter<'b>, element: Element) -> Expr<'b> {
        match self.contents.get(&element) {
            Some(&value) => rewriter.new.expr(value),
            // What nothing has written is undefined, so zero will do.
            None => rewriter.new.int(rewriter.old[element.0].element, 0),
        }
    }

    fn write(&mut self, rewriter: &Rewriter, elements: &[Element], values: &[Expr]) {
        for (&element, value) in elements.iter().zip(values) {
            let named = value.named(rewriter.old[element.0].name.as_str());
            self.contents.insert(element, named.value());
        }
    }

    /// Rebuilds a branch or a loop with further results for the elements that are stored inside it.
    fn thread_through(&mut self, rewriter: &Rewriter, id: StmtId) {
        let (old, builder) = (rewriter.old, rewriter.new);
        let mut stored = BTreeSet::new();
        for store in accesses(old, &[id]).filter(|access| access.writes) {
            stored.extend(self.element_at(old, store.place));
        }
        let stored = Vec::from_iter(stored);
        let values_before: Vec<Expr> = stored.iter().map(|&element| self.read(rewriter, element)).collect();

        let results = match &old[id] {
            Stmt::If { condition, then, otherwise, .. } => {
                let then = self.region_yielding(rewriter, then, &stored, &values_before);
                let otherwise = self.region_yielding(rewriter, otherwise, &stored, &values_before);
                builder.branch(rewriter.value(*condition), then, otherwise)
            }
            Stmt::For(for_loop) => self.loop_carrying(rewriter, for_loop, &stored, &values_before),
            _ => return self.copy(rewriter, id),
        };
        let (own_results, values_after) = results.split_at(old[id].results().len());
        rewriter.bind_all(old[id].results(), own_results);
        self.write(rewriter, &stored, values_after);
    }

    fn loop_carrying<'b>(
        &mut self,
        rewriter: &Rewriter<'b>,
        for_loop: &Loop,
        elements: &[Element],
        values_before: &[Expr<'b>],
    ) -> Vec<Expr<'b>> {
        let builder = rewriter.new;
        let index = rewriter.fresh(for_loop.index);
        let start = rewriter.value(for_loop.start);
        let end = rewriter.value(for_loop.end);
        let mut carried = Vec::new();
        for (&variable, &initial) in for_loop.carried.iter().zip(&for_loop.initial) {
            carried.push((rewriter.fresh(variable), rewriter.value(initial)));
        }
        let element_variables: Vec<Expr> = values_before.iter().map(|value| builder.var(value.ty())).collect();
        carried.extend(element_variables.iter().copied().zip(values_before.iter().copied()));
        let body = self.region_yielding(rewriter, &for_loop.body, elements, &element_variables);
        builder.repeat(index, start, end, &carried, body)
    }

    /// A region that starts with `on_entry` in `elements`, and yields their contents after its own results.
    fn region_yielding(
        &mut self,
        rewriter: &Rewriter,
        region: &Region,
        elements: &[Element],
        on_entry: &[Expr],
    ) -> Region {
        self.write(rewriter, elements, on_entry);
        rewriter.new.region(|| {
            let mut yields = self.inline(rewriter, region);
            yields.extend(elements.iter().map(|&element| self.read(rewriter, element)));
            yields
        })
    }
}
