//! Step 3: recovering a buffer's dimensions from flat indices, which is known as delinearisation.
//!
//! Halide has flattened `src(x, y)` to `src[x + y * stride]`, and `stride` is known only at launch. It shows up as the
//! step of some counter. Dividing an index by the strides that are found so gives its coordinates back.

use super::index::SplitIndex;
use super::subscripts::Vector;
use crate::analysis::Affine;

/// Strides that are not constants, and then the unit stride.
pub struct Basis {
    strides: Vec<Affine>,
}

/// An index as `Σ coordinate * stride + remainder`.
pub struct Decomposition {
    pub coordinates: Vector,
    pub remainder: Affine,
}

impl Basis {
    /// Strides that make up the steps of these indices, as far as `max_strides` besides the unit can.
    pub fn of(indices: &[SplitIndex], max_strides: usize) -> Basis {
        let mut basis = Basis { strides: vec![Affine::from(1)] };
        for (_, step) in indices.iter().flat_map(|index| &index.linear.steps) {
            let unit_axis = basis.unit_axis();
            let Decomposition { coordinates, remainder } = basis.decompose(step);
            if unit_axis < max_strides && !remainder.is_zero() {
                // A constant may belong to the stride, as in `width + 2`.
                let stride = &remainder + &Affine::from(coordinates[unit_axis] as i32);
                basis.strides.insert(unit_axis, stride.primitive());
            }
        }
        basis
    }

    pub fn strides(&self) -> &[Affine] {
        &self.strides
    }

    /// The position of the unit stride, which is the last.
    pub fn unit_axis(&self) -> usize {
        self.strides.len() - 1
    }

    /// Takes as many of each stride out of an index as its leading term allows, as in long division.
    pub fn decompose(&self, index: &Affine) -> Decomposition {
        let mut coordinates = Vector::new();
        let mut remainder = index.clone();
        for stride in &self.strides {
            let quotient = match stride.terms().last() {
                Some(leading) => remainder.coefficient_of(&leading.factors).wrapping_div_euclid(leading.coefficient),
                None => remainder.offset(),
            };
            remainder = remainder.plus_scaled(stride, quotient.wrapping_neg());
            coordinates.push(quotient.into());
        }
        Decomposition { coordinates, remainder }
    }
}
