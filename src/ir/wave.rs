//! Operations between the threads that hardware runs together.

/// What a [`Stmt::Wave`](crate::Stmt::Wave) does.
///
/// A device deals the threads of a block out to *waves* of 4 to 128 *lanes*, in any way that it likes. A lane may be
/// left without a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WaveOp {
    /// The thread's lane in its wave, as an `i32`.
    Lane,
    /// How many of the lanes below this thread's have threads, as an `i32`.
    Rank,
    /// The first operand, a 32-bit scalar, as it is in the lane that the second operand names. That lane must have a
    /// thread.
    Read,
}

impl WaveOp {
    /// Every operation.
    pub const ALL: &[WaveOp] = &[WaveOp::Lane, WaveOp::Rank, WaveOp::Read];

    /// The name in IR text.
    pub fn name(self) -> &'static str {
        match self {
            WaveOp::Lane => "wave.lane",
            WaveOp::Rank => "wave.rank",
            WaveOp::Read => "wave.read",
        }
    }

    /// How many operands it takes.
    pub fn arity(self) -> usize {
        match self {
            WaveOp::Lane | WaveOp::Rank => 0,
            WaveOp::Read => 2,
        }
    }
}
