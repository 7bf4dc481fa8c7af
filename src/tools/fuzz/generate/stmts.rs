//! Random statements.

use sylvite_ir::{Expr, Fence, Op, Place, Region, Scalar, Space, Stmt, Type};

use super::arrays::{Access, Array};
use super::{Counter, Generator};

const MAX_LOOP_DEPTH: usize = 2;

impl<'b> Generator<'b> {
    pub fn stmt(&mut self) {
        self.budget = self.budget.saturating_sub(1);
        let nests = self.budget > 0;
        self.lane_access();
        // Some idioms index the input by the thread's rank.
        let is_small_block = self.rank.bound <= 8;
        match self.dice.below(32) {
            0..=4 => self.load(),
            5..=8 => self.store(),
            9 | 10 => self.atomic(),
            11 | 12 if nests => self.branch(),
            15 if nests && self.counters.len() < MAX_LOOP_DEPTH && self.dice.one_in(2) => self.do_while(),
            13..=15 if nests && self.counters.len() < MAX_LOOP_DEPTH => self.repeat(),
            16 | 17 if self.converged => self.exchange(),
            18 => self.guarded_load(),
            19 if self.counters.is_empty() => self.scan(),
            20 if is_small_block && self.counters.len() < MAX_LOOP_DEPTH => self.stencil(),
            21 => self.guarded_value(),
            22 if self.converged => self.b.barrier(self.fence()),
            23 => self.twin_arms(),
            24 if is_small_block && self.dice.one_in(2) => self.shuffled_row(),
            24 => self.sorted_pair(),
            25 => self.channel_choice(),
            26 if self.converged && self.dice.one_in(2) => self.relay(),
            27 if is_small_block && self.counters.len() < MAX_LOOP_DEPTH => self.window(),
            28 if self.dice.one_in(2) => self.overwriting_arms(),
            28 if is_small_block && self.counters.is_empty() => self.diagonal(),
            29 if self.converged => self.steered_barrier(),
            30 if self.converged && self.dice.one_in(2) => self.equal_stores(),
            31 if is_small_block && self.counters.is_empty() => self.expert_shape(),
            _ => self.pool.push(self.value(self.ty(), 2)),
        }
    }

    pub fn array(&self, wanted: impl Fn(Array) -> bool) -> Option<Array> {
        self.dice.pick_where(&self.arrays, wanted)
    }

    pub fn load(&mut self) {
        if let Some(array) = self.array(|array| matches!(array.access, Access::Own | Access::Read)) {
            self.load_from(array);
        }
    }

    pub fn load_allocations(&mut self) {
        for array in self.arrays.clone().into_iter().filter(|array| !array.space.is_argument()) {
            self.load_from(array);
        }
    }

    pub fn load_from(&mut self, array: Array) {
        let ty = self.access_type(array).lanes(self.lane_count());
        let place = self.maybe_predicated(self.place(array, ty), ty);
        let result = self.b.var(ty);
        let atomic = !ty.is_vector() && place.predicate.is_none() && array.has_atomics && self.dice.one_in(12);
        self.b.push(Stmt::Load { result: result.value(), place, atomic });
        self.pool.push(result);
    }

    pub fn store(&mut self) {
        let Some(array) = self.array(|array| array.access == Access::Own) else { return self.atomic() };
        let ty = self.access_type(array).lanes(self.lane_count());
        self.b.store(self.maybe_predicated(self.place(array, ty), ty), self.value(ty, self.dice.below(3)));
    }

    fn maybe_predicated(&self, mut place: Place, ty: Type) -> Place {
        if !self.dice.one_in(if ty.is_vector() { 3 } else { 12 }) {
            return place;
        }
        let predicate = self.value(ty.with(Scalar::Bool), 1);
        if self.dice.one_in(2) {
            // A lane that is switched off may point anywhere.
            let wild = self.value(ty.with(Scalar::I32), 0);
            place.coordinates[0] = predicate.select(self.b.expr(place.index()), wild).value();
        }
        place.when(predicate)
    }

    fn atomic(&mut self) {
        let contended = self.array(|array| matches!(array.access, Access::Accumulate(_)));
        let own = || self.array(|array| array.access == Access::Own && array.has_atomics);
        let Some(array) = contended.or_else(own) else { return self.load() };
        let (b, ty) = (self.b, self.access_type(array));
        let op = match array.access {
            Access::Accumulate(op) => op,
            _ if self.restricts(ty) => self.dice.pick(&[Op::Min, Op::Max]),
            _ => self.commuting_op(ty),
        };
        let operand = || match ty.is_float() {
            true => ((self.value(Scalar::I32, 1) & 7) + 1).cast(ty),
            false => self.value(ty, 1),
        };
        let (place, old) = (self.place(array, ty.into()), b.var(ty).named("old"));
        match self.dice.below(7) {
            0 => b.update(place, old, old.binary(op, operand())),
            1 if !ty.is_float() => {
                let outer = if op == Op::Add { self.dice.pick(&[Op::Add, Op::Sub]) } else { op };
                b.update(place, old, operand().binary(op, old).binary(outer, operand()));
            }
            2 | 3 if array.access == Access::Own => {
                let (other, test) = (operand(), self.value(Scalar::Bool, 1));
                self.pool.push(old);
                // Chains of float operations may be reassociated, so a float must not end in one.
                let new = if ty.is_float() { test.select(self.value(ty, 2), other) } else { self.value(ty, 2) };
                self.pool.pop();
                b.update(place, old, if ty.is_float() { old.lt(other).select(new, old) } else { new });
            }
            4 if array.access == Access::Own => self.swap(place, ty),
            _ => b.atomic(op, place, operand()),
        }
    }

    /// An exchange. Half of those that compare expect what the element is sure to hold.
    fn swap(&mut self, place: Place, ty: Scalar) {
        let (b, value) = (self.b, self.value(ty, 1));
        // A device need not keep the sign of a zero, which a comparison of bits would see. And DXC's SPIR-V has no
        // exchange of floats.
        if self.restricts(ty) {
            return b.store(place, value);
        }
        let previous = match self.dice.below(3) {
            0 => b.exchange(place, value),
            1 => b.compare_exchange(place, self.value(ty, 0), value),
            _ => b.compare_exchange(place.clone(), b.load(place, ty), value),
        };
        self.pool.push(previous);
    }

    /// A few statements, and then values of these types. `converged` says whether all threads enter together.
    pub fn region(&mut self, converged: bool, parameters: &[Expr<'b>], yields: &[Type]) -> Region {
        let (outer_values, outer_converged) = (self.pool.len(), self.converged);
        self.converged &= converged;
        self.pool.extend(parameters);
        self.b.begin_region();
        for _ in 0..self.dice.pick(&[1, 2, 2, 3, 4]).min(self.budget + 1) {
            self.stmt();
        }
        let yields: Vec<Expr> = yields.iter().map(|&ty| self.value(ty, self.dice.below(3))).collect();
        self.pool.truncate(outer_values);
        self.converged = outer_converged;
        self.b.end_region(&yields)
    }

    fn result_types(&self) -> Vec<Type> {
        (0..self.dice.pick(&[0, 1, 1, 2])).map(|_| self.ty()).collect()
    }

    fn branch(&mut self) {
        let converged = self.dice.one_in(4);
        let condition = if converged { self.trips.gt(self.dice.below(3)) } else { self.value(Scalar::Bool, 2) };
        let types = self.result_types();
        let then = self.region(converged, &[], &types);
        let one_armed = types.is_empty() && self.dice.one_in(2);
        let otherwise = if one_armed { Region::default() } else { self.region(converged, &[], &types) };
        self.pool.extend(self.b.branch(condition, then, otherwise));
    }

    fn repeat(&mut self) {
        let (b, dice) = (self.b, self.dice);
        let index = b.var(Scalar::I32).named("i");
        let first = dice.pick(&[0, 0, 0, 1]);
        let count = dice.pick(&[0, 1, 2, 3, 3, 4, 4, 5]);
        let (start, end, bound, converged) = match dice.below(8) {
            0..=3 => (index.like(first), index.like(first + count), Some(first + count), true),
            4 | 5 => (index.like(first), self.trips, Some(4), true),
            6 => (index.like(first), self.below(5, 1), Some(4), false),
            // From anywhere, so that the end may wrap round and the loop not run at all.
            _ => {
                let start = self.value(Scalar::I32, 1);
                (start, start + count, None, false)
            }
        };
        let types = self.result_types();
        let carried: Vec<(Expr, Expr)> = types.iter().map(|&ty| (b.var(ty), self.value(ty, 0))).collect();
        let parameters: Vec<Expr> = std::iter::once(index).chain(carried.iter().map(|pair| pair.0)).collect();
        self.counters.push(match bound {
            Some(bound) => Counter { value: index, bound: u32::max(bound, 1) },
            None => Counter { value: index - start, bound: count.max(1) },
        });
        let body = self.region(converged, &parameters, &types);
        self.counters.pop();
        self.pool.extend(b.repeat(index, start, end, &carried, body));
    }

    /// A loop of one to four iterations, which may end early on any condition.
    fn do_while(&mut self) {
        let (b, converged) = (self.b, self.dice.one_in(2));
        let count = b.var(Scalar::I32).named("count");
        let types = self.result_types();
        let mut carried: Vec<(Expr, Expr)> = types.iter().map(|&ty| (b.var(ty), self.value(ty, 0))).collect();
        carried.push((count, count.like(0)));
        let parameters: Vec<Expr> = carried.iter().map(|&(var, _)| var).collect();

        self.counters.push(Counter { value: count, bound: 4 });
        let mut body = self.region(converged, &parameters, &[&types[..], &[Scalar::Bool.into()]].concat());
        self.counters.pop();
        let any_condition = body.yields.pop().map(|condition| b.expr(condition));
        let mut again = (count + 1).lt(self.trips);
        if let Some(condition) = any_condition.filter(|_| !converged) {
            again = again & condition;
        }
        body.yields.extend([(count + 1).value(), again.value()]);
        self.pool.extend(b.do_while(&carried, body));
    }

    fn fence(&self) -> Fence {
        Fence { shared: self.dice.one_in(2), device: self.dice.one_in(4) }
    }

    /// Lets the threads of a block at each other's elements, between two barriers.
    pub fn exchange(&mut self) {
        let shareable = |array: Array| array.access == Access::Own && array.space != Space::Private;
        let any_fence = self.fence();
        let Some(mut array) = self.array(shareable) else { return self.b.barrier(any_fence) };
        let is_shared = array.space == Space::Shared;
        let fence = Fence { shared: any_fence.shared || is_shared, device: any_fence.device || !is_shared };
        let accumulates = array.element.filter(|ty| array.has_atomics && !ty.is_float() && self.dice.one_in(3));
        array.access = accumulates.map_or(Access::Read, |ty| Access::Accumulate(self.commuting_op(ty)));

        self.change_hands(array, fence);
        if array.access == Access::Read {
            self.load_from(array);
        } else {
            self.atomic();
        }
        for _ in 0..self.dice.below(3).min(self.budget) {
            self.stmt();
        }
        array.access = Access::Own;
        self.change_hands(array, fence);
    }

    fn change_hands(&mut self, changed: Array, fence: Fence) {
        self.b.barrier(fence);
        for array in &mut self.arrays {
            if array.id == changed.id {
                *array = changed;
            }
        }
    }
}
