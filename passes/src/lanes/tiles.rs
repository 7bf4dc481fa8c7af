//! Finds arrays in which each lane keeps to a tile of its own, of any shape.
//!
//! Every offset must be `corner(lane) + position`, with one formula for the corner. If no two pairs of a lane and a
//! position give one element, then no lane ever touches another's, and the position can serve as the slot. With a corner
//! of `x / 2 * 8 + x % 2 * 2` and the positions 0, 1, 4 and 5, four lanes have a square each:
//!
//! ```text
//! element   0 1 2 3 4 5 6 7 8 9 ...
//! lane      0 0 1 1 0 0 1 1 2 2 ...
//! ```

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Const, Kernel, Scalar, Value};

use super::layout::{LaneArray, Route, Striping, interval_of, possible_values};
use crate::analysis::{Affine, Facts, FactsInScope, Term};

/// The longest array that is tried, which takes a step for each element.
const MAX_LENGTH: i64 = 1 << 16;

/// A striping in which every access is local, if the lanes' tiles are disjoint.
pub fn find_tiles(kernel: &Kernel, array: &LaneArray, facts: &FactsInScope, lane_id: Value) -> Option<Striping> {
    if array.length > MAX_LENGTH {
        return None;
    }
    let corner_of_lane = |term: &Term, lane: i64| {
        let mut anywhere = facts.at(kernel.body().stmts[0]);
        anywhere.assume(lane_id, Facts::exactly(Const::int(Scalar::I32, lane.into())));
        let mut product = term.coefficient;
        for &factor in &term.factors {
            product = product.wrapping_mul(anywhere.facts(factor).constant()?.as_int() as i32);
        }
        Some(product)
    };
    let corner_part = |offset: &Affine| offset.filter_terms(|term| corner_of_lane(term, 0).is_some());
    let corner = corner_part(&array.accesses.values().next()?.offset);

    let mut positions = BTreeSet::new();
    let mut last_lane = 0;
    for (&stmt, access) in &array.accesses {
        let position = &access.offset - &corner;
        let (lowest, highest) = interval_of(&position, &mut facts.at(stmt))?;
        if corner_part(&access.offset) != corner || lowest < -array.length || highest >= array.length {
            return None;
        }
        positions.extend(possible_values(&position, None, &mut facts.at(stmt)));
        last_lane = last_lane.max(access.lanes.1);
    }
    if (last_lane + 1) * positions.len() as i64 > array.length {
        return None;
    }

    let mut taken = FxHashSet::default();
    for lane in 0..=last_lane {
        let mut start: i32 = 0;
        for term in corner.terms() {
            start = start.wrapping_add(corner_of_lane(term, lane)?);
        }
        if !positions.iter().all(|&position| taken.insert(start.wrapping_add(position))) {
            return None;
        }
    }

    let (&first, &last) = (positions.first()?, positions.last()?);
    let mut routes = FxHashMap::default();
    for (&stmt, access) in &array.accesses {
        let slot = &(&access.offset - &corner) - &Affine::from(first);
        routes.insert(stmt, Route::Local { cycles: Affine::from(0), within_run: slot });
    }
    let run = last - first + 1;
    Some(Striping { run, period: 1, stripe_length: run as u32, routes })
}
