//! Which tables are worth their barrier, and where each is filled.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use sylvite_ir::{Loop, Op, Place, Region, Stmt, StmtId, Value};

use super::banks::layout;
use super::reads::{Range, Survey};
use super::stacks::tables;
use super::table::Table;
use super::walk::Vector;
use crate::analysis::polynomials::Polynomials;

/// The iterations of a loop that one filling may serve, most first.
const CHUNKS: [u32; 6] = [128, 64, 32, 16, 8, 4];
/// The most for a loop of unknown length, which gains nothing on the iterations left over.
const SHORT_CHUNK: u32 = 16;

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

struct Planner<'s> {
    survey: &'s Survey<'s>,
    polynomials: Polynomials<'s>,
    /// The words of shared memory that are left.
    room: usize,
    taken: FxHashSet<StmtId>,
    stages: Vec<Stage>,
}

/// The stages of a kernel, outermost first, in at most `room` words.
pub fn stages(survey: &Survey, room: usize) -> Vec<Stage> {
    let polynomials = Polynomials::of(survey.kernel);
    let mut planner = Planner { survey, polynomials, room, taken: FxHashSet::default(), stages: Vec::new() };
    planner.region(survey.kernel.body(), false);
    planner.stages
}

impl Planner<'_> {
    /// Plans a region that all threads run.
    fn region(&mut self, region: &Region, repeats: bool) {
        let survey = self.survey;
        let tables = self.choose(region, None);
        let users: FxHashSet<StmtId> = tables.iter().flat_map(|it| &it.lookups).map(|it| it.within).collect();
        if let Some(&first) = region.stmts.iter().find(|id| users.contains(id)) {
            self.take(first, tables, None, repeats);
        }
        for &id in &region.stmts {
            match &survey.kernel[id] {
                Stmt::If { condition, then, otherwise, .. } if survey.is_uniform(*condition) => {
                    for arm in busy_arms(survey, *condition, [then, otherwise]) {
                        self.region(arm, repeats);
                    }
                }
                Stmt::For(each) if survey.is_uniform(each.start) && survey.is_uniform(each.end) => {
                    match self.chunks(each) {
                        Some((tables, count)) => self.take(id, tables, Some(count), true),
                        None => self.region(&each.body, true),
                    }
                }
                _ => {}
            }
        }
    }

    /// For a loop that is too long for one filling, the tables and the length of the chunks that save the most.
    fn chunks(&mut self, each: &Loop) -> Option<(Vec<Table>, u32)> {
        let known = self.survey.range_of(each).map(|range| range.count);
        let (mut most, mut best) = (0, None);
        for longest in CHUNKS.into_iter().filter(|&count| count < known.unwrap_or(SHORT_CHUNK + 1)) {
            // Iterations that are left over need a second copy of the loop.
            let is_even = |count: &u32| known.is_some_and(|trips| trips % count == 0);
            let count = (longest / 2 + 1..=longest).rfind(is_even).unwrap_or(longest);
            let tables = self.choose(&each.body, Some(Range { counter: each.index, start: 0, count }));
            let saving = self.saving(&tables).saturating_mul((known.unwrap_or(SHORT_CHUNK) / count).into());
            if saving > most {
                (most, best) = (saving, Some((tables, count)));
            }
        }
        best
    }

    /// The tables for a region, or for a chunk of its loop, that save the most for their size. None, if that is too little.
    fn choose(&mut self, region: &Region, chunk: Option<Range>) -> Vec<Table> {
        let (threads, mut room) = (self.survey.threads, self.room);
        let needed = if threads <= SMALL_BLOCK { MIN_SMALL_STAGE_SAVING } else { MIN_STAGE_SAVING };
        let mut reads = self.survey.reads(region, chunk);
        reads.retain(|read| !self.taken.contains(&read.load));
        if reads.iter().fold(0, |sum, read| read.times.saturating_add(sum)) / u64::from(threads) <= needed {
            return Vec::new();
        }
        let mut tables = tables(self.survey, &mut self.polynomials, &reads, room);
        tables.retain(|table| self.saving(std::slice::from_ref(table)) >= MIN_TABLE_SAVING);
        tables.retain(|table| chunk.is_none_or(|range| table.slide(range.counter).is_some()));
        tables.sort_by_key(|table| Reverse(table.times / table.entries() as u64));
        tables.retain(|table| room.checked_sub(table.entries()).map(|left| room = left).is_some());
        if self.saving(&tables) >= needed { tables } else { Vec::new() }
    }

    /// Adds a stage, padded as far as there is room.
    fn take(&mut self, at: StmtId, tables: Vec<Table>, chunk: Option<u32>, repeats: bool) {
        self.taken.extend(tables.iter().flat_map(|table| &table.lookups).map(|lookup| lookup.load));
        self.room -= tables.iter().map(Table::entries).sum::<usize>();
        let lay_out = |table: Table| {
            let pitches = layout(self.survey.kernel, &table, self.room.min(PADDING * self.survey.threads as usize));
            self.room -= pitches[table.dimensions.len()] as usize - table.entries();
            (table, pitches)
        };
        let tables = tables.into_iter().map(lay_out).collect();
        self.stages.push(Stage { at, tables, chunk, repeats });
    }

    /// The loads that tables save each thread.
    fn saving(&self, tables: &[Table]) -> u64 {
        let threads = u64::from(self.survey.threads);
        let of_table = |it: &Table| (it.times / threads).saturating_sub((it.entries() as u64).div_ceil(threads));
        tables.iter().map(of_table).fold(0, u64::saturating_add)
    }
}

/// The arms of a uniform branch that many blocks take.
///
/// Halide compares a block's position with a bound to part an image's edges from its interior, whose indices are simpler.
fn busy_arms<'k>(survey: &Survey, condition: Value, [then, otherwise]: [&'k Region; 2]) -> Vec<&'k Region> {
    let kernel = survey.kernel;
    let mut test = condition;
    while let Some((Op::And, &[first, _])) = kernel.op(test) {
        test = first;
    }
    if !matches!(kernel.op(test), Some((Op::Lt | Op::Le, _))) || !survey.varies_by_block(test) {
        return vec![then, otherwise];
    }
    let [first, second] = [then, otherwise].map(|arm| {
        let indices = kernel.walk(arm).filter_map(|(_, stmt)| stmt.reads().and(stmt.place())).map(Place::index);
        indices.fold((0, 0), |(clamped, all), index| (clamped + u64::from(survey.is_clamped(index)), all + 1))
    });
    vec![if second.0 * first.1 < first.0 * second.1 { otherwise } else { then }]
}
