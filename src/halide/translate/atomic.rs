//! Turns the stores of an `atomic` block into updates.
//!
//! Halide writes `f[i] = f[i] + 1` and means that the load and the store are one step. So each load in the block is
//! remembered, and a store rewrites its value as a function of the load from its own place.

use rustc_hash::{FxHashMap, FxHashSet};
use sylvite_ir::{Error, Expr, Kernel, Op, Place, Result, Scalar, Stmt, Value};

use super::Translator;
use super::expr::Operands;
use crate::halide::syntax::recurse;

/// The loads of one `atomic` block.
#[derive(Default)]
pub(super) struct AtomicLoads<'a> {
    /// Loads that may be used again. Sharing makes `f[keys[x]]` the same place each time that it is written.
    shared: FxHashMap<(Place, Scalar), Expr<'a>>,
    places: FxHashMap<Value, Place>,
    /// No older value can depend on a load of this block.
    first: Option<Value>,
}

impl<'a> Translator<'a> {
    pub(super) fn read(&mut self, place: Place, element: Scalar) -> Expr<'a> {
        let Some(loads) = &mut self.atomic else { return self.builder.load(place, element) };
        *loads.shared.entry((place.clone(), element)).or_insert_with(|| {
            let value = self.builder.load(place.clone(), element);
            loads.first.get_or_insert(value.value());
            loads.places.insert(value.value(), place);
            value
        })
    }

    /// Called wherever memory may have changed, or earlier loads go out of scope.
    pub(super) fn forget_shared_loads(&mut self) {
        if let Some(loads) = &mut self.atomic {
            loads.shared = FxHashMap::default();
        }
    }

    /// A store that other threads can see.
    pub(super) fn publish(&mut self, place: Place, value: Expr<'a>) -> Result<()> {
        self.forget_shared_loads();
        let Some(loads) = &mut self.atomic else {
            self.builder.store(place, value);
            return Ok(());
        };
        let mut update = Update { loads, place: &place, depends: FxHashMap::default(), reads_elsewhere: false };
        if !update.depends_on_old(value) {
            // The other index may be this one, written differently.
            if update.reads_elsewhere && self.builder.kernel()[place.memory].space.is_argument() {
                return Err(Error::new("this atomic store reads its buffer, but not at the index that it writes")
                    .with_help(
                        "an `atomic` update must have the form `f(i) = g(f(i))`; otherwise leave its loop serial",
                    ));
            }
            self.builder.store(place, value);
            return Ok(());
        }
        for lane in 0..value.ty().lanes {
            let old = self.builder.var(value.scalar()).named("old");
            let new = update.lane_of(value, lane, old, &mut FxHashMap::default())?;
            let element =
                Place::at(place.memory, place.coordinates.iter().map(|&index| self.builder.expr(index).lane(lane)));
            match place.predicate {
                Some(predicate) => self
                    .builder
                    .when(self.builder.expr(predicate).lane(lane), || self.builder.update(element, old, new)),
                None => self.builder.update(element, old, new),
            }
        }
        Ok(())
    }
}

/// Removes the loads whose place an update has taken. Left in, they would race with other threads' updates.
pub(super) fn remove_replaced_loads(kernel: &mut Kernel) {
    let updates = kernel.stmts().filter(|(_, stmt)| matches!(stmt, Stmt::Update { .. }));
    let updated: FxHashSet<_> = updates.filter_map(|(_, stmt)| stmt.writes()).collect();
    if !updated.is_empty() {
        let uses = kernel.use_counts();
        kernel.retain_stmts(|_, stmt| match stmt {
            Stmt::Load { result, place, .. } => uses[*result] > 0 || !updated.contains(&place.memory),
            _ => true,
        });
    }
}

/// Rewrites the value of one store.
struct Update<'u, 'a> {
    loads: &'u AtomicLoads<'a>,
    place: &'u Place,
    depends: FxHashMap<Value, bool>,
    /// Whether the value reads the same memory at another index.
    reads_elsewhere: bool,
}

impl<'a> Update<'_, 'a> {
    fn depends_on_old(&mut self, value: Expr<'a>) -> bool {
        if self.loads.first.is_none_or(|first| value.value() < first) {
            return false;
        }
        if let Some(&known) = self.depends.get(&value.value()) {
            return known;
        }
        let depends = match (self.loads.places.get(&value.value()), value.op()) {
            (Some(loaded), _) if loaded.memory == self.place.memory => {
                self.reads_elsewhere |= loaded.coordinates != self.place.coordinates;
                loaded.coordinates == self.place.coordinates
            }
            (_, Some((_, operands))) => recurse(|| operands.iter().any(|&operand| self.depends_on_old(operand))),
            _ => false,
        };
        self.depends.insert(value.value(), depends);
        depends
    }

    /// One lane of a value, with `old` in place of the load.
    fn lane_of(
        &mut self,
        value: Expr<'a>,
        lane: u16,
        old: Expr<'a>,
        done: &mut FxHashMap<Value, Expr<'a>>,
    ) -> Result<Expr<'a>> {
        let b = value.builder();
        if !self.depends_on_old(value) {
            return Ok(if value.ty().is_vector() { value.lane(lane) } else { value });
        }
        if let Some(&known) = done.get(&value.value()) {
            return Ok(known);
        }
        let lanes = b.expr(self.place.index()).ty().lanes;
        let result = match value.op() {
            None => {
                let predicate =
                    self.loads.places[&value.value()].predicate.filter(|&p| Some(p) != self.place.predicate);
                predicate.map_or(old, |predicate| b.expr(predicate).lane(lane).select(old, b.int(old.ty(), 0)))
            }
            // A scalar update may make what vectors it likes along the way.
            Some((op, operands)) if lanes == 1 => {
                let mut whole = |operand| match self.depends_on_old(operand) {
                    true => recurse(|| self.lane_of(operand, lane, old, done)),
                    false => Ok(operand),
                };
                let operands = operands.into_iter().map(&mut whole).collect::<Result<Operands>>()?;
                b.try_op(op, Some(value.ty()), &operands)?
            }
            Some((op, operands))
                if op.is_lanewise() && (op != Op::Reinterpret || operands[0].ty().lanes == value.ty().lanes) =>
            {
                let operands = operands.into_iter().map(|operand| recurse(|| self.lane_of(operand, lane, old, done)));
                b.try_op(op, Some(value.scalar().into()), &operands.collect::<Result<Operands>>()?)?
            }
            Some(_) => {
                return Err(Error::new("this atomic store mixes the old values of different lanes")
                    .with_help("do not vectorize this update"));
            }
        };
        done.insert(value.value(), result);
        Ok(result)
    }
}
