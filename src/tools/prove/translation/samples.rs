//! Concrete inputs for a graph. Nodes that agree at many of them are worth trying to prove equal.

use std::hash::BuildHasher;

use fastrand::Rng;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use sylvite_ir::{Const, eval};

use super::graph::{Graph, Id, Node, Source};
use crate::tools::fuzz::Dice;

/// How many points a case is sampled at, and how many are drawn to find those.
const POINTS: usize = 48;
const DRAWS: usize = 8;

/// A value for every input and every element.
#[derive(Clone, Default)]
pub struct Point {
    /// Chooses those that are not pinned.
    seed: u64,
    /// By source and index.
    pub pinned: FxHashMap<(u32, Option<i128>), Const>,
}

impl Point {
    pub fn value(&self, graph: &Graph, source: u32, index: Option<i128>) -> Const {
        if let Some(&value) = self.pinned.get(&(source, index)) {
            return value;
        }
        let mut random = Rng::with_seed(FxBuildHasher.hash_one((self.seed, source, index)));
        let (kind, facts) = graph.sources.get_index(source as usize).expect("nodes name only their graph's sources");
        let ty = facts.ty();
        // At some points everything is small, so that sums meet. At others some numbers are at the edge of their type.
        let is_wild = random.u64(..4) < self.seed % 4;
        let number = match kind {
            _ if is_wild => Dice::new(&[], random.u64(..)).constant(ty),
            _ if ty.is_float() => Const::float(ty, random.f64() * 4.0 - 1.0),
            Source::Memory { .. } => Const::from_bits(ty, random.u64(..) >> [0, 56, 61][self.seed as usize / 4 % 3]),
            Source::Block(_) if random.bool() => Const::int(ty, random.i128(0..3)),
            Source::Scalar(_) => Const::int(ty, random.i128(-8..24) << [0, 0, 2, 5][random.usize(..4)] >> 1),
            _ => Const::from_bits(ty, random.u64(..) >> [0, 58][random.usize(..2)]),
        };
        if ty.is_float() || facts.allows(number.as_int()) {
            return number;
        }
        let step = i128::from(facts.congruence().0.max(1));
        let choices = (facts.highest() - facts.lowest()) / step + 1;
        Const::int(ty, facts.lowest() + (number.as_int() - facts.lowest()).div_euclid(step).rem_euclid(choices) * step)
    }
}

/// Some points, and what nodes come to at each.
#[derive(Default)]
pub struct Samples {
    pub points: Vec<Point>,
    values: FxHashMap<Id, Vec<Const>>,
}

impl Samples {
    pub fn at(points: Vec<Point>) -> Samples {
        Samples { points, values: FxHashMap::default() }
    }

    /// Points at which the assumptions hold: those of `known` that do, then random ones, then ones near those.
    pub fn satisfying(graph: &Graph, assumptions: &[Id], known: &[Point], random: &mut Rng) -> Samples {
        let mut points = Samples::at(known.to_vec()).filter(graph, assumptions);
        for draw in 0..2 * DRAWS {
            if points.len() >= POINTS || (draw >= DRAWS && points.is_empty()) {
                break;
            }
            let near = (draw >= DRAWS).then(|| Samples::at(points.clone()).pinning(graph, assumptions));
            let new_point = |_| match &near {
                Some(near) => nudged(graph, &near[random.usize(..near.len())], random),
                None => Point { seed: random.u64(..), ..Point::default() },
            };
            points.extend(Samples::at((0..POINTS).map(new_point).collect()).filter(graph, assumptions));
        }
        points.truncate(POINTS);
        Samples::at(points)
    }

    /// The points at which these conditions hold.
    pub fn filter(&mut self, graph: &Graph, conditions: &[Id]) -> Vec<Point> {
        self.evaluate(graph, conditions.iter().copied());
        let holds = |position: &usize| conditions.iter().all(|id| self.values[id][*position].bits() != 0);
        (0..self.points.len()).filter(holds).map(|position| self.points[position].clone()).collect()
    }

    /// The points, with the inputs and elements that these nodes depend on pinned.
    pub fn pinning(&mut self, graph: &Graph, roots: &[Id]) -> Vec<Point> {
        self.evaluate(graph, roots.iter().copied());
        let mut points = self.points.clone();
        for id in graph.cone(roots.iter().copied(), |_| false) {
            let (Node::Input(source) | Node::Element(source, _)) = graph[id] else { continue };
            for (position, point) in points.iter_mut().enumerate() {
                let index = graph[id].operands().first().map(|index| self.values[index][position].as_int());
                point.pinned.insert((source, index), self.values[&id][position]);
            }
        }
        points
    }

    pub fn of(&mut self, graph: &Graph, id: Id) -> &[Const] {
        if !self.values.contains_key(&id) {
            self.evaluate(graph, [id]);
        }
        &self.values[&id]
    }

    /// The same for two floats of one type, or two integers of any, that agree at every point.
    pub fn signature(&mut self, graph: &Graph, id: Id) -> u64 {
        let ty = graph.ty(id);
        let numbers: Vec<i128> = self.of(graph, id).iter().map(|value| value.as_int()).collect();
        FxBuildHasher.hash_one((ty.is_float().then_some(ty), numbers))
    }

    fn evaluate(&mut self, graph: &Graph, roots: impl IntoIterator<Item = Id>) {
        for id in graph.cone(roots, |id| self.values.contains_key(&id)) {
            let operands: SmallVec<[&Vec<Const>; 3]> = graph[id].operands().iter().map(|id| &self.values[id]).collect();
            let value_at = |(position, point): (usize, &Point)| match graph[id] {
                Node::Const(constant) => constant,
                Node::Input(source) => point.value(graph, source, None),
                Node::Element(source, _) => point.value(graph, source, Some(operands[0][position].as_int())),
                Node::Op(op, _) => {
                    let here: SmallVec<[Const; 3]> = operands.iter().map(|values| values[position]).collect();
                    eval::apply(op, graph.ty(id), &here)
                }
            };
            let values = self.points.iter().enumerate().map(value_at).collect();
            drop(operands);
            self.values.insert(id, values);
        }
    }
}

/// A point with the same pins, less a few that are dropped or moved a little.
fn nudged(graph: &Graph, point: &Point, random: &mut Rng) -> Point {
    let mut pinned = point.pinned.clone();
    for _ in 0..random.usize(..4) {
        let Some((&key, &value)) = random.choice(&point.pinned) else { break };
        let moved = Const::from_bits(value.ty(), value.bits().wrapping_add_signed(random.i64(-9..10)));
        if random.bool() && graph.sources[key.0 as usize].allows(moved.as_int()) {
            pinned.insert(key, moved);
        } else {
            pinned.remove(&key);
        }
    }
    Point { seed: random.u64(..), pinned }
}
