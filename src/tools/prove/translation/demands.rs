//! What must hold of two runs, for the second kernel to be defined and do the same wherever the first is defined.
//!
//! Both must leave the same in memory at the end of each phase. The second may also store only what the first stores,
//! and read from other threads only what the first reads. Then it has no race, no access out of bounds and no
//! uninitialised read that the first lacks. Private arrays, and a whole block's shared ones, may differ in any way, so
//! for those the faults are ruled out one by one.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use sylvite_ir::{Kernel, Memory, Op, Scalar, Space};
use sylvite_passes::analysis::Facts;

use super::execute::{Access, Behaviour, Scope, Stop, holds_all_of};
use super::graph::{Graph, Id, Node, Source};
use super::memory::{Log, Write};

/// The most pairs of accesses that are tried for a race.
pub const MAX_PAIRS: usize = 200_000;

/// Something that happens if a condition holds: an index that is read, say, or an index and a value that are stored.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Event {
    pub when: Id,
    pub parts: SmallVec<[Id; 2]>,
}

impl Event {
    pub fn new(when: Id, parts: &[Id]) -> Event {
        Event { when, parts: parts.into() }
    }

    pub fn nodes(&self) -> impl Iterator<Item = Id> {
        self.parts.iter().copied().chain([self.when])
    }
}

/// That each of the second kernel's events, if it happens, is one of the first's that happens.
#[derive(Clone)]
pub struct Among {
    pub wanted: Vec<Event>,
    pub offered: Vec<Event>,
    /// What it would mean if one were not.
    pub risk: Risk,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Risk {
    Result,
    /// A store of a value that the first kernel does not store. It may be overwritten, but might race.
    StrayValue,
    Fault,
}

/// That two series of stores leave the same in a memory, which starts as `source` has it.
#[derive(Clone)]
pub struct SameStores {
    pub sides: [Vec<Write>; 2],
    pub source: (u32, Scalar),
}

#[derive(Default)]
pub struct Demands {
    pub stores: Vec<SameStores>,
    pub events: Vec<Among>,
    /// Conditions that hold because the first kernel is defined.
    pub defined: Vec<Id>,
}

impl Among {
    /// That the first kernel's value `a` is the second's `b`, if `when` holds.
    pub fn equal(graph: &mut Graph, when: Id, a: Id, b: Id) -> Among {
        let offered = vec![Event::new(graph.constant(true), &[a])];
        Among { wanted: vec![Event::new(when, &[b])], offered, risk: Risk::Result }
    }

    pub fn never(conditions: Vec<Id>) -> Among {
        let wanted = conditions.into_iter().map(|when| Event::new(when, &[])).collect();
        Among { wanted, offered: Vec::new(), risk: Risk::Fault }
    }

    /// Drops the events that plainly do not happen, and the wanted ones that are plainly offered.
    pub fn prune(&mut self, graph: &Graph) {
        for events in [&mut self.wanted, &mut self.offered] {
            let mut seen = FxHashSet::default();
            events.retain(|event| graph.as_truth(event.when) != Some(false) && seen.insert(event.clone()));
        }
        let mut conditions: FxHashMap<&[Id], Vec<Id>> = FxHashMap::default();
        for event in &self.offered {
            conditions.entry(&event.parts).or_default().push(event.when);
        }
        self.wanted.retain(|event| {
            let covers = |&when: &Id| when == event.when || graph.as_truth(when) == Some(true);
            !conditions.get(&event.parts[..]).is_some_and(|conditions| conditions.iter().any(covers))
        });
    }
}

impl SameStores {
    /// That each element which either side stores ends up the same.
    pub fn element_by_element(&self, graph: &mut Graph) -> Vec<Among> {
        let logs = self.sides.each_ref().map(|writes| {
            let mut log = Log::default();
            writes.iter().for_each(|&write| log.push(graph, write));
            log
        });
        let places: BTreeSet<(Id, Id)> = self.sides.iter().flatten().map(|write| (write.when, write.index)).collect();
        let compare = |(when, index): (Id, Id)| {
            let [a, b] = logs.each_ref().map(|log| log.read(graph, self.source, index, |other| other == when).0);
            Among::equal(graph, when, a, b)
        };
        places.into_iter().map(compare).collect()
    }
}

/// Accesses that may stand in for one another: to one memory, in one phase, by one thread, and atomic or not.
type Group<'k> = (&'k str, u32, usize, bool);

pub struct Comparison<'c> {
    pub graph: &'c mut Graph,
    pub kernels: [&'c Kernel; 2],
    pub runs: [&'c Behaviour; 2],
    pub scope: Scope,
    /// Whether the second kernel may store other values on the way, where no other thread stores.
    pub allows_stray_values: bool,
}

impl<'c> Comparison<'c> {
    pub fn demands(&mut self) -> Result<Demands, Stop> {
        if self.scope == Scope::Thread && self.runs[0].barriers != self.runs[1].barriers {
            return Err(Stop::Obstacle("other barriers"));
        }
        let mut demands = Demands::default();
        if self.is_regrouped() {
            super::regrouping::same_stores(self, &mut demands)?;
        } else {
            self.same_stores(&mut demands)?;
        }
        self.no_new_accesses(&mut demands)?;
        self.in_bounds(&mut demands);
        if self.scope == Scope::Block {
            demands.events.push(Among::never(self.shared_races()?));
        }
        Ok(demands)
    }

    /// Whether the two kernels deal a block's work out to different threads.
    fn is_regrouped(&self) -> bool {
        self.kernels[0].grid.fallback_group != self.kernels[1].grid.fallback_group
    }

    fn memory(&self, side: usize, name: &str) -> Option<&'c Memory> {
        self.kernels[side].memories().map(|(_, memory)| memory).find(|memory| memory.name == name)
    }

    /// Whether other threads, or the host, see what a thread stores here in ways that the run does not follow.
    fn is_observed(&self, memory: &Memory) -> bool {
        memory.space.is_argument() || (memory.space == Space::Shared && self.scope == Scope::Thread)
    }

    /// The type in which the two kernels' stores to a memory are compared.
    fn common_type(&self, name: &str) -> Result<Scalar, Stop> {
        match (self.memory(0, name), self.memory(1, name)) {
            (Some(a), Some(b)) if a.space == b.space && holds_all_of(b.host, a.host) => Ok(b.host),
            _ => Err(Stop::Obstacle("other shared arrays")),
        }
    }

    fn same_stores(&mut self, demands: &mut Demands) -> Result<(), Stop> {
        let views: BTreeSet<_> = self.runs.iter().flat_map(|run| run.logs.keys()).collect();
        for view @ (name, phase, _) in views {
            if !(0..2).filter_map(|side| self.memory(side, name)).any(|memory| self.is_observed(memory)) {
                continue;
            }
            let ty = self.common_type(name)?;
            let sides = self.runs.map(|run| {
                let writes = run.logs.get(view).map_or(&[][..], |log| &log.writes);
                writes.iter().map(|&write| Write { value: self.graph.cast(write.value, ty), ..write }).collect()
            });
            let first = Source::Memory { name: name.clone(), phase: *phase };
            demands.stores.push(SameStores { sides, source: (self.graph.source(first, Facts::unknown(ty)), ty) });
        }
        Ok(())
    }

    fn no_new_accesses(&mut self, demands: &mut Demands) -> Result<(), Stop> {
        let written_names =
            |kernel: &'c Kernel| kernel.written_memories().into_iter().map(|id| kernel[id].name.as_str());
        let written: BTreeSet<&str> = self.kernels.into_iter().flat_map(written_names).collect();
        let mut reads: BTreeMap<Group, [Vec<Event>; 2]> = BTreeMap::new();
        let mut stores: BTreeMap<Group, [Vec<Event>; 2]> = BTreeMap::new();
        for side in 0..2 {
            for access in &self.runs[side].accesses {
                let memory = &self.kernels[side][access.memory];
                let (name, is_observed) = (memory.name.as_str(), self.is_observed(memory));
                let group = match memory.space {
                    // Such a load is no fault wherever it points, so it neither needs nor gives an excuse.
                    Space::Buffer if memory.speculated && !written.contains(name) => continue,
                    Space::Buffer if memory.speculated => return Err(Stop::Obstacle("a store to a speculated buffer")),
                    Space::Buffer if !written.contains(name) => (name, 0, 0, false),
                    Space::Buffer if self.is_regrouped() => continue,
                    // The bits of a packed word that are undefined may be anything, so the results show if they matter.
                    Space::Shared if !is_observed && access.is_atomic => continue,
                    _ if !is_observed => (name, 0, 0, false),
                    _ => (name, access.phase, access.thread, access.is_atomic),
                };
                reads.entry(group).or_default()[side].push(Event::new(access.exposed, &[access.index]));
                if let Some(value) = access.stored.filter(|_| is_observed) {
                    let value = self.graph.cast(value, self.common_type(name)?);
                    let parts = if self.allows_stray_values { &[access.index][..] } else { &[access.index, value] };
                    stores.entry(group).or_default()[side].push(Event::new(access.when, parts));
                }
            }
        }
        if self.allows_stray_values {
            demands.events.push(Among::never(self.stores_that_meet(&stores)?));
        }
        for (groups, risk) in [(stores, Risk::StrayValue), (reads, Risk::Fault)] {
            demands.events.extend(groups.into_values().map(|[offered, wanted]| Among { wanted, offered, risk }));
        }
        Ok(())
    }

    /// The conditions on which two threads store to one element of a memory.
    fn stores_that_meet(&mut self, stores: &BTreeMap<Group, [Vec<Event>; 2]>) -> Result<Vec<Id>, Stop> {
        let all = || stores.iter().flat_map(|(group, [_, events])| events.iter().map(|event| (group.0, event)));
        if self.scope == Scope::Block || all().count().pow(2) > MAX_PAIRS {
            return Err(Stop::Obstacle("stores of other values"));
        }
        let graph = &mut *self.graph;
        let mut theirs = FxHashMap::default();
        let mut is_another = graph.constant(false);
        for axis in sylvite_ir::Axis::ALL {
            let (grid, at) = (&self.kernels[0].grid, axis as usize);
            for (source, count) in
                [(Source::Block(axis), grid.blocks[at].fixed()), (Source::Thread(axis), grid.threads[at].fixed())]
            {
                let highest = count.map_or(i32::MAX.into(), |count| i128::from(count) - 1);
                let position = graph.source(source, Facts::unknown(Scalar::I32).between(0, highest));
                let other = graph.source(Source::Other(position), graph.sources[position as usize]);
                let [ours, other] = [position, other].map(|source| graph.unknown(source, None));
                theirs.insert(ours, other);
                let differs = graph.test(Op::Ne, ours, other);
                is_another = graph.test(Op::Or, is_another, differs);
            }
        }
        for id in graph.cone(all().flat_map(|(_, event)| event.nodes()), |_| false) {
            let operands: Vec<Id> = graph[id].operands().iter().map(|operand| theirs[operand]).collect();
            let new = match graph[id] {
                Node::Element(source, _) => {
                    let other = graph.source(Source::Other(source), graph.sources[source as usize]);
                    graph.unknown(other, Some(operands[0]))
                }
                _ => graph.with_operands(id, &operands),
            };
            theirs.entry(id).or_insert(new);
        }
        let mut meetings = Vec::new();
        for (name, ours) in all() {
            for (_, other) in all().filter(|(other_name, _)| *other_name == name) {
                let same_index = graph.test(Op::Eq, ours.parts[0], theirs[&other.parts[0]]);
                let conditions = [ours.when, theirs[&other.when], same_index];
                meetings.push(conditions.into_iter().fold(is_another, |all, next| graph.test(Op::And, all, next)));
            }
        }
        Ok(meetings)
    }

    /// An access to an allocation must be in bounds, or be one that the first kernel makes to an array as long.
    fn in_bounds(&mut self, demands: &mut Demands) {
        let mut groups: BTreeMap<(&str, Id), [Vec<Event>; 2]> = BTreeMap::new();
        for side in 0..2 {
            for access in &self.runs[side].accesses {
                let graph = &mut *self.graph;
                let (length, zero) = (self.runs[side].lengths.get(&access.memory).copied(), graph.int(Scalar::I32, 0));
                if self.kernels[side][access.memory].speculated || (side == 1 && length.is_none()) {
                    continue;
                }
                let is_below = graph.test(Op::Lt, access.index, zero);
                let is_above = length.map_or(is_below, |length| graph.test(Op::Le, length, access.index));
                let is_outside = graph.test(Op::Or, is_below, is_above);
                let strays = graph.test(Op::And, access.when, is_outside);
                if side == 0 && graph.as_truth(strays) != Some(false) {
                    demands.defined.push(graph.not(strays));
                }
                if let Some(length) = length {
                    let name = self.kernels[side][access.memory].name.as_str();
                    let when = if side == 0 || graph.as_truth(strays) != Some(false) { access.when } else { strays };
                    let is_in_both = self.memory(0, name).is_some();
                    let event = Event::new(if is_in_both { when } else { strays }, &[access.index]);
                    groups.entry((name, length)).or_default()[side].push(event);
                }
            }
        }
        let among = |[offered, wanted]: [Vec<Event>; 2]| Among { wanted, offered, risk: Risk::Fault };
        demands.events.extend(groups.into_values().map(among));
    }

    /// The conditions on which two of the second kernel's threads race in shared memory.
    fn shared_races(&mut self) -> Result<Vec<Id>, Stop> {
        // For each array and phase, the accesses at each constant index, and under `None` the others.
        let mut phases: BTreeMap<_, BTreeMap<Option<Id>, Vec<&Access>>> = BTreeMap::new();
        for access in
            self.runs[1].accesses.iter().filter(|access| self.kernels[1][access.memory].space == Space::Shared)
        {
            let constant = self.graph.as_constant(access.index).map(|_| access.index);
            phases.entry((access.memory, access.phase)).or_default().entry(constant).or_default().push(access);
        }
        let (mut races, mut pairs) = (Vec::new(), 0);
        for by_index in phases.values() {
            for (index, accesses) in by_index {
                let rivals: Vec<&Access> = match index {
                    Some(_) => accesses.iter().chain(by_index.get(&None).into_iter().flatten()).copied().collect(),
                    None => by_index.values().flatten().copied().collect(),
                };
                for store in accesses.iter().filter(|access| access.stored.is_some()) {
                    for rival in rivals.iter().filter(|rival| may_race(store, rival)) {
                        pairs += 1;
                        if pairs > MAX_PAIRS {
                            return Err(Stop::Obstacle("too many accesses to shared memory at unknown indices"));
                        }
                        let same_index = self.graph.test(Op::Eq, store.index, rival.index);
                        let both = self.graph.test(Op::And, store.when, rival.when);
                        races.push(self.graph.test(Op::And, both, same_index));
                    }
                }
            }
        }
        Ok(races)
    }
}

fn may_race(store: &Access, rival: &Access) -> bool {
    let are_both_atomic = store.is_atomic && rival.is_atomic;
    let store_the_same = !store.is_atomic && !rival.is_atomic && store.stored == rival.stored;
    store.thread != rival.thread && !are_both_atomic && !store_the_same
}
