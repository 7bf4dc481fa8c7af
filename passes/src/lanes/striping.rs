//! Deals the elements of an array out to the lanes of its row.
//!
//! The first `run` elements go to lane 0, the next `run` to lane 1, and so on for `period` lanes. That is one *cycle*,
//! and then the deal starts again. A lane's elements are its *stripe*. With a run of 2 and a period of 3:
//!
//! ```text
//! element   0 1 2 3 4 5 6 7 8 9
//! lane      0 0 1 1 2 2 0 0 1 1
//! slot      0 1 0 1 0 1 2 3 2 3
//! ```
//!
//! The stores decide both numbers: the run is their stride along the lanes, and the cycle is the greatest common divisor
//! of the rest of their indices. An array has no striping if some store may then be to another lane's element.
//!
//! Lanes may also keep to themselves in some other pattern, such as a square tile each. `tiles` finds those.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use sylvite_ir::{Axis, Kernel, MemoryId, Node, Size, Space, StmtId, Value, ValueMap};

use super::layout::{LaneAccess, LaneArray, LaneArrays, RemoteSlots, Route, Striping, interval_of, possible_values};
use super::tiles::find_tiles;
use crate::analysis::{Access, Affine, AffineForms, FactsAt, FactsInScope, Term, UniformityInfo, accesses, gcd};
use crate::transform::converge::needs_results;

/// The longest array that shuffles are worked out for, which takes a step for each element that a load can reach.
const MAX_SHUFFLED_LENGTH: i64 = 1 << 14;

pub fn analyse(kernel: &Kernel, uniformity: &UniformityInfo) -> LaneArrays {
    let mut accesses_by_array: BTreeMap<MemoryId, Vec<Access>> = BTreeMap::new();
    for access in accesses(kernel, &kernel.body().stmts) {
        if kernel[access.place.memory].space == Space::Lanes {
            accesses_by_array.entry(access.place.memory).or_default().push(access);
        }
    }
    let analyser = Analyser {
        kernel,
        uniformity,
        needs_results: needs_results(kernel),
        forms: AffineForms::of(kernel),
        facts: FactsInScope::of(kernel),
        lane_id: kernel.values().find(|&value| kernel[value] == Node::ThreadId(Axis::X)),
    };
    let mut arrays = LaneArrays::new();
    for (memory, accesses) in accesses_by_array {
        let mut array = analyser.row_part(memory, &accesses);
        array.striping = analyser.striping(&array, &accesses);
        if array.striping.as_ref().is_none_or(|striping| striping.most_shuffles() > 0)
            && let Some(lane_id) = analyser.lane_id
            && let Some(tiles) = find_tiles(kernel, &array, &analyser.facts, lane_id)
        {
            array.striping = Some(tiles);
        }
        arrays.insert(memory, array);
    }
    arrays
}

struct Analyser<'k> {
    kernel: &'k Kernel,
    uniformity: &'k UniformityInfo,
    needs_results: ValueMap<bool>,
    forms: AffineForms<'k>,
    facts: FactsInScope<'k>,
    /// The thread's id on x, if the kernel uses it.
    lane_id: Option<Value>,
}

impl Analyser<'_> {
    /// The array, cut down to the part that a row uses if every index has the same terms in the row's ids.
    fn row_part(&self, memory: MemoryId, accesses: &[Access]) -> LaneArray {
        let whole_length = if let Size::Fixed(length) = self.kernel[memory].size { i64::from(length) } else { 0 };
        let is_row_id = |term: &Term| matches!(term.factors[..], [id] if matches!(self.kernel[id], Node::ThreadId(Axis::Y | Axis::Z)));
        let row_terms = |access: &Access| self.forms.get(access.place.index()).filter_terms(is_row_id);
        let row_start = row_terms(&accesses[0]);
        if !row_start.is_zero() && accesses.iter().all(|access| row_terms(access) == row_start) {
            let accesses = self.offsets_from(&row_start, accesses);
            let lowest = accesses.values().map(|access| access.offsets.0).min().unwrap_or(0);
            let highest = accesses.values().map(|access| access.offsets.1).max().unwrap_or(0);
            if 0 <= lowest && highest < whole_length {
                return LaneArray { length: highest + 1, accesses, striping: None };
            }
        }
        let accesses = self.offsets_from(&Affine::from(0), accesses);
        LaneArray { length: whole_length, accesses, striping: None }
    }

    fn offsets_from(&self, row_start: &Affine, accesses: &[Access]) -> FxHashMap<StmtId, LaneAccess> {
        let mut located = FxHashMap::default();
        for access in accesses {
            let mut facts = self.facts.at(access.stmt);
            let offset = self.forms.get(access.place.index()) - row_start;
            let offsets = interval_of(&offset, &mut facts).unwrap_or((i32::MIN.into(), i32::MAX.into()));
            let lanes = self.lane_id.and_then(|id| interval_of(&Affine::from(id), &mut facts));
            located.insert(access.stmt, LaneAccess { offset, offsets, lanes: lanes.unwrap_or((0, i32::MAX.into())) });
        }
        located
    }

    fn striping(&self, array: &LaneArray, accesses: &[Access]) -> Option<Striping> {
        let mut stores = Vec::new();
        for access in accesses.iter().filter(|access| access.writes) {
            stores.push(&array.accesses[&access.stmt]);
        }
        let mut striping = self.propose(array.length, &stores)?;
        for access in accesses {
            let mut facts = self.facts.at(access.stmt);
            let located = &array.accesses[&access.stmt];
            let route = match self.local_route(&striping, located, &mut facts) {
                Some(local) => local,
                None if access.writes || array.length > MAX_SHUFFLED_LENGTH => return None,
                None => self.remote_route(&striping, array.length, &located.offset, &mut facts),
            };
            striping.routes.insert(access.stmt, route);
        }
        Some(striping)
    }

    /// The only run that can fit these stores, with the longest period that can. It has no routes yet.
    fn propose(&self, length: i64, stores: &[&LaneAccess]) -> Option<Striping> {
        let lane_id = self.lane_id?;
        let mut strides = stores.iter().map(|store| store.offset.coefficient_of(&[lane_id]));
        let run = strides.find(|&stride| stride != 0).unwrap_or(1);
        if !(1..=length).contains(&run.into()) {
            return None;
        }
        let mut period = 0;
        let mut lanes_needed = (length as u64).div_ceil(run as u64);
        for store in stores {
            period = gcd(period, store.offset.offset().div_euclid(run).unsigned_abs().into());
            for term in store.offset.terms() {
                if term.factors[..] != [lane_id] && term.coefficient % run == 0 {
                    period = gcd(period, (term.coefficient / run).unsigned_abs().into());
                }
            }
            lanes_needed = lanes_needed.max(store.lanes.1.max(0) as u64 + 1);
        }
        if period == 0 {
            // One cycle covers the array. A power of two is the cheapest to divide by.
            period = lanes_needed.next_power_of_two();
        }
        let period = i32::try_from(period).ok()?;
        let cycle = run.checked_mul(period)?;
        let stripe_length = (length as u32).div_ceil(cycle as u32) * run as u32;
        Some(Striping { run, period, stripe_length, routes: FxHashMap::default() })
    }

    /// The route of an access that is certainly to the stripe of the lane that makes it.
    fn local_route(&self, striping: &Striping, access: &LaneAccess, facts: &mut FactsAt) -> Option<Route> {
        let cycle = striping.cycle();
        let start_of_run = &Affine::from(self.lane_id?) * striping.run;
        let beyond_run = &access.offset - &start_of_run;
        let varying_cycles = beyond_run.filter_terms(|term| term.coefficient % cycle == 0);
        let (lowest, highest) = interval_of(&(&beyond_run - &varying_cycles), facts)?;
        let constant_cycles = lowest - lowest.rem_euclid(cycle.into());
        let cycles = &varying_cycles + &Affine::from(i32::try_from(constant_cycles).ok()?);

        let stays_in_run = highest - constant_cycles < striping.run.into();
        let has_a_stripe = access.lanes.1 < striping.period.into();
        let is_local = stays_in_run && has_a_stripe && is_exact_multiple(&cycles, cycle, facts);
        is_local.then(|| Route::Local { within_run: &beyond_run - &cycles, cycles })
    }

    /// Whether all the lanes of a row have one value, also those that only help with a shuffle.
    fn lanes_agree_on(&self, value: Value) -> bool {
        !self.needs_results[value] && !self.uniformity.varies_along(value, Axis::X)
    }

    fn remote_route(&self, striping: &Striping, length: i64, offset: &Affine, facts: &mut FactsAt) -> Route {
        let cycle = striping.cycle();
        let is_agreed = |term: &Term| term.factors.iter().all(|&factor| self.lanes_agree_on(factor));
        let mut cycles = offset.filter_terms(|term| term.coefficient % cycle == 0 && is_agreed(term));
        let rest_is_bounded = interval_of(&(offset - &cycles), facts).is_some_and(|(low, high)| high - low < length);
        if !rest_is_bounded || !is_exact_multiple(&cycles, cycle, facts) {
            cycles = Affine::from(0);
        }
        let rest = offset - &cycles;

        let mut slots = BTreeSet::new();
        for element in possible_values(&rest, cycles.is_zero().then_some(length), facts) {
            slots.insert(element.div_euclid(cycle) * striping.run + element.rem_euclid(striping.run));
        }
        // A constant slot is better still than one that is worked out, since it lets the stripe become values.
        let slots = if slots.len() > 1 && rest.terms().iter().all(is_agreed) {
            RemoteSlots::Agreed
        } else {
            RemoteSlots::OneOf(slots.into_iter().collect())
        };
        Route::Remote { cycles, rest, slots }
    }
}

/// Whether a sum of multiples of `cycle` is still one after it has wrapped.
fn is_exact_multiple(multiples: &Affine, cycle: i32, facts: &mut FactsAt) -> bool {
    cycle.unsigned_abs().is_power_of_two() || interval_of(multiples, facts).is_some()
}
