use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sylvite_ir::{Kernel, Loop, Memory, Place, Region, Result, Rewriter, Scalar, Size, Space, Stmt, StmtId};

use crate::analysis::{Access, Address, AliasClass, Aliasing, Effects, FactsInScope, UniformityInfo};
use crate::transform::{StmtRewrite, always_runs, counted_loops, guard_loop, value_in_iteration};
use crate::{Context, pass};

pass! {
    /// Keeps the elements that a loop updates in place in a private array, for `promote-arrays` to turn into values.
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
        return Ok(None);
    }
    let mut finder = Finder {
        kernel,
        aliasing: Aliasing::of(kernel, context.options()),
        facts: FactsInScope::of(kernel),
        uniformity: UniformityInfo::of(kernel),
        max_elements: context.options().tuning.accumulators_max_elements() as usize,
        taken: FxHashSet::default(),
    };
    // Outer loops come first, and hold what they can.
    let mut held = FxHashMap::default();
    for (id, for_loop) in loops {
        let elements = finder.take_accumulators(for_loop);
        if !elements.is_empty() {
            context.count("elements held", elements.len() as u64);
            held.insert(id, elements);
        }
    }
    if held.is_empty() {
        return Ok(None);
    }
    Holding { facts: &finder.facts, held: &held, new_places: FxHashMap::default() }.apply(kernel).map(Some)
}

/// An element whose address is the same in every iteration of a loop.
struct Element<'k> {
    address: Address,
    place: &'k Place,
    accesses: Vec<StmtId>,
    /// Whether its first access is a load. Otherwise it must not be loaded, since it may be undefined.
    is_loaded_first: bool,
    /// Whether the first iteration is sure to store it. Otherwise it must not be stored, since that may race.
    is_surely_stored: bool,
}

/// For each alias class, the elements that a loop accesses, or `None` if some access rules the whole class out.
type ElementsByClass<'k> = IndexMap<AliasClass, Option<Vec<Element<'k>>>, FxBuildHasher>;

struct Finder<'k> {
    kernel: &'k Kernel,
    aliasing: Aliasing<'k>,
    facts: FactsInScope<'k>,
    uniformity: UniformityInfo,
    max_elements: usize,
    /// The accesses to elements that an outer loop holds.
    taken: FxHashSet<StmtId>,
}

impl<'k> Finder<'k> {
    fn take_accumulators(&mut self, for_loop: &Loop) -> Vec<Element<'k>> {
        if Effects::of_region(self.kernel, &for_loop.body).synchronises() {
            return Vec::new();
        }
        let mut classes = ElementsByClass::default();
        self.collect(for_loop, &for_loop.body, true, &mut classes);
        let mut accumulators: Vec<Element> = classes.into_values().flatten().flatten().collect();
        accumulators.retain(|element| element.is_surely_stored);
        for element in &accumulators {
            self.taken.extend(&element.accesses);
        }
        accumulators
    }

    /// Sorts the accesses of a region inside a loop by element. `surely_runs` is about the loop's first iteration.
    fn collect(&self, for_loop: &Loop, region: &Region, surely_runs: bool, classes: &mut ElementsByClass<'k>) {
        for &id in &region.stmts {
            if let Some(access) = Access::of(self.kernel, id)
                && !self.taken.contains(&id)
            {
                let class = classes.entry(self.aliasing.class_of(access.place.memory)).or_insert(Some(Vec::new()));
                if let Some(elements) = class
                    && self.add_access(elements, for_loop, access, surely_runs).is_none()
                {
                    *class = None;
                }
            }
            let stmt = &self.kernel[id];
            let inside_surely_runs = match stmt {
                Stmt::For(inner_loop) => surely_runs && always_runs(&self.facts, id, inner_loop),
                _ => false,
            };
            for inner in stmt.regions() {
                self.collect(for_loop, inner, inside_surely_runs, classes);
            }
        }
    }

    /// Adds an access to its element. `None` if no element of its class can be held.
    fn add_access(
        &self,
        elements: &mut Vec<Element<'k>>,
        for_loop: &Loop,
        access: Access<'k>,
        surely_runs: bool,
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
            let is_distinct = elements.first().is_none_or(|first| address.offset_from(&first.address).is_some());
            if !(surely_runs && is_distinct && elements.len() < self.max_elements) {
                return None;
            }
            let is_loaded_first = access.reads;
            elements.push(Element { address, place, accesses: Vec::new(), is_loaded_first, is_surely_stored: false });
        }
        elements[position].accesses.push(access.stmt);
        elements[position].is_surely_stored |= surely_runs && access.writes;
        Some(())
    }
}

struct Holding<'h, 'k> {
    facts: &'h FactsInScope<'k>,
    /// The elements that each loop holds.
    held: &'h FxHashMap<StmtId, Vec<Element<'k>>>,
    /// The private element that each access now goes to.
    new_places: FxHashMap<StmtId, Place>,
}

impl StmtRewrite for Holding<'_, '_> {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let (old, builder) = (rewriter.old, rewriter.new);
        match (&old[id], self.new_places.get(&id)) {
            (Stmt::For(for_loop), _) if self.held.contains_key(&id) => self.hold_during(rewriter, id, for_loop),
            (&Stmt::Load { result, .. }, Some(place)) => {
                rewriter.bind(result, builder.load(place.clone(), old.ty(result).scalar));
            }
            (&Stmt::Store { value, .. }, Some(place)) => builder.store(place.clone(), rewriter.value(value)),
            _ => self.copy(rewriter, id),
        }
    }
}

impl Holding<'_, '_> {
    /// Copies a loop between the loads and the stores of the elements that it holds.
    fn hold_during(&mut self, rewriter: &Rewriter, id: StmtId, for_loop: &Loop) {
        let builder = rewriter.new;
        guard_loop(rewriter, for_loop, always_runs(self.facts, id, for_loop), || {
            let start = rewriter.value(for_loop.start);
            let mut write_backs = Vec::new();
            for element in &self.held[&id] {
                let memory = &rewriter.old[element.place.memory];
                let array =
                    Memory::new(format!("{}.held", memory.name), Space::Private, memory.element, Size::Fixed(1));
                let private = Place::new(builder.add_memory(array), builder.int(Scalar::I32, 0));
                let index = value_in_iteration(rewriter, for_loop, start, element.place.index());
                let original = Place::new(element.place.memory, index);
                if element.is_loaded_first {
                    builder.store(private.clone(), builder.load(original.clone(), memory.element));
                }
                for &access in &element.accesses {
                    self.new_places.insert(access, private.clone());
                }
                write_backs.push((original, private, memory.element));
            }
            self.copy(rewriter, id);
            for (original, private, element_type) in write_backs {
                builder.store(original, builder.load(private, element_type));
            }
            rewriter.values(&for_loop.results)
        });
    }
}
