//! The passes that steer Shader Model 5.1 code round the faults of those who compile it. They run last.

pub mod bit_fields;
pub mod double_results;
pub mod equal_stores;
pub mod loaded_conditions;
pub mod opposed_comparisons;
pub mod overflows;
pub mod shuffled_stores;
pub mod signed_bits;
pub mod swaps;

use sylvite_ir::Expr;

/// Zero, in a form that FXC believes to depend on `number`, and that drivers do not.
fn opaque_zero(number: Expr) -> Expr {
    number + !number + 1
}
