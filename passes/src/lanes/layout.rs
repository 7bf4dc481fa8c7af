//! What the analyses find out about an array of lanes, and the bounds on indices that they share.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use sylvite_ir::{MemoryId, StmtId};

use crate::analysis::{Affine, FactsAt, gcd};

/// The least and the greatest value.
pub type Interval = (i64, i64);

pub type LaneArrays = BTreeMap<MemoryId, LaneArray>;

pub struct LaneArray {
    /// The length of a row's part. Halide sizes an array for the whole block if it is declared there, although each row
    /// uses only a part. Every *offset* counts from the start of that part.
    pub length: i64,
    pub accesses: FxHashMap<StmtId, LaneAccess>,
    pub striping: Option<Striping>,
}

pub struct LaneAccess {
    pub offset: Affine,
    pub offsets: Interval,
    /// The lanes that may make it.
    pub lanes: Interval,
}

/// Which lane holds each element, and in which slot. The `striping` module explains the terms.
pub struct Striping {
    pub run: i32,
    pub period: i32,
    pub stripe_length: u32,
    pub routes: FxHashMap<StmtId, Route>,
}

/// How an access finds its element. `cycles` is the part of its offset that is a whole number of cycles.
pub enum Route {
    /// The offset is `cycles + run * lane + within_run`.
    Local { cycles: Affine, within_run: Affine },
    /// The offset is `cycles + rest`, and the lanes agree on `cycles`.
    Remote { cycles: Affine, rest: Affine, slots: RemoteSlots },
}

/// The slots that `rest` can come to. Each takes a shuffle, since a lane must know which slot to offer.
pub enum RemoteSlots {
    /// The lanes agree on `rest` too, so each can work the slot out.
    Agreed,
    OneOf(Vec<i32>),
}

impl Striping {
    pub fn cycle(&self) -> i32 {
        self.run * self.period
    }

    /// The most shuffles that one load takes, which is zero if every access is local.
    pub fn most_shuffles(&self) -> usize {
        let shuffles = |route: &Route| match route {
            Route::Local { .. } => 0,
            Route::Remote { slots: RemoteSlots::Agreed, .. } => 1,
            Route::Remote { slots: RemoteSlots::OneOf(slots), .. } => slots.len().max(1),
        };
        self.routes.values().map(shuffles).max().unwrap_or(0)
    }
}

/// Every value that a form can take. It is either bounded by its terms, or an index into `length` elements.
pub fn possible_values(form: &Affine, length: Option<i64>, facts: &mut FactsAt) -> Vec<i32> {
    let last_element = length.unwrap_or(0) - 1;
    let Some((mut lowest, mut highest)) = interval_of(form, facts) else {
        return (0..=last_element as i32).collect();
    };
    if length.is_some() {
        lowest = lowest.max(0);
        highest = highest.min(last_element);
    }
    let mut step = 0;
    for term in form.terms() {
        step = gcd(step, term.coefficient.unsigned_abs().into());
    }
    let is_on_a_step = |value: &i64| (value - i64::from(form.offset())) % step.max(1) as i64 == 0;
    (lowest..=highest).filter(is_on_a_step).map(|value| value as i32).collect()
}

/// The bounds of a form, unless it may wrap.
pub fn interval_of(form: &Affine, facts: &mut FactsAt) -> Option<Interval> {
    let mut lowest = i128::from(form.offset());
    let mut highest = lowest;
    for term in form.terms() {
        let mut product = [i128::from(term.coefficient); 2];
        for &factor in &term.factors {
            let range = facts.facts(factor);
            let [low, high] = product;
            let mut corners = [0; 4];
            corners[0] = low.checked_mul(range.lowest())?;
            corners[1] = low.checked_mul(range.highest())?;
            corners[2] = high.checked_mul(range.lowest())?;
            corners[3] = high.checked_mul(range.highest())?;
            corners.sort_unstable();
            product = [corners[0], corners[3]];
        }
        lowest = lowest.checked_add(product[0])?;
        highest = highest.checked_add(product[1])?;
    }
    Some((i32::try_from(lowest).ok()?.into(), i32::try_from(highest).ok()?.into()))
}
