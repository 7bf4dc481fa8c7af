use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};
use smallvec::SmallVec;
use sylvite_ir::{
    Axis, Const, Kernel, Memory, Node, Region, Result, Rewriter, Scalar, Size, Space, Stmt, StmtId, Value, ValueMap,
    eval,
};

use super::opaque_zero;
use crate::analysis::{Access, accesses};
use crate::transform::StmtRewrite;
use crate::{Context, Fault, pass};

pass! {
    /// Keeps FXC from seeing that all the threads of a block store to one element.
    ///
    /// They may, if they store the same value. But FXC refuses the store as a race (X3694, X3695) whenever it cannot see
    /// that the value is the same, as it cannot for anything loaded. So a zero is added to the index that FXC believes to
    /// differ between threads, and that the driver removes again. Every thread still stores, so none needs a barrier to
    /// read the element back. A shared array of one element gets a second, without which FXC ignores the index.
    ///
    /// ```text
    /// for x in threads.x(8)
    /// out[x / 8] = src[0]
    /// ```
    /// becomes
    /// ```text
    /// out[x / 8 + (x + !x + 1)] = src[0]
    /// ```
    pub struct EqualStores = "equal-stores", run, after: [Vectors, Predicates, SharedLayout]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    if !context.options().target().has_fault(Fault::RefusesEqualStores) {
        return Ok(None);
    }
    let mut hiding = Hiding { stores: FxHashSet::default() };
    for axes in axes_that_must_show_a_difference(kernel) {
        hiding.stores.extend(stores_with_no_witness(kernel, &axes));
    }
    if hiding.stores.is_empty() {
        return Ok(None);
    }
    context.count("stores hidden", hiding.stores.len() as u64);
    hiding.apply(kernel).map(Some)
}

/// Whether a memory is a shared array that FXC takes every index into for zero.
fn has_one_element(memory: &Memory) -> bool {
    memory.space == Space::Shared && matches!(memory.size, Size::Fixed(0 | 1))
}

/// Sets of axes, in each of which two threads must differ for a store to be safe in every launch.
fn axes_that_must_show_a_difference(kernel: &Kernel) -> Vec<Vec<Axis>> {
    let extent_of = |axis: Axis| kernel.grid.group_extent(axis);
    let fixed_axes: Vec<Axis> = Axis::ALL.into_iter().filter(|&axis| extent_of(axis) > Some(1)).collect();
    if !fixed_axes.is_empty() {
        return vec![fixed_axes];
    }
    // The launch may put its only two threads along any axis that it chooses.
    Axis::ALL.into_iter().filter(|&axis| extent_of(axis).is_none()).map(|axis| vec![axis]).collect()
}

/// The stores for which no *witness* is found: an input on which two threads store to different elements, or only one of
/// them stores.
///
/// FXC finds out more about an index than any one analysis here does, from ranges, algebra and what was stored in shared
/// memory. But it finds out nothing false, so a store with a witness is safe.
fn stores_with_no_witness(kernel: &Kernel, axes: &[Axis]) -> Vec<StmtId> {
    let mut suspects = Vec::new();
    collect_stores(kernel, kernel.body(), &mut Vec::new(), &mut suspects);
    let mut sampler = Sampler::of(kernel);
    sampler.mark_needed(suspects.iter().flat_map(|suspect| &suspect.deciding_values).copied());
    let first_thread = sampler.run([0; 3]);

    for &axis in axes {
        let extent = kernel.grid.group_extent(axis).unwrap_or(2);
        for position in [1, extent - 1] {
            if suspects.is_empty() {
                return Vec::new();
            }
            let mut thread = [0; 3];
            thread[axis as usize] = position;
            let other_thread = sampler.run(thread);
            let differs = |&value: &Value| first_thread[value].zip(other_thread[value]).is_some_and(|(a, b)| a != b);
            suspects.retain(|suspect| !suspect.deciding_values.iter().any(differs));
        }
    }
    suspects.into_iter().map(|suspect| suspect.store).collect()
}

struct Suspect {
    store: StmtId,
    /// Its coordinates, and the conditions of the innermost branches around it.
    deciding_values: SmallVec<[Value; 8]>,
}

fn collect_stores(kernel: &Kernel, region: &Region, conditions: &mut Vec<Value>, suspects: &mut Vec<Suspect>) {
    const CONDITIONS_TRIED: usize = 6;
    for &id in &region.stmts {
        match &kernel[id] {
            Stmt::Store { place, .. } if kernel[place.memory].space != Space::Private => {
                let innermost_conditions = conditions.iter().rev().take(CONDITIONS_TRIED);
                let coordinates = if has_one_element(&kernel[place.memory]) { &[][..] } else { &place.coordinates };
                let deciding_values = coordinates.iter().chain(innermost_conditions).copied().collect();
                suspects.push(Suspect { store: id, deciding_values });
            }
            Stmt::If { condition, then, otherwise, .. } => {
                conditions.push(*condition);
                collect_stores(kernel, then, conditions, suspects);
                collect_stores(kernel, otherwise, conditions, suspects);
                conditions.pop();
            }
            other => {
                for inner in other.regions() {
                    collect_stores(kernel, inner, conditions, suspects);
                }
            }
        }
    }
}

/// How a variable gets its value in the first iteration of every loop.
#[derive(Clone, Copy)]
enum Definition<'k> {
    Copy(Value),
    Choice { condition: Value, then: Value, otherwise: Value },
    LoadOfArgument(Access<'k>),
}

/// Evaluates some values of a kernel for one thread, on made-up inputs.
struct Sampler<'k> {
    kernel: &'k Kernel,
    /// `None` for the variables that FXC may know more about than this does.
    definitions: ValueMap<Option<Definition<'k>>>,
    is_needed: ValueMap<bool>,
}

impl<'k> Sampler<'k> {
    fn of(kernel: &'k Kernel) -> Sampler<'k> {
        let mut definitions = kernel.value_map(None);
        for access in accesses(kernel, &kernel.body().stmts) {
            if let Stmt::Load { result, .. } = kernel[access.stmt]
                && kernel[access.place.memory].space.is_argument()
            {
                definitions[result] = Some(Definition::LoadOfArgument(access));
            }
        }
        for (_, stmt) in kernel.stmts() {
            match stmt {
                Stmt::For(for_loop) => {
                    definitions[for_loop.index] = Some(Definition::Copy(for_loop.start));
                    for (&variable, &initial) in for_loop.carried.iter().zip(&for_loop.initial) {
                        definitions[variable] = Some(Definition::Copy(initial));
                    }
                }
                &Stmt::If { condition, ref then, ref otherwise, ref results } => {
                    for (position, &result) in results.iter().enumerate() {
                        let (then, otherwise) = (then.yields[position], otherwise.yields[position]);
                        definitions[result] = Some(Definition::Choice { condition, then, otherwise });
                    }
                }
                _ => {}
            }
        }
        Sampler { kernel, definitions, is_needed: kernel.value_map(false) }
    }

    /// Marks these values, and all that they are computed from.
    fn mark_needed(&mut self, values: impl Iterator<Item = Value>) {
        let mut pending: Vec<Value> = values.collect();
        while let Some(value) = pending.pop() {
            if std::mem::replace(&mut self.is_needed[value], true) {
                continue;
            }
            match self.definitions[value] {
                Some(Definition::Copy(source)) => pending.push(source),
                Some(Definition::Choice { condition, then, otherwise }) => pending.extend([condition, then, otherwise]),
                Some(Definition::LoadOfArgument(load)) => pending.extend(&load.place.coordinates),
                None => pending.extend(self.kernel[value].operands()),
            }
        }
    }

    fn run(&self, thread: [u32; 3]) -> ValueMap<Option<Const>> {
        self.kernel.derive(|value, known| if self.is_needed[value] { self.sample(value, thread, known) } else { None })
    }

    fn sample(&self, value: Value, thread: [u32; 3], known: &ValueMap<Option<Const>>) -> Option<Const> {
        let ty = self.kernel.ty(value).scalar;
        let samples_of =
            |values: &[Value]| values.iter().map(|&value| known[value]).collect::<Option<SmallVec<[_; 4]>>>();
        // Inputs of the size of an image's extent pass most of Halide's bounds checks.
        let made_up = |hash: u64| Const::int(ty, i128::from(1000 + hash % 1000));
        match (&self.kernel[value], self.definitions[value]) {
            (Node::Const(constant), _) => Some(*constant),
            (Node::Op(op, operands), _) => Some(eval::apply(*op, ty, &samples_of(operands)?)),
            (Node::ThreadId(axis), _) => Some(Const::int(ty, thread[*axis as usize].into())),
            (Node::ThreadCount(_), _) => Some(Const::int(ty, 2)),
            (Node::BlockId(_), _) => Some(Const::int(ty, 0)),
            (Node::Uniform(_), _) => Some(made_up(FxBuildHasher.hash_one(value))),
            (_, Some(Definition::Copy(source))) => known[source],
            (_, Some(Definition::Choice { condition, then, otherwise })) => {
                if known[condition]?.bits() == 1 {
                    known[then]
                } else {
                    known[otherwise]
                }
            }
            (_, Some(Definition::LoadOfArgument(load))) => {
                Some(made_up(FxBuildHasher.hash_one((load.place.memory, samples_of(&load.place.coordinates)?))))
            }
            _ => None,
        }
    }
}

struct Hiding {
    stores: FxHashSet<StmtId>,
}

impl StmtRewrite for Hiding {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let (Stmt::Store { place, value }, true) = (&rewriter.old[id], self.stores.contains(&id)) else {
            return self.copy(rewriter, id);
        };
        let builder = rewriter.new;
        if has_one_element(&rewriter.old[place.memory]) {
            builder.edit_memory(place.memory, |memory| memory.size = Size::Fixed(2));
        }
        let mut sum_of_ids = builder.int(Scalar::I32, 0);
        for axis in Axis::ALL {
            if rewriter.old.grid.group_extent(axis) != Some(1) {
                sum_of_ids = sum_of_ids + builder.thread_id(axis);
            }
        }
        let zero = opaque_zero(sum_of_ids);
        let mut new_place = rewriter.place(place);
        new_place.coordinates[0] = (rewriter.value(place.index()) + zero).value();
        builder.store(new_place, rewriter.value(*value));
    }
}
