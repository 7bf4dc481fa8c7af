//! Where a load finds its element in a table.

use sylvite_ir::{StmtId, Value};

use super::lattice::Steps;
use super::reads::Range;
use super::walk::{Strides, Vector, Walk};
use crate::analysis::polynomials::Polynomial;

/// Coordinates, and how they move with each counter.
pub struct Lookup {
    pub load: StmtId,
    pub within: StmtId,
    pub start: Vector,
    pub steps: Vec<(Range, Vector)>,
}

impl Lookup {
    /// A walk in terms of the strides, and then of its keys. `None` if a step is not made of the strides.
    pub fn on_strides(walk: &Walk, strides: &Strides) -> Option<Lookup> {
        let (count, mut steps) = (strides.0.len(), Vec::new());
        let widened = |vector: Vector| -> Vector { vector.into_iter().chain(walk.keys.iter().map(|_| 0)).collect() };
        for (range, step) in &walk.line.steps {
            let (vector, _) = Some(strides.divide(step)).filter(|(_, rest)| rest.terms().is_empty())?;
            steps.push((*range, widened(vector)));
        }
        for (axis, (_, line)) in (count..).zip(&walk.keys) {
            for (range, step) in &line.steps {
                let mut vector = widened(Vector::from_elem(0, count));
                vector[axis] = step.constant()?.into();
                steps.push((*range, vector));
            }
        }
        let start = widened(strides.divide(&walk.line.start).0);
        Some(Lookup { load: walk.read.load, within: walk.read.within, start, steps })
    }

    /// Adds a last dimension, along which the lookup stays at one level.
    pub fn raise(&mut self, level: usize) {
        self.start.push(level as i64);
        self.steps.iter_mut().for_each(|(_, vector)| vector.push(0));
    }

    /// The step of a counter, if the lookup moves with it.
    pub fn step(&self, counter: Value) -> Option<&Vector> {
        self.steps.iter().find(|(range, _)| range.counter == counter).map(|(_, step)| step)
    }

    pub fn projected(&self, project: impl Fn(&Vector) -> i64) -> (i64, Steps) {
        (project(&self.start), self.steps.iter().map(|(range, vector)| (project(vector), range.count)).collect())
    }

    /// The position of the element in a layout, in terms of the counters.
    pub fn position(&self, layout: &Vector) -> Polynomial {
        self.steps.iter().fold(Polynomial::number(dot(&self.start, layout) as i32), |position, (range, vector)| {
            let from_start = Polynomial::factor(range.counter).plus(&Polynomial::number(range.start), -1);
            position.plus(&from_start, dot(vector, layout) as i32)
        })
    }
}

pub fn dot(vector: &Vector, pitches: &Vector) -> i64 {
    vector.iter().zip(pitches).map(|(a, b)| a * b).sum()
}
