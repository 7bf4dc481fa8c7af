use std::cell::RefCell;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use sylvite_ir::{
    Kernel, Loop, Memory, Place, Region, Result, Rewrite, Rewriter, Scalar, Size, Space, Stmt, StmtId, ValueMap,
};

use super::loops::{always_runs, has_loops, when_it_runs};
use crate::analysis::Facts;
use crate::analysis::addresses::{Address, Addresses, Storage};
use crate::{Context, pass};

/// How many elements of one memory a loop may hold in registers.
const MAX_ELEMENTS: usize = 32;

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
    if !has_loops(kernel) {
        return Ok(None);
    }
    let addresses = Addresses::of(kernel, context.options().may_alias);
    let (held, redirected) = Default::default();
    let mut plan = Plan { kernel, addresses, facts: Facts::of(kernel), held, redirected };
    // Outer loops come first, and hold what they can.
    for (id, stmt) in kernel.stmts() {
        if let Stmt::For(each) = stmt {
            plan.choose(id, each);
        }
    }
    context.count("elements held", plan.held.values().map(|elements| elements.len() as u64).sum());
    (!plan.held.is_empty()).then(|| kernel.rewrite(&plan)).transpose()
}

/// An element that stays put during a loop.
struct Element<'k> {
    address: Address,
    place: &'k Place,
    accesses: Vec<StmtId>,
    /// Whether its first access is a load, and whether it is sure to be stored. No access may be invented.
    is_loaded: bool,
    is_stored: bool,
}

/// For each storage, its elements, or `None` if one of its accesses is in the way.
type Survey<'k> = IndexMap<Storage, Option<Vec<Element<'k>>>, FxBuildHasher>;

struct Plan<'k> {
    kernel: &'k Kernel,
    addresses: Addresses<'k>,
    facts: ValueMap<Facts>,
    held: FxHashMap<StmtId, Vec<Element<'k>>>,
    /// The accesses to held elements, with their new places once those exist.
    redirected: RefCell<FxHashMap<StmtId, Option<Place>>>,
}

impl<'k> Plan<'k> {
    fn choose(&mut self, id: StmtId, each: &Loop) {
        if self.kernel.walk(&each.body).any(|(_, stmt)| matches!(stmt, Stmt::Barrier(_))) {
            return;
        }
        let mut survey = Survey::default();
        self.survey(each, &each.body, true, &mut survey);
        let held: Vec<Element> = survey.into_values().flatten().flatten().filter(|element| element.is_stored).collect();
        self.redirected.get_mut().extend(held.iter().flat_map(|element| &element.accesses).map(|&id| (id, None)));
        if !held.is_empty() {
            self.held.insert(id, held);
        }
    }

    /// `is_sure` says that the region runs in the loop's first iteration.
    fn survey(&self, each: &Loop, region: &Region, is_sure: bool, survey: &mut Survey<'k>) {
        for &id in &region.stmts {
            let stmt = &self.kernel[id];
            if let Some(place) = stmt.place().filter(|_| !self.redirected.borrow().contains_key(&id)) {
                let entry = survey.entry(self.addresses.storage(place.memory)).or_insert_with(|| Some(Vec::new()));
                *entry = entry.take().and_then(|elements| self.add(elements, each, id, is_sure));
            }
            let inside_is_sure = is_sure && matches!(stmt, Stmt::For(inner) if always_runs(&self.facts, inner));
            stmt.regions().into_iter().for_each(|inner| self.survey(each, inner, inside_is_sure, survey));
        }
    }

    fn add(&self, mut elements: Vec<Element<'k>>, each: &Loop, id: StmtId, is_sure: bool) -> Option<Vec<Element<'k>>> {
        let (place, is_loaded) = match &self.kernel[id] {
            Stmt::Load { place, atomic: false, .. } => (place, true),
            Stmt::Store { place, .. } if self.addresses.keeps_stores(place.memory) => (place, false),
            _ => return None,
        };
        let (address, _) = self.addresses.in_loop(place, each).filter(|(_, step)| step.constant() == Some(0))?;
        let position = elements.iter().position(|known| known.address == address).unwrap_or(elements.len());
        if position == elements.len() {
            let is_apart = elements.first().is_none_or(|first| first.address.is_beside(&address));
            if !(is_sure && is_apart && position < MAX_ELEMENTS) {
                return None;
            }
            elements.push(Element { address, place, accesses: Vec::new(), is_loaded, is_stored: false });
        }
        elements[position].accesses.push(id);
        elements[position].is_stored |= is_sure && !is_loaded;
        Some(elements)
    }

    fn hold(&self, rewriter: &Rewriter, id: StmtId, each: &Loop, elements: &[Element]) {
        let b = rewriter.new;
        when_it_runs(rewriter, &self.facts, each, || {
            let mut write_back = Vec::new();
            for element in elements {
                let Memory { name, element: ty, .. } = &self.kernel[element.place.memory];
                let array = b.add_memory(Memory::new(format!("{name}.held"), Space::Private, *ty, Size::Fixed(1)));
                let held = Place::new(array, b.int(Scalar::I32, 0));
                let home = rewriter.scoped(|| {
                    rewriter.bind(each.index, rewriter.value(each.start));
                    rewriter.place(element.place)
                });
                if element.is_loaded {
                    b.store(held.clone(), b.load(home.clone(), *ty));
                }
                self.redirected.borrow_mut().extend(element.accesses.iter().map(|&id| (id, Some(held.clone()))));
                write_back.push((home, held, *ty));
            }
            rewriter.copy(id);
            write_back.into_iter().for_each(|(home, held, ty)| b.store(home, b.load(held, ty)));
            rewriter.values(&each.results)
        });
    }
}

impl Rewrite for Plan<'_> {
    fn stmt(&self, rewriter: &Rewriter, id: StmtId) {
        let (b, held) = (rewriter.new, self.redirected.borrow().get(&id).cloned().flatten());
        match (&self.kernel[id], held, self.held.get(&id)) {
            (Stmt::For(each), _, Some(elements)) => self.hold(rewriter, id, each, elements),
            (&Stmt::Load { result, .. }, Some(held), _) => {
                rewriter.bind(result, b.load(held, self.kernel.ty(result).scalar));
            }
            (&Stmt::Store { value, .. }, Some(held), _) => b.store(held, rewriter.value(value)),
            _ => rewriter.copy(id),
        }
    }
}
