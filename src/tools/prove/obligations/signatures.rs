//! Each operation at each of its types.

use std::fmt;

use sylvite_ir::{Op, Scalar};

use crate::tools::fuzz::giving;

#[derive(Clone, Copy)]
pub struct Signature {
    pub op: Op,
    pub operands: &'static [Scalar],
    pub result: Scalar,
}

impl Signature {
    /// Those of one operation are together.
    pub fn all() -> Vec<Signature> {
        let mut all = Vec::new();
        for &result in Scalar::ALL {
            for overloads in giving(result) {
                all.extend(overloads.operands.iter().map(|operands| Signature { op: overloads.op, operands, result }));
            }
        }
        all.sort_by_key(|signature| (signature.op, signature.operands));
        all
    }

    pub fn has_floats(self) -> bool {
        self.result.is_float() || self.operands.iter().any(|ty| ty.is_float())
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let operands: Vec<&str> = self.operands.iter().map(|ty| ty.name()).collect();
        let result = if self.op.needs_type() { format!("<{}>", self.result) } else { String::new() };
        write!(f, "{}{result}({})", self.op, operands.join(", "))
    }
}

/// What the operand at a position is called.
pub fn operand_name(position: usize) -> String {
    char::from(b'a' + position as u8).into()
}
