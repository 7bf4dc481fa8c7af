//! Meeting demands, case by case.
//!
//! Most are met already, since equal normal forms are one node. For the rest there are three means, in this order:
//!
//! 1. *Sweep*: going up the graph, prove each node that only one kernel has equal to one that agrees with it on samples,
//!    and merge the two. The solver sees only the few operations in which they differ.
//! 2. *Split* on a condition that one kernel tests and the other does not, and meet the demands in both cases.
//! 3. Give the solver the whole demand, which also finds counterexamples.

use std::time::Instant;

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Error, Op, Scalar};

use super::demands::{Among, Event, Risk, SameStores};
use super::graph::{Graph, Id, Node, Source};
use super::queries::{Answer, Floats, Oracle};
use super::samples::{Point, Samples};
use super::sweep::sweep;

/// The most conditions that one case assumes, besides those of the forks.
const MAX_SPLITS: usize = 16;
/// A proof in which the solver gives up more often than this will not get through.
const MAX_UNKNOWNS: usize = 4;

/// Why demands were not met.
pub enum Setback {
    /// A demand fails at these points. They may be ones at which the first kernel is not defined.
    Suspects {
        risk: Risk,
        points: Vec<Point>,
        is_from_solver: bool,
    },
    GaveUp(Risk),
    OutOfTime,
    Solver(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Setback {
        Setback::Solver(error)
    }
}

/// The inputs on which some conditions hold.
#[derive(Default)]
pub struct Case {
    pub assumptions: Vec<Id>,
    /// The conditions whose value follows at once.
    pub decided: FxHashMap<Id, bool>,
    /// Points that may be in it, until it has been sampled.
    likely: Vec<Point>,
    pub samples: Option<Samples>,
    splits: usize,
}

impl Case {
    pub fn assuming(&self, graph: &mut Graph, condition: Id, truth: bool) -> Case {
        let mut case = Case {
            assumptions: self.assumptions.clone(),
            decided: self.decided.clone(),
            likely: self.samples.as_ref().map_or(&self.likely, |samples| &samples.points).clone(),
            samples: None,
            splits: self.splits,
        };
        case.assumptions.push(if truth { condition } else { graph.not(condition) });
        let mut pending = vec![(condition, truth)];
        while let Some((condition, truth)) = pending.pop() {
            if graph.as_constant(condition).is_some() || case.decided.insert(condition, truth).is_some() {
                continue;
            }
            pending.push((graph.not(condition), !truth));
            if let (Node::Op(Op::And, parts), true) | (Node::Op(Op::Or, parts), false) = (&graph[condition], truth) {
                pending.extend(parts.iter().map(|&part| (part, truth)));
            }
        }
        case
    }
}

/// What is left to show.
#[derive(Clone, Default)]
pub struct Open {
    pub stores: Vec<SameStores>,
    pub events: Vec<Among>,
}

impl Open {
    fn is_empty(&self) -> bool {
        self.stores.is_empty() && self.events.is_empty()
    }

    /// The nodes of the first kernel, or of the second.
    pub fn roots(&self, side: usize) -> Vec<Id> {
        let stored = self.stores.iter().flat_map(|stores| &stores.sides[side]);
        let events = self.events.iter().flat_map(|among| if side == 0 { &among.offered } else { &among.wanted });
        stored.flat_map(|write| [write.when, write.index, write.value]).chain(events.flat_map(Event::nodes)).collect()
    }

    pub fn cone(&self, graph: &Graph) -> Vec<Id> {
        graph.cone(self.roots(0).into_iter().chain(self.roots(1)), |_| false)
    }

    /// Replaces nodes, and drops what is then plainly met.
    pub fn replace(&mut self, graph: &Graph, new: impl Fn(Id) -> Id) {
        for writes in self.stores.iter_mut().flat_map(|stores| &mut stores.sides) {
            for write in writes.iter_mut() {
                (write.when, write.index, write.value) = (new(write.when), new(write.index), new(write.value));
            }
            writes.retain(|write| graph.as_truth(write.when) != Some(false));
        }
        self.stores.retain(|stores| stores.sides[0] != stores.sides[1]);
        for among in &mut self.events {
            for event in among.wanted.iter_mut().chain(&mut among.offered) {
                *event = Event { when: new(event.when), parts: event.parts.iter().map(|&part| new(part)).collect() };
            }
            among.prune(graph);
        }
        self.events.retain(|among| !among.wanted.is_empty());
    }

    /// Takes out the first demand, and those in which any of these nodes has a part.
    fn take_involving(&mut self, graph: &Graph, is_involved: impl Fn(Id) -> bool) -> Open {
        let mut involved = FxHashSet::default();
        for id in self.cone(graph) {
            if is_involved(id) || graph[id].operands().iter().any(|operand| involved.contains(operand)) {
                involved.insert(id);
            }
        }
        let mut taken = Open::default();
        for stores in std::mem::take(&mut self.stores) {
            let mut nodes = stores.sides.iter().flatten().flat_map(|write| [write.when, write.index, write.value]);
            let goes = taken.is_empty() || nodes.any(|id| involved.contains(&id));
            if goes { &mut taken.stores } else { &mut self.stores }.push(stores);
        }
        let has_a_part = |event: &Event| event.nodes().any(|id| involved.contains(&id));
        for among in &mut self.events {
            let all_go = matches!(&among.offered[..], [only] if has_a_part(only));
            let mut is_first = taken.is_empty();
            let goes = |event: &mut Event| std::mem::take(&mut is_first) || all_go || has_a_part(event);
            let wanted: Vec<Event> = among.wanted.extract_if(.., goes).collect();
            if !wanted.is_empty() {
                taken.events.push(Among { wanted, offered: among.offered.clone(), risk: among.risk });
            }
        }
        self.events.retain(|among| !among.wanted.is_empty());
        taken
    }
}

pub struct Prover<'p, 's> {
    pub graph: Graph,
    pub oracle: &'p mut Oracle<'s>,
    pub random: Rng,
    pub deadline: Instant,
    /// Conditions that hold because the first kernel is defined.
    pub defined: Vec<Id>,
    /// The indices of its accesses.
    pub indices: FxHashSet<Id>,
    /// Whether a counterexample will be replayed, and so is worth making small.
    pub wants_suspects: bool,
}

impl Prover<'_, '_> {
    pub fn check_budget(&self) -> Result<(), Setback> {
        if self.oracle.unknowns > MAX_UNKNOWNS {
            return Err(Setback::GaveUp(Risk::Result));
        }
        if Instant::now() > self.deadline { Err(Setback::OutOfTime) } else { Ok(()) }
    }

    /// Samples a case. False if it is shown to have no inputs.
    pub fn is_possible(&mut self, case: &mut Case) -> Result<bool, Setback> {
        self.check_budget()?;
        if case.samples.is_some() {
            return Ok(true);
        }
        let mut samples = Samples::satisfying(&self.graph, &case.assumptions, &case.likely, &mut self.random);
        if samples.points.is_empty() {
            match self.oracle.satisfy(&mut self.graph, &case.assumptions)? {
                Answer::Never => return Ok(false),
                Answer::At(point) => {
                    samples = Samples::satisfying(&self.graph, &case.assumptions, &[point], &mut self.random)
                }
                Answer::Unknown => {}
            }
        }
        case.samples = Some(samples);
        Ok(true)
    }

    pub fn meet(&mut self, mut open: Open, mut case: Case) -> Result<(), Setback> {
        self.apply_decisions(&mut open, &case);
        if open.is_empty() || !self.is_possible(&mut case)? {
            return Ok(());
        }
        sweep(self, &mut open, &mut case, Floats::Opaque)?;
        let mut has_swept_floats = false;
        while !open.is_empty() {
            self.check_budget()?;
            let condition = match open.stores.first() {
                Some(stores) => self.condition_of_stores(stores),
                None => self.condition_of_events(&open.events[0], &mut case),
            };
            // A condition that has to do with floats may be part of a lowering, which is better proved in one piece.
            let has_floats =
                |id: Id| self.graph.cone([id], |_| false).iter().any(|&id| self.graph.computes_with_floats(id));
            if open.stores.is_empty() && !has_swept_floats && condition.is_none_or(has_floats) {
                has_swept_floats = true;
                sweep(self, &mut open, &mut case, Floats::Exact)?;
                continue;
            }
            match condition.filter(|_| case.splits < MAX_SPLITS) {
                Some(condition) => self.split(&mut open, &case, condition)?,
                None if open.stores.is_empty() => self.last_resort(&mut open, &mut case)?,
                None => {
                    let stores = open.stores.remove(0);
                    let mut elements = Open { events: self.compare_stores(&stores, &mut case), ..Open::default() };
                    elements.replace(&self.graph, |id| id);
                    // Stores that have been paired up have been swept already, but the choices between them have not.
                    sweep(self, &mut elements, &mut case, Floats::Opaque)?;
                    open.events.splice(0..0, elements.events);
                }
            }
        }
        Ok(())
    }

    fn apply_decisions(&mut self, open: &mut Open, case: &Case) {
        open.replace(&self.graph, |id| id);
        if case.decided.is_empty() {
            return;
        }
        let mut new: FxHashMap<Id, Id> = FxHashMap::default();
        for id in open.cone(&self.graph) {
            let operands: Vec<Id> = self.graph[id].operands().iter().map(|operand| new[operand]).collect();
            let rebuilt = self.graph.with_operands(id, &operands);
            let truth = case.decided.get(&id).or(case.decided.get(&rebuilt));
            new.insert(id, truth.map_or(rebuilt, |&truth| self.graph.constant(truth)));
        }
        open.replace(&self.graph, |id| new[&id]);
    }

    fn split(&mut self, open: &mut Open, case: &Case, condition: Id) -> Result<(), Setback> {
        let halves = [true, false].map(|truth| case.assuming(&mut self.graph, condition, truth));
        let is_new =
            |id: Id| !case.decided.contains_key(&id) && halves.iter().any(|half| half.decided.contains_key(&id));
        let taken = open.take_involving(&self.graph, is_new);
        halves.into_iter().try_for_each(|half| self.meet(taken.clone(), Case { splits: case.splits + 1, ..half }))
    }

    /// The condition of a store that the other kernel does not make under the same one.
    fn condition_of_stores(&self, stores: &SameStores) -> Option<Id> {
        let [a, b] = &stores.sides;
        let position = a.iter().zip(b).take_while(|(a, b)| a.when == b.when).count();
        let conditions = [a, b].into_iter().filter_map(|writes| Some(writes.get(position)?.when));
        conditions.filter(|&when| self.graph.as_constant(when).is_none()).max()
    }

    /// Store by store if the samples say that they pair up, since that is far smaller.
    fn compare_stores(&mut self, stores: &SameStores, case: &mut Case) -> Vec<Among> {
        let (graph, samples, [a, b]) = (&mut self.graph, case.samples.get_or_insert_default(), &stores.sides);
        let mut pairs = Vec::new();
        for (a, b) in a.iter().zip(b).filter(|(a, b)| a.when == b.when) {
            pairs.extend([(a.index, b.index), (a.value, b.value)].map(|(x, y)| Among::equal(graph, a.when, x, y)));
        }
        let pair_up = pairs.len() == 2 * a.len().max(b.len());
        if pair_up && pairs.iter().all(|pair| violations(graph, samples, pair).is_empty()) {
            return pairs;
        }
        stores.element_by_element(graph)
    }

    /// A condition that may keep the first wanted event from matching. None if it fails whatever the conditions.
    fn condition_of_events(&mut self, among: &Among, case: &mut Case) -> Option<Id> {
        let (graph, wanted) = (&self.graph, &among.wanted[0]);
        let samples = case.samples.get_or_insert_default();
        if !violations(graph, samples, among).is_empty() {
            return None;
        }
        let is_open = |id: &Id| graph.as_constant(*id).is_none();
        let mut agree =
            |a: Id, b: Id| samples.of(graph, a).to_vec().iter().zip(samples.of(graph, b)).any(|(a, b)| a == b);
        let mut likely: Vec<&Event> = among.offered.iter().filter(|offered| offered.parts == wanted.parts).collect();
        if likely.is_empty() {
            likely.extend(
                among
                    .offered
                    .iter()
                    .filter(|offered| offered.parts.iter().zip(&wanted.parts).all(|(&a, &b)| agree(a, b))),
            );
        }
        let ours = graph.cone(wanted.parts.iter().copied(), |_| false);
        let theirs = graph.cone(likely.iter().flat_map(|offered| offered.parts.iter().copied()), |_| false);
        let is_shared = |id: &Id| ours.binary_search(id).is_ok() && theirs.binary_search(id).is_ok();
        let choice = |id: &Id| match &graph[*id] {
            Node::Op(Op::Select, operands) if !is_shared(id) => Some(operands[0]),
            _ => None,
        };
        let guards = [wanted.when].into_iter().chain(likely.iter().map(|offered| offered.when)).find(is_open);
        guards.or_else(|| ours.iter().rev().chain(theirs.iter().rev()).find_map(choice))
    }

    /// Asks for inputs on which the first kernel is in bounds, and the first wanted event is not offered.
    fn last_resort(&mut self, open: &mut Open, case: &mut Case) -> Result<(), Setback> {
        const MAX_OFFERS: usize = 256;
        let (graph, among) = (&mut self.graph, &mut open.events[0]);
        let points = violations(graph, case.samples.get_or_insert_default(), among);
        let (wanted, risk) = (among.wanted.remove(0), among.risk);
        let mut conditions = case.assumptions.clone();
        conditions.push(wanted.when);
        for offered in among.offered.iter().take(MAX_OFFERS) {
            let mut is_met = offered.when;
            for (&a, &b) in offered.parts.iter().zip(&wanted.parts) {
                let same = graph.same(a, b);
                is_met = graph.test(Op::And, is_met, same);
            }
            conditions.push(graph.not(is_met));
        }
        open.events.retain(|among| !among.wanted.is_empty());
        conditions.extend(self.defined.iter().take(MAX_OFFERS));
        match self.oracle.satisfy(&mut self.graph, &conditions)? {
            Answer::Never => Ok(()),
            Answer::At(point) => {
                let points = self.modest_points(&conditions)?.into_iter().chain([point]).chain(points).collect();
                Err(Setback::Suspects { risk, points, is_from_solver: true })
            }
            Answer::Unknown if points.is_empty() => Err(Setback::GaveUp(risk)),
            Answer::Unknown => Err(Setback::Suspects { risk, points, is_from_solver: false }),
        }
    }

    /// Inputs on which these conditions hold, and whose launch and buffers are small enough to interpret.
    fn modest_points(&mut self, conditions: &[Id]) -> Result<Option<Point>, Setback> {
        if !self.wants_suspects {
            return Ok(None);
        }
        for (blocks, elements) in [(2, 1 << 12), (64, 1 << 18), (1 << 16, 1 << 22)] {
            let mut modest = conditions.to_vec();
            for id in self.graph.cone(conditions.iter().copied(), |_| false) {
                let (number, limit) = match self.graph[id] {
                    Node::Input(source) if !self.indices.contains(&id) => {
                        match self.graph.sources.get_index(source as usize) {
                            Some((Source::Block(_), _)) => (id, blocks),
                            Some((Source::Thread(_) | Source::ThreadCount(_), _)) => (id, 1024),
                            _ => continue,
                        }
                    }
                    _ if self.indices.contains(&id) => (id, elements),
                    _ => continue,
                };
                let limit = self.graph.int(Scalar::I32, limit);
                modest.push(self.graph.test(Op::Lt, number, limit));
            }
            match self.oracle.satisfy(&mut self.graph, &modest)? {
                Answer::At(point) => return Ok(Some(point)),
                Answer::Never => {}
                Answer::Unknown => break,
            }
        }
        Ok(None)
    }
}

/// The samples at which the first wanted event happens, and is not offered.
fn violations(graph: &Graph, samples: &mut Samples, among: &Among) -> Vec<Point> {
    let wanted = &among.wanted[0];
    let mut is_open: Vec<bool> = samples.of(graph, wanted.when).iter().map(|truth| truth.bits() != 0).collect();
    let parts: Vec<Vec<_>> = wanted.parts.iter().map(|&part| samples.of(graph, part).to_vec()).collect();
    for offered in &among.offered {
        let mut is_met: Vec<bool> = samples.of(graph, offered.when).iter().map(|truth| truth.bits() != 0).collect();
        for (&part, values) in offered.parts.iter().zip(&parts) {
            for ((is_met, ours), theirs) in is_met.iter_mut().zip(values).zip(samples.of(graph, part)) {
                *is_met &= ours == theirs;
            }
        }
        is_open.iter_mut().zip(is_met).for_each(|(is_open, is_met)| *is_open &= !is_met);
    }
    samples.points.iter().zip(is_open).filter(|(_, is_open)| *is_open).map(|(point, _)| point.clone()).collect()
}
