use rustc_hash::FxHashSet;
use sylvite_ir::{
    Kernel, MemoryId, Node, Region, Result, Rewrite, Rewriter, Schedule, Size, Slot, Space, Stmt, StmtId, ValueMap,
};

use super::loops::{has_loops, iteration, trip_count};
use crate::{Context, pass};

/// The longest array worth holding in registers, and the most operations that a loop may unroll to.
const MAX_ELEMENTS: u32 = 64;
const MAX_SIZE: u64 = 1024;

pass! {
    /// Unrolls the short loops that keep a private array from becoming values.
    ///
    /// Other loops stay, since unrolling them costs FXC time, and the driver does it anyway where it pays.
    ///
    /// ```text
    /// private row: i32[2]
    /// for i in range(0, 2) { row[i] = src[x + i] }
    /// ```
    /// becomes
    /// ```text
    /// row[0] = src[x]
    /// row[1] = src[x + 1]
    /// ```
    pub struct Unroll = "unroll", run
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    if !has_loops(kernel) {
        return Ok(None);
    }
    let wanted = indices_into_small_arrays(kernel);
    if !kernel.values().any(|value| wanted[value] && kernel[value] == Node::Var) {
        return Ok(None);
    }
    let mut chosen = Chosen(FxHashSet::default());
    chosen.choose(kernel, kernel.body(), &wanted, &Schedule::of(kernel));
    context.count("loops unrolled", chosen.0.len() as u64);
    (!chosen.0.is_empty()).then(|| kernel.rewrite(&chosen)).transpose()
}

/// The values that go into the indices of those small arrays whose every index unrolling would make a constant.
fn indices_into_small_arrays(kernel: &Kernel) -> ValueMap<bool> {
    let mut counted = kernel.value_map(false);
    for (_, stmt) in kernel.stmts() {
        if let Stmt::For(each) = stmt {
            counted[each.index] = trip_count(kernel, each).is_some();
        }
    }
    let foldable = kernel.derive(|value, known| match &kernel[value] {
        Node::Op(_, operands) => operands.iter().all(|&operand| known[operand]),
        node => counted[value] || matches!(node, Node::Const(_)),
    });
    let places = || kernel.stmts().filter_map(|(_, stmt)| stmt.place());
    let irregular: FxHashSet<MemoryId> =
        places().filter(|place| !foldable[place.index()]).map(|place| place.memory).collect();
    let mut wanted = kernel.value_map(false);
    for place in places().filter(|place| !irregular.contains(&place.memory)) {
        let memory = &kernel[place.memory];
        wanted[place.index()] |= memory.space == Space::Private && matches!(memory.size, Size::Fixed(..=MAX_ELEMENTS));
    }
    for value in kernel.values().rev() {
        kernel[value].operands().iter().for_each(|&operand| wanted[operand] |= wanted[value]);
    }
    wanted
}

struct Chosen(FxHashSet<StmtId>);

impl Chosen {
    /// Chooses inner loops first, and returns the region's size once they are unrolled.
    fn choose(&mut self, kernel: &Kernel, region: &Region, wanted: &ValueMap<bool>, schedule: &Schedule) -> u64 {
        let mut size = 0;
        for &id in &region.stmts {
            let mut own = 1;
            for (position, inner) in kernel[id].regions().into_iter().enumerate() {
                own += self.choose(kernel, inner, wanted, schedule) + schedule.at(Slot::End(id, position)).len() as u64;
            }
            if let Stmt::For(each) = &kernel[id]
                && let Some(trips) = trip_count(kernel, each).filter(|_| wanted[each.index])
                && own.saturating_mul(trips) <= MAX_SIZE
            {
                self.0.insert(id);
                own *= trips;
            }
            size += own + schedule.at(Slot::Before(id)).len() as u64;
        }
        size
    }
}

impl Rewrite for Chosen {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let Stmt::For(each) = &rewriter.old[id] else { return rewriter.copy(id) };
        let Some(trips) = trip_count(rewriter.old, each).filter(|_| self.0.contains(&id)) else {
            return rewriter.copy(id);
        };
        let (start, initial) = (rewriter.value(each.start), rewriter.values(&each.initial));
        let last = (0..trips).fold(initial, |state, trip| iteration(rewriter, each, start + trip, &state));
        rewriter.bind_all(&each.results, &last);
    }
}
