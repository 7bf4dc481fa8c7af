use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Axis, Kernel, MemoryId, Result, Rewriter, Space, Stmt, StmtId};

use super::opaque_zero;
use crate::analysis::{Affine, AffineForms};
use crate::transform::StmtRewrite;
use crate::{Context, Fault, pass};

pass! {
    /// Keeps FXC from seeing a row of shared elements that a thread stores out of order.
    ///
    /// FXC stops with an internal error on some orders of four or more stores to neighbouring elements, even if other
    /// statements lie between them. So every fourth element's index gets a zero that FXC cannot see through, and that the
    /// driver removes again. Rows that ascend or descend are safe as they are.
    ///
    /// ```text
    /// tile[4 * x + 2] = c
    /// tile[4 * x] = a
    /// tile[4 * x + 1] = b
    /// tile[4 * x + 3] = d
    /// ```
    /// becomes
    /// ```text
    /// tile[4 * x + 2] = c
    /// tile[4 * x] = a
    /// tile[4 * x + 1] = b
    /// tile[4 * x + 3 + (block + !block + 1)] = d
    /// ```
    pub struct ShuffledStores = "shuffled-stores", run, after: [Vectors, Predicates, SharedLayout]
}

/// FXC takes a shorter row than this in any order.
const SHORTEST_REFUSED: usize = 4;

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    if !context.options().target().has_fault(Fault::ShuffledSharedStores) {
        return Ok(None);
    }
    let forms = AffineForms::of(kernel);
    let mut hiding = Hiding { stores: FxHashSet::default() };
    for region in kernel.regions() {
        for between_barriers in region.stmts.split(|&id| matches!(kernel[id], Stmt::Barrier(_))) {
            for elements in stores_by_base(kernel, &forms, between_barriers).into_values() {
                hiding.stores.extend(stores_that_break_rows(elements));
            }
        }
    }
    if hiding.stores.is_empty() {
        return Ok(None);
    }
    context.count("stores hidden", hiding.stores.len() as u64);
    hiding.apply(kernel).map(Some)
}

#[derive(Clone, Copy)]
struct Store {
    id: StmtId,
    /// How many statements come before it.
    position: usize,
}

/// The stores to each element, by its offset from a common base.
type Elements = BTreeMap<i32, Vec<Store>>;

fn stores_by_base(kernel: &Kernel, forms: &AffineForms, stmts: &[StmtId]) -> FxHashMap<(MemoryId, Affine), Elements> {
    let mut by_base = FxHashMap::<_, Elements>::default();
    for (position, &id) in stmts.iter().enumerate() {
        if let Stmt::Store { place, .. } = &kernel[id]
            && kernel[place.memory].space == Space::Shared
        {
            let index = forms.get(place.index());
            let elements = by_base.entry((place.memory, index.without_offset())).or_default();
            elements.entry(index.offset()).or_default().push(Store { id, position });
        }
    }
    by_base
}

/// The stores to every fourth element of each row that is out of order.
fn stores_that_break_rows(elements: Elements) -> Vec<StmtId> {
    let elements = Vec::from_iter(elements);
    let mut breaks = Vec::new();
    for row in elements.chunk_by(|(left, _), (right, _)| left + 1 == *right) {
        let positions = || row.iter().flat_map(|(_, stores)| stores).map(|store| store.position);
        if positions().is_sorted() || positions().rev().is_sorted() {
            continue;
        }
        for (_, stores) in row.iter().skip(SHORTEST_REFUSED - 1).step_by(SHORTEST_REFUSED) {
            breaks.extend(stores.iter().map(|store| store.id));
        }
    }
    breaks
}

struct Hiding {
    stores: FxHashSet<StmtId>,
}

impl StmtRewrite for Hiding {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let Some(place) = rewriter.old[id].place().filter(|_| self.stores.contains(&id)) else {
            return self.copy(rewriter, id);
        };
        // FXC knows the range of a thread's number, but nothing of its block's.
        let zero = opaque_zero(rewriter.new.block_id(Axis::X));
        let mut new_place = rewriter.place(place);
        new_place.coordinates[0] = (rewriter.value(place.index()) + zero).value();
        rewriter.copy_at(id, new_place);
    }
}
