//! Which tables are worth their barrier, and where each is filled.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use sylvite_ir::{Loop, Op, Region, Stmt, StmtId, Value};

use super::banks::layout;
use super::reads::{Range, Read, Survey};
use super::table::{Table, tables};
use super::walk::Vector;
use crate::analysis::polynomials::Polynomials;

/// The iterations of a loop that one filling may serve, most first.
const CHUNKS: [u32; 6] = [128, 64, 32, 16, 8, 4];

/// The loads that a table must save each thread, to be worth the code that fills it.
const MIN_TABLE_SAVING: u64 = 4;
/// The same for a stage and its barrier. A block takes as long to launch as a thousand loads do, which hides a small one's.
const MIN_STAGE_SAVING: u64 = 7;
const MIN_SMALL_STAGE_SAVING: u64 = 12;
const SMALL_BLOCK: u32 = 64;
/// The words for each thread that padding may add to a table.
const PADDING: usize = 4;

/// Tables that are filled together.
pub struct Stage {
    /// The statement that the filling comes before, or for chunks the loop that is cut into them.
    pub at: StmtId,
    /// Each with its pitches.
    pub tables: Vec<(Table, Vector)>,
    /// How many iterations of the loop each filling serves.
    pub chunk: Option<u32>,
    /// Whether an earlier filling may still be in use.
    pub repeats: bool,
}

#[derive(Default)]
pub struct Plan {
    pub stages: Vec<Stage>,
    /// The words of shared memory taken, and the loads saved for each thread.
    words: usize,
    saving: u64,
}

impl Plan {
    fn join(&mut self, mut other: Plan) {
        self.stages.append(&mut other.stages);
        self.words += other.words;
        self.saving = self.saving.saturating_add(other.saving);
    }
}

pub struct Planner<'s> {
    survey: &'s Survey<'s>,
    polynomials: Polynomials<'s>,
    taken: FxHashSet<StmtId>,
}

impl<'s> Planner<'s> {
    pub fn new(survey: &'s Survey) -> Planner<'s> {
        Planner { survey, polynomials: Polynomials::of(survey.kernel), taken: FxHashSet::default() }
    }

    /// The stages for a region that all threads run, in at most `room` words.
    pub fn region(&mut self, region: &Region, room: usize, repeats: bool) -> Plan {
        let (survey, mut plan) = (self.survey, Plan::default());
        let reads = self.untaken(region, None);
        if let Some(tables) = self.choose(&reads, room, |_| true) {
            let users: FxHashSet<StmtId> = tables.iter().flat_map(|it| &it.lookups).map(|it| it.within).collect();
            let first = region.stmts.iter().find(|id| users.contains(id));
            plan = self.take(*first.unwrap_or(&region.stmts[0]), tables, None, repeats, room);
        }
        for &id in &region.stmts {
            match &survey.kernel[id] {
                Stmt::If { condition, then, otherwise, .. } if survey.is_uniform(*condition) => {
                    let first = self.region(then, room - plan.words, repeats);
                    if self.parts_edges_from_interior(*condition) {
                        // Few blocks lie at the edges, where fewer indices are linear.
                        let second = self.region(otherwise, room - plan.words, repeats);
                        plan.join(if second.saving > first.saving { second } else { first });
                    } else {
                        plan.join(first);
                        plan.join(self.region(otherwise, room - plan.words, repeats));
                    }
                }
                Stmt::For(each) if survey.is_uniform(each.start) && survey.is_uniform(each.end) => {
                    plan.join(self.chunks(id, each, room - plan.words));
                    plan.join(self.region(&each.body, room - plan.words, true));
                }
                _ => {}
            }
        }
        plan
    }

    /// A stage for a loop that is too long for one filling: the longest chunks that lose no table to lack of room.
    fn chunks(&mut self, id: StmtId, each: &Loop, room: usize) -> Plan {
        let trips = self.survey.range_of(each).map_or(u32::MAX, |range| range.count);
        let mut best: Option<(u64, u32, Vec<Table>)> = None;
        for count in CHUNKS.into_iter().filter(|&count| count < trips) {
            let reads = self.untaken(&each.body, Some(Range { counter: each.index, start: 0, count }));
            let Some(tables) = self.choose(&reads, room, |table| table.slide(each.index).is_some()) else { continue };
            let per_iteration = self.saving(&tables).saturating_mul((CHUNKS[0] / count).into());
            if best.as_ref().is_none_or(|(most, ..)| per_iteration > *most) {
                best = Some((per_iteration, count, tables));
            }
        }
        best.map_or_else(Plan::default, |(_, count, tables)| self.take(id, tables, Some(count), true, room))
    }

    fn untaken(&self, region: &Region, outer: Option<Range>) -> Vec<Read> {
        let mut reads = self.survey.reads(region, outer);
        reads.retain(|read| !self.taken.contains(&read.load));
        reads
    }

    /// The tables that save the most for their size, if together they save enough.
    fn choose(&mut self, reads: &[Read], mut room: usize, is_allowed: impl Fn(&Table) -> bool) -> Option<Vec<Table>> {
        let threads = self.survey.threads;
        let needed = if threads <= SMALL_BLOCK { MIN_SMALL_STAGE_SAVING } else { MIN_STAGE_SAVING };
        if reads.iter().fold(0, |sum, read| read.times.saturating_add(sum)) / u64::from(threads) <= needed {
            return None;
        }
        let mut tables = tables(self.survey, &mut self.polynomials, reads, room);
        tables.retain(|table| self.saving(std::slice::from_ref(table)) >= MIN_TABLE_SAVING && is_allowed(table));
        tables.sort_by_key(|table| Reverse(table.times / table.entries() as u64));
        tables.retain(|table| room.checked_sub(table.entries()).map(|left| room = left).is_some());
        (self.saving(&tables) >= needed).then_some(tables)
    }

    /// The plan of one stage, padded as far as there is room.
    fn take(&mut self, at: StmtId, tables: Vec<Table>, chunk: Option<u32>, repeats: bool, room: usize) -> Plan {
        self.taken.extend(tables.iter().flat_map(|table| &table.lookups).map(|lookup| lookup.load));
        let (mut words, saving): (usize, _) = (tables.iter().map(Table::entries).sum(), self.saving(&tables));
        let lay_out = |table: Table| {
            let spare = (room - words).min(PADDING * self.survey.threads as usize);
            let pitches = layout(self.survey.kernel, &table, spare);
            words += pitches[table.dimensions.len()] as usize - table.entries();
            (table, pitches)
        };
        let stages = vec![Stage { at, tables: tables.into_iter().map(lay_out).collect(), chunk, repeats }];
        Plan { stages, words, saving }
    }

    fn saving(&self, tables: &[Table]) -> u64 {
        let threads = u64::from(self.survey.threads);
        let of_table =
            |table: &Table| (table.times / threads).saturating_sub((table.entries() as u64).div_ceil(threads));
        tables.iter().map(of_table).fold(0, u64::saturating_add)
    }

    /// Whether a condition compares a block's position with a bound.
    fn parts_edges_from_interior(&self, condition: Value) -> bool {
        let kernel = self.survey.kernel;
        let mut test = condition;
        while let Some((Op::And, &[first, _])) = kernel.op(test) {
            test = first;
        }
        matches!(kernel.op(test), Some((Op::Lt | Op::Le, &[a, b])) if [a, b].iter().any(|&side| self.survey.varies_by_block(side)))
    }
}
