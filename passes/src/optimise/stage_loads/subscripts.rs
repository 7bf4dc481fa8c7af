//! The coordinates of a load's element, as a linear function of its counters.

use smallvec::{SmallVec, smallvec};
use sylvite_ir::Value;

use super::basis::Basis;
use super::footprint::Progression;
use super::index::SplitIndex;
use super::loads::CounterRange;
use crate::analysis::Affine;

/// A point or a step, with one number for each axis.
pub type Vector = SmallVec<[i64; 6]>;

pub fn dot(a: &[i64], b: &[i64]) -> i64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The point `start + step * (counter - its start) + ...`.
pub struct Subscripts {
    pub start: Vector,
    pub steps: Vec<(CounterRange, Vector)>,
}

impl Subscripts {
    /// The subscripts of an index, with an axis for each stride of the basis and then one for each argument of its
    /// nonlinear part. `None` if some step is not made of those strides.
    pub fn in_basis(index: &SplitIndex, basis: &Basis) -> Option<Subscripts> {
        let stride_count = basis.strides().len();
        let axis_count = stride_count + index.arguments.len();
        let mut start = basis.decompose(&index.linear.base).coordinates;
        start.extend(index.arguments.iter().map(|argument| i64::from(argument.linear.base.offset())));

        let mut steps = Vec::new();
        for (range, step) in &index.linear.steps {
            let mut step = basis.decompose(step);
            if !step.remainder.is_zero() {
                return None;
            }
            step.coordinates.resize(axis_count, 0);
            steps.push((*range, step.coordinates));
        }
        for (position, argument) in index.arguments.iter().enumerate() {
            for (range, step) in &argument.linear.steps {
                let mut coordinates: Vector = smallvec![0; axis_count];
                coordinates[stride_count + position] = step.as_constant()?.into();
                steps.push((*range, coordinates));
            }
        }
        Some(Subscripts { start, steps })
    }

    /// Subscripts over the same counters that have no axis yet.
    pub fn without_axes(&self) -> Subscripts {
        Subscripts {
            start: Vector::new(),
            steps: self.steps.iter().map(|&(range, _)| (range, Vector::new())).collect(),
        }
    }

    /// Adds a last axis, on which the point stays at one coordinate.
    pub fn push_fixed_axis(&mut self, coordinate: usize) {
        self.start.push(coordinate as i64);
        for (_, step) in &mut self.steps {
            step.push(0);
        }
    }

    /// The step of a counter, if the point moves with it.
    pub fn step_of(&self, counter: Value) -> Option<&Vector> {
        self.steps.iter().find(|(range, _)| range.counter == counter).map(|(_, step)| step)
    }

    /// The coordinates that the point takes on one axis.
    pub fn along_axis(&self, axis: usize) -> Progression {
        self.projected(|vector| vector[axis])
    }

    /// The positions that the point takes in an array with these pitches.
    pub fn flattened(&self, pitches: &[i64]) -> Progression {
        self.projected(|vector| dot(vector, pitches))
    }

    fn projected(&self, project: impl Fn(&Vector) -> i64) -> Progression {
        let steps = self.steps.iter().map(|(range, step)| (project(step), range.count)).collect();
        Progression { start: project(&self.start), steps }
    }

    /// The point's position in an array with these pitches, in terms of the counters.
    pub fn flat_index(&self, pitches: &[i64]) -> Affine {
        let mut index = Affine::from(dot(&self.start, pitches) as i32);
        for (range, step) in &self.steps {
            let steps_taken = &Affine::from(range.counter) - &Affine::from(range.start);
            index = index.plus_scaled(&steps_taken, dot(step, pitches) as i32);
        }
        index
    }
}
