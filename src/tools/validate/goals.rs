//! What the inputs should make a kernel do: reach each access, take each branch both ways, run each loop for no, one
//! and many iterations, and meet each comparison, clamp, division and cast on both sides and at its edge.

use fastrand::Rng;
use rustc_hash::FxHashMap;
use sylvite_ir::interp::{Margins, Trace};
use sylvite_ir::{Kernel, Op, Scalar, Size, Stmt, StmtId, Value, ValueMap};
use sylvite_passes::analysis::Facts;

use super::guess::MAX_LENGTH;
use super::influence::{Influence, Knob};

/// Enough iterations for two of the batches that passes make, and a remainder.
const MANY_ITERATIONS: f64 = 19.0;

/// What a run did.
pub struct Run {
    pub trace: Trace,
    pub margins: Margins,
}

/// That some number in a run lies in a range.
#[derive(Clone, Copy)]
pub struct Aim {
    site: Site,
    low: f64,
    high: f64,
}

#[derive(Clone, Copy)]
enum Site {
    /// Any of the [`Margins`] of an operation, or of a branch or loop.
    Value(Value),
    Stmt(StmtId),
    /// Every index of an access, which must run.
    Indices(StmtId),
}

impl Aim {
    fn at_least(site: Site, low: f64) -> Aim {
        Aim { site, low, high: f64::INFINITY }
    }

    fn at_most(site: Site, high: f64) -> Aim {
        Aim { site, low: f64::NEG_INFINITY, high }
    }

    fn exactly(site: Site, number: f64) -> Aim {
        Aim { site, low: number, high: number }
    }

    fn reaching(access: StmtId) -> Aim {
        Aim::at_least(Site::Indices(access), f64::NEG_INFINITY)
    }

    pub fn in_bounds(kernel: &Kernel, access: StmtId) -> Aim {
        let high = match kernel[access].place().map(|place| kernel[place.memory].size) {
            Some(Size::Fixed(length)) => f64::from(length) - 1.0,
            _ => f64::from(MAX_LENGTH) - 1.0,
        };
        Aim { site: Site::Indices(access), low: 0.0, high }
    }

    /// What must be added to the number for it to be in range, unless the run never came to it.
    pub fn miss(&self, run: &Run) -> Option<f64> {
        let miss = |number: f64| {
            let nearest = number.clamp(self.low, self.high);
            if nearest == number { 0.0 } else { nearest - number }
        };
        let by_size = |a: &f64, b: &f64| a.abs().total_cmp(&b.abs());
        match self.site {
            Site::Value(value) => run.margins.values[value].landmarks().map(miss).min_by(by_size),
            Site::Stmt(id) => run.margins.stmts.get(&id)?.landmarks().map(miss).min_by(by_size),
            Site::Indices(id) => {
                let indices = run.trace.reached.get(&id)?;
                [*indices.start(), *indices.end()].into_iter().map(f64::from).map(miss).max_by(by_size)
            }
        }
    }

    pub fn is_met(&self, run: &Run) -> bool {
        self.miss(run) == Some(0.0)
    }

    /// Whether it does no harm to go too far.
    pub fn is_open(&self) -> bool {
        self.high - self.low > 1e4
    }

    pub fn knobs(&self, kernel: &Kernel, influence: &Influence) -> Vec<Knob> {
        match self.site {
            Site::Value(value) => influence.on_values(&[value]),
            Site::Stmt(id) => {
                let operands = kernel[id].operands();
                influence.on_values(&operands[..operands.len().min(2)])
            }
            Site::Indices(id) => influence.on_index(id),
        }
    }

    /// The access that it is to reach, if it is that kind of aim.
    pub fn access(&self) -> Option<StmtId> {
        if let Site::Indices(id) = self.site { Some(id) } else { None }
    }

    pub fn is_an_arm(&self, kernel: &Kernel) -> bool {
        matches!(self.site, Site::Stmt(id) if matches!(kernel[id], Stmt::If { .. }))
    }
}

/// The aims of a kernel, and the ways to them.
pub struct Goals<'k> {
    kernel: &'k Kernel,
    facts: ValueMap<Facts>,
    /// For each nested statement, the statement around it and which of that one's regions it is in.
    parents: FxHashMap<StmtId, (StmtId, usize)>,
}

impl<'k> Goals<'k> {
    pub fn of(kernel: &'k Kernel) -> Goals<'k> {
        let mut parents = FxHashMap::default();
        for (id, stmt) in kernel.stmts() {
            for (position, region) in stmt.regions().into_iter().enumerate() {
                parents.extend(region.stmts.iter().map(|&inner| (inner, (id, position))));
            }
        }
        Goals { kernel, facts: Facts::of(kernel), parents }
    }

    pub fn accesses(&self) -> Vec<Aim> {
        self.kernel.stmts().filter(|(_, stmt)| stmt.place().is_some()).map(|(id, _)| Aim::reaching(id)).collect()
    }

    /// The aims for branches and loops, and then those for operations.
    pub fn decisions(&self) -> Vec<Aim> {
        let mut aims = Vec::new();
        for (id, stmt) in self.kernel.stmts() {
            let site = Site::Stmt(id);
            match stmt {
                Stmt::If { .. } => aims.extend([Aim::exactly(site, 1.0), Aim::exactly(site, 0.0)]),
                Stmt::For(for_loop) => {
                    let trips = [Aim::at_least(site, MANY_ITERATIONS), Aim::at_least(site, 2.0)];
                    let trips = trips.into_iter().chain([1.0, 0.0].map(|count| Aim::exactly(site, count)));
                    let range = self.difference(for_loop.end, for_loop.start);
                    aims.extend(trips.chain([Aim::at_most(site, -1.0)]).filter(|aim| allows(range, aim)));
                }
                _ => {}
            }
        }
        for value in self.kernel.values() {
            let Some((op, operands)) = self.kernel.op(value) else { continue };
            let range = match op {
                _ if Margins::compares(op) => self.difference(operands[0], operands[1]),
                _ => self.range(operands[0]),
            };
            aims.extend(self.edges(value, op, operands).into_iter().filter(|aim| allows(range, aim)));
        }
        aims
    }

    /// Where an operation behaves differently.
    fn edges(&self, value: Value, op: Op, operands: &[Value]) -> Vec<Aim> {
        use Op::*;
        let (site, from) = (Site::Value(value), self.kernel.ty(operands[0]).scalar);
        let least_step = if from.is_float() { f64::MIN_POSITIVE } else { 1.0 };
        let negative = Aim::at_most(site, -least_step);
        let last = self.facts[operands[operands.len() - 1]];
        let constant = last.constant().map(|constant| constant.as_float().abs());
        let to = self.kernel.ty(value).scalar;
        match op {
            _ if Margins::compares(op) => {
                let mut aims = vec![negative, Aim::at_least(site, least_step), Aim::exactly(site, 0.0)];
                if to == Scalar::Bool && !from.is_float() {
                    aims.extend([-1.0, 1.0].map(|margin| Aim::exactly(site, margin)));
                }
                aims
            }
            And | Or if from == Scalar::Bool => vec![Aim::exactly(site, 0.0), Aim::exactly(site, 1.0)],
            Div | Mod | Quot | Rem | DivRoundToZero | ModRoundToZero | And => {
                vec![negative, Aim::at_least(site, constant.unwrap_or(1.0) + 1.0)]
            }
            Shr | ShiftRight => vec![negative, Aim::at_least(site, constant.unwrap_or(0.0).exp2())],
            Cast | SaturatingCast if to.is_int() => vec![negative, Aim::at_least(site, to.highest() as f64 + 1.0)],
            Abs | Cast | Floor | Ceil | Round | Trunc => vec![negative, Aim::at_least(site, least_step)],
            _ => Vec::new(),
        }
    }

    fn range(&self, value: Value) -> (f64, f64) {
        let facts = self.facts[value];
        match facts.ty().is_float() {
            true => (f64::NEG_INFINITY, f64::INFINITY),
            false => (facts.lowest() as f64, facts.highest() as f64),
        }
    }

    fn difference(&self, a: Value, b: Value) -> (f64, f64) {
        let (a, b) = (self.range(a), self.range(b));
        (a.0 - b.1, a.1 - b.0)
    }

    /// Aims that have numbers to steer by, and that lead to `goal` if they are met one after another.
    pub fn way_to(&self, goal: Aim, random: &mut Rng) -> Vec<Aim> {
        let mut way = Vec::new();
        match goal.site {
            Site::Value(value) if self.is_logic(value) => self.make(value, goal.low > 0.0, &mut way, random),
            Site::Value(_) => way.push(goal),
            Site::Stmt(id) | Site::Indices(id) => {
                self.enter(id, &mut way, random);
                match &self.kernel[id] {
                    Stmt::If { condition, .. } => self.make(*condition, goal.low > 0.0, &mut way, random),
                    Stmt::For(_) => way.push(goal),
                    access => {
                        if let Some(predicate) = access.place().and_then(|place| place.predicate) {
                            self.make(predicate, true, &mut way, random);
                        }
                    }
                }
            }
        }
        way
    }

    /// Adds the aims that bring a thread to a statement.
    fn enter(&self, id: StmtId, way: &mut Vec<Aim>, random: &mut Rng) {
        let Some(&(outer, region)) = self.parents.get(&id) else { return };
        self.enter(outer, way, random);
        match self.kernel[outer] {
            Stmt::If { condition, .. } => self.make(condition, region == 0, way, random),
            Stmt::For(_) => way.push(Aim::at_least(Site::Stmt(outer), 1.0)),
            _ => {}
        }
    }

    fn is_logic(&self, value: Value) -> bool {
        self.kernel.ty(value).scalar == Scalar::Bool && matches!(self.kernel.op(value), Some((Op::And | Op::Or, _)))
    }

    /// Adds aims that give a condition the value `truth`. Where there is a choice of them, it is made at random.
    fn make(&self, condition: Value, truth: bool, way: &mut Vec<Aim>, random: &mut Rng) {
        const MAX_PARTS: usize = 64;
        let mut pending = vec![(condition, truth)];
        for _ in 0..MAX_PARTS {
            let Some((value, truth)) = pending.pop() else { return };
            let Some((op, operands)) = self.kernel.op(value) else { continue };
            let site = Site::Value(value);
            let step = if self.kernel.ty(operands[0]).scalar.is_float() { f64::MIN_POSITIVE } else { 1.0 };
            match (op, truth) {
                (Op::Not, _) => pending.push((operands[0], !truth)),
                (Op::Broadcast, _) => pending.push((operands[0], truth)),
                (Op::And, true) | (Op::Or, false) => pending.extend(operands.iter().map(|&part| (part, truth))),
                (Op::And | Op::Or, _) => pending.push((operands[random.usize(..2)], truth)),
                (Op::Eq | Op::StrictEq, true) | (Op::Ne, false) => way.push(Aim::exactly(site, 0.0)),
                (Op::Lt | Op::StrictLt, true) => way.push(Aim::at_most(site, -step)),
                (Op::Lt | Op::StrictLt, false) => way.push(Aim::at_least(site, 0.0)),
                (Op::Le | Op::StrictLe, true) => way.push(Aim::at_most(site, 0.0)),
                (Op::Eq | Op::StrictEq | Op::Ne, _) if random.bool() => way.push(Aim::at_most(site, -step)),
                (Op::Eq | Op::StrictEq | Op::Ne | Op::Le | Op::StrictLe, _) => way.push(Aim::at_least(site, step)),
                _ => {}
            }
        }
    }
}

/// Whether a number in this range might meet an aim.
fn allows((lowest, highest): (f64, f64), aim: &Aim) -> bool {
    aim.low <= highest && lowest <= aim.high
}
