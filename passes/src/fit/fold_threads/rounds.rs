//! Building the loop over rounds around each phase.

use rustc_hash::FxHashMap;
use sylvite_ir::{
    Axis, Expr, Memory, MemoryId, Node, Place, Region, Rewriter, Scalar, Size, Space, Stmt, StmtId, Value,
};

use super::phases::{Phase, Phases, Step, carried_and_initial};
use crate::transform::{StmtRewrite, build_loop};

pub struct Rounds<'r, 'b> {
    rewriter: &'r Rewriter<'b>,
    phases: &'r Phases<'r>,
    group: [u32; 3],
    /// The old kernel's thread ids.
    thread_ids: Vec<(Value, Axis)>,
    /// For each kept variable, the array that has its value for each round.
    variable_arrays: FxHashMap<Value, MemoryId>,
    /// For each kept array, the longer one that has a copy for each round.
    array_copies: FxHashMap<MemoryId, MemoryId>,
}

impl<'r, 'b> Rounds<'r, 'b> {
    pub fn new(rewriter: &'r Rewriter<'b>, phases: &'r Phases, group: [u32; 3], max_rounds: u32) -> Self {
        let (old, builder) = (rewriter.old, rewriter.new);
        let mut thread_ids = Vec::new();
        for value in old.values() {
            if let Node::ThreadId(axis) = old[value] {
                thread_ids.push((value, axis));
            }
        }
        let mut variable_arrays = FxHashMap::default();
        for &variable in &phases.kept_variables {
            let name = format!("{}.kept", old.name_of(variable).unwrap_or("value"));
            let array = Memory::new(name, Space::Private, old.ty(variable).scalar, Size::Fixed(max_rounds));
            variable_arrays.insert(variable, builder.add_memory(array));
        }
        let mut array_copies = FxHashMap::default();
        for &array in &phases.kept_arrays {
            let mut copies = old[array].clone();
            copies.name += ".kept";
            copies.size = Size::Fixed(length_of(&old[array]).saturating_mul(max_rounds));
            array_copies.insert(array, builder.add_memory(copies));
        }
        Rounds { rewriter, phases, group, thread_ids, variable_arrays, array_copies }
    }

    pub fn build_body(&self) {
        self.build_steps(&self.phases.body);
    }

    fn build_steps(&self, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Phase(phase) => self.build_phase(phase),
                Step::Once { stmt, regions } => {
                    let outer_span = self.rewriter.new.set_span(self.rewriter.old.stmt_span(*stmt));
                    self.build_once(*stmt, regions);
                    self.rewriter.new.set_span(outer_span);
                }
            }
        }
    }

    /// Copies a statement that runs once. A branch or a loop keeps only the results that are computed once.
    fn build_once(&self, id: StmtId, regions: &[Vec<Step>]) {
        let rewriter = self.rewriter;
        let (stmt, builder) = (&rewriter.old[id], rewriter.new);
        let (old_carried, old_initial) = carried_and_initial(stmt);
        let targets = if stmt.repeats() { old_carried } else { stmt.results() };
        let positions: Vec<usize> =
            (0..targets.len()).filter(|&at| self.phases.is_computed_once(targets[at])).collect();
        let pick = |values: &[Value]| -> Vec<Value> { positions.iter().map(|&position| values[position]).collect() };

        let mut carried = Vec::new();
        if stmt.repeats() {
            for &position in &positions {
                carried.push((rewriter.fresh(old_carried[position]), rewriter.value(old_initial[position])));
            }
        }
        let build_region = |number: usize, old: &Region| {
            builder.region(|| {
                self.build_steps(&regions[number]);
                // What a do-while yields after its carried values says whether to go round again.
                let yields = [&pick(&old.yields), &old.yields[targets.len()..]].concat();
                rewriter.values(&yields)
            })
        };
        let results = match stmt {
            Stmt::If { condition, then, otherwise, .. } => {
                builder.branch(rewriter.value(*condition), build_region(0, then), build_region(1, otherwise))
            }
            Stmt::For(for_loop) => {
                let (start, end) = (rewriter.value(for_loop.start), rewriter.value(for_loop.end));
                let index = rewriter.fresh(for_loop.index);
                builder.repeat(index, start, end, &carried, build_region(0, &for_loop.body))
            }
            Stmt::DoWhile { body, .. } => builder.do_while(&carried, build_region(0, body)),
            _ => return rewriter.copy(id),
        };
        rewriter.bind_all(&pick(stmt.results()), &results);
    }

    fn build_phase(&self, phase: &Phase) {
        let builder = self.rewriter.new;
        let [x, y, z] = Axis::ALL.map(|axis| builder.requested_threads(axis));
        let logical_count = x * y * z;
        let group_size: u32 = self.group.iter().product();
        let round_count = (logical_count + (group_size - 1)) / group_size;

        let round = builder.var(Scalar::I32).named("round");
        build_loop(round, round.like(0), round_count, &[], |_| {
            let logical_rank = (round * group_size + self.rank_in_group()).named("rank");
            let build = || self.rewriter.scoped(|| self.build_round(phase, round, logical_rank));
            if (logical_count % group_size).as_int() == Some(0) {
                build();
            } else {
                builder.when(logical_rank.lt(logical_count), build);
            }
            Vec::new()
        });
    }

    fn rank_in_group(&self) -> Expr<'b> {
        let builder = self.rewriter.new;
        let mut rank = builder.int(Scalar::I32, 0);
        for axis in Axis::ALL.into_iter().rev().filter(|&axis| self.group[axis as usize] > 1) {
            rank = rank * self.group[axis as usize] + builder.thread_id(axis);
        }
        rank
    }

    /// Builds a phase for one logical thread.
    fn build_round(&self, phase: &Phase, round: Expr<'b>, logical_rank: Expr<'b>) {
        let rewriter = self.rewriter;
        let (old, builder) = (rewriter.old, rewriter.new);
        let [x, y] = [Axis::X, Axis::Y].map(|axis| builder.requested_threads(axis));
        let logical_ids = [logical_rank % x, logical_rank / x % y, logical_rank / x / y];
        for &(thread_id, axis) in &self.thread_ids {
            rewriter.bind(thread_id, logical_ids[axis as usize]);
        }
        for &input in &phase.inputs {
            let array = self.variable_arrays[&self.phases.keeper_of(input)];
            rewriter.bind(input, builder.load(Place::new(array, round), old.ty(input).scalar));
        }

        let mut stmts = Region::default();
        stmts.stmts.clone_from(&phase.stmts);
        OwnCopies { array_copies: &self.array_copies, round: round.value() }.inline(rewriter, &stmts);

        let results = phase.stmts.iter().flat_map(|&id| old[id].results()).map(|&result| (result, result));
        for (variable, value) in results.chain(phase.assignments.iter().copied()) {
            if let Some(&array) = self.variable_arrays.get(&variable) {
                builder.store(Place::new(array, round), rewriter.value(value));
            }
        }
    }
}

fn length_of(array: &Memory) -> u32 {
    if let Size::Fixed(length) = array.size { length } else { 0 }
}

/// Sends each access to a kept array to this round's copy of it.
struct OwnCopies<'c> {
    array_copies: &'c FxHashMap<MemoryId, MemoryId>,
    round: Value,
}

impl StmtRewrite for OwnCopies<'_> {
    fn stmt(&mut self, rewriter: &Rewriter, id: StmtId) {
        let place = rewriter.old[id].place();
        let Some((place, &copies)) = place.and_then(|place| Some((place, self.array_copies.get(&place.memory)?)))
        else {
            return self.copy(rewriter, id);
        };
        let start_of_copy = rewriter.new.expr(self.round) * length_of(&rewriter.old[place.memory]);
        rewriter.copy_at(id, Place::new(copies, start_of_copy + rewriter.value(place.index())));
    }
}
