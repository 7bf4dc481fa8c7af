//! Merging the nodes that the solver shows to be equal, from the inputs up.

use rustc_hash::FxHashMap;

use super::cases::{Case, Open, Prover, Setback};
use super::graph::{Graph, Id, Node};
use super::queries::Floats;
use super::samples::Samples;

/// The most nodes that are sampled, and the most merges that may fail, in one sweep.
const MAX_NODES: usize = 200_000;
const MAX_FAILURES: usize = 32;
/// How many of the nodes that agree with one it is tried against.
const CANDIDATES: usize = 2;

/// A bit for each kernel that has a node.
type Sides = u8;
const BOTH: Sides = 3;

pub fn sweep(prover: &mut Prover, open: &mut Open, case: &mut Case, floats: Floats) -> Result<(), Setback> {
    let cone = open.cone(&prover.graph);
    let samples = case.samples.get_or_insert_default();
    if cone.len() > MAX_NODES || samples.points.is_empty() {
        return Ok(());
    }
    let mut owners: FxHashMap<Id, Sides> = FxHashMap::default();
    for side in 0..2 {
        for id in prover.graph.cone(open.roots(side), |_| false) {
            *owners.entry(id).or_default() |= 1 << side;
        }
    }
    let mut sweep = Sweep {
        samples,
        assumptions: &case.assumptions,
        floats,
        merged: FxHashMap::default(),
        users: FxHashMap::default(),
        alike: FxHashMap::default(),
        failures: 0,
    };
    let mut new: FxHashMap<Id, Id> = FxHashMap::default();
    for id in cone {
        let operands: Vec<Id> = prover.graph[id].operands().iter().map(|operand| new[operand]).collect();
        let rebuilt = prover.graph.with_operands(id, &operands);
        let stand_in = sweep.stand_in_for(prover, rebuilt, owners[&id])?;
        *sweep.users.entry(stand_in).or_default() |= owners[&id];
        new.insert(id, stand_in);
    }
    open.replace(&prover.graph, |id| new[&id]);
    Ok(())
}

struct Sweep<'s> {
    samples: &'s mut Samples,
    assumptions: &'s [Id],
    floats: Floats,
    /// For each node so far, the one that stands for it.
    merged: FxHashMap<Id, Id>,
    /// The kernels that have each of those.
    users: FxHashMap<Id, Sides>,
    /// Those, by what they come to on the samples.
    alike: FxHashMap<u64, Vec<Id>>,
    failures: usize,
}

impl Sweep<'_> {
    /// An earlier node that is proved equal to this one, or else itself.
    fn stand_in_for(&mut self, prover: &mut Prover, id: Id, owner: Sides) -> Result<Id, Setback> {
        if let Some(&known) = self.merged.get(&id) {
            return Ok(known);
        }
        let signature = self.samples.signature(&prover.graph, id);
        for other in self.candidates(&mut prover.graph, id, owner, signature) {
            prover.check_budget()?;
            let other = prover.graph.cast(other, prover.graph.ty(id));
            if is_hopeless(&prover.graph, self.samples, [id, other]) {
                continue;
            }
            if other == id || prover.oracle.are_equal(&prover.graph, [id, other], self.assumptions, self.floats)? {
                self.merged.insert(id, other);
                self.merged.entry(other).or_insert(other);
                return Ok(other);
            }
            self.failures += 1;
        }
        self.merged.insert(id, id);
        self.alike.entry(signature).or_default().push(id);
        Ok(id)
    }

    fn candidates(&mut self, graph: &mut Graph, id: Id, owner: Sides, signature: u64) -> Vec<Id> {
        let is_put_off = self.floats == Floats::Opaque && graph.computes_with_floats(id);
        if owner == BOTH || is_put_off || self.failures >= MAX_FAILURES || graph.as_constant(id).is_some() {
            return Vec::new();
        }
        let constant = constant_at_every_point(graph, self.samples, id);
        let is_useful = |other: &Id| {
            graph.as_constant(*other).is_none() && (self.users[other] != owner || graph[id].operands().contains(other))
        };
        let others = self.alike.get(&signature).into_iter().flatten().rev().copied().filter(is_useful);
        constant.into_iter().chain(others.take(CANDIDATES)).collect()
    }
}

fn constant_at_every_point(graph: &mut Graph, samples: &mut Samples, id: Id) -> Option<Id> {
    let values = samples.of(graph, id);
    let first = values[0];
    values.iter().all(|&value| value == first).then(|| graph.constant(first))
}

/// Whether two nodes are equal only if their operands are, which an earlier query has failed to show.
fn is_hopeless(graph: &Graph, samples: &mut Samples, [a, b]: [Id; 2]) -> bool {
    match (&graph[a], &graph[b]) {
        _ if a == b => false,
        (Node::Element(..), _) => true,
        (Node::Op(op, ours), Node::Op(other_op, theirs)) if op == other_op && graph.ty(a).is_float() => ours
            .iter()
            .zip(theirs)
            .all(|(&ours, &theirs)| samples.signature(graph, ours) == samples.signature(graph, theirs)),
        _ => false,
    }
}
