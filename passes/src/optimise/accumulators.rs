use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sylvite_ir::{
    Expr, Kernel, Loop, Memory, Place, Region, Result, Rewriter, Scalar, Size, Space, Stmt, StmtId, Value,
};

use crate::analysis::{
    Access, Address, Affine, AliasClass, Aliasing, CodeSize, Effects, FactsInScope, Separation, UniformityInfo,
};
use crate::transform::{StmtRewrite, always_runs, counted_loops, guard_loop, value_in_iteration};
use crate::{Context, Tuning, pass};

pass! {
    /// Keeps the elements that a loop updates in place in a private array, for `promote-arrays` to turn into values.
    ///
    /// The accesses may lie under conditions that the loop does not change, such as the test that idles some threads.
    /// Elements that the loop only reads under such a condition are kept too. Where the elements are a stride apart, the
    /// new loop runs under a test that they differ.
    ///
    /// ```text
    /// for i in range(0, 9) { out[x] = out[x] + src[i] }
    /// ```
    /// becomes
    /// ```text
    /// held[0] = out[x]
    /// for i in range(0, 9) { held[0] = held[0] + src[i] }
    /// out[x] = held[0]
    /// ```
    pub struct Accumulators = "accumulators", run, after: [Vectors, Predicates]
}

fn run(kernel: &Kernel, context: &mut Context) -> Result<Option<Kernel>> {
    let loops = counted_loops(kernel);
    if loops.is_empty() {
        context.remarks().idle("the kernel has no loop");
        return Ok(None);
    }
    let mut finder = Finder {
        kernel,
        aliasing: Aliasing::of(kernel, context.options()),
        facts: FactsInScope::of(kernel),
        uniformity: UniformityInfo::of(kernel),
        sizes: CodeSize::on_target(kernel, context.options()),
        tuning: &context.options().tuning,
        taken: FxHashSet::default(),
    };
    // Outer loops come first, and hold what they can.
    let mut held = FxHashMap::default();
    for (id, for_loop) in loops {
        let held_by_loop = finder.take_elements(id, for_loop);
        let span = kernel.stmt_span(id);
        if held_by_loop.elements.is_empty() {
            context
                .remarks()
                .missed(span, "nothing held: no element is known to be the loop's alone in every iteration");
        } else {
            let count = held_by_loop.elements.len();
            context.remarks().applied(span, format_args!("holds {count} of the elements that it uses in registers"));
            context.count("elements held", held_by_loop.elements.len() as u64);
            held.insert(id, held_by_loop);
        }
    }
    if held.is_empty() {
        return Ok(None);
    }
    let mut holding =
        Holding { facts: &finder.facts, held: &held, new_places: FxHashMap::default(), is_in_fallback: false };
    holding.apply(kernel).map(Some)
}

/// A condition that a loop does not change, and which way it went.
type Guard = (Value, bool);

/// An element whose address is the same in every iteration of a loop.
struct Element<'k> {
    address: Address,
    place: &'k Place,
    /// What is around its first access. The others have these too, and perhaps more.
    guards: Vec<Guard>,
    accesses: Vec<StmtId>,
    /// Whether its first access is a load. Otherwise it must not be loaded, since it may be undefined.
    is_loaded_first: bool,
    /// Whether the first iteration is sure to store it. Otherwise it must not be stored, since that may race.
    is_surely_stored: bool,
}

/// What one loop holds, and the test that those are all different elements.
#[derive(Default)]
struct Held<'k> {
    elements: Vec<Element<'k>>,
    separation: Separation,
}

/// How control gets from the start of a loop's body to a statement in it.
#[derive(Clone)]
struct Path {
    guards: Vec<Guard>,
    /// Whether the first iteration gets there whenever the guards hold.
    is_sure: bool,
}

/// For each alias class, the accesses of a loop, with the path to each.
type AccessesByClass<'k> = IndexMap<AliasClass, Vec<(Access<'k>, Path)>, FxBuildHasher>;

struct Finder<'k> {
    kernel: &'k Kernel,
    aliasing: Aliasing<'k>,
    facts: FactsInScope<'k>,
    uniformity: UniformityInfo,
    sizes: CodeSize,
    tuning: &'k Tuning,
    /// The accesses to elements that an outer loop holds.
    taken: FxHashSet<StmtId>,
}

impl<'k> Finder<'k> {
    fn take_elements(&mut self, id: StmtId, for_loop: &Loop) -> Held<'k> {
        let effects = Effects::of_region(self.kernel, &for_loop.body);
        let mut classes = AccessesByClass::default();
        self.collect(for_loop, &for_loop.body, &Path { guards: Vec::new(), is_sure: true }, &mut classes);

        let mut held = Held::default();
        for accesses in classes.values() {
            let memory = accesses[0].0.place.memory;
            if self.aliasing.is_read_only(memory) {
                held.elements.extend(self.guarded_invariants(for_loop, accesses));
            } else if !effects.fences(self.kernel[memory].space) {
                // Without a fence, no other thread may see what this one stores, nor this one what others do.
                self.add_accumulators(id, for_loop, accesses, &mut held);
            }
        }
        for element in &held.elements {
            self.taken.extend(&element.accesses);
        }
        held
    }

    fn collect(&self, for_loop: &Loop, region: &Region, path: &Path, classes: &mut AccessesByClass<'k>) {
        for &id in &region.stmts {
            if let Some(access) = Access::of(self.kernel, id)
                && !self.taken.contains(&id)
            {
                classes.entry(self.aliasing.class_of(access.place.memory)).or_default().push((access, path.clone()));
            }
            let stmt = &self.kernel[id];
            for (position, inner) in stmt.regions().into_iter().enumerate() {
                let mut inner_path = path.clone();
                match stmt {
                    Stmt::For(inner_loop) => inner_path.is_sure &= always_runs(&self.facts, id, inner_loop),
                    Stmt::If { condition, .. } if self.aliasing.forms().is_invariant(*condition, for_loop) => {
                        inner_path.guards.push((*condition, position == 0));
                    }
                    _ => inner_path.is_sure = false,
                }
                self.collect(for_loop, inner, &inner_path, classes);
            }
        }
    }

    /// The elements of a read-only memory that every iteration loads, under some guard. `carry-loads` takes those that
    /// have none.
    fn guarded_invariants(&self, for_loop: &Loop, accesses: &[(Access<'k>, Path)]) -> Vec<Element<'k>> {
        let mut elements = Vec::new();
        for (access, path) in accesses.iter().filter(|(_, path)| !path.guards.is_empty()) {
            // One that cannot be held stays a load.
            _ = self.add_access(&mut elements, for_loop, *access, path);
        }
        elements
    }

    /// Holds the elements of an alias class that the loop stores, if every access to the class is to a known element.
    fn add_accumulators(&self, id: StmtId, for_loop: &Loop, accesses: &[(Access<'k>, Path)], held: &mut Held<'k>) {
        let mut elements = Vec::new();
        if !accesses.iter().all(|(access, path)| self.add_access(&mut elements, for_loop, *access, path).is_some()) {
            return;
        }
        let is_one_memory = elements.iter().all(|element| element.address.memory == elements[0].address.memory);
        let indices: Vec<Affine> = elements.iter().map(|element| element.address.index.clone()).collect();
        elements.retain(|element| element.is_surely_stored);
        let mut separation = held.separation.clone();
        if is_one_memory && !elements.is_empty() && separation.require_all(&indices) && self.can_test(id, &separation) {
            held.elements.extend(elements);
            held.separation = separation;
        }
    }

    /// Whether the loop may have a second version, chosen by this test.
    fn can_test(&self, id: StmtId, separation: &Separation) -> bool {
        let is_small = self.sizes.inside(id) <= self.tuning.accumulators_max_size().into();
        let has_few_tests = separation.test_count() <= 4 * self.tuning.accumulators_max_elements() as usize;
        let is_uniform = separation.factors().all(|factor| self.uniformity.can_steer_barrier(factor));
        separation.is_proved() || (is_small && has_few_tests && is_uniform)
    }

    /// Adds an access to its element. `None` if that cannot be held.
    fn add_access(
        &self,
        elements: &mut Vec<Element<'k>>,
        for_loop: &Loop,
        access: Access<'k>,
        path: &Path,
    ) -> Option<()> {
        let place = access.place;
        let changes_value = access.writes && !self.aliasing.loads_what_was_stored(place.memory);
        // A thread's own copy of the element may look less uniform than the element does.
        let steers_barrier = self.uniformity.stmt_steers_barrier(access.stmt);
        if access.is_atomic || changes_value || steers_barrier {
            return None;
        }
        let (address, stride) = self.aliasing.address_in_loop(place, for_loop)?;
        if !stride.is_zero() {
            return None;
        }

        let position = elements.iter().position(|element| element.address == address).unwrap_or(elements.len());
        if position == elements.len() {
            if !path.is_sure || elements.len() >= self.tuning.accumulators_max_elements() as usize {
                return None;
            }
            elements.push(Element {
                address,
                place,
                guards: path.guards.clone(),
                accesses: Vec::new(),
                is_loaded_first: access.reads,
                is_surely_stored: false,
            });
        }
        let element = &mut elements[position];
        if !is_subset(&element.guards, &path.guards) {
            return None;
        }
        element.accesses.push(access.stmt);
        element.is_surely_stored |= access.writes && path.is_sure && is_subset(&path.guards, &element.guards);
        Some(())
    }
}

fn is_subset(some: &[Guard], all: &[Guard]) -> bool {
    some.iter().all(|guard| all.contains(guard))
}

struct Holding<'h, 'k> {
    facts: &'h FactsInScope<'k>,
    held: &'h FxHashMap<StmtId, Held<'k>>,
    /// The private element that each access now goes to.
    new_places: FxHashMap<StmtId, Place>,
    /// Where a test has failed, loops stay as they are. Otherwise a nest would double at each level.
    is_in_fallback: bool,
}

impl StmtRewrite for Holding<'_, '_> {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let (old, builder) = (rewriter.old, rewriter.new);
        match (&old[id], self.new_places.get(&id)) {
            (Stmt::For(for_loop), _) if self.held.contains_key(&id) && !self.is_in_fallback => {
                let always_runs = always_runs(self.facts, id, for_loop);
                guard_loop(rewriter, for_loop, always_runs, || self.tested_loop(rewriter, id, for_loop));
            }
            (&Stmt::Load { result, .. }, Some(place)) => {
                rewriter.bind(result, builder.load(place.clone(), old.ty(result).scalar));
            }
            (&Stmt::Store { value, .. }, Some(place)) => builder.store(place.clone(), rewriter.value(value)),
            _ => self.copy(rewriter, id),
        }
    }
}

impl Holding<'_, '_> {
    fn tested_loop<'b>(&mut self, rewriter: &Rewriter<'b>, id: StmtId, for_loop: &Loop) -> Vec<Expr<'b>> {
        let builder = rewriter.new;
        let separation = &self.held[&id].separation;
        if separation.is_proved() {
            return self.holding_loop(rewriter, id, for_loop);
        }
        let holding = builder.region(|| rewriter.scoped(|| self.holding_loop(rewriter, id, for_loop)));
        self.is_in_fallback = true;
        let fallback = builder.region(|| rewriter.scoped(|| self.copy_loop(rewriter, id, for_loop)));
        self.is_in_fallback = false;
        builder.branch(separation.test(rewriter), holding, fallback)
    }

    fn copy_loop<'b>(&mut self, rewriter: &Rewriter<'b>, id: StmtId, for_loop: &Loop) -> Vec<Expr<'b>> {
        self.copy(rewriter, id);
        rewriter.values(&for_loop.results)
    }

    /// Copies a loop between the loads and the stores of the elements that it holds.
    fn holding_loop<'b>(&mut self, rewriter: &Rewriter<'b>, id: StmtId, for_loop: &Loop) -> Vec<Expr<'b>> {
        let builder = rewriter.new;
        let elements = &self.held[&id].elements;
        let start = rewriter.value(for_loop.start);
        let (mut loads, mut stores) = (Vec::new(), Vec::new());
        for element in elements {
            let memory = &rewriter.old[element.place.memory];
            let array = Memory::new(format!("{}.held", memory.name), Space::Private, memory.element, Size::Fixed(1));
            let private = Place::new(builder.add_memory(array), builder.int(Scalar::I32, 0));
            let index = value_in_iteration(rewriter, for_loop, start, element.place.index());
            let original = Place::new(element.place.memory, index);
            self.new_places.extend(element.accesses.iter().map(|&access| (access, private.clone())));
            if element.is_loaded_first {
                loads.push(Transfer { guards: &element.guards, from: original.clone(), to: private.clone() });
            }
            if element.is_surely_stored {
                stores.push(Transfer { guards: &element.guards, from: private, to: original });
            }
        }
        transfer_all(rewriter, &loads);
        let results = self.copy_loop(rewriter, id, for_loop);
        transfer_all(rewriter, &stores);
        for access in elements.iter().flat_map(|element| &element.accesses) {
            self.new_places.remove(access);
        }
        results
    }
}

/// A copy of one element into its private array, or back.
struct Transfer<'t> {
    guards: &'t [Guard],
    from: Place,
    to: Place,
}

/// Neighbours with the same guards share a branch, so that their loads wait for memory together.
fn transfer_all(rewriter: &Rewriter, transfers: &[Transfer]) {
    let builder = rewriter.new;
    for group in transfers.chunk_by(|a, b| a.guards == b.guards) {
        let copy_group = || {
            for transfer in group {
                let element = builder.kernel()[transfer.from.memory].element;
                builder.store(transfer.to.clone(), builder.load(transfer.from.clone(), element));
            }
        };
        let conditions = group[0].guards.iter().map(|&(condition, holds)| {
            let condition = rewriter.value(condition);
            if holds { condition } else { !condition }
        });
        match conditions.reduce(|all, next| all & next) {
            Some(all_hold) => builder.when(all_hold, copy_group),
            None => copy_group(),
        }
    }
}
